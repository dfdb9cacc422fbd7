"""Look at a project's folder without waiting for ever, as it may be on a mount that has hung.

A system call on such a mount cannot be interrupted. So each look runs in a thread of its own, which
is left behind if it takes too long. Until that thread ends, no other is sent the same way.
"""

import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, Generic, TypeVar

from chronicler.projects import is_local, is_within

_T = TypeVar("_T")
PATIENCE = 1.0
"""The seconds that a file system has to answer, unless the caller allows more."""
_PATIENCE_FOR_SEARCH = 10.0  # A disk that has spun down must not be left out of a search.
_SHARE_AFTER_HANG = 0.2  # More of a mount may hang than the folder that showed it.
_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")


class Hung(Exception):
    """The file system of a folder has not answered in time."""


class _Look(threading.Thread, Generic[_T]):
    """Calls a function on a path, and knows how far down that path the file systems answer."""

    _result: _T

    def __init__(self, function: Callable[[str], _T], path: str) -> None:
        super().__init__(name="look", daemon=True)
        self._error: Exception | None = None
        self.waiting_for = path
        self._function = function
        self._path = path

    def run(self) -> None:
        for folder in map(str, reversed(PurePath(self._path).parents[:-1])):
            self.waiting_for = folder
            with suppress(OSError, ValueError):
                os.stat(folder)
        self.waiting_for = self._path
        try:
            self._result = self._function(self._path)
        except Exception as error:
            self._error = error

    def answer(self) -> _T:
        """Return what the function returned, or raise what it raised."""
        if self._error:
            raise self._error
        return self._result


_left_behind: dict[tuple[object, str], _Look[Any]] = {}  # The key is the function and the path.
_lock = threading.Lock()


def ask(function: Callable[[str], _T], path: str, patience: float | None = None) -> _T:
    """Return `function(path)`, or raise Hung. Any thread may call this.

    An answer that came too late is given to the next caller, so a slow disk answers in the end.
    """
    key = (function, path)
    with _lock:
        hung = [look.waiting_for for look in _left_behind.values() if look.is_alive()]
        if key in _left_behind and not _left_behind[key].is_alive():
            late: _T = _left_behind.pop(key).answer()
            return late
    if any(is_within(path, folder) for folder in hung):
        raise Hung(path)
    patience = patience or PATIENCE
    look = _Look(function, path)
    look.start()
    look.join(patience * _SHARE_AFTER_HANG if hung else patience)
    if not look.is_alive():
        return look.answer()
    with _lock:
        _left_behind[key] = look
    raise Hung(path)


def mount_points() -> set[str]:
    """Return the folders on which something is mounted, if the system lists them as Linux does."""
    try:
        lines = Path("/proc/self/mounts").read_bytes().splitlines()
    except OSError:
        return set()
    return {os.fsdecode(_OCTAL.sub(_byte_of, line.split(b" ")[1])) for line in lines}


def _byte_of(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)])


def is_hung(folder: str) -> bool:
    """Return True if a folder cannot be listed in time."""
    try:
        with suppress(OSError):
            ask(os.listdir, folder, _PATIENCE_FOR_SEARCH)
    except Hung:
        return True
    return False


def real_path(path: str) -> str:
    """Return a path with its symbolic links resolved, or as it is if that cannot be done."""
    if not is_local(path):
        return path
    try:
        return ask(os.path.realpath, path)
    except (Hung, OSError, ValueError):
        return path
