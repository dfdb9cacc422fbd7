"""The `logs` command prints the daemon's log files, and can follow them as they grow."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from chronicler.cli import output
from chronicler.cli.common import AsJson, command
from chronicler.errors import ChroniclerError, UsageError
from chronicler.log_lines import ARCHIVE_KEY, PRIORITIES, for_pipe, for_terminal
from chronicler.settings import LogLevel
from chronicler.settings.config import Options, log_files

_POLL_SECONDS = 0.1


@command
def logs_command(
    options: Options,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep running, and print new events.")
    ] = False,
    level: Annotated[
        LogLevel,
        typer.Option(case_sensitive=False, help="Show only events of this level or above."),
    ] = "debug",
    as_json: AsJson = False,
) -> None:
    """Show the daemon's log for the archive in use.

    The log is read from chronicler's own log files, so this works with or without systemd.

    \b
    Examples:
      chronicler logs -f
      chronicler logs --level warning --json | jq .remedy
    """
    older, current = log_files()
    if not follow and not current.exists() and not older.exists():
        raise ChroniclerError(
            f"there is no log at {current} yet",
            "Start the daemon with `chronicler service install` or `chronicler watch`.",
        )
    archive, zone = _archive_and_zone(options)
    shown: Callable[[Any], str] = json.dumps if as_json else for_pipe
    if sys.stdout.isatty() and not as_json:
        shown = partial(for_terminal, colour=output.has_colour(sys.stdout), zone=zone)
    has_events, last_named = False, archive
    for line in _lines(older, current, follow):
        with suppress(
            ValueError, LookupError, TypeError, AttributeError
        ):  # A full disk may cut a line short.
            event = dict(json.loads(line))
            # Earlier releases named the archive only when the daemon started, reloaded or stopped.
            if ARCHIVE_KEY not in event and "archive" in event:
                last_named = os.path.realpath(event["archive"])
            owner = event.pop(ARCHIVE_KEY, last_named)
            last_named = archive if event["event"] == "daemon.stopped" else last_named
            if archive and owner != archive:
                continue
            has_events = True
            if PRIORITIES[event["level"]] <= PRIORITIES[level]:
                print(shown(event), flush=follow)
    if archive and not has_events:
        output.note(f"The log has no events for {archive}. Name another archive with --archive.")


def _archive_and_zone(options: Options) -> tuple[str, tzinfo | None]:
    """Return the archive's real path, or "" if it is not known, and the time zone."""
    try:
        settings = options.load()
    except UsageError:  # The user may be reading the log to find that very mistake.
        archive = str(options.overrides.get("archive", ""))
        return archive and os.path.realpath(archive), None
    return os.path.realpath(settings.archive), settings.local_zone


def _lines(older: Path, current: Path, follow: bool) -> Iterator[bytes]:
    """Yield the lines of both log files. With `follow`, wait for more, also across rotations."""
    with suppress(FileNotFoundError), older.open("rb") as file:
        yield from file
    while True:
        with suppress(FileNotFoundError), current.open("rb") as file:
            is_last_read, start = False, b""
            while not is_last_read:
                is_last_read = not follow or _was_rotated(file.fileno(), current)
                *lines, start = (start + file.read()).split(b"\n")
                yield from lines
                time.sleep(0 if is_last_read else _POLL_SECONDS)
        if not follow:
            return
        time.sleep(_POLL_SECONDS)


def _was_rotated(descriptor: int, path: Path) -> bool:
    try:
        return not os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return True
