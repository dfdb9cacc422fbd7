"""Knows what a project is: how one is identified, and whether it is excluded."""

from chronicler.files import short_hash


def project_hash(path: str) -> str:
    """Return the hash by which clients name the project at this path."""
    return short_hash(path, 64)
