"""Gives the MCP server the part of the archive that a coding agent may see.

An agent sees only conversations that have a transcript. The current settings for redaction, noise
and excluded projects are applied to every answer, because the index may predate them.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

import msgspec

from chronicler.api.filters import select, take
from chronicler.api.list import Listing, listing, listings
from chronicler.api.read import sections
from chronicler.api.resolve_id import resolve
from chronicler.api.search import Hit, Search
from chronicler.api.view import ArchiveView
from chronicler.conversation import TITLE, TOOL, format_time, parse_time
from chronicler.errors import ChroniclerError
from chronicler.projects.exclusion import Exclusions
from chronicler.search import index
from chronicler.search.selection import Selection
from chronicler.search.summary import Summary
from chronicler.search.terms import STOP_WORDS
from chronicler.transcript.filters import Filters

_L = TypeVar("_L", bound=Listing)
_RUNNING_SECONDS = 900
"""A conversation counts as still running for this long after its source file last changed."""


class Recall:
    """Lists, searches and reads conversations on behalf of one agent."""

    def __init__(self, view: ArchiveView, project: str | None, started: datetime) -> None:
        """Show the agent only `project`, or every project if that is None.

        `started` is the time at which the agent started. It helps to find the agent's own session.
        """
        self._view = view
        self._project = project
        self._started = format_time(started)
        self._filters = Filters(view.settings)
        self._exclusions = Exclusions(view.settings)

    @property
    def meaning_problem(self) -> str | None:
        """Why the last search could not use meaning in full, although that is enabled."""
        return self._view.meaning_problem

    def is_empty(self) -> bool:
        """Return True if the agent can see no conversation, whatever filters it gives."""
        selection = self._select()
        return not self._view.query_index(lambda db: index.has_any(db, selection))

    def listings(self, *, since: str, until: str, during: str, file: str) -> list[Listing]:
        selection = self._select(since, until, during, file)
        return [*self._filter_listings(listings(self._view, selection))]

    def hits(
        self, query: str, limit: int, *, within: str, since: str, until: str, during: str, file: str
    ) -> list[Hit]:
        """Return the hits of `search --any`, without the prompt that the agent is answering now."""
        visible = self._select()
        selection = self._select(since, until, during, file)
        if within:
            selection = selection._replace(name=self._find(within).name)

        def run_query(db: sqlite3.Connection) -> list[Hit]:
            search = Search(db, self._view, query, selection)
            found = search.closest({*self._unanswered_passages(db, visible)}, self._filter_text)
            return take(self._filter_listings(found), limit)

        return self._view.query_index(run_query, needs_texts=True)

    def turns(self, identifier: str, *, brief: bool) -> tuple[Listing, list[tuple[int, str]]]:
        """Return a conversation's listing, and its sections as pairs of turn number and Markdown.

        Unless `brief` is true, nothing is truncated, because a hit may be in the middle of a long
        text.
        """
        summary = self._find(identifier)
        view = self._view
        (found,) = self._filter_listings([listing(summary, view.root)])
        if not brief:
            view = ArchiveView(msgspec.structs.replace(view.settings, max_block_characters=0))
        return found, sections(view, summary, brief=brief)[1:]

    def _select(
        self, since: str = "", until: str = "", during: str = "", file: str = ""
    ) -> Selection:
        """Select from the agent's project, without what ran in any excluded place."""
        selection = select(
            {
                "project": self._project,
                "since": since,
                "until": until,
                "during": during,
                "file": file,
            },
            self._view,
        )
        if not self._exclusions:
            return selection
        catalog = self._view.query_index(index.catalog)
        keys = catalog.keys() - catalog.keys_where(self._exclusions.covers)
        if selection.places is not None:
            keys &= selection.places
        return selection._replace(places=frozenset(keys))

    def _find(self, identifier: str) -> Summary:
        """Resolve an ID among the visible conversations, so that no error reveals a hidden one."""
        selection = self._select()
        summaries = self._view.query_index(lambda db: index.summaries(db, selection))
        try:
            return resolve(identifier, summaries, is_retired=False)
        except ChroniclerError:
            raise ChroniclerError(
                f"{identifier!r} does not identify exactly one conversation that this server shows",
                "Use an ID that the `search` or `list` tool returned.",
            ) from None

    def _unanswered_passages(self, db: sqlite3.Connection, visible: Selection) -> Iterator[int]:
        """Yield the rowids to hide from a search, so that an agent does not find its own question.

        They are the prompt that is being answered, the reply so far, and the title if it was made
        from that prompt. A client does not say which session is calling, so the latest session and
        every session updated since the agent started are treated as the caller.
        """
        newest = index.newest_first(db, visible._replace(everything=True))
        spoken = ((number, summary) for number, summary in newest if summary.turns)
        for position, (number, summary) in enumerate(spoken):
            if position and summary.updated < self._started:
                break
            if summary.unfinished_turns and any(map(_is_recent, summary.sources)):
                yield from _unfinished_passages(db, number, summary)

    def _filter_text(self, role: str, text: str) -> str:
        """Redact secrets from a text, and remove its noise lines unless it is a tool result."""
        text = self._filters.safe(text)
        if role == TOOL:
            return text
        return self._filters.without_noise(text, keep_fences=role == "model")

    def _filter_listings(self, listings: Iterable[_L]) -> Iterator[_L]:
        """Redact listings, since the index may predate the settings.

        `updated` is given in the zone of `since` and `until`, so that its day can be passed back.
        """
        for each in listings:
            yield replace(
                each,
                title=self._filter_text(TITLE, each.title),
                project_key=self._filters.safe(each.project_key),
                changed=[self._filters.safe(path) for path in each.changed],
                updated=self._local_time(each.updated),
            )

    def _local_time(self, timestamp: str) -> str:
        parsed = parse_time(timestamp)
        if not parsed:
            return timestamp
        return parsed.astimezone(self._view.settings.local_zone).isoformat()


def _unfinished_passages(db: sqlite3.Connection, number: int, summary: Summary) -> Iterator[int]:
    """Yield the rowids of a conversation's unfinished turns, and of a title made from them."""
    (title, _, _), *passages = index.passage_roles(db, number)
    rowids = [
        rowid for rowid, turn, role in passages if turn in summary.unfinished_turns and role != TOOL
    ]
    yield from rowids
    prompt = index.passage(db, rowids[0])[-1] if rowids else ""
    if " ".join(summary.title.rstrip("…").split()) in " ".join(prompt.split()):
        yield title


def significant_words(query: str) -> list[str]:
    """Return a query's words in lower case, without the stop words unless it has no others."""
    typed = re.findall(r"\w+", query.lower()) or query.split()
    return [word for word in typed if word not in STOP_WORDS] or typed


def _is_recent(source: str) -> bool:
    with suppress(OSError):
        return time.time() - os.path.getmtime(source) < _RUNNING_SECONDS
    return False
