"""Errors that a user can act on. Each says what is wrong and what to do about it."""

from collections.abc import Sequence

RESTART = "Restart it: `systemctl --user restart chronicler`, or stop `watch` and start it again."
"""The remedy for a daemon of another release."""
REPAIR = "Run `chronicler verify --repair`."
"""The remedy for a damaged file in the archive."""


class ChroniclerError(Exception):
    """Something failed, or was not found."""

    exit_status = 1
    details: Sequence[str] = ()
    """Lines to show below the remedy."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = remedy


class UsageError(ChroniclerError):
    """A wrong call or setting: trying again unchanged cannot help."""

    exit_status = 2


def explain(error: BaseException) -> str:
    """One line about an error, with no `[Errno 2]` in front."""
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{error.strerror}: {path}" if path else error.strerror
    return str(error) or type(error).__name__


def as_problem(error: ChroniclerError | OSError) -> ChroniclerError:
    if isinstance(error, ChroniclerError):
        return error
    return ChroniclerError(explain(error), "Check the path, its permissions and the free space.")
