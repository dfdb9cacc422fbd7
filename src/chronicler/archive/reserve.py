"""The reserve, a file that holds back a little disk space so that erasing works on a full disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from chronicler import files
from chronicler.archive import folder

SIZE = 1024 * 1024
_SHORT_OF_SPACE = 64 * SIZE


def is_short_of_space(root: str, needed: int = 0) -> bool:
    """Return True if, after `needed` more bytes, the disk is so full that a job may fail."""
    return shutil.disk_usage(root).free - needed < _SHORT_OF_SPACE


def create(root: str, mask: int) -> None:
    """Set the reserve aside if the archive has none, unless that would nearly fill the disk."""
    if _size(root) < SIZE and shutil.disk_usage(root).free > 4 * SIZE:
        _fill(root, SIZE, mask)


@contextmanager
def released(root: str, mask: int) -> Iterator[None]:
    """Let the block use the reserve's space, and afterwards take back as much of it as is left."""
    size = _size(root)
    if not size or not is_short_of_space(root):
        yield
        return
    files.discard(_path(root))
    try:
        yield
    finally:
        _fill(root, size, mask)


def _fill(root: str, size: int, mask: int) -> None:
    with suppress(OSError), files.created(_path(root), os.O_WRONLY, mask) as file:
        files.write(file, os.urandom(size))  # A disk that compresses would store no zeros.
        files.sync(file)


def _size(root: str) -> int:
    try:
        return os.stat(_path(root)).st_size
    except OSError:
        return 0


def _path(root: str) -> str:
    return f"{root}/{folder.PRIVATE}/reserve"
