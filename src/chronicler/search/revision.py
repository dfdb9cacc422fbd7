"""Compute a transcript's revision, which is the start of the SHA-256 of its bytes in hex."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from chronicler import files
from chronicler.search.summary import Summary

_LENGTH = 16


def of_parts(parts: Iterable[bytes]) -> str:
    """Return the revision of a transcript that consists of these byte strings."""
    sha = hashlib.sha256()
    for part in parts:
        sha.update(part)
    return sha.hexdigest()[:_LENGTH]


def of_file(path: str) -> str:
    """Return the revision of the transcript at this path, or "" if it cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            return files.sha256(path)[:_LENGTH]
    return ""


def current(summary: Summary, path: str) -> str:
    """Return the revision of a conversation's transcript, which is at `path`, or "" if unknown.

    The file is read only if the summary has no revision, or if the file was touched after the
    summary was made. A deleted transcript keeps its revision, because it will be written again.
    """
    if summary.revision and summary.stamp == files.stamp_of(path):
        return summary.revision
    return of_file(path) or summary.revision
