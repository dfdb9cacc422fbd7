"""Ranks conversations by how well they match any of a query's terms, for `search --any`.

A passage is one indexed text: a title, a prompt, a reply or a tool result. A conversation's score
is the score of its best passage plus the BM25 score of the whole conversation, each divided by the
highest such score. Both scores count passages and not words, so FTS5 only has to report which
passages contain a term. Only the selected conversations are counted, so a word that is common in
one project has little weight in a search of that project.

A file that a tool has read contains many words by chance, so a tool result counts for much less
than a prompt or reply. Finally, the best passages of the leading conversations are reranked by
their text: a passage gains for being short, and for having the query's terms next to each other.
"""

import math
import re
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

from chronicler.conversation import TOOL
from chronicler.search import index, matching
from chronicler.search.index import MESSAGES, POSITION_BITS, TITLES, TOOL_RESULTS
from chronicler.search.selection import Selection
from chronicler.search.terms import Query, Term

_SATURATION = 1.2  # This is BM25's parameter k1.
_LENGTH_WEIGHT = 0.5  # This is BM25's parameter b.
_RERANKED_CONVERSATIONS = 40
"""This many of the leading conversations are reranked by their text."""
_RERANKED_PASSAGES = 4
"""This many passages are read from each conversation that is reranked."""
_LENGTH_PENALTY = 0.15
_ADJACENCY_BONUS = 0.25
_MONTH_BONUS = 0.5
_TOOL_RESULT_FACTOR = 0.25


class _Postings(NamedTuple):
    """A postings list has the passages of one kind that contain one term.

    There are two kinds of passage: messages and titles, and tool results.
    """

    rowids: list[int]
    factor: float
    """The factor is 1 for messages and titles, and less for tool results."""
    weight: float
    """The term adds this much to the score of each of these passages."""


class Ranked(NamedTuple):
    """A conversation that has some of the query's terms."""

    number: int
    has_all_words: bool
    """True if one passage has all the terms, or a tool result has the query as a phrase."""
    score: float
    """The score ranks the conversations. It is high for the best one, however little that has."""
    coverage: float
    """The share of the query that the best passage has, in which a rare term counts for more."""


