"""The `search` command prints the conversations, or the turns, that match a query."""

import os
import sys
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated

import typer

from chronicler.api.chronicle import Chronicle, Hit
from chronicler.api.filters import Filters
from chronicler.api.search import SEARCH_LIMIT
from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.filters import no_match, with_filters
from chronicler.errors import ChroniclerError, explain_skip
from chronicler.settings.config import Options

_MIN_HITS = 5  # On a terminal, the closest matches fill up a list with fewer exact hits.
_MATCH_COLOUR = f"{output.BOLD};{output.YELLOW}"
_Ask = partial[list[Hit]]
"""Runs the user's search. Keyword arguments replace those that the user gave."""
_Layout = Callable[[Sequence[Hit]], str]


@command
@with_filters(limit=f"Show at most N results. The default is {SEARCH_LIMIT}, or all with --in.")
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
    *,
    filters: Filters,
    as_json: AsJson = False,
) -> int | None:
    """Search the conversations, and show the best matches first.

    All the words must be in one prompt or reply, or in its commands and paths. Case and accents do
    not matter. With --any, one of the words is enough, and titles, tool results and the code that
    the model wrote are searched too. It also corrects a misspelled word, and finds the parts of an
    identifier such as applyVoucher. After `chronicler meaning enable`, it also finds conversations
    that have a similar meaning.

    \b
    Examples:
      chronicler search cart rounding
      chronicler search --any why did the yubikey stop working
      chronicler search '"exact phrase"' --project . --since 30d
      chronicler search --in 0c85ff30 voucher
    """
    # NumPy would start a thread for each core, which a search by meaning never uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    chronicle = open_chronicle(options)
    if within is None and filters["limit"] is None:
        filters["limit"] = SEARCH_LIMIT
    ask = partial(chronicle.search, " ".join(words), within=within, any=any_word, **filters)
    hits = ask()
    is_for_a_person = sys.stdout.isatty() and not as_json
    has_tried_any = any_word or is_for_a_person
    closest = []
    if is_for_a_person and not any_word:
        closest = _closest(ask, len(hits), filters["limit"])

    if chronicle.meaning_problem:
        output.note(chronicle.meaning_problem)
    if hits:
        _note_doubts(hits)
    if hits or closest:
        _note_corrections((closest or hits)[-1])
    if as_json:
        output.as_json([hit.as_dict() for hit in hits])
    else:
        _print(hits, closest, _layout(chronicle, within, has_turns=has_tried_any))

    if hits:
        return None
    if closest and not ask(all=True):
        return 1
    raise _no_hit(chronicle, ask, within, has_tried_any=has_tried_any)


def _closest(ask: _Ask, exact_hits: int, limit: int | None) -> list[Hit]:
    """Return the inexact hits that fill up a short list of exact ones."""
    spare = min(_MIN_HITS, limit or _MIN_HITS) - exact_hits
    if spare <= 0:
        return []
    inexact = [hit for hit in ask(any=True, meaning=False, limit=_MIN_HITS) if not hit.exact]
    return inexact[:spare]


def _no_hit(
    chronicle: Chronicle, ask: _Ask, within: str | None, *, has_tried_any: bool
) -> ChroniclerError:
    """Return the error for a search that found nothing."""
    if has_tried_any:
        remedy = "Try other words, or fewer filters."
    else:
        remedy = "Add --any, which needs only some of the words, or use fewer filters."
    if not within:
        return no_match(chronicle, ask, remedy)
    if ask(all=True):
        remedy = "The conversation has no transcript. Add --all to search it anyway."
    return ChroniclerError("no turn of that conversation matches", remedy)


def _layout(chronicle: Chronicle, within: str | None, *, has_turns: bool) -> _Layout:
    zone = output.zone(chronicle.settings)
    if within:
        return partial(_format_turns, zone=zone)
    return partial(_format_hits, zone=zone, has_turns=has_turns)


def _print(hits: Sequence[Hit], closest: Sequence[Hit], layout: _Layout) -> None:
    if hits:
        print(layout(hits))
    if not closest:
        return
    if hits:
        print()
        heading = "These come close"
    else:
        heading = "No exact match was found. These come closest"
    print(output.paint(f"{heading} (--any shows more):", output.BOLD))
    print()
    print(layout(closest))


def _note_doubts(hits: Sequence[Hit]) -> None:
    """Say on standard error if a search by meaning suggests that the archive has no answer."""
    if hits[0].doubtful:
        output.note("No turn has all the words or a close meaning, so the hits may be unrelated.")
    elif all(hit.similar for hit in hits):
        output.note("These hits have none of the words. They are similar, but may be unrelated.")


def _note_corrections(hit: Hit) -> None:
    """Say on standard error which words were used in place of those that were not found."""
    for typed, used in hit.corrections.items():
        quoted = " and ".join(f'"{word}"' for word in used)
        output.note(f'The word "{typed}" was not found, so the search used {quoted}.')


def _format_hits(hits: Sequence[Hit], zone: tzinfo | None, *, has_turns: bool) -> str:
    """Format each hit as a heading, a snippet and the path of the transcript."""
    blocks = []
    for hit in hits:
        heading = _heading(hit, hit.time or hit.updated, zone)
        snippet = _snippet(hit, has_turn=has_turns)
        blocks.append(f"{heading}\n{snippet}\n{_transcript_line(hit)}")
    return "\n\n".join(blocks)


def _format_turns(hits: Sequence[Hit], zone: tzinfo | None) -> str:
    """Format the matching turns of one conversation under a single heading."""
    snippets = (_snippet(hit, has_turn=True) for hit in hits)
    return "\n".join(
        [_heading(hits[0], hits[0].updated, zone), *snippets, _transcript_line(hits[0])]
    )


def _heading(hit: Hit, time: str, zone: tzinfo | None) -> str:
    when = output.when(time, zone, with_zone=sys.stdout.isatty())
    fields = [(hit.id, output.CYAN), (when, ""), (hit.project_key, "")]
    if hit.deleted:
        fields.append(("deleted", output.YELLOW))
    taken = "".join(f"{text}  " for text, _ in fields)
    fields.append((output.fitted(hit.title, taken=taken), output.BOLD))
    return "  ".join(output.paint(text, colour) for text, colour in fields)


def _snippet(hit: Hit, *, has_turn: bool) -> str:
    label = hit.speaker
    if hit.similar:
        label += " (similar)"
    if hit.rewound:
        label += " (rewound)"
    if has_turn and hit.turn:
        label += f", turn {hit.turn}"
    pieces = [(piece, _MATCH_COLOUR if n % 2 else "") for n, piece in enumerate(hit.pieces)]
    return output.indented([(f"{label}: ", ""), *pieces])


def _transcript_line(hit: Hit) -> str:
    path = hit.transcript or explain_skip("This conversation", str(hit.skipped))
    return f"  {output.paint(output.home_relative(path), output.DIM)}"
