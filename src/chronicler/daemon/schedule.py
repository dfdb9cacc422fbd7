"""What to do next. It holds each job once, and is told the time, so it needs no clock or thread."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from chronicler.writer.filing import ORDINARY
from chronicler.writer.outcome import Job, RenderJob
from chronicler.writer.run import batches

QUIET = 0.15
"""A file with no event for this long has settled."""
FLOOD = 32
"""So many files that change at once are being copied or unpacked, not written by a client."""
_FREE_PASSES = 3  # the client writes a turn as a few records in a row
_LIVE_BATCH = 8


@dataclass(slots=True)
class _Spell:
    """A run of events on one file."""

    last_event: float
    last_pass: float = -math.inf
    passes: int = 0
    interval: float = 0


class Schedule:
    def __init__(self, size_of: Callable[[Job], int]) -> None:
        self._size_of = size_of
        self._live: dict[Job, float] = {}  # when each is due; the latest event is last
        self._heavy: dict[Job, None] = {}
        self._backlog: dict[Job, int] = {}  # sizes
        self._parked: dict[Job, None] = {}
        self._parked_until = math.inf
        self._busy: set[Job] = set()
        self._deadlines: dict[Job, float] = {}  # of those that are deferred
        self._spells: dict[Job, _Spell] = {}

    def __len__(self) -> int:
        return len({*self._live, *self._heavy, *self._backlog, *self._parked, *self._busy})

    def __contains__(self, job: Job) -> bool:
        places = self._live, self._heavy, self._backlog, self._parked, self._busy
        return any(job in place for place in places)

    def is_empty(self) -> bool:
        return not (self._live or self._heavy or self._backlog or self._parked or self._busy)

    def touch(self, job: Job, now: float, is_fleeting: bool = False) -> bool:
        """An event: a quiet file is due at once, a busy one when it settles or its turn comes.

        One that may vanish at any moment is always due. Returns whether that is sooner than before.
        """
        if job in self._parked or job in self._heavy:
            return False
        spell = self._spells.get(job)
        if spell is None or now - spell.last_event >= QUIET:
            spell = self._spells[job] = _Spell(now)
        spell.last_event = now
        is_free = is_fleeting or spell.passes < _FREE_PASSES
        due = now if is_free else min(now + QUIET, spell.last_pass + spell.interval)
        before = self._live.pop(job, math.inf)
        self._live[job] = due
        self._backlog.pop(job, None)
        return due < before

    def defer(self, job: Job, now: float, quiet: float, longest: float) -> bool:
        """An event on a file that is due once it has been `quiet`, or has waited the `longest`."""
        if job in self._parked or job in self._heavy:
            return False
        before = self._live.pop(job, math.inf)
        self._live[job] = min(now + quiet, self._deadlines.setdefault(job, now + longest))
        self._backlog.pop(job, None)
        return self._live[job] < before

    def add(self, sizes: Mapping[str, int] | Mapping[RenderJob, int]) -> None:
        """What a scan found."""
        for job, size in sizes.items():
            if job not in self._live and job not in self._heavy and job not in self._parked:
                self._backlog[job] = size

    def bring_forward(self, jobs: Iterable[Job]) -> None:
        """Those of them that are in the backlog lead it, in this order."""
        first = {job: self._backlog[job] for job in jobs if job in self._backlog}
        self._backlog = first | self._backlog

    def set_due(self, job: Job, due: float) -> None:
        """For a job that needs no throttle: another try, or the transcript of a fresh copy."""
        if job not in self._parked and job not in self._heavy:
            self._live.setdefault(job, due)
            self._backlog.pop(job, None)

    def put_first(self, job: Job) -> None:
        """Ahead of the backlog, in its lane."""
        if job not in self._parked:
            self._backlog.pop(job, None)
            self._heavy[job] = None

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog)

    def park(self, job: Job, until: float) -> None:
        """Hold a job until the archive may be back."""
        self._live.pop(job, None)
        self._deadlines.pop(job, None)
        self._parked[job] = None
        self._parked_until = min(self._parked_until, until)

    def hurry(self) -> None:
        """Make everything due."""
        self._live = dict.fromkeys(self._live, -math.inf)
        self._parked_until = -math.inf if self._parked else math.inf

    def take_live(self, now: float) -> list[Job]:
        """The files that changed last. Of a flood, the earlier ones go ahead of the backlog."""
        if now >= self._parked_until:
            self._to_backlog(self._parked)
            self._parked, self._parked_until = {}, math.inf
        due = [job for job, at in self._live.items() if at <= now and job not in self._busy]
        if len(due) > FLOOD:
            self._to_backlog(due[:-_LIVE_BATCH])
        for job in due:
            self._deadlines.pop(job, None)
        jobs = []
        for job in due[-_LIVE_BATCH:]:
            del self._live[job]
            size = self._size_of(job)
            if spell := self._spells.get(job):
                # A pass rewrites the transcript, so a long one is rewritten less often.
                spell.interval = 0.25 + 0.4 * min(1, size / 20e6)
                spell.last_pass, spell.passes = now, spell.passes + 1
            if size > ORDINARY:  # it would hold up the live lane, so it leads the backlog
                self._heavy[job] = None
            else:
                jobs.append(job)
        self._spells = {j: s for j, s in self._spells.items() if now - s.last_event < QUIET}
        self._busy.update(jobs)
        return jobs

    def take_heavy(self) -> list[Job]:
        jobs = [job for job in self._heavy if job not in self._busy][:1]
        for job in jobs:
            del self._heavy[job]
        self._busy.update(jobs)
        return jobs

    def take_backlog(self) -> list[Job]:
        free = (pair for pair in self._backlog.items() if pair[0] not in self._busy)
        jobs = next(batches(free), [])
        for job in jobs:
            del self._backlog[job]
        self._busy.update(jobs)
        return jobs

    def done(self, jobs: Iterable[Job]) -> None:
        self._busy.difference_update(jobs)

    def next_due(self) -> float:
        """When `take_live` will next have something; infinity if only an event can bring that."""
        times = (at for job, at in self._live.items() if job not in self._busy)
        return min(self._parked_until, min(times, default=math.inf))

    def _to_backlog(self, jobs: Iterable[Job]) -> None:
        sizes = {job: self._size_of(job) for job in jobs}
        for job in sizes:
            self._live.pop(job, None)
        self._backlog = sizes | self._backlog
