"""Four threads. Copying and rendering each have a schedule, so that no copy waits for a transcript;
and each has a lane for live changes, and one for the backlog and for large files."""

import gc
import math
import threading
import time
from collections.abc import Callable
from functools import partial

from chronicler.daemon.copies import Copies
from chronicler.daemon.retries import Outage, Retries
from chronicler.daemon.schedule import Schedule
from chronicler.daemon.totals import ScanTotals
from chronicler.errors import explain
from chronicler.writer.draft import RenderCache, RenderInputs
from chronicler.writer.filing import ORDINARY
from chronicler.writer.outcome import Job, Outcome, RenderJob, Status, remedy_for
from chronicler.writer.run import Pipeline
from chronicler.writer.survey import Survey

_DRAFTS = 6
_DRAFT_LIFETIME = 300.0
_UPKEEP = RenderJob("/")
"""The job that follows a scan: put the ledger right, and find what else there is to render."""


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
        self.busy_since: dict[str, float] = {}  # by thread
        self._with_large_files: set[str] = set()  # threads
        self._changed = threading.Condition()
        self._copies, self._renderings = Copies(pipeline), Schedule(self._unread)
        self._copied: dict[Job, list[Outcome]] = {}  # by the rendering that their log waits for
        self._totals: ScanTotals | None = None
        self._is_first_scan = True
        self._is_draining = False
        self._survey: Survey | None = None
        self.use(pipeline)
        for lane, limit in (("live", ORDINARY), ("backlog", math.inf)):
            for stage, schedule, work in (
                ("copy", self._copies, partial(self._copy, limit=limit)),
                ("render", self._renderings, self._render),
            ):
                name = f"{lane} {stage}"
                start(name, partial(self._work, name, schedule, lane == "live", work))

    def use(self, pipeline: Pipeline) -> None:
        with self._changed:
            self.pipeline = pipeline
            self._retries = Retries(pipeline.settings.retry_attempts)
            self._copies.use(pipeline)
            self._drafts: dict[str, tuple[float, RenderCache]] = {}

    def backlog(self) -> int:
        with self._changed:
            return len(self._copies) + len(self._renderings) - (_UPKEEP in self._renderings)

    def touch(self, source: str) -> None:
        with self._changed:
            if not self._is_draining and self._copies.notice(source):
                self._changed.notify_all()

    def add(self, survey: Survey, started: float) -> None:
        with self._changed:
            self.outage.passes("scan")
            self._survey = survey
            self._totals = self._totals or ScanTotals(started, len(survey.unchanged))
            self._totals.expect([*self._copies.take_in(survey), _UPKEEP])
            self._renderings.put_first(_UPKEEP)
            self._changed.notify_all()

    def scan_failed(self, error: OSError) -> float:
        """Returns when to scan again."""
        with self._changed:
            return self.outage.blocks("scan", explain(error), remedy_for(error), time.monotonic())

    def drain(self, timeout: float) -> bool:
        """Give each job one more try, and return whether that is over."""
        schedules = self._copies, self._renderings
        with self._changed:
            self._is_draining = True
            for schedule in schedules:
                schedule.hurry()
            self._changed.notify_all()
            return self._changed.wait_for(lambda: all(s.is_empty() for s in schedules), timeout)

    def evict_drafts(self) -> bool:
        """Let go of the conversations that have gone quiet, and return whether there were any."""
        with self._changed:
            before, oldest = self._drafts, time.monotonic() - _DRAFT_LIFETIME
            self._drafts = {name: kept for name, kept in before.items() if kept[0] > oldest}
            if not self._drafts:
                gc.unfreeze()
            return len(self._drafts) < len(before)

    def _work(
        self,
        name: str,
        schedule: Schedule,
        is_live_lane: bool,
        work: Callable[[list[Job], bool], None],
    ) -> None:
        while True:
            with self._changed:
                jobs, is_live = self._next(schedule, is_live_lane)
                self.busy_since[name] = time.monotonic()
                if is_live and not is_live_lane and jobs != [_UPKEEP]:
                    # A collection of all that a large file is parsed into would stop every thread.
                    self._with_large_files.add(name)
                    gc.disable()
            work(jobs, is_live)
            with self._changed:
                del self.busy_since[name]
                if name in self._with_large_files:
                    self._with_large_files.remove(name)
                    gc.freeze()  # so would one of its draft, for as long as that is kept
                if not self._with_large_files:
                    gc.enable()
                self.last_active = self.last_active if jobs == [_UPKEEP] else time.monotonic()
                schedule.done(jobs)
                self._report_scan()
                self._changed.notify_all()
            self._on_change()

    def _next(self, schedule: Schedule, is_live_lane: bool) -> tuple[list[Job], bool]:
        while True:
            is_early = self._copies.has_backlog  # old transcripts wait for the copies
            wait = math.inf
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
            elif (schedule is self._copies or not is_early) and (jobs := schedule.take_backlog()):
                return jobs, False
            self._changed.wait(None if wait == math.inf else wait)

    def _copy(self, jobs: list[Job], is_live: bool, limit: float) -> None:
        pipeline, retries = self.pipeline, self._retries
        outcomes = pipeline.intake.copy(list(map(str, jobs)), retries.is_last, limit)
        with self._changed:
            now = time.monotonic()
            for outcome in outcomes:
                if outcome.status is Status.OUTGROWN:  # as a rule, it was empty while rewritten
                    self._copies.put_first(outcome.job)
                    continue
                self._hold_if_blocked(self._copies, outcome, now)
                if (wait := retries.wait_after(outcome)) is not None and not self._is_draining:
                    self._copies.set_due(outcome.job, now + wait)
                self._copies.pair_side_files(outcome)
                stale = list(map(RenderJob, outcome.conversations))
                if stale:
                    self._copied.setdefault(stale[0], []).append(outcome)
                else:
                    self._count(pipeline.conclude(outcome, {}))
                for job in stale:
                    if is_live:
                        self._renderings.set_due(job, now)
                    else:
                        self._renderings.add({job: outcome.size})

    def _keep_up(self) -> None:
        with self._changed:
            survey, self._survey = self._survey, None
        try:
            stale, outcome = {}, Outcome(_UPKEEP)
            if survey:
                stale = self.pipeline.surveyor.conversations(survey)
                self.pipeline.log_deletions(survey)
        except OSError as error:
            stale, outcome = {}, Outcome.blocked(_UPKEEP, error)
        with self._changed:
            self._hold_if_blocked(self._renderings, outcome, time.monotonic())
            if outcome.status is Status.BLOCKED:
                self._survey = self._survey or survey
            elif self._totals:
                self._totals.expect(job for job in stale if job not in self._renderings)
                self._totals.pending -= set() if self._survey else {_UPKEEP}
            self._renderings.add(stale)

    def _render(self, jobs: list[Job], is_live: bool) -> None:
        if _UPKEEP in jobs:
            self._keep_up()
        if not (jobs := [job for job in jobs if job != _UPKEEP]):
            return
        with self._changed:
            pipeline = self.pipeline
            copied = {job: self._copied.pop(job, []) for job in jobs if isinstance(job, RenderJob)}
        sources = [outcome for outcomes in copied.values() for outcome in outcomes]
        used: dict[str, RenderCache] = {}

        def borrow(name: str) -> RenderCache:
            with self._changed:
                kept = self._drafts.pop(name, None) if pipeline is self.pipeline else None
            new = RenderCache(pipeline.archive.root, pipeline.settings)
            return used.setdefault(name, kept[1] if kept else new)

        names = [*(job.name for job in copied), *pipeline.conversations_of(sources)]
        rendered = pipeline.render(names, drafts=borrow if is_live else None)()
        concluded = [pipeline.conclude(outcome, rendered) for outcome in sources]
        outcomes = [pipeline.outcome(job, rendered, alone=not copied[job]) for job in copied]
        with self._changed:
            now = time.monotonic()
            if pipeline is self.pipeline:
                self._drafts.update((name, (now, draft)) for name, draft in used.items())
                self._drafts = dict(list(self._drafts.items())[-_DRAFTS:])
            for outcome in outcomes:
                self._hold_if_blocked(self._renderings, outcome, now)
            for outcome in (*concluded, *outcomes):
                self._count(outcome)

    def _unread(self, job: Job) -> int:
        assert isinstance(job, RenderJob)
        raws = RenderInputs.of(job.name, self.pipeline.archive.ledger, "").readable
        kept = self._drafts.get(job.name)
        return kept[1].unread(raws) if kept else sum(raw.size for raw in raws)

    def _hold_if_blocked(self, schedule: Schedule, outcome: Outcome, now: float) -> None:
        if outcome.status is not Status.BLOCKED:
            self.outage.passes(outcome.job)
            return
        until = self.outage.blocks(outcome.job, outcome.error, outcome.remedy, now)
        if not self._is_draining:
            schedule.park(outcome.job, until)

    def _count(self, outcome: Outcome) -> None:
        if self._totals:
            self._totals.count(outcome)

    def _report_scan(self) -> None:
        if self._totals and not self._totals.pending:
            self._totals.report(is_first=self._is_first_scan)
            self.has_caught_up |= self._totals.found_work
            self._totals, self._is_first_scan = None, False
