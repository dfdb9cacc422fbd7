"""Decide when a changed source is due: at once, once it is quiet, or as part of the backlog."""

import os
import time
from collections.abc import Callable, Container, Mapping, Sequence

from chronicler import clients
from chronicler.clients.scan import Scan
from chronicler.clients.sources import Database, Log, SourceFile
from chronicler.daemon.queue import FLOOD, QUIET, JobQueue

_RECENT = 5.0  # A file that a scan finds this many seconds after its last write counts as live.


class SourceTiming:
    """Puts sources in the queue. The caller must hold the lock that guards that queue."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._followed: set[str] = set()

    def note_followed(self, path: str) -> None:
        """Note that the ledger has a record of this source after a live job."""
        self._followed.add(path)

    def queue_live(self, source: SourceFile) -> None:
        """Queue a source that has just changed. Any thread calls this, so it reads no ledger."""
        now = time.monotonic()
        if isinstance(source, Database) and os.path.lexists(source.path):
            self._queue.defer(source.path, now, *database_waits(source.size()))
        elif isinstance(source, Log) and source.fuller_log and source.path not in self._followed:
            self._queue.defer(source.path, now, QUIET, QUIET)  # The fuller log may follow at once.
        else:
            self._queue.touch(source.path, now)

    def queue_scanned(
        self,
        sizes: Mapping[str, int],
        found: Scan,
        waiting: Container[str],
        may_wait: Callable[[str], bool],
    ) -> list[str]:
        """Queue the changed sources of a scan, and return those that its report is to wait for.

        The side files in `waiting` are left out. A database that is in use is put off until it is
        quiet, if `may_wait` allows that for its path.
        """
        due = {}
        recent = []
        for path, size in sizes.items():
            source = clients.source_at(path)
            if isinstance(source, Database):
                if path in self._queue:
                    continue
                if _is_recent(source.mtime()) and may_wait(path):
                    self.queue_live(source)
                else:
                    due[path] = size
            elif path not in waiting:
                due[path] = size
                if _is_recent(found.sources[path].st_mtime):
                    recent.append(source)
        self._queue.add(due)
        self._put_first(recent, found)
        return list(due)

    def _put_first(self, recent: Sequence[SourceFile], found: Scan) -> None:
        """Treat sources that were just written as live. A flood of them only leads the backlog."""
        if len(recent) > FLOOD:
            paths = [source.path for source in recent]
            paths.sort(key=lambda path: found.sources[path].st_mtime, reverse=True)
            self._queue.bring_forward(paths)
            return
        for source in recent:
            self.queue_live(source)


def database_waits(size: int) -> tuple[float, float]:
    """Return the seconds that a database must be quiet before a snapshot, and the longest wait.

    A snapshot copies the whole database, so a larger one is copied less often.
    """
    return min(3 + size / 5e6, 10), 30 + size / 5e5


def _is_recent(mtime: float) -> bool:
    return abs(time.time() - mtime) < _RECENT
