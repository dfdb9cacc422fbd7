"""When to try again. tenacity gives the policy, and the caller waits, so no other file has to."""

from tenacity import (
    RetryCallState,
    Retrying,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from chronicler.logs import log
from chronicler.writer.outcome import Job, Outcome, Status

_WAIT = wait_exponential(multiplier=0.1, max=5) + wait_random(0, 0.05)


class Retries:
    """The tries at sources that cannot be read or parsed. A source that changes starts afresh."""

    def __init__(self, attempts: int) -> None:
        self._policy = Retrying(stop=stop_after_attempt(attempts), wait=_WAIT)
        self._states: dict[Job, tuple[str, RetryCallState]] = {}

    def is_last(self, source: Job, stamp: str) -> bool:
        return self._policy.stop(self._state(source, stamp))

    def wait_after(self, outcome: Outcome) -> float | None:
        """The seconds until the next try; None if there is to be none."""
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
    """The time during which the archive cannot be written: logged once, and retried for ever."""

    def __init__(self) -> None:
        self.problem: dict[str, str] | None = None
        self._blocked: set[object] = set()
        self._state = _first_attempt(Retrying())
        self._next_try = 0.0

    def blocks(self, work: object, error: str, remedy: str, now: float) -> float:
        """Note work that could not be done, and return the time to try again."""
        if not self._blocked:
            self.problem = {"error": error, "remedy": remedy}
            self._state = _first_attempt(Retrying())
            log.error("archive.unavailable", error=error, remedy=remedy)
        self._blocked.add(work)
        if now >= self._next_try:
            self._next_try = now + _WAIT(self._state)
            self._state.prepare_for_next_attempt()
        return self._next_try

    def passes(self, work: object) -> None:
        """The outage is over when all that it held up is done, not when one small write works."""
        if work in self._blocked:
            self._blocked.remove(work)
            if not self._blocked and self.problem:
                log.info("archive.recovered", **self.problem)
                self.problem = None


def _first_attempt(policy: Retrying) -> RetryCallState:
    return RetryCallState(policy, None, (), {})
