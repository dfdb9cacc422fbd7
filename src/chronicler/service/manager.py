"""This module says what the `service` commands need from a service manager, and chooses one."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from chronicler.service import agent, unit


class Manager(Protocol):
    """A manager starts the daemon at each login. The modules `unit` and `agent` are managers."""

    def require(self) -> None:
        """Raise ChroniclerError unless the manager can run a service for this user."""

    def owns(self, report: Mapping[str, Any], /) -> bool:
        """Return True if the daemon that wrote this report is the service."""

    def install(self, config: Path, read_report: Callable[[], Mapping[str, Any] | None], /) -> None:
        """Install or upgrade the service, and wait until its daemon is ready.

        `read_report` returns what the archive's daemon says about itself, or None if none runs.
        """

    def uninstall(self) -> bool:
        """Stop and remove the service. Return False if it was not installed."""

    def can_linger(self) -> bool:
        """Return True if the service stops at logout, and lingering would keep it running."""


def for_this_system() -> Manager:
    """Return launchd's manager on macOS, and systemd's on any other system."""
    if sys.platform == "darwin":
        return agent
    return unit
