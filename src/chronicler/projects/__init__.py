"""Decides what a project is. Everything else asks this package.

A conversation's project is the main checkout of the git repository that its folder lies in, or else
the folder itself. `repositories` reads that from the disk, and the ledger keeps the answer as a
`Place`. `catalog` groups, names and filters the places of an archive, and `exclusion` matches them
against the settings. Both apply the user's `joins`.
"""

import ntpath

from chronicler.files import short_hash
from chronicler.settings.config import is_windows_path


def project_hash(path: str) -> str:
    """Return the hash by which clients name the project at this path."""
    return short_hash(path, 64)


def is_local(path: str) -> bool:
    """Return False for what cannot be a folder on this machine, such as a Windows path."""
    return path.startswith("/") and "\0" not in path


def is_within(path: str, folder: str) -> bool:
    """Return True if a path is a folder, or lies below it. An empty path lies nowhere."""
    start = comparable(folder).rstrip("/") + "/"
    return bool(path and folder) and f"{comparable(path)}/".startswith(start)


def comparable(path: str) -> str:
    """Return a Windows path in lower case and with forward slashes, and any other as it is."""
    if not is_windows_path(path):
        return path
    return ntpath.normpath(path).lower().replace("\\", "/")
