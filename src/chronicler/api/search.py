"""Answers `search`: finds the turns that match a query exactly, or that match it most closely."""

import sqlite3
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from chronicler import clients
from chronicler.api.filters import take
from chronicler.api.list import FOR_DISPLAY, Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.conversation import Passage
from chronicler.search import index, matching, snippet, terms
from chronicler.search.index import POSITION_BITS
from chronicler.search.near_words import NearWords
from chronicler.search.ranking import Ranking
from chronicler.search.selection import Selection

SEARCH_LIMIT = 20
"""A search gives this many hits, unless it is given another limit."""


@dataclass(frozen=True, kw_only=True)
class Hit(Listing):
    """A hit is a conversation that a search found, with the turn that matched.

    docs/commands.md explains the fields that `search --json` prints.
    """

    turn: int | None
    exact: bool
    role: str
    time: str | None
    rewound: bool
    snippet: str
    corrections: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """This maps each word of the query that was not found to the words that were used instead."""
    speaker: str = field(repr=False, metadata=FOR_DISPLAY)
    pieces: list[str] = field(repr=False, metadata=FOR_DISPLAY)
    """This is the snippet split for highlighting: plain text and matches alternate."""


def hits(
    view: ArchiveView, query: str, selection: Selection, limit: int | None, *, closest: bool
) -> list[Hit]:
    """Return up to `limit` hits. With `closest`, a hit needs only some of the query's words."""

    def run_query(db: sqlite3.Connection) -> list[Hit]:
        search = Search(db, view.root, query, selection)
        return take(search.closest() if closest else search.exact(), limit)

    return view.query_index(run_query, needs_texts=True)


class Search:
    """Runs one query against an open index.

    A search gives one hit for each matching conversation. If the selection names a single
    conversation, it gives one hit for each matching turn instead.
    """

    def __init__(self, db: sqlite3.Connection, root: str, query: str, selection: Selection) -> None:
        self._db = db
        self._query = query
        self._selection = selection
        self._terms = terms.exact(query)
        # A passage is left out if all of its matches are in text that is redacted as it is read.
        self._is_redacting = index.is_redacting(db)
        self._corrections: dict[str, list[str]] = {}
        self._listing = lru_cache(1)(partial(_listing, db, root))

    def exact(self) -> Iterator[Hit]:
        """Yield the hits that have all the query's words in one prompt or reply."""
        find = matching.in_turn_order if self._selection.name else matching.best_first
        for rowid in find(self._db, self._terms, self._selection):
            passage = index.passage(self._db, rowid)
            pieces = snippet.pieces(passage[-1], self._terms)
            if len(pieces) > 1 or not self._is_redacting:
                yield self._hit(rowid, passage, pieces, is_exact=True)

    def closest(
        self, hidden: Collection[int] = (), filter_text: Callable[[str, str], str] | None = None
    ) -> Iterator[Hit]:
        """Yield the hits that have any of the query's words, best first.

        The passages whose rowids are in `hidden` are ignored. `filter_text` takes a passage's role
        and text, and returns the text that may be shown. A passage is skipped if that filter
        removes all of its matches.
        """
        near_words = NearWords(self._db, self._selection, hidden, filter_text)
        query = terms.Query.parse(self._query, near_words.spellings)
        self._corrections = near_words.corrections
        ranking = Ranking(self._db, query, self._selection, hidden)
        for ranked in ranking.best_first():
            turns = set()
            for rowid in ranking.passages(ranked.number):
                passage = index.passage(self._db, rowid)
                turn, role, _, _, text = passage
                if turn and turn in turns:
                    continue
                shown = filter_text(role, text) if filter_text else text
                pieces = snippet.pieces(shown, query.any_terms)
                if len(pieces) > 1 or (shown == text and not self._is_redacting):
                    yield self._hit(rowid, passage, pieces, is_exact=rowid in ranking.exact)
                    turns.add(turn)
                    if not self._selection.name:
                        break

    def _hit(self, rowid: int, passage: Passage, pieces: list[str], *, is_exact: bool) -> Hit:
        turn, role, time, rewound, _ = passage
        conversation = self._listing(rowid >> POSITION_BITS)
        return Hit(
            **vars(conversation),
            turn=turn or None,
            exact=is_exact,
            role=role,
            time=time or None,
            rewound=rewound,
            snippet="".join(pieces),
            corrections=self._corrections,
            speaker=clients.named(conversation.client).speaker if role == "model" else role.title(),
            pieces=pieces,
        )


def _listing(db: sqlite3.Connection, root: str, number: int) -> Listing:
    return listing(index.summary_of(db, number), root)
