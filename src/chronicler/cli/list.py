"""The `list` command prints a table of the archived conversations."""

import sys
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated, Literal

import typer

from chronicler.api.chronicle import Listing
from chronicler.cli import filters, output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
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
def list_command(
    options: Options,
    project: filters.Project = None,
    under: filters.Under = None,
    since: filters.Since = None,
    until: filters.Until = None,
    client: filters.Client = None,
    file: filters.File = None,
    limit: filters.Limit = None,
    everything: filters.Everything = False,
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
    ask = partial(chronicle.list, project=project, since=since, until=until, limit=limit)
    ask = partial(ask, under=under, client=client, file=file, sort=sort)
    found = ask(all=everything)
    if as_json:
        output.as_json([each.as_dict() for each in found])
    if not found:
        raise filters.nothing(chronicle, ask, "Try again with fewer filters.")
    if not as_json:
        pager.page_if_long(_table(found, output.zone(chronicle.settings), with_size=sort == "size"))


def _table(found: Sequence[Listing], zone: tzinfo | None, *, with_size: bool) -> Iterator[str]:
    """Return the table's lines. Only a terminal gets the sizes, as a pipe always has six fields."""
    headings = ["ID", "UPDATED", "PROJECT", "TURNS", "NOTE", "TITLE"]
    colours, rows = [output.CYAN, "", "", "", output.YELLOW, ""], [_row(e, zone) for e in found]
    if not (with_size and sys.stdout.isatty()):
        return output.table(headings, colours, rows)
    from rich.filesize import decimal

    rows = [[decimal(each.bytes), *row] for each, row in zip(found, rows, strict=True)]
    return output.table(["SIZE", *headings], ["", *colours], rows, numbers=[0])


def _row(each: Listing, zone: tzinfo | None) -> list[str]:
    is_terminal, reason = sys.stdout.isatty(), each.skipped
    if is_terminal and reason:
        reason = f"no transcript: {_REASONS.get(reason, reason)}"
    is_lone_subagent = each.kind == "subagent" and not each.depth
    notes = ["subagent" if is_lone_subagent else "", "deleted" if each.deleted else "", reason]
    return [
        each.id,
        output.when(each.updated, zone, with_zone=is_terminal),
        each.project_key,
        f"{each.turns:5}" if is_terminal else str(each.turns),
        ", ".join(filter(None, notes)),
        ("  " * (each.depth - 1) + "└ " if each.depth else "") + each.title,
    ]
