"""Decides which conversations the browser lists, and what it previews of one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from chronicler.api.chronicle import Chronicle, Hit, Listing
from chronicler.api.filters import Filters
from chronicler.browse import blocks, labels
from chronicler.browse.blocks import Block
from chronicler.conversation import TITLE, TOOL
from chronicler.errors import ChroniclerError, NoWorkingFolder

_UNFINISHED_WORD = re.compile(r"\w\w\Z")


class Answer(NamedTuple):
    rows: Sequence[Listing]
    warning: str | None = None
    """Why the search could not use meaning in full, although that is enabled."""


class Question(NamedTuple):
    """What the list is to show."""

    query: str
    filters: Filters
    in_project: bool
    """True for only the project in `filters`, or else the one in the working folder."""
    rows: int = 50
    """The number of rows to fetch. It grows as the user scrolls."""

    def ask(self, chronicle: Chronicle) -> Answer:
        filters = self.filters.copy()
        filters["limit"] = min(self.rows, filters.get("limit") or self.rows)
        filters["project"] = (filters.get("project") or ".") if self.in_project else None
        if not self.query.strip():
            return Answer(chronicle.list(**filters))
        hits = _search(chronicle, self.query, filters)
        return Answer(hits, chronicle.meaning_problem)


def first_question(chronicle: Chronicle, query: str, filters: Filters) -> Question:
    """Start with the project that was named, or with the current one if it has conversations.

    Raises ChroniclerError if there is no archive or a filter is wrong.
    """
    try:
        has_any = bool(Question("", filters, in_project=True, rows=1).ask(chronicle).rows)
    except NoWorkingFolder:
        has_any = False
    if filters.get("project"):
        return Question(query, filters, in_project=True)
    return Question(query, filters, in_project=has_any and not filters.get("under"))


def _search(chronicle: Chronicle, query: str, filters: Filters) -> list[Hit]:
    """Search as `search --any` does, but complete the last word if only that gives an exact hit."""
    hits = chronicle.search(query, any=True, **filters)
    if any(hit.exact for hit in hits) or not _UNFINISHED_WORD.search(query):
        return hits
    completed = chronicle.search(f"{query}*", any=True, **filters)
    if not hits or any(hit.exact for hit in completed):
        return completed
    return hits


def matching_turn(listing: Listing) -> int | None:
    """Return the number of the turn that a search matched, if it matched one."""
    return listing.turn if isinstance(listing, Hit) and listing.role != TITLE else None


def has_match_in_tool(listing: Listing) -> bool:
    return isinstance(listing, Hit) and listing.role == TOOL


def marks(listing: Listing) -> re.Pattern[str] | None:
    return blocks.marks_for(listing.pieces[1::2]) if isinstance(listing, Hit) else None


def read(
    chronicle: Chronicle, listing: Listing, *, with_output: bool, turns: str | None = None
) -> list[Block]:
    """Return a conversation, or some turns. One that has no transcript is read without filters."""
    sections = chronicle.sections(
        listing.id, full=bool(listing.skipped), brief=not with_output, turns=turns
    )
    return blocks.of_sections(sections, chronicle.settings.local_zone)


def preview(chronicle: Chronicle, listing: Listing) -> list[Block]:
    """Return the turn that a search matched, or else the conversation's outline."""
    turn = matching_turn(listing)
    if isinstance(listing, Hit) and turn:
        return _matching_blocks(chronicle, listing, turn)
    prompts = chronicle.outline(listing.id, full=bool(listing.skipped))
    if not prompts:
        return [Block(labels.line(("This conversation has no prompt.", "dim")))]
    zone = chronicle.settings.local_zone
    return [Block(labels.outline_entry(prompt, zone)) for prompt in prompts]


def _matching_blocks(chronicle: Chronicle, hit: Hit, turn: int) -> list[Block]:
    """Return a hit's turn and the next, or its snippet if the transcript leaves the match out."""
    pattern = marks(hit)
    turns = f"{turn}-{turn + 1}"
    with suppress(ChroniclerError):
        found = read(chronicle, hit, with_output=has_match_in_tool(hit), turns=turns)
        if not pattern or any(pattern.search(block.source) for block in found):
            return found
    return [Block(labels.snippet(hit))]
