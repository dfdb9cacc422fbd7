"""Answers `search`: finds the turns that match a query exactly, or that match it most closely."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from chronicler import clients
from chronicler.api.filters import take
from chronicler.api.list import FOR_DISPLAY, Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.conversation import Passage
from chronicler.errors import ChroniclerError, as_problem
from chronicler.meaning import choice, fusion, model
from chronicler.meaning.pieces import find_piece
from chronicler.search import during, index, matching, snippet, terms
from chronicler.search.index import POSITION_BITS
from chronicler.search.near_words import NearWords
from chronicler.search.ranking import Ranked, Ranking
from chronicler.search.selection import Selection

if TYPE_CHECKING:
    from chronicler.meaning.similarity import Match, Similarity

_TextFilter = Callable[[str, str], str]

SEARCH_LIMIT = 20
"""A search gives this many hits, unless it is given another limit."""


@dataclass(frozen=True, kw_only=True)
class Hit(Listing):
    """A hit is a conversation that a search found, with the turn that matched.

    docs/commands.md explains the fields that `search --json` prints.
    """

    turn: int | None
    exact: bool
    similar: bool = False
    """True if the hit has none of the query's words, and was found by its meaning alone."""
    role: str
    time: str | None
    rewound: bool
    snippet: str
    corrections: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """This maps each word of the query that was not found to the words that were used instead."""
    doubtful: bool = False
    """True if a search by meaning found nothing close, so that all of its hits may be by chance."""
    speaker: str = field(repr=False, metadata=FOR_DISPLAY)
    pieces: list[str] = field(repr=False, metadata=FOR_DISPLAY)
    """This is the snippet split for highlighting: plain text and matches alternate."""


def hits(
    view: ArchiveView,
    query: str,
    selection: Selection,
    limit: int | None,
    *,
    closest: bool,
    by_meaning: bool = True,
) -> list[Hit]:
    """Return up to `limit` hits. With `closest`, a hit needs only some of the query's words.

    It then needs none of them if it is similar `by_meaning`, and the archive has that enabled.
    """

    def run_query(db: sqlite3.Connection) -> list[Hit]:
        search = Search(db, view, query, selection)
        return take(search.closest(by_meaning=by_meaning) if closest else search.exact(), limit)

    return view.query_index(run_query, needs_texts=True)


