"""Define the errors that a user can act on. Each says what is wrong and what to do about it."""

import os
import shlex
import sys
from collections.abc import Sequence

if sys.platform == "darwin":
    _RESTART = f"launchctl kickstart -k gui/{os.getuid()}/chronicler"
    _RELOAD = f"launchctl kill SIGHUP gui/{os.getuid()}/chronicler"
else:
    _RESTART = "systemctl --user restart chronicler"
    _RELOAD = "systemctl --user reload chronicler"

RELOAD = f"Then run `{_RELOAD}`, or restart `chronicler watch`."
"""This sentence follows the advice to change a setting."""
RESTART = f"Restart it: `{_RESTART}`, or stop `watch` and start it again."
"""This is the remedy when the running daemon is of another release than the command."""
REPAIR = "Run `chronicler verify --repair`."
"""This is the remedy for a damaged file in the archive."""
_SKIPS = {
    "too_short": "{} is archived, but is too short for a transcript.",
    "meta_session": "{} is archived without a transcript, because it has a phrase that is listed "
    "in the setting `meta_markers`.",
    "no_log": "{} has no transcript, because its client left only side files.",
    "too_large": "{} is over a size limit, so some or all of it is left out.",
    "not_conversation": "{} is not archived, because it is not a conversation.",
    "not_regular": "{} is not archived, because it is a link, a folder or a special file.",
    "unknown_log": "{} is not archived, because it has files but no log that chronicler knows. "
    "Keep a copy of the folder, and look for a newer release of chronicler.",
    "excluded": "{} is not archived, because its project is in the setting `exclude_projects`.",
    "forgotten": "{} is not archived, because its conversation was erased with `forget`.",
    "broken": "{} has no transcript, because it is not valid JSON.",
}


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


class NoWorkingFolder(ChroniclerError):
    """A relative path was given, but the folder that it starts from has been deleted."""

    def __init__(self) -> None:
        super().__init__(
            "the working folder no longer exists", "Change to another folder, and try again."
        )


def explain(error: BaseException) -> str:
    """Describe an error in one line, without a prefix such as `[Errno 2]`."""
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{error.strerror}: {path}" if path else error.strerror
    return str(error) or type(error).__name__


def install_extra(extra: str) -> str:
    """Return the remedy for when the optional packages of an extra are missing."""
    return (
        f"Run `{shlex.quote(sys.executable)} -m pip install 'gemini-chronicler[{extra}]'`. "
        "If you installed from a clone, run this there instead, naming each extra that you use: "
        f"`pipx install --force '.[{extra}]'` or `uv tool install '.[{extra}]'`."
    )


def explain_skip(file: str, reason: str) -> str:
    """Say in a sentence why a file was skipped. `reason` is the value that logs and JSON give."""
    return _SKIPS[reason].format(file) if reason in _SKIPS else f"{file} was skipped ({reason})."


def as_problem(error: ChroniclerError | OSError) -> ChroniclerError:
    """Return a ChroniclerError unchanged, or turn an OSError into one with a general remedy."""
    if isinstance(error, ChroniclerError):
        return error
    return ChroniclerError(explain(error), "Check the path, its permissions and the free space.")
