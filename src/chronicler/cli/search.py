"""The `search` command prints the conversations, or the turns, that match a query."""

import sys
from collections.abc import Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated

import typer

from chronicler.api.chronicle import Hit
from chronicler.cli import filters, output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.errors import ChroniclerError, explain_skip
from chronicler.settings.config import Options

_LIMIT = 20
_MIN_HITS = 5  # On a terminal, the closest matches fill up a list with fewer exact hits.
_MATCH_COLOUR = f"{output.BOLD};{output.YELLOW}"


@command
def search_command(
    options: Options,
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="QUERY", help="Search for these words, or for a phrase in double quotes."
        ),
    ],
    any_word: Annotated[
        bool, typer.Option("--any", help="Match any of the words, including other forms of them.")
    ] = False,
    within: Annotated[
        str | None,
        typer.Option(
            "--in", metavar="ID", help="Search only this conversation, and show each matching turn."
        ),
    ] = None,
    project: filters.Project = None,
    under: filters.Under = None,
    since: filters.Since = None,
    until: filters.Until = None,
    client: filters.Client = None,
    file: filters.File = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help=f"Show at most N results. The default is {_LIMIT}, or all with --in.",
        ),
    ] = None,
    everything: filters.Everything = False,
    as_json: AsJson = False,
) -> int | None:
    """Search the conversations, and show the best matches first.

    All the words must be in one prompt or reply, or in its commands and paths. Case and accents do
    not matter. With --any, one of the words is enough, and titles, tool results and the code that
    the model wrote are searched too. It also corrects a misspelled word, and finds the parts of an
    identifier such as applyVoucher.

    \b
    Examples:
      chronicler search cart rounding
      chronicler search --any why did the yubikey stop working
      chronicler search '"exact phrase"' --project . --since 30d
      chronicler search --in 0c85ff30 voucher
    """
    chronicle, limit = open_chronicle(options), limit or (_LIMIT if within is None else None)
    ask = partial(chronicle.search, " ".join(words), within=within, limit=limit, any=any_word)
    ask = partial(ask, project=project, since=since, until=until, client=client, file=file)
    ask = partial(ask, under=under)
    hits, closest = ask(all=everything), []
    is_for_a_person = sys.stdout.isatty() and not as_json
    if (
        is_for_a_person
        and not any_word
        and (spare := min(_MIN_HITS, limit or _MIN_HITS) - len(hits)) > 0
    ):
        closest = [hit for hit in ask(all=everything, any=True, limit=_MIN_HITS) if not hit.exact][
            :spare
        ]
    layout = partial(
        _format_hits, zone=output.zone(chronicle.settings), has_turns=any_word or is_for_a_person
    )
    layout = partial(_format_turns, zone=output.zone(chronicle.settings)) if within else layout
    for hit in (hits + closest)[-1:]:
        _note_corrections(hit)
    if as_json:
        output.as_json([hit.as_dict() for hit in hits])
    elif hits:
        print(layout(hits))
    if closest:
        heading = "These come close" if hits else "No exact match was found. These come closest"
        print("\n" * bool(hits) + output.paint(f"{heading} (--any shows more):", output.BOLD))
        print(f"\n{layout(closest)}")
    if hits:
        return None
    if closest and not ask(all=True):
        return 1
    remedy = "Try other words, or fewer filters."
    if not any_word and not is_for_a_person:
        remedy = "Add --any, which needs only some of the words, or use fewer filters."
    if within:
        if ask(all=True):
            remedy = "The conversation has no transcript. Add --all to search it anyway."
        raise ChroniclerError("no turn of that conversation matches", remedy)
    raise filters.nothing(chronicle, ask, remedy)


def _note_corrections(hit: Hit) -> None:
    """Say on standard error which words were used in place of those that were not found."""
    for typed, used in hit.corrections.items():
        quoted = " and ".join(f'"{word}"' for word in used)
        output.note(f'The word "{typed}" was not found, so the search used {quoted}.')


def _format_hits(hits: Sequence[Hit], zone: tzinfo | None, *, has_turns: bool) -> str:
    """Format each hit as a heading, a snippet and the path of the transcript."""
    blocks = (
        [
            _heading(hit, hit.time or hit.updated, zone),
            _snippet(hit, has_turn=has_turns),
            _transcript_line(hit),
        ]
        for hit in hits
    )
    return "\n\n".join(map("\n".join, blocks))


def _format_turns(hits: Sequence[Hit], zone: tzinfo | None) -> str:
    """Format the matching turns of one conversation under a single heading."""
    snippets = (_snippet(hit, has_turn=True) for hit in hits)
    return "\n".join(
        [_heading(hits[0], hits[0].updated, zone), *snippets, _transcript_line(hits[0])]
    )


def _heading(hit: Hit, time: str, zone: tzinfo | None) -> str:
    when = output.when(time, zone, with_zone=sys.stdout.isatty())
    fields = [(hit.id, output.CYAN), (when, ""), (hit.project_key, "")]
    fields += [("deleted", output.YELLOW)] * hit.deleted
    title = output.fitted(hit.title, taken="  ".join([*(text for text, _ in fields), ""]))
    return "  ".join(output.paint(*field) for field in [*fields, (title, output.BOLD)])


def _snippet(hit: Hit, *, has_turn: bool) -> str:
    speaker = hit.speaker + " (rewound)" * hit.rewound
    turn = f", turn {hit.turn}" if has_turn and hit.turn else ""
    pieces = [(piece, _MATCH_COLOUR if n % 2 else "") for n, piece in enumerate(hit.pieces)]
    return output.indented([(f"{speaker}{turn}: ", ""), *pieces])


def _transcript_line(hit: Hit) -> str:
    path = hit.transcript or output.wording(
        terminal=explain_skip("This conversation", str(hit.skipped)),
        pipe=f"no transcript ({hit.skipped})",
    )
    return f"  {output.paint(output.home_relative(path), output.DIM)}"
