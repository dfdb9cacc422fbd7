"""Rank conversations by any of a query's terms.

A conversation's score is that of its best passage plus its own BM25, each as a share of the
highest. Both count passages and not words, so FTS5 need only say which passages have a term. They
count only those of the selection, so a word that fills one project tells nothing within it.
"""

import math
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from chronicler.archive import index, search
from chronicler.archive.index import POSITION_BITS, SAID, TABLES, Selection
from chronicler.archive.terms import Term

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.5  # BM25's k1 and b


class Ranking:
    def __init__(
        self,
        db: sqlite3.Connection,
        terms: Sequence[Term],
        exact_terms: Sequence[Term],
        selection: Selection,
        hidden: Collection[int] = (),
    ) -> None:
        """The passages in `hidden` count for nothing."""
        query = f"SELECT id, size FROM conversations WHERE {selection.condition}"
        self._sizes: dict[int, int] = dict(db.execute(query, selection.values))
        first, last = min(self._sizes, default=0), max(self._sizes, default=0)
        self._span = index.rowids(first)[0], index.rowids(last)[1]
        self._is_all = len(self._sizes) > last - first
        self._db, self._hidden = db, hidden
        self.exact = set(self._matching(exact_terms, [SAID]))
        """The passages that a plain search finds."""
        self._passages = dict.fromkeys(self.exact, 0.0)
        self._conversations: defaultdict[int, float] = defaultdict(float)
        self._full_score = 0.0
        for term in terms:
            self._add(self._matching([term], TABLES))

    def best_first(self) -> Iterator[list[int]]:
        """The passages of each conversation that has any; both best first.

        Before all others come those with an exact match, then those with all terms in one passage.
        """
        passages, wholes = self._passages, self._conversations
        by_score = sorted(passages, key=passages.__getitem__)
        best = {rowid >> POSITION_BITS: rowid for rowid in by_score}
        exact = {rowid >> POSITION_BITS for rowid in self.exact}
        top = passages[by_score[-1]] if by_score else 0
        top_whole = max(wholes.values(), default=0)

        def merit(number: int) -> tuple[bool, bool, float, int]:
            score = passages[best[number]]
            shares = score / top + wholes[number] / top_whole if top else 0
            return number in exact, score == self._full_score, shares, number

        rowids = sorted(passages)
        for number in sorted(best, key=merit, reverse=True):
            first, last = index.rowids(number)
            own = rowids[bisect_left(rowids, first) : bisect_left(rowids, last + 1)]
            own.sort(key=lambda rowid: (rowid not in self.exact, -passages[rowid], rowid == first))
            yield own  # the title comes after its equals, which have a place to go to

    def _matching(self, terms: Sequence[Term], tables: Collection[str]) -> list[int]:
        found = []
        for table in tables:
            found += search.matching(self._db, terms, table, *self._span)
        if not self._is_all:
            found = [rowid for rowid in found if rowid >> POSITION_BITS in self._sizes]
        return [rowid for rowid in found if rowid not in self._hidden] if self._hidden else found

    def _add(self, rowids: list[int]) -> None:
        """Count in the passages that have one term."""
        passages, sizes = self._passages, self._sizes
        total = sum(sizes.values())
        weight = _rarity(len(rowids), total)
        self._full_score += weight
        for rowid in rowids:
            passages[rowid] = passages.get(rowid, 0.0) + weight
        counts = Counter([rowid >> POSITION_BITS for rowid in rowids])
        weight = _rarity(len(counts), len(sizes))
        for number, count in counts.items():
            length = 1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * sizes[number] * len(sizes) / (total or 1)
            self._conversations[number] += weight * count / (count + _SATURATION * length)


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (max(0, total - having) + 0.5) / (having + 0.5))