class Search:
    """Runs one query against an open index.

    A search gives one hit for each matching conversation. If the selection names a single
    conversation, it gives one hit for each matching turn instead.
    """

    def __init__(
        self, db: sqlite3.Connection, view: ArchiveView, query: str, selection: Selection
    ) -> None:
        self._db = db
        self._view = view
        self._query = query
        self._selection = selection
        self._terms = terms.exact(query)
        # A passage is left out if all of its matches are in text that is redacted as it is read.
        self._is_redacting = index.is_redacting(db)
        self._corrections: dict[str, list[str]] = {}
        self._is_doubtful = False
        self._listing = lru_cache(1)(partial(_listing, db, view.root))

    def exact(self) -> Iterator[Hit]:
        """Yield the hits that have all the query's words in one prompt or reply."""
        find = matching.in_turn_order if self._selection.name else matching.best_first
        for rowid in find(self._db, self._terms, self._selection):
            passage = index.passage(self._db, rowid)
            pieces = snippet.pieces(passage[-1], self._terms)
            if len(pieces) > 1 or not self._is_redacting:
                yield self._hit(rowid, passage, pieces, is_exact=True)

    def closest(
        self,
        hidden: Collection[int] = (),
        filter_text: _TextFilter | None = None,
        *,
        by_meaning: bool = True,
    ) -> Iterator[Hit]:
        """Yield the hits that have any of the query's words or a similar meaning, best first.

        The passages whose rowids are in `hidden` are ignored. `filter_text` takes a passage's role
        and text, and returns the text that may be shown. A passage is skipped if that filter
        removes all of its matches.
        """
        hidden = {*hidden, *during.passages_outside(self._db, self._selection)}
        self._view.meaning_problem = None

        @cache
        def compare() -> "Similarity | None":
            return self._similarity(hidden) if by_meaning else None

        def is_known_word(word: str) -> bool:
            similarity = compare()
            return similarity is not None and similarity.knows_word(word)

        near_words = NearWords(self._db, self._selection, hidden, filter_text, is_known_word)
        query = terms.Query.parse(self._query, near_words.spellings)
        self._corrections = near_words.corrections
        ranking = Ranking(self._db, query, self._selection, hidden)
        by_words = ranking.best_first()
        # The hits that have all the words come first whatever the model says, so it is not loaded
        # unless the caller wants more. Within one conversation, similar turns are always wanted.
        leading = [each for each in by_words if each.has_all_words and not self._selection.name]
        yield from self._word_hits(ranking, leading, query, filter_text)
        given = {each.number for each in leading}
        similarity = compare()
        if similarity is None:
            others = [each for each in by_words if each.number not in given]
            yield from self._word_hits(ranking, others, query, filter_text)
            return
        best = similarity.best
        sure_count = fusion.count_sure_hits(self._query, ranking, by_words)
        self._is_doubtful = fusion.is_doubtful(ranking, by_words, sure_count, best)
        mainly_by_meaning = fusion.found_mainly_by_meaning(by_words[sure_count:], best)
        for number in fusion.fuse(by_words, sure_count, best):
            if number in given:
                continue
            with_words = self._hits_with_words(ranking, number, query, filter_text)
            matches = similarity.matches(number, fusion.floor(by_words))
            similar = self._similar_hits(matches, query, filter_text)
            if number in mainly_by_meaning:
                yield from self._hits_to_show(chain(similar, with_words))
            else:
                yield from self._hits_to_show(chain(with_words, similar))

    def _word_hits(
        self,
        ranking: Ranking,
        ranked: Iterable[Ranked],
        query: terms.Query,
        filter_text: _TextFilter | None,
    ) -> Iterator[Hit]:
        """Yield the hits to show for these conversations, by their words alone."""
        for each in ranked:
            found = self._hits_with_words(ranking, each.number, query, filter_text)
            yield from self._hits_to_show(found)

    def _hits_to_show(self, found: Iterable[Hit]) -> Iterator[Hit]:
        """Return a conversation's best hit, or one for each turn if no other is searched."""
        return _one_for_each_turn(found) if self._selection.name else islice(found, 1)

    def _similarity(self, hidden: Collection[int]) -> "Similarity | None":
        """Compare the query with the vectors, or return None if only words can be searched."""
        root = self._view.root
        try:
            chosen = choice.read(root)
            if chosen is None or not fusion.has_meaning(self._query):
                return None
            loaded = model.load(chosen)
            from chronicler.meaning.similarity import Similarity

            similarity = Similarity(
                self._db, root, chosen, loaded, self._query, self._selection, hidden
            )
        except (ChroniclerError, OSError) as error:
            problem = as_problem(error)
            self._view.meaning_problem = f"Only words were searched: {problem}. {problem.remedy}"
            return None
        self._view.meaning_problem = similarity.problem()
        return similarity

    def _hits_with_words(
        self, ranking: Ranking, number: int, query: terms.Query, filter_text: _TextFilter | None
    ) -> Iterator[Hit]:
        """Yield a hit for each passage of a conversation that has any of the words, best first."""
        for rowid in ranking.passages(number):
            passage = index.passage(self._db, rowid)
            _, role, _, _, text = passage
            shown = filter_text(role, text) if filter_text else text
            pieces = snippet.pieces(shown, query.any_terms)
            if len(pieces) > 1 or (shown == text and not self._is_redacting):
                yield self._hit(rowid, passage, pieces, is_exact=rowid in ranking.exact)

    def _similar_hits(
        self, matches: "Iterable[Match]", query: terms.Query, filter_text: _TextFilter | None
    ) -> Iterator[Hit]:
        """Yield a hit for each matching piece whose text is still there, and may be shown."""
        for rowid, digest in matches:
            if not index.has_passage(self._db, rowid):
                continue
            passage = index.passage(self._db, rowid)
            _, role, _, _, text = passage
            shown = filter_text(role, text) if filter_text else text
            piece = find_piece(shown, digest)
            if piece:
                pieces = snippet.pieces(piece, query.any_terms)
                has_a_word = len(snippet.pieces(shown, query.any_terms)) > 1
                hit = self._hit(rowid, passage, pieces, is_exact=False)
                yield replace(hit, similar=not has_a_word)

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
            doubtful=self._is_doubtful,
            speaker=clients.named(conversation.client).speaker if role == "model" else role.title(),
            pieces=pieces,
        )


def _one_for_each_turn(found: Iterable[Hit]) -> Iterator[Hit]:
    turns = set()
    for hit in found:
        if hit.turn is None or hit.turn not in turns:
            turns.add(hit.turn)
            yield hit


def _listing(db: sqlite3.Connection, root: str, number: int) -> Listing:
    return listing(index.summary_of(db, number), root)
