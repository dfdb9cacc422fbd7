"""The `changes` command prints a feed of added, updated and removed conversations."""

import json
import os
import stat
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from chronicler import files
from chronicler.api.changes import Change
from chronicler.api.filters import Filters
from chronicler.api.state_file import StateFile
from chronicler.api.times import DURATIONS
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.cli.filters import with_filters
from chronicler.errors import ChroniclerError
from chronicler.settings.config import Options
from chronicler.text import for_json


@command
@with_filters()
def changes_command(
    options: Options,
    state: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="Keep track of what has been printed in this file. "
            "If the file is missing, every conversation is new.",
        ),
    ],
    quiet_for: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Hold a conversation back until nothing has been said in it for this long, "
            f"such as {DURATIONS}.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the changes, but leave the state file alone.")
    ] = False,
    *,
    filters: Filters,
) -> None:
    """Print what has changed since the last run, as JSON lines.

    Each line is a JSON object about one conversation that was added, updated or removed. The state
    file is replaced only after every line has been written. A change that a filter or --limit holds
    back is printed by a later run.

    \b
    Examples:
      chronicler changes --state notes.state --quiet-for 30m
      chronicler changes --state notes.state --project . --dry-run
    """
    chronicle = open_chronicle(options)
    state_file = StateFile(state)
    if not dry_run:
        state_file.require_writable()
    changes = chronicle.changes(state_file.revisions, quiet_for=quiet_for, **filters)
    try:
        _print(changes)
    except BrokenPipeError:  # Other commands take a closed pipe for success, but a feed must not.
        raise ChroniclerError(
            "the reader closed the pipe before it had all changes",
            "Run this again. The state file is unchanged, so nothing is missed.",
        ) from None
    if changes and not dry_run:
        state_file.save(changes)


def _print(changes: Sequence[Change]) -> None:
    """Write one line of JSON for each change, and raise OSError unless all of them were written.

    If the output is a file, it is flushed to the disk, so that a power cut cannot lose the lines
    and keep the state file that says they were delivered.
    """
    if not sys.stdout:
        raise ChroniclerError("the standard output is closed", "Send it to a pipe or a file.")
    descriptor = sys.stdout.fileno()
    for change in changes:
        files.write(descriptor, f"{json.dumps(for_json(change.as_dict()))}\n".encode())
    if changes and stat.S_ISREG(os.fstat(descriptor).st_mode):
        files.sync(descriptor)
