"""Applies the overwrite rule, and decides which raw files form one conversation."""
