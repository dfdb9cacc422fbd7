"""Decides which sources are due and which are skipped, and copies their bytes."""
