"""Measure what an archive, and each conversation in it, takes on the disk."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress

from chronicler.archive import folder
from chronicler.archive.records import SideRecord
from chronicler.meaning import vectors
from chronicler.search import index
from chronicler.search.summary import Summary

PARTS = ("raw_copies", "versions", "side_files", "transcripts", "index", "vectors", "other")
"""`status --json` has these keys under `disk`."""
_PART_OF_FOLDER = {"versions": "versions", SideRecord.FOLDER: "side_files", "md": "transcripts"}
_BLOCK = 512


def usage(root: str, raw_copies: Container[str] = ()) -> dict[str, int]:
    """Return the bytes that each part of the archive takes, as `du` counts them.

    `raw_copies` has the names of the raw copies, which tell them from a user's own files.
    """
    parts = dict.fromkeys(PARTS, 0)
    inodes = set()
    index_path = index.location(root)
    vectors_path = vectors.location(root)
    parts["other"] = os.stat(root).st_blocks * _BLOCK
    for path, status in walk(root):
        inode = status.st_dev, status.st_ino
        if inode in inodes:
            continue  # A file with several hard links takes its blocks only once.
        inodes.add(inode)
        name = path[len(root) + 1 :]
        if name in raw_copies and "/" not in name:
            part = "raw_copies"
        elif path.startswith(index_path):
            part = "index"
        elif path.startswith(vectors_path):
            part = "vectors"
        else:
            part = _PART_OF_FOLDER.get(name.partition("/")[0], "other")
        parts[part] += status.st_blocks * _BLOCK
    return parts


def conversation_size(root: str, summary: Summary) -> int:
    """Return the total size of a conversation's raw files, side files and transcript.

    The sizes come from the files, because the index does not change when only a side file does.
    """
    size = 0 if summary.skipped else _size(folder.transcript(root, summary.name))
    for path in summary.files:
        size += _size(f"{root}/{path}")
    sides = f"{root}/{SideRecord.FOLDER}/{summary.name}"
    # Most conversations have no side files, and `access` says so faster than a failed listing.
    if os.access(sides, os.F_OK):
        size += sum(status.st_size for _, status in walk(sides) if stat.S_ISREG(status.st_mode))
    return size


def walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of everything below a folder, without following links."""
    with suppress(OSError):
        for name in os.listdir(top):
            path = f"{top}/{name}"
            with suppress(OSError):  # The daemon's temporary files come and go.
                status = os.lstat(path)
                yield path, status
                if stat.S_ISDIR(status.st_mode):
                    yield from walk(path)


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
