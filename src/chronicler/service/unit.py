"""Installs and removes chronicler's systemd user unit."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from chronicler import files
from chronicler.errors import ChroniclerError

UNIT = "chronicler.service"


def unit_path() -> Path:
    return platformdirs.user_config_path() / "systemd" / "user" / UNIT


def require() -> None:
    """Raise an error unless a systemd user manager is running."""
    if _output_of("systemctl", "--user", "show", "--property=Version") is None:
        raise ChroniclerError(
            "no systemd user manager is running, so chronicler cannot run as a service",
            "Run `chronicler watch` instead. docs/without-systemd.md shows how to keep that "
            "command running on macOS, or in a dev container with the installation and the "
            "settings on a persistent volume.",
        )


def owns(report: Mapping[str, Any]) -> bool:
    """Return True if the daemon that wrote this report is the service."""
    pid = _output_of("systemctl", "--user", "show", "--value", "--property=MainPID", UNIT)
    return report.get("pid") == int(pid or 0)


def can_linger() -> bool:
    """Return True unless systemd already keeps the user's services running after logout."""
    linger = _output_of("loginctl", "show-user", "--value", "--property=Linger", str(os.getuid()))
    return linger != "yes"


def unit_text(python: str, config: Path) -> str:
    """Return the packaged unit file, edited to run the given Python with the given config file."""
    lines = []
    # The service must use this shell's state directory, or `logs` and `status` would not find it.
    state = os.environ.get("XDG_STATE_HOME")
    if state:
        lines.append("Environment=" + _quote(f"XDG_STATE_HOME={state}"))
    lines.append(f"ExecStart={_command_line(python, config)}")
    text = _packaged_unit()
    body = text[text.index("[Unit]") :]
    body = re.sub(r"Environment=PATH.*\nExecStart=.*", lambda _: "\n".join(lines), body)
    return f"# `chronicler service install` rewrites this; use `systemctl --user edit`.\n\n{body}"


def _packaged_unit() -> str:
    """Return the unit file that a wheel has in the package, or a checkout in `systemd`."""
    package = Path(__file__).parents[1]
    if (package / UNIT).exists():
        return (package / UNIT).read_text()
    checkout = package.parents[1]
    return (checkout / "systemd" / UNIT).read_text()


def _command_line(python: str, config: Path) -> str:
    """Return the daemon's command, quoted for `ExecStart`."""
    # -P keeps the working directory, which is the home directory, off the module path.
    arguments = [python, "-P", "-m", "chronicler", "watch", "--config", str(config)]
    # systemd refuses an executable whose path has other characters, so a shell starts that one.
    if not re.fullmatch(r"[\w /.,:@%+=~-]+", python):
        arguments = ["/bin/sh", "-c", 'exec "$0" "$@"', *arguments]
    return " ".join(_quote(argument.replace("$", "$$")) for argument in arguments)


def install(config: Path, _: Callable[[], Mapping[str, Any] | None]) -> None:
    """Write and enable the unit, and restart it. systemd itself waits until the daemon is ready."""
    path = unit_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    files.replace(path, unit_text(sys.executable, config).encode())
    _systemctl("daemon-reload")
    # The unit is enabled by its path, because systemd may have a different XDG_CONFIG_HOME.
    _systemctl("enable", str(path))
    _output_of("systemctl", "--user", "reset-failed", UNIT)
    _systemctl("restart", UNIT)


def uninstall() -> bool:
    """Stop the service and remove its unit. Return False if it was not installed."""
    require()
    if not unit_path().exists():
        return False
    _systemctl("stop", UNIT)
    _systemctl("disable", UNIT)
    files.remove(unit_path())
    _systemctl("daemon-reload")
    _output_of("systemctl", "--user", "reset-failed", UNIT)
    return True


def _quote(argument: str) -> str:
    """Quote and escape one argument for a line of a systemd unit file."""
    data = os.fsencode(argument.replace("%", "%%"))
    escaped = "".join(_escape(byte) for byte in data)
    if re.fullmatch(r"[\w/.=-]+", escaped):
        return escaped
    return f'"{escaped}"'


def _escape(byte: int) -> str:
    is_printable = 32 <= byte < 127
    if is_printable and byte not in b'"\\':
        return chr(byte)
    return f"\\x{byte:02x}"


def _output_of(*command: str) -> str | None:
    """Run a command and return its one line of output, or None if the command fails."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError:
        return None
    # Some containers have a stand-in for systemctl that only explains its own absence.
    is_real = result.returncode == 0 and "\n" not in result.stdout.strip()
    return result.stdout.strip() if is_real else None


def _systemctl(*arguments: str) -> None:
    command = ["systemctl", "--user", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise ChroniclerError(
            f"systemctl {arguments[0]} failed: {' '.join(result.stderr.split())}",
            "Run `journalctl --user -t chronicler` to see the daemon's log.",
        )
