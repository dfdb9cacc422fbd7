"""Open the archive for a command, and define the argument that takes a conversation's ID."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from chronicler.api.chronicle import Chronicle
from chronicler.cli import output
from chronicler.cli.common import load
from chronicler.errors import UsageError
from chronicler.settings.config import Options
from chronicler.text import printable


def open_chronicle(options: Options, *, missing_ok: bool = False) -> Chronicle:
    return Chronicle._of(load(options, missing_ok=missing_ok), options, _announce_index_update)


def _announce_index_update() -> None:
    if sys.stderr.isatty():
        output.note("Bringing the index up to date…")


def _complete_id(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    """Return the IDs that start with `incomplete`, and their titles, for shell completion."""
    archive = context.params.get("archive")
    config = context.params.get("config")
    with suppress(UsageError):
        chronicle = Chronicle(archive or None, config=config and Path(config))
        return [(each.id, printable(each.title)) for each in chronicle.completions(incomplete)]
    return []


_ID_HELP = (
    "Give the ID that `list` prints, a session ID or its start, a file name, or a checkpoint's tag."
)
Identifier = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help=f"{_ID_HELP} `latest` names the newest conversation.",
        autocompletion=_complete_id,
    ),
]
Identifiers = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help=_ID_HELP, autocompletion=_complete_id)
]
