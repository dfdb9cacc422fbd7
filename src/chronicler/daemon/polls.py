"""Poll the two kinds of place that would cost too much to watch.

The temporary folder can be so busy that its events would take several percent of a core. And a
client may have thousands of conversations with a folder each, while every watch costs a thread.
"""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from chronicler import clients
from chronicler.clients.homes import sandboxes
from chronicler.clients.sources import Log
from chronicler.settings import Settings

_SHORTEST_SANDBOX_PAUSE = 0.25  # A container takes longer than this to start.
_LONGEST_SANDBOX_PAUSE = 2.0
_LOG_PAUSE = 10.0


class SandboxPoll:
    """Notices a new sandbox home in the temporary folder. It may be gone again in seconds."""

    def __init__(self) -> None:
        self.due = 0.0
        """The time of the next look, by the monotonic clock."""
        self._homes: list[str] = []
        self._last_look = 0.0

    def has_changed(self, settings: Settings) -> bool:
        """Look if that is due, and return True if a sandbox home has come or gone."""
        started = time.monotonic()
        if started < self.due and settings.sandboxes:
            return False
        before = self._homes
        since = self._last_look
        self._last_look = time.time()
        # A folder's mtime may be coarse, so a folder counts as changed for a little longer.
        if any(_mtime(folder) > since - 2 for folder in settings.sandboxes):
            self._homes = sandboxes(settings)
        # A folder that takes long to list is listed less often, to stay within 0.2% of a core.
        pause = max(500 * (time.monotonic() - started), _SHORTEST_SANDBOX_PAUSE)
        self.due = started + min(pause, _LONGEST_SANDBOX_PAUSE)
        return self._homes != before


class LogPoll:
    """Notices a log that is written to while no watch covers its folder."""

    def __init__(self) -> None:
        self.due = math.inf
        """The time of the next look, by the monotonic clock."""
        self._mtimes: dict[str, float] = {}

    def update(self, sources: Mapping[str, os.stat_result], trees: tuple[str, ...]) -> list[str]:
        """Poll a scan's logs that are outside the watched `trees`. Return those that changed."""
        before = self._mtimes
        self._mtimes = {}
        for path, status in sources.items():
            if not path.startswith(trees) and isinstance(clients.classify(path), Log):
                self._mtimes[path] = status.st_mtime
        self.due = time.monotonic() + _LOG_PAUSE if self._mtimes else math.inf
        changed = [path for path, mtime in self._mtimes.items() if before.get(path) != mtime]
        return sorted(changed, key=self._mtimes.__getitem__)

    def changed(self) -> list[str]:
        """Look if that is due, and return the logs that have changed since the last look."""
        if time.monotonic() < self.due:
            return []
        before = self._mtimes
        self._mtimes = {path: _mtime(path) for path in before}
        self.due = time.monotonic() + _LOG_PAUSE
        return [path for path, mtime in self._mtimes.items() if mtime != before[path]]


def _mtime(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0
