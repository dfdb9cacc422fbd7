"""A queue of Linux's inotify, for the two jobs at which watchdog costs too much."""

import ctypes
import os
import struct
from collections.abc import Iterator

MODIFIED, MOVED_OUT, MOVED_IN, CREATED, DELETED = 0x2, 0x40, 0x80, 0x100, 0x200
OVERFLOW, WATCH_GONE, ONLY_FOLDERS, IS_FOLDER = 0x4000, 0x8000, 0x1000000, 0x40000000

_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    def __init__(self) -> None:
        self.descriptor = _checked(_libc.inotify_init1(os.O_CLOEXEC))

    def watch(self, folder: str, mask: int) -> int:
        """Returns the watch's number, which is the same as before if it is watched already."""
        path = os.fsencode(folder)
        return _checked(_libc.inotify_add_watch(self.descriptor, path, mask | ONLY_FOLDERS), folder)

    def unwatch(self, number: int) -> None:
        _libc.inotify_rm_watch(self.descriptor, number)

    def read(self) -> Iterator[tuple[int, int, str]]:
        """Wait for events. Each has its watch's number, its mask, and a name within the folder."""
        data, position = os.read(self.descriptor, 1 << 16), 0
        while position < len(data):
            number, mask, _, length = _EVENT.unpack_from(data, position)
            position += _EVENT.size + length
            yield number, mask, os.fsdecode(data[position - length : position].rstrip(b"\0"))


def _checked(result: int, *path: str) -> int:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code), *path)
    return result
