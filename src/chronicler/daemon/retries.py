"""Decide when to try a failed job again.

tenacity supplies the policy, but does not do the waiting. The caller queues the job for later, so
that one failing file delays no other.
"""

from tenacity import (
    RetryCallState,
    Retrying,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from chronicler.logs import log
from chronicler.writer import Job, Outcome, Status

_WAIT = wait_exponential(multiplier=0.1, max=5) + wait_random(0, 0.05)


class Retries:
    """Counts the tries at each source that cannot be read or parsed. A change resets the count."""

    def __init__(self, attempts: int) -> None:
        self._policy = Retrying(stop=stop_after_attempt(attempts), wait=_WAIT)
        self._states: dict[Job, tuple[str, RetryCallState]] = {}

    def is_last(self, source: Job, stamp: str) -> bool:
        """Return True if the try that is under way at a source with this stamp is its last."""
        return self._policy.stop(self._state(source, stamp))

    def wait_after(self, outcome: Outcome) -> float | None:
        """Return the seconds to wait before the job's next try, or None if it needs no other."""
        if outcome.status is not Status.RETRY:
            self._states.pop(outcome.job, None)
            return None
        state = self._state(outcome.job, outcome.stamp)
        wait = self._policy.wait(state)
        log.info(
            "file.retrying",
            source=outcome.job,
            error=outcome.error,
            attempt=state.attempt_number,
            wait_s=round(wait, 2),
        )
        state.prepare_for_next_attempt()
        self._states[outcome.job] = outcome.stamp, state
        return wait

    def _state(self, source: Job, stamp: str) -> RetryCallState:
        known = self._states.get(source)
        return known[1] if known and known[0] == stamp else _first_attempt(self._policy)


class Outage:
    """Tracks a period in which the archive cannot be written. Blocked jobs are retried for ever."""

    def __init__(self) -> None:
        self.problem: dict[str, str] | None = None
        """The error and remedy that `status` shows, or None while there is no outage."""
        self._blocked: set[Job] = set()
        self._state = _first_attempt(Retrying())
        self._next_try = 0.0

    def blocks(self, outcome: Outcome, now: float) -> float:
        """Note a blocked job, log the outage if it is new, and return the time to try again."""
        if not self._blocked:
            self.problem = {"error": outcome.error, "remedy": outcome.remedy}
            self._state = _first_attempt(Retrying())
            log.error("archive.unavailable", **self.problem)
        self._blocked.add(outcome.job)
        if now >= self._next_try:
            self._next_try = now + _WAIT(self._state)
            self._state.prepare_for_next_attempt()
        return self._next_try

    def passes(self, job: Job) -> None:
        """Note a job that has worked. The outage ends when all the jobs that it blocked have."""
        if job in self._blocked:
            self._blocked.remove(job)
            if not self._blocked and self.problem:
                log.info("archive.recovered", **self.problem)
                self.problem = None


def _first_attempt(policy: Retrying) -> RetryCallState:
    return RetryCallState(policy, None, (), {})
