"""Two threads on one schedule: one for live changes, one for the backlog and for huge files."""

import math
import os
import threading
import time
from collections.abc import Callable
from functools import partial

from chronicler.daemon.retries import Outage, Retries
from chronicler.daemon.schedule import Schedule
from chronicler.daemon.tally import Tally
from chronicler.errors import explain
from chronicler.pipeline.derive import Draft
from chronicler.pipeline.outcome import Job, Outcome, Status, remedy_for
from chronicler.pipeline.run import Pipeline
from chronicler.pipeline.survey import Survey

_RECENT = 5.0  # a file that a scan finds this soon after its last write is live
_DRAFTS = 6
_DRAFT_LIFETIME = 300.0


class Workers:
    """`_changed` guards all the state here. The pipeline runs outside it."""

    def __init__(
        self,
        pipeline: Pipeline,
        start: Callable[[str, Callable[[], None]], None],
        on_change: Callable[[], None],
    ) -> None:
        self._on_change = on_change
        self.outage = Outage()
        self.has_caught_up = False
        """Set when the work of a scan is done."""
        self.last_active = time.monotonic()
        self.busy_since: dict[bool, float] = {}  # by lane
        self._changed = threading.Condition()
        self._schedule = Schedule(_size_of)
        self._tally: Tally | None = None
        self._is_first_scan = True
        self._is_draining = False
        self.use(pipeline)
        start("live", partial(self._work, True))
        start("backlog", partial(self._work, False))

    def use(self, pipeline: Pipeline) -> None:
        with self._changed:
            self.pipeline = pipeline
            self._retries = Retries(pipeline.settings.retry_attempts)
            self._drafts: dict[str, tuple[float, Draft]] = {}

    def backlog(self) -> int:
        with self._changed:
            return len(self._schedule)

    def touch(self, source: str) -> None:
        with self._changed:
            if not self._is_draining and self._schedule.touch(source, time.monotonic()):
                self._changed.notify_all()

    def add(self, survey: Survey, started: float) -> None:
        with self._changed:
            self.outage.passes("scan")
            self._tally = self._tally or Tally(started)
            self._tally.expect(survey)
            self._schedule.add(survey.sizes)
            for source, status in survey.sources.items():
                if abs(time.time() - status.st_mtime) < _RECENT:
                    self._schedule.touch(source, time.monotonic())
            self._report_scan()
            self._changed.notify_all()

    def scan_failed(self, error: OSError) -> float:
        """Returns when to scan again."""
        with self._changed:
            return self.outage.blocks("scan", explain(error), remedy_for(error), time.monotonic())

    def drain(self, timeout: float) -> bool:
        """Give each job one more try, and return whether that is over."""
        with self._changed:
            self._is_draining = True
            self._schedule.hurry()
            self._changed.notify_all()
            return self._changed.wait_for(self._schedule.is_empty, timeout)

    def evict_drafts(self) -> bool:
        """Let go of the conversations that have gone quiet, and return whether there were any."""
        with self._changed:
            before, oldest = self._drafts, time.monotonic() - _DRAFT_LIFETIME
            self._drafts = {name: kept for name, kept in before.items() if kept[0] > oldest}
            return len(self._drafts) < len(before)

    def _work(self, is_live_lane: bool) -> None:
        while True:
            with self._changed:
                jobs, is_live = self._next(is_live_lane)
                self.busy_since[is_live_lane] = time.monotonic()
                pipeline, retries = self.pipeline, self._retries
            self._process(jobs, is_live, pipeline, retries)
            with self._changed:
                del self.busy_since[is_live_lane]
                self.last_active = time.monotonic()
                self._schedule.done(jobs)
                self._changed.notify_all()
            self._on_change()

    def _next(self, is_live_lane: bool) -> tuple[list[Job], bool]:
        schedule = self._schedule
        while True:
            if is_live_lane:
                had_due = schedule.next_due() <= (now := time.monotonic())
                jobs = schedule.take_live(now)
                if had_due:
                    self._changed.notify_all()  # some may have gone to the other lane
                if jobs:
                    return jobs, True
                wait = schedule.next_due() - now
            elif jobs := schedule.take_heavy():
                return jobs, True
            elif jobs := schedule.take_backlog():
                return jobs, False
            else:
                wait = math.inf
            self._changed.wait(None if wait == math.inf else wait)

    def _process(
        self, jobs: list[Job], is_live: bool, pipeline: Pipeline, retries: Retries
    ) -> None:
        used: dict[str, Draft] = {}

        def borrow(name: str) -> Draft:
            with self._changed:
                kept = self._drafts.pop(name, None) if pipeline is self.pipeline else None
            used[name] = kept[1] if kept else Draft(pipeline.archive.root, pipeline.settings)
            return used[name]

        batch = pipeline.begin(jobs, retries.is_last, drafts=borrow if is_live else None)
        outcomes = pipeline.finish(batch)
        with self._changed:
            now = time.monotonic()
            if pipeline is self.pipeline:
                self._drafts.update((name, (now, draft)) for name, draft in used.items())
                self._drafts = dict(list(self._drafts.items())[-_DRAFTS:])
            for outcome in outcomes:
                self._settle(outcome, retries, now)
            self._report_scan()

    def _settle(self, outcome: Outcome, retries: Retries, now: float) -> None:
        if self._tally:
            self._tally.count(outcome)
        if outcome.status is Status.BLOCKED:
            until = self.outage.blocks(outcome.job, outcome.error, outcome.remedy, now)
            if not self._is_draining:
                self._schedule.park(outcome.job, until)
            return
        self.outage.passes(outcome.job)
        if (wait := retries.wait_after(outcome)) is not None and not self._is_draining:
            self._schedule.retry(outcome.job, now + wait)

    def _report_scan(self) -> None:
        if self._tally and not self._tally.pending:
            self._tally.report(is_first=self._is_first_scan)
            self.has_caught_up |= self._tally.found_work
            self._tally, self._is_first_scan = None, False


def _size_of(job: Job) -> int:
    try:
        return os.lstat(job).st_size if isinstance(job, str) else 0
    except OSError:
        return 0
