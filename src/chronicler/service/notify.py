"""This module tells systemd the daemon's state, and tells the daemon whether launchd runs it."""

import math
import os
import socket
from contextlib import suppress

LAUNCHD_VARIABLE = "CHRONICLER_LAUNCHD"
"""The agent's plist sets this environment variable for the daemon."""


def is_launchd_agent() -> bool:
    """Return True if this process is the daemon that `service install` has given to launchd."""
    return LAUNCHD_VARIABLE in os.environ


def notify(message: str) -> None:
    """Send an sd_notify message such as `READY=1`, without blocking and ignoring any failure."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # This is how systemd writes the name of an abstract socket.
        address = "\0" + address[1:]
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        channel.sendto(message.encode(), address)


def heartbeat_interval() -> float:
    """Return the seconds between heartbeats: a third of systemd's watchdog timeout, or infinity."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    if not microseconds.isdecimal() or int(microseconds) == 0:
        return math.inf
    return int(microseconds) / 3e6


def heartbeat(*, is_starting: bool) -> None:
    """Tell systemd that the daemon is alive, and ask for more time if it is still starting."""
    # The first search of a large home directory can take longer than systemd's start timeout.
    notify("WATCHDOG=1\nEXTEND_TIMEOUT_USEC=30000000" if is_starting else "WATCHDOG=1")
