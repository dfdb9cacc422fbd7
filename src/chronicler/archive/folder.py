"""Recognise an archive's folder, and find things in it."""

import os

from chronicler import files
from chronicler.errors import UsageError

FORMAT = 2
"""The version of the archive's format that this release writes."""
PRIVATE = ".chronicler"
"""The folder in the archive that holds the ledger, the index and the locks."""
SET_ASIDE = "versions/md"
"""The folder for the transcripts that may hold text which the raw files no longer give."""
TEMPORARY = f"{PRIVATE}/tmp"
"""The folder for files that are to be renamed into place, and for copies of databases."""
ERASING = "erasing.json"
SCRUBBING = "scrubbing"
"""The private files that record the two stages of a `forget` until each is finished."""


def exists(root: str) -> bool:
    return os.path.isdir(f"{root}/{PRIVATE}")


def transcript(root: str, name: str) -> str:
    """Return the path of the transcript of the conversation with this name."""
    return f"{root}/md/{name}.md"


def has_unfinished_forget(root: str) -> bool:
    """Return True if a `forget` is running, or was killed before it had finished."""
    return any(os.path.exists(f"{root}/{PRIVATE}/{name}") for name in (ERASING, SCRUBBING))


def is_writable(root: str) -> bool:
    """Return False if the archive is read-only for this user, or its disk is full."""
    private = f"{root}/{PRIVATE}"
    return os.access(private, os.W_OK) and not files.is_disk_full(private)


def stored_format(root: str) -> int:
    """Return the version of an archive's format. Raise UsageError if it is newer than ours."""
    try:
        with files.opened(f"{root}/{PRIVATE}/format") as file:
            text = os.read(file, 100).decode(errors="replace")
    except FileNotFoundError:
        return 1
    found = text.strip(" \r\n\0") or "1"  # A crash can leave a file empty or full of zeros.
    if found not in map(str, range(1, FORMAT + 1)):
        raise UsageError(
            f"the archive {root} has format {found[:20]}, newer than this release reads ({FORMAT})",
            "Upgrade chronicler. Nothing was changed.",
        )
    return int(found)
