"""Count the outcomes of the jobs that a scan has found, for the `scan.finished` event."""

import time
from collections import Counter
from collections.abc import Iterable

from chronicler.logs import log
from chronicler.writer import Job, Outcome, RenderJob, Status

_COUNTED = (Status.ARCHIVED, Status.UNCHANGED, Status.SKIPPED, Status.FAILED)


class ScanTotals:
    """The totals of one scan. They are complete once no job is `pending`."""

    def __init__(self, started: float, unchanged: int) -> None:
        self.pending: set[Job] = set()
        self.found_work = False
        """True if any job has archived something, or has had something new to report."""
        self.copied: set[Job] = set()
        """These sources have been copied. Those that are still pending wait for a transcript."""
        self._counts = Counter({Status.UNCHANGED: unchanged})
        self._finished = 0
        self._started = started

    def expect(self, jobs: Iterable[Job]) -> None:
        self.pending.update(jobs)

    def count(self, outcome: Outcome) -> None:
        """Count an outcome if its job is pending and will not be tried again."""
        if outcome.job not in self.pending or outcome.status in (Status.RETRY, Status.BLOCKED):
            return
        self.pending.remove(outcome.job)
        self._finished += 1
        is_old_news = not outcome.is_news and outcome.status is Status.SKIPPED
        self._counts[Status.UNCHANGED if is_old_news else outcome.status] += 1
        is_work = outcome.status in (Status.ARCHIVED, Status.SKIPPED, Status.FAILED)
        self.found_work |= is_work and outcome.is_news
        if isinstance(outcome.job, RenderJob) and self._counts[Status.UNCHANGED]:
            self._counts[Status.UNCHANGED] -= 1  # The conversation's source was counted already.

    def progress(self) -> tuple[int, int]:
        """Return the steps that are done and all steps. A job has four, and its copy is one."""
        done = 4 * self._finished
        return done + len(self.copied & self.pending), done + 4 * len(self.pending)

    def by_status(self) -> dict[str, int]:
        """Return the numbers of files that were archived, unchanged, skipped and failed."""
        return {status.value: self._counts[status] for status in _COUNTED}

    def report(self, *, is_first: bool) -> None:
        """Log `scan.finished`. A later scan that found nothing is logged only at level debug."""
        (log.info if is_first or self.found_work else log.debug)(
            "scan.finished",
            **self.by_status(),
            duration_ms=round((time.monotonic() - self._started) * 1000, 1),
        )
