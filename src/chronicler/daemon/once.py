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

from chronicler.daemon.retries import Retries
from chronicler.daemon.tally import Tally
from chronicler.errors import ChroniclerError
from chronicler.logs import log
from chronicler.pipeline.outcome import Job, Outcome, Status
from chronicler.pipeline.run import BATCH_BYTES, Batch, Pipeline, batches
from chronicler.pipeline.survey import Survey

_MAX_PROCESSES = 4  # the one process that copies and indexes cannot feed more


def run_once(
    pipeline: Pipeline, survey: Survey, started: float, advance: Callable[[int], object] = int
) -> Tally:
    """Do all that the survey found, calling `advance` with the size of each finished job."""
    tally, sizes = Tally(started), survey.sizes
    tally.expect(survey)
    attempts = pipeline.settings.retry_attempts
    retries, due = Retries(attempts), sizes
    blocked: Outcome | None = None
    with _pool(sizes if pipeline.renders else {}) as pool:
        while due:
            attempts -= 1  # a pass must end, even if a file is rewritten badly for ever
            is_last_try = retries.is_last if attempts > 0 else lambda *_: True
            waits = {}
            for outcome in _run(pipeline, due, is_last_try, pool):
                tally.count(outcome)
                if (wait := retries.wait_after(outcome)) is not None:
                    waits[outcome.job] = wait
                else:
                    advance(sizes[outcome.job])
                if outcome.status is Status.BLOCKED:
                    blocked = outcome
            due = {job: sizes[job] for job in waits}
            time.sleep(max(waits.values(), default=0))
    pipeline.archive.rest()
    if blocked:
        log.error("archive.unavailable", error=blocked.error, remedy=blocked.remedy)
        raise ChroniclerError(
            f"cannot write to the archive: {blocked.error}",
            f"{blocked.remedy} Then run this again.",
        )
    tally.report(is_first=True)
    return tally


def _run(
    pipeline: Pipeline,
    sizes: Mapping[Job, int],
    is_last_try: Callable[[str, str], bool],
    pool: Executor | None,
) -> Iterator[Outcome]:
    """While the pool renders one batch, copy the next."""
    under_way: deque[Batch] = deque()
    for jobs in batches(sizes.items()):
        under_way.append(pipeline.begin(jobs, is_last_try, pool=pool))
        if len(under_way) > (2 if pool else 0):
            yield from pipeline.finish(under_way.popleft())
    while under_way:
        yield from pipeline.finish(under_way.popleft())


@contextmanager
def _pool(sizes: Mapping[Job, int]) -> Iterator[Executor | None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    if cores < 2 or sum(sizes.values()) - max(sizes.values(), default=0) < BATCH_BYTES:
        yield None
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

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


def _follow_parent() -> None:
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
