"""One pass, for `sync` and `gather`."""

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial

from chronicler.daemon.instance import daemon_report, is_of_another_release
from chronicler.daemon.retries import Retries
from chronicler.daemon.totals import ScanTotals
from chronicler.errors import RESTART, ChroniclerError
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer.intake import IsLastTry
from chronicler.writer.migration import migrate
from chronicler.writer.outcome import Change, Job, Outcome, RenderJob, Status
from chronicler.writer.publish import Rendered
from chronicler.writer.run import BATCH_BYTES, Pipeline, Scope, batches
from chronicler.writer.store import Archive
from chronicler.writer.survey import Survey

_MAX_PROCESSES = 4  # the one process that copies and indexes cannot feed more
_AHEAD = 2  # batches with the pool while we copy the next
_AHEAD_AT_THE_END = 5  # the last are small, and the pool would run dry while we index a large one

Progress = Callable[[int, int], object]
"""Is told the bytes that are done, and those that there are in all."""


def open_pipeline(settings: Settings, scope: Scope, *, or_copy: bool = False) -> Pipeline:
    """Beside a daemon of another release it can only copy; without `or_copy`, that is an error."""
    archive = Archive(settings.archive)
    if not is_of_another_release(daemon_report(archive.root)):
        migrate(archive)
    elif or_copy:
        scope = Scope.BESIDE_OTHER_RELEASE
    else:
        raise ChroniclerError("the daemon that is running is of another release", RESTART)
    return Pipeline(archive, settings, scope)


def run_once(
    pipeline: Pipeline, survey: Survey, started: float, progress: Progress = lambda *_: None
) -> ScanTotals:
    """Copy what the survey found, and render whatever needs it."""
    totals, blocked = ScanTotals(started, len(survey.unchanged)), []
    due: dict[Job, int] = dict(survey.sizes.items())
    try:
        due.update(pipeline.surveyor.conversations(survey).items())
    except OSError as error:  # as a rule the index, which stops no copy
        blocked.append(Outcome.blocked("", error))
    totals.expect(sizes := due)
    attempts, done, total = pipeline.settings.retry_attempts, 0, sum(sizes.values())
    retries = Retries(attempts)
    with _pool(sizes if pipeline.renders else {}) as pool:
        while due:
            attempts -= 1  # a pass must end, even if a file is rewritten badly for ever
            is_last_try = retries.is_last if attempts > 0 else lambda *_: True
            waits = {}
            for outcome in _run(pipeline, due, is_last_try, pool):
                if outcome.job in totals.pending and outcome.status is not Status.RETRY:
                    progress(done := done + sizes[outcome.job], total)
                totals.count(outcome)
                if (wait := retries.wait_after(outcome)) is not None:
                    waits[outcome.job] = wait
                if outcome.status is Status.BLOCKED:
                    blocked.append(outcome)
            due = {job: sizes[job] for job in waits}
            time.sleep(max(waits.values(), default=0))
    pipeline.rest()
    if blocked:
        log.error("archive.unavailable", error=blocked[-1].error, remedy=blocked[-1].remedy)
        raise ChroniclerError(
            f"cannot write to the archive: {blocked[-1].error}",
            f"{blocked[-1].remedy} Then run this again.",
        )
    totals.report(is_first=True)
    return totals


def _run(
    pipeline: Pipeline, sizes: Mapping[Job, int], is_last_try: IsLastTry, pool: Executor | None
) -> Iterator[Outcome]:
    """While the pool renders one batch, copy the next."""
    under_way: deque[Iterator[Outcome]] = deque()
    left = sum(sizes.values())
    for jobs in batches(sizes.items(), partial(_room, left)) if pool else batches(sizes.items()):
        copied = pipeline.intake.copy([job for job in jobs if isinstance(job, str)], is_last_try)
        stale = [job for job in jobs if isinstance(job, RenderJob)]
        names = [*(job.name for job in stale), *pipeline.conversations_of(copied)]
        new = {outcome.entry for outcome in copied if outcome.change is Change.NEW}
        finish = pipeline.render(names, pool=pool, just_copied=new)
        under_way.append(_outcomes(pipeline, copied, stale, finish))
        left -= sum(sizes[job] for job in jobs)
        if not pool or len(under_way) > (_AHEAD if left > BATCH_BYTES else _AHEAD_AT_THE_END):
            yield from under_way.popleft()
    while under_way:
        yield from under_way.popleft()


def _room(total: int, done: int) -> int:
    """A large batch is cheaper to index. But the pool waits for the first, and we for the last."""
    return min(max(BATCH_BYTES // 4, min(2 * done, (total - done) // 2)), 2 * BATCH_BYTES)


def _outcomes(
    pipeline: Pipeline,
    copied: list[Outcome],
    stale: list[RenderJob],
    finish: Callable[[], dict[str, Rendered]],
) -> Iterator[Outcome]:
    rendered = finish()
    yield from (pipeline.conclude(outcome, rendered) for outcome in copied)
    yield from (pipeline.outcome(job, rendered, alone=True) for job in stale)
    yield from (Outcome.blocked("", each.error) for each in rendered.values() if each.error)


@contextmanager
def _pool(sizes: Mapping[Job, int]) -> Iterator[Executor | None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    is_small = sum(sizes.values()) - max(sizes.values(), default=0) < BATCH_BYTES
    if cores < 2 or is_small or threading.active_count() > 1:  # a fork would copy others' locks
        yield None
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)  # parsing makes a great many objects, and next to no cycles
    gc.freeze()  # or each child's collector would copy all the pages that it shares with us
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(min(cores, _MAX_PROCESSES), context, _follow_parent)
    try:
        pool.submit(int)  # fork now, while no lock is held for a child to inherit
        yield pool
    except BrokenProcessPool:
        raise ChroniclerError("a rendering process was killed", "Run this again.") from None
    finally:
        pool.shutdown(cancel_futures=True)
        gc.unfreeze()
        gc.set_threshold(*thresholds)


def _follow_parent() -> None:
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)  # the one process that copies and indexes sets the pace, so it goes first
    threading.Thread(target=exit_with_parent, daemon=True).start()
