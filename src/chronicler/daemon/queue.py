"""The daemon's one queue. It is told the time, so it needs no clock, thread or lock of its own."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from chronicler.batches import in_batches
from chronicler.writer import Job, RenderJob

QUIET = 0.15
"""A file that has had no event for this many seconds has settled."""
FLOOD = 32
"""More files than this changing at once are being copied or unpacked, not written by a client."""
_FREE_JOBS = 3  # A client writes one turn as a few records in a row, and none of them should wait.
# A batch of this size takes about 0.1 s, which a live file may wait.
_BATCH_BYTES = 2_000_000
_BATCH_JOBS = 25


@dataclass(slots=True)
class _Burst:
    """A run of events on one file, with no pause as long as QUIET between them."""

    last_event: float
    jobs: int = 0
    next_job: float = -math.inf
    """The earliest time for another job, once the file has had its free ones."""

    @property
    def is_nonstop(self) -> bool:
        return self.jobs >= _FREE_JOBS

    @property
    def due(self) -> float:
        """The time of the file's next job. A file that is written nonstop has to wait."""
        if not self.is_nonstop:
            return self.last_event
        return min(self.last_event + QUIET, self.next_job)


class JobQueue:
    """Holds each job once. Live files go first, then the backlog's copies, then its renderings."""

    def __init__(self) -> None:
        self._live: dict[str, float] = {}  # The time at which each file is due.
        self._deadlines: dict[str, float] = {}  # The latest time for each file that is deferred.
        self._bursts: dict[str, _Burst] = {}
        self._copies: dict[str, int] = {}  # The backlog, with the size of each job.
        self._renderings: dict[RenderJob, int] = {}
        self._parked: dict[Job, int] = {}
        self._parked_until = math.inf

    def __len__(self) -> int:
        return len(self._live) + len(self._copies) + len(self._renderings) + len(self._parked)

    def __contains__(self, job: Job) -> bool:
        return any(
            job in jobs for jobs in (self._live, self._copies, self._renderings, self._parked)
        )

    def touch(self, path: str, now: float) -> None:
        """Note an event on a file. It is due at once, unless the client is writing it nonstop."""
        burst = self._bursts.get(path)
        if not burst or now - burst.last_event >= QUIET:
            burst = _Burst(now)
            self._bursts[path] = burst
        burst.last_event = now
        self.set_due(path, burst.due)

    def defer(self, path: str, now: float, quiet: float, longest: float) -> None:
        """Note an event on a file that is due after `quiet` seconds without one, or `longest`."""
        if path in self._parked:
            return
        deadline = self._deadlines.setdefault(path, now + longest)
        self.set_due(path, min(now + quiet, deadline))

    def set_due(self, path: str, due: float) -> None:
        """Queue a file as a live one, due at this time."""
        if path not in self._parked:
            self._live[path] = due
            self._copies.pop(path, None)

    def add(self, sizes: Mapping[str, int] | Mapping[RenderJob, int] | Mapping[Job, int]) -> None:
        """Add jobs, given with their sizes, to the end of the backlog, unless they are queued."""
        for job, size in sizes.items():
            if job in self:
                continue
            if isinstance(job, RenderJob):
                self._renderings[job] = size
            else:
                self._copies[job] = size

    def bring_forward(self, paths: Iterable[str]) -> None:
        """Move those of these files that are in the backlog to its front, in this order."""
        first = {path: self._copies[path] for path in paths if path in self._copies}
        self._copies = first | self._copies

    def drop_copies(self) -> None:
        """Remove the backlog's sources. The next scan finds those that are still wanted."""
        self._copies = {}

    def park(self, job: Job, until: float) -> None:
        """Hold a job back until the archive may be writable again."""
        if isinstance(job, str):
            self._remove_live(job)
        self._parked[job] = 0
        self._parked_until = min(self._parked_until, until)

    def hurry(self) -> None:
        """Make every job due now."""
        self._live = dict.fromkeys(self._live, -math.inf)
        self._parked_until = -math.inf if self._parked else math.inf

    def take_live(self, now: float) -> str | None:
        """Take the live file that has been due longest. A flood goes to the backlog's front."""
        self._release_parked(now)
        self._bursts = {
            path: burst for path, burst in self._bursts.items() if now - burst.last_event < QUIET
        }
        due = [path for path, at in self._live.items() if at <= now]
        if not due:
            return None
        due.sort(key=self._live.__getitem__)
        if len(due) <= FLOOD:
            self._remove_live(due[0])
            return due[0]
        for path in due:
            self._remove_live(path)
        *flood, newest = due
        self._copies = dict.fromkeys(flood, _BATCH_BYTES // _BATCH_JOBS) | self._copies
        return newest

    def note_duration(self, path: str, now: float, seconds: float) -> None:
        """Note how long a live job took. A file that is written nonstop then waits in proportion.

        That keeps the daemon from rewriting a long transcript all the time.
        """
        burst = self._bursts.get(path)
        if not burst:
            return
        burst.jobs += 1
        pause = min(max(3 * seconds, 0.05), 0.5)
        burst.next_job = now + pause
        if burst.is_nonstop and path in self._live:
            self._live[path] = burst.due

    def take_copies(self) -> list[str]:
        """Take the next batch of sources from the backlog."""
        batch = next(in_batches(self._copies.items(), _BATCH_BYTES, _BATCH_JOBS), [])
        for path in batch:
            del self._copies[path]
        return batch

    def take_renderings(self) -> list[RenderJob]:
        """Take the next batch of conversations to render from the backlog."""
        batch = next(in_batches(self._renderings.items(), _BATCH_BYTES, _BATCH_JOBS), [])
        for job in batch:
            del self._renderings[job]
        return batch

    def next_due(self) -> float:
        """Return the time at which a live or parked job is next due, or infinity if none is."""
        return min(self._parked_until, min(self._live.values(), default=math.inf))

    def _release_parked(self, now: float) -> None:
        """Return the parked jobs to the backlog, if their time has come."""
        if now < self._parked_until:
            return
        parked = self._parked
        self._parked = {}
        self._parked_until = math.inf
        self.add(parked)

    def _remove_live(self, path: str) -> None:
        self._live.pop(path, None)
        self._deadlines.pop(path, None)
