import sys
from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import Annotated

import typer

from chronicler.chronicle import Chronicle, Hit, Listing, catalog
from chronicler.chronicle.selection import FORMS
from chronicler.cli import output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.errors import ChroniclerError
from chronicler.settings.config import Options

Project = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Only this project: a path, `.`, or its folder's name."),
]
Since = Annotated[str | None, typer.Option(metavar="WHEN", help=f"Last updated since: {FORMS}.")]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Last updated until, inclusive.")]
Everything = Annotated[
    bool, typer.Option("--all", help="Also those that a filter left without a transcript.")
]


@command
def list_command(
    options: Options,
    project: Project = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most this many.")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first.

    "deleted" marks those that their client no longer has. Subagents sit under their parent.

    \b
    Examples:
      chronicler list --project . --since 7d
      chronicler list --all --json
    """
    chronicle = open_chronicle(options)
    ask = partial(chronicle.list, project=project, since=since, until=until, limit=limit)
    found = ask(all=everything)
    if as_json:
        output.as_json([each.as_dict() for each in found])
    if not found:
        raise _nothing(chronicle, ask, "Try it with fewer filters.")
    if not as_json:
        heads = ("ID", "UPDATED", "PROJECT", "TURNS", "NOTE", "TITLE")
        rows = [_row(each, chronicle.settings.zone) for each in found]
        pager.page_if_long(output.table(heads, (output.CYAN, "", "", "", output.YELLOW, ""), rows))


@command
def search_command(
    options: Options,
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words, or a quoted phrase.")],
    project: Project = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most this many.")] = 20,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Find conversations by their words, best first.

    It covers prompts and replies in full, and the commands and paths of tool calls. All the words
    must be in one turn; case and accents do not matter.

    \b
    Examples:
      chronicler search cart rounding
      chronicler search '"exact phrase"' --project . --since 30d
    """
    chronicle, query = open_chronicle(options), " ".join(words)
    ask = partial(chronicle.search, query, project=project, since=since, until=until, limit=limit)
    hits = ask(all=everything)
    if as_json:
        output.as_json([hit.as_dict() for hit in hits])
    if not hits:
        raise _nothing(chronicle, ask, "Try fewer words or filters.")
    if not as_json:
        print("\n\n".join(_hit_lines(hit, chronicle.settings.zone) for hit in hits))


def _nothing(chronicle: Chronicle, ask: Callable[..., object], remedy: str) -> ChroniclerError:
    if ask(all=True):
        remedy = "Add --all: a conversation without a transcript does."
    elif chronicle.is_empty():
        return catalog.empty(chronicle.settings.archive)
    return ChroniclerError("no conversation matches", remedy)


def _row(each: Listing, zone: tzinfo) -> list[str]:
    return [
        each.id,
        output.when(each.updated, zone),
        each.project_label,
        f"{each.turns:5}" if sys.stdout.isatty() else str(each.turns),
        ", ".join(filter(None, ["deleted" if each.deleted else "", each.skipped])),
        ("  " * (each.depth - 1) + "└ " if each.depth else "") + each.title,
    ]


def _hit_lines(hit: Hit, zone: tzinfo) -> str:
    head = [
        output.paint(hit.id, output.CYAN),
        output.when(hit.time or hit.updated, zone),
        output.paint(hit.project_label),
        *([output.paint("deleted", output.YELLOW)] if hit.deleted else []),
        output.paint(hit.title, output.BOLD),
    ]
    colours = ("", f"{output.BOLD};{output.YELLOW}")
    snippet = "".join(output.paint(piece, colours[n % 2]) for n, piece in enumerate(hit.pieces))
    speaker = hit.speaker + (" (rewound)" if hit.rewound else "")
    path = hit.transcript or f"no transcript ({hit.skipped})"
    place = output.paint(output.home_relative(path), output.DIM)
    return f"{'  '.join(head)}\n  {speaker}: {snippet}\n  {place}"
