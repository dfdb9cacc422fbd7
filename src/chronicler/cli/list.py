"""The `list` command prints a table of the archived conversations."""

import sys
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated, Literal

import typer

from chronicler.api.chronicle import Listing
from chronicler.api.filters import Filters
from chronicler.cli import output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.filters import no_match, with_filters
from chronicler.settings.config import Options

_REASONS = {
    "too_short": "too short",
    "too_large": "too large",
    "meta_session": "meta-session",
    "no_log": "side files only",
    "broken": "invalid JSON",
    "failed": "unreadable",
}
"""A terminal gets these words for the reasons why a conversation has no transcript."""


@command
@with_filters()
def list_command(
    options: Options,
    *,
    filters: Filters,
    sort: Annotated[
        Literal["updated", "size"],
        typer.Option(help="Put the newest or the largest conversations first."),
    ] = "updated",
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first.

    The note "deleted" means that the client has deleted the conversation, so only the archive has
    it. A subagent is listed below the session that started it, or else has the note "subagent".

    \b
    Examples:
      chronicler list --project . --since 7d
      chronicler list --file src/cart.py
      chronicler list --sort size --limit 10
      chronicler list --all --json
    """
    chronicle = open_chronicle(options)
    ask = partial(chronicle.list, sort=sort, **filters)
    found = ask()
    if as_json:
        output.as_json([each.as_dict() for each in found])
    if not found:
        raise no_match(chronicle, ask, "Try again with fewer filters.")
    if not as_json:
        pager.page_if_long(_table(found, output.zone(chronicle.settings), with_size=sort == "size"))


def _table(found: Sequence[Listing], zone: tzinfo | None, *, with_size: bool) -> Iterator[str]:
    """Return the table's lines. Only a terminal gets the sizes, as a pipe always has six fields."""
    headings = ["ID", "UPDATED", "PROJECT", "TURNS", "NOTE", "TITLE"]
    colours = [output.CYAN, "", "", "", output.YELLOW, ""]
    rows = [_row(each, zone) for each in found]
    if not (with_size and sys.stdout.isatty()):
        return output.table(headings, colours, rows, ids=0)
    from rich.filesize import decimal

    rows = [[decimal(each.bytes), *row] for each, row in zip(found, rows, strict=True)]
    return output.table(["SIZE", *headings], ["", *colours], rows, numbers=[0], ids=1)


def _row(each: Listing, zone: tzinfo | None) -> list[str]:
    is_terminal = sys.stdout.isatty()
    return [
        each.id,
        output.when(each.updated, zone, with_zone=is_terminal),
        each.project_key,
        f"{each.turns:5}" if is_terminal else str(each.turns),
        ", ".join(_notes(each)),
        _indented_title(each),
    ]


def _notes(each: Listing) -> Iterator[str]:
    if each.kind == "subagent" and not each.depth:
        yield "subagent"
    if each.deleted:
        yield "deleted"
    if each.skipped and sys.stdout.isatty():
        yield f"no transcript: {_REASONS.get(each.skipped, each.skipped)}"
    elif each.skipped:
        yield each.skipped


def _indented_title(each: Listing) -> str:
    """Return the title, which for a subagent is drawn as a branch of the row above."""
    if not each.depth:
        return each.title
    indent = "  " * (each.depth - 1)
    return f"{indent}└ {each.title}"
