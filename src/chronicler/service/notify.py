"""Tell systemd how the daemon is doing. Outside a unit these do nothing."""

import math
import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


def heartbeat_interval() -> float:
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 3e6 if microseconds.strip("0").isdecimal() else math.inf


def heartbeat(*, is_starting: bool) -> None:
    # The first search of a large, cold home directory can outlast the start timeout.
    notify("WATCHDOG=1\nEXTEND_TIMEOUT_USEC=30000000" if is_starting else "WATCHDOG=1")
