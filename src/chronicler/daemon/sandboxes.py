"""Hear at once of a new sandbox home, which may be gone again in seconds.

The temporary folder can be very busy, and watchdog hands each of its events to Python: that was
measured at 14% of a core for 500 files a second. So here the kernel's queue is read whole, a few
times a second, and only searched for a name.
"""

import mmap
import os
import sys
import time
from collections.abc import Callable, Sequence

from chronicler import clients
from chronicler.daemon import inotify
from chronicler.writer.homes import sandboxes

_OVERFLOW = b"\xff\xff\xff\xff"  # the watch number of that event
_FOLDER_GONE = inotify.WATCH_GONE.to_bytes(4, sys.byteorder)  # the mask of that one
_PAUSE = 0.05
_LONGEST_PAUSE = 0.3  # a container takes longer than this to start
_POLL = 1.0


class SandboxAlarm:
    def __init__(
        self, on_new: Callable[[], None], start: Callable[[str, Callable[[], None]], None]
    ) -> None:
        self._on_new = on_new
        self._start = start
        self._folders: Sequence[str] = ()
        self._queue: inotify.Inotify | None = None
        self._is_polling = False

    def watch(self, folders: Sequence[str]) -> None:
        """Call it at each scan: a folder may have been made anew."""
        self._folders = folders
        is_heard = sys.platform == "linux" and all(map(self._listen_to, folders))
        if folders and not is_heard and not self._is_polling:
            self._is_polling = True
            self._start("sandbox poll", self._poll)

    def _listen_to(self, folder: str) -> bool:
        try:
            if not self._queue:
                self._queue = inotify.Inotify()
                self._start("sandbox alarm", self._listen)
            self._queue.watch(folder, inotify.CREATED | inotify.MOVED_IN)
        except OSError:
            return False
        return True

    def _listen(self) -> None:
        signs = [
            _OVERFLOW,
            _FOLDER_GONE,
            *(os.fsencode(client.sandbox_prefix) for client in clients.ALL),
        ]
        events = mmap.mmap(-1, 1 << 20)  # which takes memory only as far as it is filled
        pause, woken = _PAUSE, 0.0
        while self._queue and (size := os.readv(self._queue.descriptor, [events])):
            is_busy = time.monotonic() - woken < 2 * pause
            pause, woken = min(1.1 * pause, _LONGEST_PAUSE) if is_busy else _PAUSE, time.monotonic()
            if any(sign and events.find(sign, 0, size) >= 0 for sign in signs):
                self._on_new()
            time.sleep(pause)

    def _poll(self) -> None:
        known: list[str] = []
        while True:
            if known != (known := sandboxes(self._folders)):
                self._on_new()
            time.sleep(_POLL)
