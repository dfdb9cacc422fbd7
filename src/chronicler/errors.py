"""Define the errors that a user can act on. Each says what is wrong and what to do about it."""

from collections.abc import Sequence

RESTART = "Restart it: `systemctl --user restart chronicler`, or stop `watch` and start it again."
"""This is the remedy when the running daemon is of another release than the command."""
REPAIR = "Run `chronicler verify --repair`."
"""This is the remedy for a damaged file in the archive."""


class ChroniclerError(Exception):
    """An operation failed or found nothing. The command line prints the problem and the remedy."""

    exit_status = 1
    details: Sequence[str] = ()
    """The command line prints these lines, indented, below the remedy."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = remedy


class UsageError(ChroniclerError):
    """An argument or a setting is wrong, so trying again without changing it cannot help."""

    exit_status = 2


def explain(error: BaseException) -> str:
    """Describe an error in one line, without a prefix such as `[Errno 2]`."""
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{error.strerror}: {path}" if path else error.strerror
    return str(error) or type(error).__name__


def as_problem(error: ChroniclerError | OSError) -> ChroniclerError:
    """Return a ChroniclerError unchanged, or turn an OSError into one with a general remedy."""
    if isinstance(error, ChroniclerError):
        return error
    return ChroniclerError(explain(error), "Check the path, its permissions and the free space.")