class Ranking:
    """Scores the selected conversations and their passages against one query."""

    def __init__(
        self,
        db: sqlite3.Connection,
        query: Query,
        selection: Selection,
        hidden: Collection[int] = (),
    ) -> None:
        """Look up the query's terms in the index, ignoring the rowids in `hidden`."""
        self._db = db
        self._terms = query.any_terms
        self._quotations = query.quotations
        self._hidden = hidden
        from_clause = f"FROM conversations WHERE {selection.condition}"
        select = f"SELECT id, size, updated, name {from_clause}"
        selected = db.execute(select, selection.values).fetchall()
        self._sizes: dict[int, int] = {
            conversation_id: size for conversation_id, size, _, _ in selected
        }
        # Row numbers must not break ties: they depend on the order in which files were archived.
        self._tie_breaks = {
            conversation_id: (updated, name) for conversation_id, _, updated, name in selected
        }
        month_query = f"SELECT id {from_clause} AND (started LIKE ? OR updated LIKE ?)"
        self._in_named_month: set[int] = set()
        for month in query.months:
            pattern = f"{month}-%"
            rows = db.execute(month_query, [*selection.values, pattern, pattern])
            self._in_named_month.update(conversation_id for (conversation_id,) in rows)
        self.exact = set(self._matching(query.exact, [MESSAGES]))
        """These are the rowids of the passages that a search without `--any` also finds."""
        self._exact_by_conversation: dict[int, list[int]] = {}
        for rowid in self.exact:
            self._exact_by_conversation.setdefault(rowid >> POSITION_BITS, []).append(rowid)
        self._results_with_phrase = self._matching(query.as_phrase, [TOOL_RESULTS])
        total = sum(self._sizes.values())
        message_postings = []
        result_postings = []
        for term in self._terms:
            rowids = self._matching([term], [MESSAGES, TITLES])
            result_rowids = self._matching([term], [TOOL_RESULTS])
            message_postings.append(_Postings(rowids, 1, _inverse_frequency(len(rowids), total)))
            matches = len(rowids) + len(result_rowids)
            weight = _TOOL_RESULT_FACTOR * _inverse_frequency(matches, total)
            result_postings.append(_Postings(result_rowids, _TOOL_RESULT_FACTOR, weight))
        self._weights = [postings.weight for postings in message_postings]
        self._postings = message_postings + result_postings
        self._result_postings = result_postings
        # This must round exactly as the passage scores do, because they are compared with it.
        # `sum` would not: since Python 3.12 it compensates for rounding errors.
        self._full_score = reduce(add, self._weights, 0.0)
        self._reranked: dict[int, dict[int, float]] = {}

    def best_first(self) -> list[Ranked]:
        """Return the matching conversations, with the best first.

        Conversations with an exact match come before all others. Next come those that have all the
        terms in one passage, or the whole query as a phrase in a tool result. Ties go to the
        conversation that was updated last, and then to the greater transcript name.
        """
        best_passage_scores = dict.fromkeys(self._exact_by_conversation, 0.0)
        best_passage_scores |= self._best_passage_scores()
        for rowid in self._results_with_phrase:
            best_passage_scores[rowid >> POSITION_BITS] = self._full_score
        conversation_scores = self._conversation_scores()
        top_conversation_score = max(conversation_scores.values(), default=1)

        def ordered(passage_scores: Mapping[int, float]) -> list[Ranked]:
            top_passage_score = max(passage_scores.values(), default=0) or 1
            ranked = []
            for number, passage_score in passage_scores.items():
                score = passage_score / top_passage_score
                score += conversation_scores[number] / top_conversation_score
                if number in self._in_named_month:
                    score += _MONTH_BONUS
                is_exact = number in self._exact_by_conversation
                has_all_words = is_exact or best_passage_scores[number] == self._full_score
                coverage = best_passage_scores[number] / (self._full_score or 1)
                ranked.append(Ranked(number, has_all_words, score, coverage))
            return sorted(ranked, key=sort_key, reverse=True)

        def sort_key(each: Ranked) -> tuple[bool, bool, float, tuple[str, bytes]]:
            return (
                each.number in self._exact_by_conversation,
                best_passage_scores[each.number] == self._full_score,
                each.score,
                self._tie_breaks[each.number],
            )

        order = ordered(best_passage_scores)
        leading = [each.number for each in order[:_RERANKED_CONVERSATIONS]]
        self._reranked = self._rerank({each: self._passage_scores(each) for each in leading})
        best_reranked = {each: max(scores.values()) for each, scores in self._reranked.items()}
        order[:_RERANKED_CONVERSATIONS] = ordered(best_reranked)
        return order

    def passages(self, conversation_id: int) -> list[int]:
        """Return the rowids of a conversation's matching passages, best first."""
        scores = self._reranked.get(conversation_id) or self._passage_scores(conversation_id)
        return self._sorted_passages(scores)

    def has_result_with_all_terms(self) -> bool:
        """Return True if one tool result has all the terms, in any order."""
        rowids = [set(postings.rowids) for postings in self._result_postings]
        return bool(rowids and set.intersection(*rowids))

    def has_quoted_result(self, conversation_id: int) -> bool:
        """Return True if the query quotes one of a conversation's tool results."""
        if not self._quotations:
            return False
        any_quotation = Term(tuple(self._quotations))
        span = index.rowids(conversation_id)
        found = matching.rowids_with(self._db, [any_quotation], TOOL_RESULTS, *span)
        return any(rowid not in self._hidden for rowid in found)

    def _matching(self, terms: Sequence[Term], tables: Collection[str]) -> list[int]:
        """Return the sorted rowids of the selected passages in `tables` that have all the terms."""
        first = min(self._sizes, default=0)
        last = max(self._sizes, default=0)
        span = index.rowids(first)[0], index.rowids(last)[1]
        found = []
        for table in tables:
            found += matching.rowids_with(self._db, terms, table, *span)
        if len(self._sizes) <= last - first:  # The range includes unselected conversations.
            found = [rowid for rowid in found if rowid >> POSITION_BITS in self._sizes]
        if self._hidden:
            found = [rowid for rowid in found if rowid not in self._hidden]
        return sorted(found)

    def _best_passage_scores(self) -> dict[int, float]:
        """Return the score of each conversation's best passage, by conversation ID.

        Each rowid is packed into one integer with the number of its postings list, because sorting
        those integers is much faster than adding up the scores in a dict.
        """
        weights = [postings.weight for postings in self._postings]
        bits = len(self._postings).bit_length()
        merged = [
            r << bits | n for n, postings in enumerate(self._postings) for r in postings.rowids
        ]
        merged.sort()
        best: dict[int, float] = {}
        mask = (1 << bits) - 1
        passage = -1
        passage_score = 0.0
        conversation_id = -1
        best_score = 0.0
        for key in merged:
            if key >> bits != passage:
                passage = key >> bits
                passage_score = 0.0
                if passage >> POSITION_BITS != conversation_id:
                    conversation_id = passage >> POSITION_BITS
                    best_score = 0.0
            passage_score += weights[key & mask]
            if passage_score > best_score:
                best_score = passage_score
                best[conversation_id] = best_score
        return best

    def _conversation_scores(self) -> defaultdict[int, float]:
        """Return the BM25 score of each whole conversation, by conversation ID."""
        sizes = self._sizes
        scores: defaultdict[int, float] = defaultdict(float)
        mean_size = _mean_or_one(sizes.values())
        half_saturation = {
            conversation_id: _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * size / mean_size)
            for conversation_id, size in sizes.items()
        }
        for rowids, factor, _ in self._postings:
            counts = Counter([rowid >> POSITION_BITS for rowid in rowids])
            weight = factor * _inverse_frequency(len(counts), len(sizes))
            for conversation_id, count in counts.items():
                scores[conversation_id] += (
                    weight * count / (count + half_saturation[conversation_id])
                )
        return scores

    def _passage_scores(self, conversation_id: int) -> dict[int, float]:
        """Return the score of each matching passage of one conversation, by rowid."""
        scores: defaultdict[int, float] = defaultdict(float)
        for rowids, _, weight in self._postings:
            for rowid in _rowids_in(conversation_id, rowids):
                scores[rowid] += weight
        for rowid in self._exact_by_conversation.get(conversation_id, ()):
            scores.setdefault(rowid, 0.0)
        for rowid in _rowids_in(conversation_id, self._results_with_phrase):
            scores[rowid] = self._full_score
        return scores

    def _sorted_passages(self, scores: Mapping[int, float]) -> list[int]:
        """Return the rowids with exact matches first, then by descending score.

        The title, which has position 0, comes after other passages with the same score, because
        those have a turn that the user can open.
        """
        position_mask = (1 << POSITION_BITS) - 1

        def sort_key(rowid: int) -> tuple[bool, float, bool, int]:
            is_title = rowid & position_mask == 0
            return rowid not in self.exact, -scores[rowid], is_title, rowid

        return sorted(scores, key=sort_key)

    def _rerank(self, candidates: Mapping[int, dict[int, float]]) -> dict[int, dict[int, float]]:
        """Adjust the candidates' passage scores for length and for adjacent terms.

        Both the argument and the result map a conversation ID to its scores by rowid. Only the best
        few passages of each conversation are read. The others get a negative score, which keeps
        their order and puts them last.
        """
        texts = {
            rowid: index.passage(self._db, rowid)
            for scores in candidates.values()
            for rowid in self._sorted_passages(scores)[:_RERANKED_PASSAGES]
        }
        mean_length = _mean_or_one([len(passage[-1]) for passage in texts.values()])
        adjacent_pairs = self._adjacent_pairs()

        def adjusted(rowid: int, score: float) -> float:
            if rowid not in texts:
                return -1 / (1 + score)
            text = texts[rowid][-1].lower()
            factor = _TOOL_RESULT_FACTOR if texts[rowid][1] == TOOL else 1
            score += factor * sum(
                bonus for pattern, bonus in adjacent_pairs if pattern.search(text)
            )
            return score / (1 + _LENGTH_PENALTY * (len(text) / mean_length - 1))

        return {
            conversation_id: {rowid: adjusted(rowid, score) for rowid, score in scores.items()}
            for conversation_id, scores in candidates.items()
        }

    def _adjacent_pairs(self) -> list[tuple[re.Pattern[str], float]]:
        """Return a pattern for each two neighbouring terms, with the bonus for matching it."""
        pairs = []
        weighted_terms = zip(self._terms, self._weights, strict=True)
        for (first, first_weight), (second, second_weight) in pairwise(weighted_terms):
            if first.spellings:
                pattern = rf"{_spellings_pattern(first)}\W+{_spellings_pattern(second)}\b"
                bonus = _ADJACENCY_BONUS * (first_weight + second_weight)
                pairs.append((re.compile(pattern), bonus))
        return pairs


def _mean_or_one(sizes: Collection[int]) -> float:
    """Return the mean of some sizes, or 1 if there are none or all are 0, as it is a divisor."""
    total = sum(sizes)
    return total / len(sizes) if total else 1


def _rowids_in(conversation_id: int, rowids: list[int]) -> list[int]:
    """Return those of the sorted `rowids` that belong to one conversation."""
    first, last = index.rowids(conversation_id)
    return rowids[bisect_left(rowids, first) : bisect_left(rowids, last + 1)]


def _spellings_pattern(term: Term) -> str:
    """Return a regular expression that matches any spelling of the term in lower-case text."""
    return f"(?:{'|'.join(re.escape(spelling.lower()) for spelling in term.spellings)})"


def _inverse_frequency(matches: int, total: int) -> float:
    """Return BM25's weight for a term that is in `matches` of `total` documents."""
    return math.log(1 + (max(0, total - matches) + 0.5) / (matches + 0.5))
