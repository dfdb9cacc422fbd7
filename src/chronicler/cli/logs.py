import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from chronicler.cli import output
from chronicler.cli.common import AsJson, command
from chronicler.config import Options
from chronicler.errors import ChroniclerError
from chronicler.logs import PRIORITIES, for_console, log_files
from chronicler.settings import LogLevel

_POLL = 0.1


@command
def logs_command(
    options: Options,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    level: Annotated[
        LogLevel, typer.Option(case_sensitive=False, help="Only this level and above.")
    ] = "debug",
    as_json: AsJson = False,
) -> None:
    """Show the daemon's log, with or without systemd.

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
    colour = output.has_colour(sys.stdout)
    for line in _lines(older, current, follow):
        with suppress(ValueError, LookupError, TypeError):  # a line that a full disk cut short
            event = json.loads(line)
            if PRIORITIES[event["level"]] <= PRIORITIES[level]:
                print(json.dumps(event) if as_json else for_console(event, colour), flush=follow)


def _lines(older: Path, current: Path, follow: bool) -> Iterator[bytes]:
    with suppress(FileNotFoundError), older.open("rb") as file:
        yield from file
    while True:
        with suppress(FileNotFoundError), current.open("rb") as file:
            is_last_read, start = False, b""
            while not is_last_read:
                is_last_read = not follow or _was_rotated(file.fileno(), current)
                *lines, start = (start + file.read()).split(b"\n")
                yield from lines
                time.sleep(0 if is_last_read else _POLL)
        if not follow:
            return
        time.sleep(_POLL)


def _was_rotated(descriptor: int, path: Path) -> bool:
    try:
        return not os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return True
