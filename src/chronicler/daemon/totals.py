"""Count what came of a scan."""

import time
from collections import Counter
from collections.abc import Iterable

from chronicler.logs import log
from chronicler.writer.outcome import Job, Outcome, RenderJob, Status


class ScanTotals:
    def __init__(self, started: float, unchanged: int) -> None:
        self.counts = Counter({Status.UNCHANGED: unchanged})
        self.pending: set[Job] = set()
        self.found_work = False
        self._started = started

    def expect(self, jobs: Iterable[Job]) -> None:
        self.pending.update(jobs)

    def count(self, outcome: Outcome) -> None:
        if outcome.job in self.pending and outcome.status not in (Status.RETRY, Status.BLOCKED):
            self.pending.remove(outcome.job)
            is_old_news = not outcome.is_news and outcome.status is Status.SKIPPED
            self.counts[Status.UNCHANGED if is_old_news else outcome.status] += 1
            self.found_work |= outcome.is_news and outcome.status not in (
                Status.UNCHANGED,
                Status.WAITING,
            )
            if isinstance(outcome.job, RenderJob) and self.counts[Status.UNCHANGED]:
                self.counts[Status.UNCHANGED] -= 1  # its source, if any, was counted as that

    def by_status(self) -> dict[str, int]:
        statuses = (Status.ARCHIVED, Status.UNCHANGED, Status.SKIPPED, Status.FAILED)
        return {status.value: self.counts[status] for status in statuses}

    def report(self, *, is_first: bool) -> None:
        (log.info if is_first or self.found_work else log.debug)(
            "scan.finished",
            **self.by_status(),
            duration_ms=round((time.monotonic() - self._started) * 1000, 1),
        )
