"""This module installs and removes chronicler's launchd user agent on macOS.

Only the exit status of `launchctl` is relied on, because Apple may change the text that it prints.
"""

import os
import plistlib
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from chronicler import files
from chronicler.errors import ChroniclerError, UsageError, explain
from chronicler.service.notify import LAUNCHD_VARIABLE

_LABEL = "chronicler"
_DOMAIN = f"gui/{os.getuid()}"
_TARGET = f"{_DOMAIN}/{_LABEL}"
_EXIT_SECONDS = 60  # launchd kills a daemon that takes longer than this to finish its queue.
_STOP_SECONDS = _EXIT_SECONDS + 10
_START_SECONDS = 30
_PAUSE = 0.2
# These statuses of `bootout` mean that the agent is stopping, or cannot be running.
_STOPPED_STATUSES = (
    3,  # The agent is not loaded.
    36,  # It is still exiting.
    112,  # The domain was not found, because the user has no graphical login.
    113,  # There is no such service.
    125,  # The domain does not support the action, as over SSH.
)


def require() -> None:
    """Raise an error unless the user has a graphical login, which is where agents run."""
    if _launchctl("print", _DOMAIN).returncode:
        raise ChroniclerError(
            "launchd has no graphical login for this user, so chronicler cannot run as a service",
            "Log in at the Mac's screen and run this command again without sudo, or run "
            "`chronicler watch` instead.",
        )


def owns(report: Mapping[str, Any]) -> bool:
    """Return True if the daemon that wrote this report is the agent."""
    return bool(report.get("launchd"))


def can_linger() -> bool:
    """Return False, because an agent always stops at logout."""
    return False


def install(config: Path, read_report: Callable[[], Mapping[str, Any] | None]) -> None:
    """Write the plist, replace any running agent, and wait until the new daemon is ready."""
    plist = _plist(config)
    for path in (_plist_path(), _error_path()):
        path.parent.mkdir(parents=True, exist_ok=True)
    files.replace(_plist_path(), plist, 0o133)  # launchd refuses a file that others may write.
    _stop()
    _check("enable", _TARGET)  # launchd does not load an agent that was once disabled.
    _check("bootstrap", _DOMAIN, str(_plist_path()))
    _wait_until_ready(read_report)


def uninstall() -> bool:
    """Stop the agent and remove its plist. Return False if it was not installed."""
    if not (_plist_path().exists() or _is_loaded()):
        return False
    _stop()
    files.remove(_plist_path())
    return True


def _plist_path() -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{_LABEL}.plist"


def _error_path() -> Path:
    """Return the file for errors that come before the daemon's own log, such as Python's."""
    return Path.home() / "Library" / "Logs" / f"{_LABEL}.log"


def _plist(config: Path) -> bytes:
    """Return a plist that runs this Python with the given config file."""
    environment = {LAUNCHD_VARIABLE: "1"}
    # The agent must use this shell's state directory, or `logs` and `status` would not find it.
    state = os.environ.get("XDG_STATE_HOME")
    if state:
        environment["XDG_STATE_HOME"] = state
    arguments = [sys.executable, "-P", "-m", "chronicler", "watch", "--config", str(config)]
    job = {
        "Label": _LABEL,
        "ProgramArguments": arguments,
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": _EXIT_SECONDS,
        "ProcessType": "Standard",  # A throttled daemon could lose the race with a deletion.
        "Umask": 0o077,
        "StandardErrorPath": str(_error_path()),
    }
    try:
        return plistlib.dumps(job)
    except ValueError:
        raise UsageError(
            "the agent's plist cannot hold a path that has a control character or is not UTF-8",
            "Give the config file, Python and $XDG_STATE_HOME paths of ordinary characters.",
        ) from None


def _stop() -> None:
    """Unload the agent and wait until it has gone, because `bootout` may return before that."""
    deadline = time.monotonic() + _STOP_SECONDS
    while True:
        _check("bootout", _TARGET, accepted=_STOPPED_STATUSES)
        if not _is_loaded():
            return
        if time.monotonic() >= deadline:
            raise ChroniclerError(
                f"the agent has not stopped within {_STOP_SECONDS} seconds",
                "End the process that `chronicler status` names, and run this command again.",
            )
        time.sleep(_PAUSE)


def _wait_until_ready(read_report: Callable[[], Mapping[str, Any] | None]) -> None:
    """Wait for the daemon's first full report, because launchd does not know when it is ready."""
    seconds_left = float(_START_SECONDS)
    while True:
        report = read_report() or {}
        is_running = report.get("launchd")
        if is_running and "watching" in report:
            return
        # The time does not count while the daemon runs, because its first search may be long.
        if not is_running:
            seconds_left -= _PAUSE
        if seconds_left < 0:
            raise ChroniclerError(
                "launchd has loaded the agent, but the daemon did not start",
                f"Look for the cause in `chronicler logs` and in {_error_path()}, correct it, "
                "and run this command again.",
            )
        time.sleep(_PAUSE)


def _is_loaded() -> bool:
    return not _launchctl("print", _TARGET).returncode


def _check(*arguments: str, accepted: tuple[int, ...] = ()) -> None:
    """Run `launchctl`, and raise an error unless its exit status is 0 or an accepted one."""
    result = _launchctl(*arguments)
    if result.returncode not in (0, *accepted):
        cause = " ".join((result.stderr or result.stdout).split()) or "it gave no reason"
        raise ChroniclerError(
            f"launchctl {arguments[0]} failed with status {result.returncode}: {cause}",
            "Check that System Settings > General > Login Items allows chronicler's Python in the "
            "background, and run this command again without sudo at the Mac's screen.",
        )


def _launchctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["launchctl", *arguments]
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise ChroniclerError(
            f"launchctl cannot be run ({explain(error)})",
            "Put /bin on your PATH, and run this command again.",
        ) from None
