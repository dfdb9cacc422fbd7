"""The one thread that takes jobs from the queue and hands them to the writer."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from chronicler import clients
from chronicler.clients.database import copies_within
from chronicler.clients.scan import Scan
from chronicler.clients.sources import Log, SideFile, SourceFile
from chronicler.daemon.first_scan import FirstScanListener
from chronicler.daemon.open_files import OpenFiles
from chronicler.daemon.queue import JobQueue
from chronicler.daemon.retries import Outage, Retries
from chronicler.daemon.timing import SourceTiming
from chronicler.daemon.totals import ScanTotals
from chronicler.errors import as_problem, explain
from chronicler.logs import log
from chronicler.reader.render import RenderCache
from chronicler.settings import Settings
from chronicler.writer import Job, OpenFile, Outcome, RenderJob, Status, Writer

_CACHES = 6  # No more conversations are kept in memory.
_CACHE_SECONDS = 300.0
_CLOSE_INDEX_AFTER = 1.0
_IDLE_TICK = 30.0
_SCAN = "scan"  # This stands for the job that turns a scan into a plan.
_UNFINISHED = (Status.RETRY, Status.BLOCKED, Status.WAITING)
_LOCK_IS_TAKEN = Outcome(
    "lock",
    error="another process has held the archive's lock for several minutes",
    remedy="Let the other chronicler command finish. If it is suspended, resume it or end it.",
)


class Worker:
    """Owns the queue and runs its jobs. Other threads call only the methods without an underscore.

    `_changed` guards the queue and all else that other threads touch. It is not held during a job.
    """

    def __init__(
        self,
        writer: Writer,
        on_progress: Callable[[], None],
        first_scan: FirstScanListener | None = None,
    ) -> None:
        """`on_progress` is called after each job. `first_scan` is told how the first scan goes."""
        self.writer = writer
        """The writer for the next job. After a reload, the running job still has `_writer`."""
        self.request_scan: Callable[[], None] = lambda: None
        self.open_files = OpenFiles()
        self.outage = Outage()
        self.cleaning_failed: dict[str, str] | None = None
        """The error and remedy that `status` shows while old matches cannot be removed."""
        self.busy_since = math.inf
        self._on_progress = on_progress
        self._first_scan = first_scan or FirstScanListener()
        self._changed = threading.Condition()
        self._queue = JobQueue()
        self._timing = SourceTiming(self._queue)
        self._in_progress: Sequence[Job] = ()
        self._scan: tuple[Scan, float] | None = None  # The scan to plan, and when it started.
        self._scan_due = 0.0
        self._totals: ScanTotals | None = None
        self._is_first_scan = True
        self._is_draining = False
        self._has_caught_up = False
        self._is_scrub_due = False
        self._last_job = math.inf  # This is infinite while the index is closed.
        self.replace_writer(writer)
        self._undecided: set[str] = set()  # These sources stay open until their folders answer.
        self._use(writer)

    def notice(self, source: SourceFile) -> None:
        """Hold a source open and queue it, because it has just changed or been deleted."""
        with copies_within(self.writer.root):
            self.open_files.hold(source)
        with self._changed:
            # A daemon that is stopping leaves a file to its next start, unless it is deleted.
            if not self._is_draining or not os.path.lexists(source.path):
                self._timing.queue_live(source)
                database = _silent_database(source)
                if database:
                    self._timing.queue_live(database)
                self._changed.notify_all()

    def replace_writer(self, writer: Writer) -> None:
        """Use new settings from the next job on. The caller must ask for a scan with them."""
        with self._changed:
            self.writer = writer
            self._scan = None
            self._totals = None
            self.open_files.has_exclusions = bool(writer.settings.exclude_projects)
            self._is_scrub_due = False
            self._queue.drop_copies()

    def note_additions(self, settings: Settings) -> None:
        """Prepare for settings that the config file has added. The caller must ask for a scan."""
        with self._changed:
            self.open_files.has_exclusions = bool(settings.exclude_projects)
            self._next_scrub = 0.0

    def is_waiting_for_lock(self) -> bool:
        return self._writer.is_waiting_for_lock()

    def note_long_wait(self, is_long: bool) -> None:
        """Begin or end the outage that stands for another process keeping the lock too long."""
        with self._changed:
            if is_long:
                self.outage.blocks(_LOCK_IS_TAKEN, time.monotonic())
            else:
                self.outage.passes(_LOCK_IS_TAKEN.job)

    def add_scan(self, found: Scan, started: float) -> None:
        """Queue the job that turns a scan into jobs. It replaces any scan that is still queued."""
        with self._changed:
            self._scan = found, started
            self._changed.notify_all()

    def backlog(self) -> int:
        """Return the number of files and conversations that are queued or being worked on."""
        with self._changed:
            return len(self._queue) + len(self._in_progress)

    def drain(self, timeout: float) -> bool:
        """Give each queued job one more try. Return True if that is over within the timeout."""
        with self._changed:
            self._is_draining = True
            self._scan_due = 0
            self._queue.hurry()
            self._changed.notify_all()
            return self._changed.wait_for(
                lambda: not (self._queue or self._scan or self._last_job < math.inf), timeout
            )

    def run(self) -> None:
        while True:
            self._run_next_job()

    def _run_next_job(self) -> None:
        """Wait for a job and run it. Returning frees its data, which for a scan is megabytes."""
        with self._changed:
            work = self._wait_for_work()
            self.busy_since = time.monotonic()
            self._last_job = min(self._last_job, self.busy_since)
        work()
        with self._changed:
            if self._in_progress:  # Frequent scans must not keep the index open.
                self._last_job = time.monotonic()
            self._in_progress = ()
            self.busy_since = math.inf
            self._report_scan()
        self._on_progress()

    def _use(self, writer: Writer) -> None:
        """Start afresh with a writer, because what is kept here depends on its settings."""
        self._writer = writer
        self._retries = Retries(writer.settings.retry_attempts)
        self._caches: dict[str, RenderCache] = {}
        self._caches_used: dict[str, float] = {}
        self._next_scrub = 0.0
        self._waiting: dict[str, SideFile] = {}  # These side files have come before their session.
        writer.on_new_index(lambda: self.request_scan())

    def _wait_for_work(self) -> Callable[[], None]:
        while True:
            work = self._take()
            if work:
                return work
            self._changed.wait(self._tidy_up())

    def _take(self) -> Callable[[], None] | None:
        """Take the most urgent work from the queue, or return None if nothing is due."""
        if self._writer is not self.writer:
            self._writer.close_idle()
            self._use(self.writer)
        now = time.monotonic()
        path = self._queue.take_live(now)
        if path:
            self._in_progress = [path]
            return partial(self._copy, [path], is_live=True)
        if self._scan and now >= self._scan_due:
            found, started = self._scan
            self._scan = None
            return partial(self._plan, found, started)
        paths = self._queue.take_copies()
        if paths:
            self._in_progress = paths
            return partial(self._copy, paths, is_live=False)
        jobs = self._queue.take_renderings()
        if jobs:
            self._in_progress = jobs
            return partial(self._render, jobs)
        if self._is_scrub_due:
            self._is_scrub_due = False
            return self._scrub
        return None

    def _tidy_up(self) -> float:
        """Release what an idle daemon does not need, and return how long it may sleep."""
        now = time.monotonic()
        if now - self._last_job >= (0 if self._is_draining else _CLOSE_INDEX_AFTER):
            self._writer.close_idle()
            self._last_job = math.inf
            self._changed.notify_all()
            if self._has_caught_up:
                # The first look at the files that were written updates their access times. That
                # should happen now, and not later wake a disk that has spun down.
                self._has_caught_up = False
                self.request_scan()
        self._drop_caches(now - _CACHE_SECONDS)
        self.open_files.close_quiet(lambda path: path in self._queue or path in self._undecided)
        times = [self._queue.next_due(), self._last_job + _CLOSE_INDEX_AFTER, now + _IDLE_TICK]
        return min(*times, self._scan_due if self._scan else math.inf) - now

    def _copy(self, paths: Sequence[str], *, is_live: bool) -> None:
        finished: set[str] = set()
        with self.open_files.lend(paths, finished) as held:
            outcomes, renderings = self._run_copy_job(paths, held, is_live=is_live)
            sizes = {job: job.copied.size for job in renderings if job.copied}
            copied = [*outcomes, *(job.copied for job in renderings if job.copied)]
            finished.update(str(each.job) for each in copied if each.status not in _UNFINISHED)
            undecided = {str(each.job) for each in copied if each.is_undecided}
            finished -= undecided
            replaced = _replaced(finished, held)
        self._undecided = self._undecided.difference(paths) | undecided
        with self._changed:
            now = time.monotonic()
            if is_live:
                self._queue.note_duration(paths[0], now, now - self.busy_since)
                if self._writer.knows_source(paths[0]):
                    self._timing.note_followed(paths[0])
            self._queue_again(replaced, now)
            self._queue.add(sizes)
            if self._totals:
                self._totals.copied.update(finished)
            self._follow_up(copied)
            self._count(outcomes)
            self._pair_side_files(copied)

    def _run_copy_job(
        self, paths: Sequence[str], held: Mapping[str, OpenFile], *, is_live: bool
    ) -> tuple[list[Outcome], list[RenderJob]]:
        """Return the final outcomes, and the renderings that are left. A live job leaves none."""
        is_last_try = self._retries.is_last
        if not is_live:
            return self._writer.copy(paths, held, is_last_try)
        outcomes = self._writer.archive_live(paths[0], held, is_last_try, self._caches)
        if self._caches:
            newest = next(reversed(self._caches))
            self._caches_used[newest] = time.monotonic()
        self._drop_caches(-math.inf)
        return outcomes, []

    def _queue_again(self, replaced: Sequence[str], now: float) -> None:
        """Queue the paths that name a newer file than the one which the job has read."""
        for path in replaced:
            if path in self.open_files or os.path.lexists(path):
                self._queue.set_due(path, now)

    def _render(self, jobs: Sequence[RenderJob]) -> None:
        outcomes = self._writer.render(jobs)
        with self._changed:
            blocked = [each for each in outcomes if each.status is Status.BLOCKED]
            self._follow_up(blocked)
            for job in set(jobs) - {each.job for each in blocked}:
                self.outage.passes(job)
            self._count(outcomes)

    def _scrub(self) -> None:
        """Remove what earlier redaction settings let in. After a failure, a later scan retries."""
        try:
            self._writer.scrub_old_redaction()
        except OSError as error:
            # Scans may come many times a second, and a scrub reads the whole index.
            self._next_scrub = time.monotonic() + self._writer.settings.scan_interval / 2
            problem = {"error": explain(error), "remedy": as_problem(error).remedy}
            if not self.cleaning_failed:
                log.error("archive.cleaning_failed", **problem)
            self.cleaning_failed = problem
            return
        if self.cleaning_failed:
            log.info("archive.cleaned")
            self.cleaning_failed = None

    def _plan(self, found: Scan, started: float) -> None:
        plan = self._writer.plan(found, sweep=True)
        with self._changed:
            if plan.error:
                blocked = Outcome.blocked(_SCAN, plan.error)
                self._scan_due = self.outage.blocks(blocked, time.monotonic())
                if self._is_draining:
                    self._scan = None
                elif not self._scan:
                    self._scan = found, started
            else:
                self.outage.passes(_SCAN)
            copies = self._timing.queue_scanned(plan.copies, found, self._waiting, self._may_wait)
            deletions = [path for path in plan.deletions if path not in self._queue]
            renderings = [job for job in plan.renderings if job not in self._queue]
            self._queue.add(dict.fromkeys([*deletions, *self.open_files.unlinked()], 0))
            self._queue.add(plan.renderings)
            if copies or not plan.error:
                self._totals = self._totals or ScanTotals(started, plan.unchanged)
                self._totals.expect([*copies, *deletions, *renderings])

    def _may_wait(self, database: str) -> bool:
        """Return True if a database has a snapshot already, and the daemon is not stopping."""
        return not self._is_draining and self._writer.knows_source(database)

    def _follow_up(self, outcomes: Sequence[Outcome]) -> None:
        """Queue the jobs again that were blocked or have tries left."""
        now = time.monotonic()
        for outcome in outcomes:
            wait = self._retries.wait_after(outcome)
            if outcome.status is Status.BLOCKED:
                until = self.outage.blocks(outcome, now)
                if not self._is_draining:
                    self._queue.park(outcome.job, until)
                continue
            self.outage.passes(outcome.job)
            if wait is not None and outcome.job not in self._queue and not self._is_draining:
                self._queue.set_due(str(outcome.job), now + wait)

    def _pair_side_files(self, outcomes: Sequence[Outcome]) -> None:
        """Remember the side files that have to wait, and queue those whose session has come."""
        sessions = {outcome.session for outcome in outcomes} - {""}
        if sessions:
            for path, side in list(self._waiting.items()):
                if side.session in sessions or side.session_prefix in sessions:
                    del self._waiting[path]
                    self._queue.set_due(path, time.monotonic())
        for outcome in outcomes:
            path = str(outcome.job)
            self._waiting.pop(path, None)
            if outcome.status is Status.WAITING:
                source = clients.source_at(path)
                assert isinstance(source, SideFile)
                self._waiting[path] = source

    def _drop_caches(self, unused_since: float) -> None:
        """Drop the conversations in memory that are too many, or were last used before then."""
        for name in list(self._caches):
            if len(self._caches) > _CACHES or self._caches_used.get(name, 0) < unused_since:
                del self._caches[name]
                self._caches_used.pop(name, None)

    def _count(self, outcomes: Sequence[Outcome]) -> None:
        if self._totals:
            for outcome in outcomes:
                self._totals.count(outcome)

    def _report_scan(self) -> None:
        if self._totals and not self._totals.pending:
            self._totals.report(is_first=self._is_first_scan)
            if self._is_first_scan:
                self._first_scan.finish(self._totals.by_status())
            self._has_caught_up |= self._totals.found_work
            self._totals = None
            self._is_first_scan = False
            self._is_scrub_due = not self.outage.problem and time.monotonic() >= self._next_scrub
        elif self._totals and self._is_first_scan:
            self._first_scan.update(*self._totals.progress())


def _silent_database(source: SourceFile) -> SourceFile | None:
    """Return the database that has probably changed with a log, if no event would report that.

    On macOS, FSEvents does not report the writes to a file that stays open, as a database does.
    """
    is_macos = sys.platform == "darwin"
    if is_macos and isinstance(source, Log) and os.path.lexists(source.database):
        return clients.classify(source.database)
    return None


def _replaced(paths: set[str], held: Mapping[str, OpenFile]) -> list[str]:
    """Return those of the paths that no longer name the file that is held open for them."""
    return [path for path in paths & held.keys() if _is_replaced(path, held[path].descriptor)]


def _is_replaced(path: str, descriptor: int) -> bool:
    with suppress(OSError):
        return not os.path.samestat(os.lstat(path), os.fstat(descriptor))
    return True
