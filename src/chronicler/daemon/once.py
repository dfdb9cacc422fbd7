"""Run the writer for one pass, as `sync`, `gather` and a rebuild of the index do."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager

from chronicler.batches import in_batches
from chronicler.clients.scan import Scan
from chronicler.daemon.instance import daemon_report, refuse_beside_incompatible_daemon
from chronicler.daemon.live_settings import LiveSettings
from chronicler.daemon.retries import Retries
from chronicler.daemon.totals import ScanTotals
from chronicler.errors import ChroniclerError
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.writer import DiskFull, Job, Outcome, Plan, RenderJob, Scope, Status, Writer

# A daemon may have to wait for one such batch.
_BATCH_BYTES = 16_000_000
_BATCH_JOBS = 200
_FACTOR_WITHOUT_DAEMON = 8
_MOST_PROCESSES = 4  # The one process that writes the index cannot keep up with more.

Progress = Callable[[int, int], object]
"""A function that is told how many bytes are done, and how many there are in all."""


def open_writer(settings: Settings, scope: Scope, options: Options | None = None) -> Writer:
    """Return a writer for a command, unless a daemon is running that it cannot work beside.

    With `options`, the writer obeys what is added to the config file while it works or waits.
    """
    refuse_beside_incompatible_daemon(settings.archive)
    in_force = LiveSettings(options, settings).current if options else None
    return Writer(settings, scope, in_force)


def run_once(
    writer: Writer, found: Scan, started: float, progress: Progress = lambda *_: None
) -> ScanTotals:
    """Copy the sources of a scan that have changed, and then render whatever needs it.

    Raises ChroniclerError at the end if the archive could not be written.
    """
    has_daemon = daemon_report(writer.root) is not None
    plan = writer.plan(found, sweep=not has_daemon)  # A daemon sweeps at each of its own scans.
    run = _Pass(writer, plan, ScanTotals(started, plan.unchanged), progress)
    try:
        run.work()
        if not run.blocked:
            writer.scrub_old_redaction()
    finally:
        writer.close_idle()
    blocked = run.blocked
    if blocked:
        log.error("archive.unavailable", error=blocked.error, remedy=blocked.remedy)
        kind = DiskFull if blocked.is_disk_full else ChroniclerError
        raise kind(
            f"cannot write to the archive: {blocked.error}",
            f"{blocked.remedy} Then run this again.",
        )
    run.totals.report(is_first=True)
    return run.totals


class _Pass:
    """Works through one plan, and keeps count."""

    def __init__(self, writer: Writer, plan: Plan, totals: ScanTotals, progress: Progress) -> None:
        self.totals = totals
        self.blocked = Outcome.blocked("", plan.error) if plan.error else None
        """The last job that failed because the archive could not be written."""
        self._writer = writer
        self._plan = plan
        self._progress = progress
        self._retries = Retries(writer.settings.retry_attempts)
        self._left: dict[Job, int] = {}  # The bytes of each job that the progress has yet to show.
        self._left.update([*plan.copies.items(), *plan.renderings.items()])
        self._done = 0
        self._total = sum(self._left.values())
        totals.expect(self._left)

    def work(self) -> None:
        """Copy and render, and then do the same for the sources that have to be tried again."""
        copies = self._plan.copies | dict.fromkeys(self._plan.deletions, 0)
        renderings = self._plan.renderings
        for tries_left in reversed(range(self._writer.settings.retry_attempts)):
            # The pass must end, even if a client rewrites a file badly for ever.
            is_last_try = self._retries.is_last if tries_left else lambda *_: True
            copied, waits = self._copy(copies, is_last_try)
            self._render(renderings | copied)
            if not waits:
                return
            copies = {path: copies[path] for path in waits}
            renderings = {}
            time.sleep(max(waits.values()))

    def _copy(
        self, sizes: Mapping[str, int], is_last_try: Callable[[str, str], bool]
    ) -> tuple[dict[RenderJob, int], dict[str, float]]:
        """Copy these sources. Return the renderings that follow, and the wait for each retry."""
        renderings = {}
        waits = {}
        for paths in in_batches(sizes.items(), _BATCH_BYTES, _BATCH_JOBS):
            outcomes, jobs = self._writer.copy(paths, {}, is_last_try)
            for outcome in outcomes:
                self._count(outcome)
                wait = self._retries.wait_after(outcome)
                if wait is not None:
                    waits[str(outcome.job)] = wait
            for job in jobs:
                assert job.copied
                renderings[job] = sizes[str(job.copied.job)]
                # Copying a file takes about a quarter of the time that it needs in all.
                self._advance(job.copied.job, renderings[job] // 4)
        return renderings, waits

    def _render(self, sizes: Mapping[RenderJob, int]) -> None:
        with _pool(self._writer, sizes) as pool:
            for batch in _render_batches(self._writer.root, sizes):
                for outcome in self._writer.render(batch, pool):
                    self._count(outcome)

    def _count(self, outcome: Outcome) -> None:
        self.totals.count(outcome)
        if outcome.status is Status.BLOCKED:
            self.blocked = outcome
        if outcome.status is not Status.RETRY:
            self._advance(outcome.job, self._left.get(outcome.job, 0))

    def _advance(self, job: Job, size: int) -> None:
        if job in self._left:
            self._left[job] -= size
            self._done += size
            self._progress(self._done, self._total)


def _render_batches(root: str, sizes: Mapping[RenderJob, int]) -> Iterator[list[RenderJob]]:
    """Yield the jobs in batches, which are larger while no daemon may be waiting for the lock.

    Larger batches are quicker, because the pool stands idle while the end of each one is indexed.
    """
    left = dict(sizes)
    while left:
        factor = _FACTOR_WITHOUT_DAEMON if daemon_report(root) is None else 1
        batch = next(in_batches(left.items(), factor * _BATCH_BYTES, factor * _BATCH_JOBS))
        yield batch
        for job in batch:
            del left[job]


@contextmanager
def _pool(writer: Writer, sizes: Mapping[RenderJob, int]) -> Iterator[Executor | None]:
    """Give a pool of processes for rendering, or None if one would not pay or is not safe."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    is_small = sum(sizes.values()) - max(sizes.values(), default=0) < _BATCH_BYTES
    # A fork would copy any lock that another thread holds, and nothing would release it.
    if cores < 2 or is_small or writer.scope is Scope.COPY or threading.active_count() > 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    writer.close_idle()
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(cores, _MOST_PROCESSES), context, _start_child)
    try:
        pool.submit(int)  # This forks now, while there is no lock for a child to inherit.
        yield pool
    except BrokenProcessPool:
        raise ChroniclerError(
            "a process that was writing transcripts was killed",
            "Check that enough memory is free, and run this command again.",
        ) from None
    finally:
        # A Ctrl-C during the shutdown would leave Python waiting for the pool for ever at exit.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        pool.shutdown(cancel_futures=True)
        signal.signal(signal.SIGINT, handler)


def _start_child() -> None:
    """Make a process of the pool ignore Ctrl-C, and exit as soon as its parent has gone."""
    import multiprocessing

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
