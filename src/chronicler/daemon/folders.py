"""Watch single folders, for a client whose trees are too large to watch whole.

watchdog has a thread for each watch, so these share one queue of the kernel's. The client names a
few folders that are always watched. The others come with activity, and give way to later ones.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from chronicler.clients.base import Client
from chronicler.daemon import inotify

_MOST = 400
_NEWEST = 100  # of what is in a folder when its watch begins
_GONE = inotify.DELETED | inotify.MOVED_OUT
_MASK = inotify.MODIFIED | inotify.CREATED | inotify.MOVED_IN | _GONE


class Folders:
    def __init__(
        self,
        on_change: Callable[[str, bool], object],
        on_reshaped: Callable[[], None],
        on_overflow: Callable[[], None],
        start: Callable[[str, Callable[[], None]], None],
    ) -> None:
        """`on_change` is told a path, and whether that has gone."""
        self._on_change = on_change
        self._on_reshaped = on_reshaped
        self._on_overflow = on_overflow
        self._start = start
        self._lock = threading.Lock()
        self._queue: inotify.Inotify | None = None
        self._clients: Sequence[Client] = ()
        self._always: list[str] = []
        self._paths: dict[int, str] = {}  # by the watch's number, the last in use last
        self._failed: dict[str, OSError] = {}

    def update(self, clients: Sequence[Client], homes: Iterable[str]) -> dict[str, OSError]:
        """Returns the folders that cannot be watched. A scan is to follow."""
        if sys.platform != "linux":  # where the one watch on a home covers it all
            return {}
        with self._lock:
            self._clients, again, self._failed = clients, self._failed, {}
            self._always = [path for home in homes for path in self._near(home)]
            tops = tuple(f"{path}/" for path in self._always)
            self._unwatch(n for n, path in self._paths.items() if not f"{path}/".startswith(tops))
            self._watch([*self._always, *(path for path in again if path.startswith(tops))])
            return dict(self._failed)

    def notice(self, paths: Iterable[str]) -> None:
        """A scan has found that these are in use."""
        if self._queue:
            self._follow(paths)

    def _near(self, path: str) -> list[str]:
        return [folder for client in self._clients for folder in client.folders(path)]

    def _listen(self) -> None:
        while self._queue:
            changed: dict[str, bool] = {}
            for number, mask, name in self._queue.read():
                with self._lock:
                    folder = self._paths.get(number)
                    if mask & inotify.WATCH_GONE:
                        self._paths.pop(number, None)
                if mask & inotify.OVERFLOW:
                    self._on_overflow()
                elif folder and mask & inotify.IS_FOLDER and mask & _GONE:
                    self._on_reshaped()  # a scan says what has been deleted
                elif folder and name:
                    changed[f"{folder}/{name}"] = bool(mask & _GONE)
            for path, has_gone in changed.items():
                self._on_change(path, has_gone)
            self._follow(path for path, has_gone in changed.items() if not has_gone)

    def _follow(self, paths: Iterable[str]) -> None:
        """Watch the folders near these, and report what was written there before that."""
        with self._lock:
            failures = len(self._failed)
            found = self._watch(folder for path in paths for folder in self._near(path))
            if len(self._failed) > failures:
                self._on_reshaped()
        for path in found:
            self._on_change(path, False)

    def _watch(self, folders: Iterable[str]) -> list[str]:
        """Returns what is in those that were not watched before."""
        found, due = [], list(dict.fromkeys(folders))
        for folder in due:
            try:
                if self._add(folder):
                    found += (newest := _newest(folder))
                    due += dict.fromkeys(each for path in newest for each in self._near(path))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                self._failed.setdefault(
                    folder if len(self._failed) < 5 else min(self._failed), error
                )
        spare = [number for number, path in self._paths.items() if path not in self._always]
        self._unwatch(spare[:-_MOST])
        return found

    def _add(self, folder: str) -> bool:
        """Returns whether its watch is new. The kernel is asked, as it may have been made anew."""
        if not self._queue:
            os.stat(folder)
            self._queue = inotify.Inotify()
            self._start("folders", self._listen)
        number = self._queue.watch(folder, _MASK)
        is_new = self._paths.pop(number, None) is None
        self._paths[number] = folder
        return is_new

    def _unwatch(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            del self._paths[number]
            if self._queue:
                self._queue.unwatch(number)


def _newest(folder: str) -> list[str]:
    """The latest last."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                found.append((entry.stat(follow_symlinks=False).st_mtime, entry.path))
    return [path for _, path in sorted(found)[-_NEWEST:]]
