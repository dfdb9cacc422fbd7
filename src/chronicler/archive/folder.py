"""Recognise an archive's folder, and find things in it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from chronicler import files
from chronicler.errors import UsageError

FORMAT = 3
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
    """Return True if a `forget` was killed, or is running and has not reached `only_scrubbing`."""
    if os.path.exists(f"{root}/{PRIVATE}/{ERASING}"):
        return True
    marker = f"{root}/{PRIVATE}/{SCRUBBING}"
    return os.path.exists(marker) and not _is_locked(marker)


@contextmanager
def only_scrubbing(root: str) -> Iterator[None]:
    """Tell readers that the index no longer lists what is being erased, so they need not wait.

    The sign is a lock on the SCRUBBING file, which ends by itself if this process is killed.
    """
    with ExitStack() as held:
        with suppress(FileNotFoundError):
            marker = held.enter_context(files.opened(f"{root}/{PRIVATE}/{SCRUBBING}", os.O_RDWR))
            fcntl.flock(marker, fcntl.LOCK_EX)
        yield


def _is_locked(path: str) -> bool:
    try:
        with files.opened(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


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
