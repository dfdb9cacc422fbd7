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
from typing import Annotated, Any, BinaryIO

import typer

from chronicler.cli import output
from chronicler.cli.common import AsJson, command
from chronicler.errors import ChroniclerError, UsageError
from chronicler.log_lines import ARCHIVE_KEY, PRIORITIES, for_pipe, for_terminal, has_colour
from chronicler.settings import LogLevel
from chronicler.settings.config import Options, log_files

_POLL_SECONDS = 0.1
_DAMAGE_ERRORS = (ValueError, LookupError, TypeError, AttributeError)
"""A line that is not a whole event raises one of these. A full disk may cut a line short."""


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
    format_event = _formatter(zone, as_json=as_json)
    has_events = False
    for line in _lines(older, current, follow):
        with suppress(*_DAMAGE_ERRORS):
            event = dict(json.loads(line))
            # A daemon that could not load its settings has named no archive.
            owner = event.pop(ARCHIVE_KEY, archive)
            if archive and owner != archive:
                continue
            has_events = True
            if PRIORITIES[event["level"]] <= PRIORITIES[level]:
                print(format_event(event), flush=follow)
    if archive and not has_events:
        output.note(f"The log has no events for {archive}. Name another archive with --archive.")


def _formatter(zone: tzinfo | None, *, as_json: bool) -> Callable[[Any], str]:
    """Return the function that turns an event into text for standard output."""
    if as_json:
        return json.dumps
    if sys.stdout.isatty():
        return partial(for_terminal, colour=has_colour(sys.stdout), zone=zone)
    return for_pipe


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
            if follow:
                yield from _lines_until_rotated(file, current)
            else:
                yield from file
        if not follow:
            return
        time.sleep(_POLL_SECONDS)


def _lines_until_rotated(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """Yield the whole lines of a growing file, for as long as it is the file at `path`."""
    unfinished = b""
    while True:
        was_rotated = _was_rotated(file.fileno(), path)
        *lines, unfinished = (unfinished + file.read()).split(b"\n")
        yield from lines
        if was_rotated:
            return
        time.sleep(_POLL_SECONDS)


def _was_rotated(descriptor: int, path: Path) -> bool:
    try:
        return not os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return True
