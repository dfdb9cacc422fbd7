"""Erases conversations, repairs an archive, and migrates one of an earlier format."""
