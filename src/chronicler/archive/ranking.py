"""Rank conversations by any of a query's terms.

A conversation's score is that of its best passage plus its own BM25, each as a share of the
highest. Both count passages and not words, so FTS5 need only say which passages have a term. They
count only those of the selection, so a word that fills one project tells nothing within it.

The leaders' best passages are then read, and gain for being short and for terms in a row.
"""

import math
import re
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from chronicler.archive import index, search
from chronicler.archive.index import POSITION_BITS, SAID, TABLES, Selection
from chronicler.archive.terms import Query, Term

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.5  # BM25's k1 and b
_LEADERS, _READ = 40, 4  # conversations; passages of each
_BREVITY, _IN_A_ROW, _IN_THE_MONTH = 0.15, 0.25, 0.5


class Ranking:
    def __init__(
        self,
        db: sqlite3.Connection,
        query: Query,
        selection: Selection,
        hidden: Collection[int] = (),
    ) -> None:
        """The passages in `hidden` count for nothing."""
        self._db, self._terms, self._hidden = db, query.loose, hidden
        rows = f"FROM conversations WHERE {selection.condition}"
        self._sizes: dict[int, int] = dict(db.execute(f"SELECT id, size {rows}", selection.values))
        dated = f"SELECT id {rows} AND (started LIKE ? OR updated LIKE ?)"
        self._dated = {
            number
            for month in query.months
            for (number,) in db.execute(dated, [*selection.values, *[f"{month}-%"] * 2])
        }
        self.exact = set(self._matching(query.exact, [SAID]))
        """The passages that a plain search finds."""
        self._having = [self._matching([term], TABLES) for term in self._terms]
        total = sum(self._sizes.values())
        self._weights = [_rarity(len(rowids), total) for rowids in self._having]

    def best_first(self) -> Iterator[list[int]]:
        """The passages of each conversation that has any; both best first.

        Before all others come those with an exact match, then those with all terms in one passage.
        """
        best, wholes = self._best_scores(), self._whole_scores()
        exact: defaultdict[int, list[int]] = defaultdict(list)
        for rowid in self.exact:
            exact[rowid >> POSITION_BITS].append(rowid)
        best = dict.fromkeys(exact, 0.0) | best
        full, top_whole = sum(self._weights), max(wholes.values(), default=1)

        def ordered(scores: Mapping[int, float]) -> list[int]:
            top = max(scores.values(), default=0) or 1

            def merit(number: int) -> tuple[bool, bool, float, int]:
                shares = scores[number] / top + wholes[number] / top_whole
                shares += _IN_THE_MONTH * (number in self._dated)
                return number in exact, best[number] == full, shares, number

            return sorted(scores, key=merit, reverse=True)

        def passages(number: int) -> dict[int, float]:
            return dict.fromkeys(exact.get(number, ()), 0.0) | self._passages(number)

        order = ordered(best)
        leaders = self._read({number: passages(number) for number in order[:_LEADERS]})
        order[:_LEADERS] = ordered({n: max(scores.values()) for n, scores in leaders.items()})
        for number in order:
            yield self._in_order(leaders.get(number) or passages(number))

    def _matching(self, terms: Sequence[Term], tables: Collection[str]) -> list[int]:
        """In the order of their rowids."""
        first, last = min(self._sizes, default=0), max(self._sizes, default=0)
        span = index.rowids(first)[0], index.rowids(last)[1]
        found = []
        for table in tables:
            found += search.matching(self._db, terms, table, *span)
        if len(self._sizes) <= last - first:
            found = [rowid for rowid in found if rowid >> POSITION_BITS in self._sizes]
        return sorted([r for r in found if r not in self._hidden] if self._hidden else found)

    def _best_scores(self) -> dict[int, float]:
        """Of each conversation's passages. Merging sorted lists is far quicker than a dict."""
        weights, bits = self._weights, len(self._weights).bit_length()
        merged = [r << bits | term for term, rowids in enumerate(self._having) for r in rowids]
        merged.sort()
        best: dict[int, float] = {}
        passage, number, score, most, mask = -1, -1, 0.0, 0.0, (1 << bits) - 1
        for key in merged:
            if key >> bits != passage:
                passage, score = key >> bits, 0.0
                if passage >> POSITION_BITS != number:
                    number, most = passage >> POSITION_BITS, 0.0
            score += weights[key & mask]
            if score > most:
                best[number] = most = score
        return best

    def _whole_scores(self) -> defaultdict[int, float]:
        sizes, scores = self._sizes, defaultdict[int, float](float)
        usual = sum(sizes.values()) / (len(sizes) or 1) or 1
        halfway = {
            number: _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * size / usual)
            for number, size in sizes.items()
        }
        for rowids in self._having:
            counts = Counter([rowid >> POSITION_BITS for rowid in rowids])
            weight = _rarity(len(counts), len(sizes))
            for number, count in counts.items():
                scores[number] += weight * count / (count + halfway[number])
        return scores

    def _passages(self, number: int) -> dict[int, float]:
        first, last = index.rowids(number)
        scores: defaultdict[int, float] = defaultdict(float)
        for rowids, weight in zip(self._having, self._weights, strict=True):
            for rowid in rowids[bisect_left(rowids, first) : bisect_left(rowids, last + 1)]:
                scores[rowid] += weight
        return scores

    def _in_order(self, scores: Mapping[int, float]) -> list[int]:
        """A title comes after its equals, which have a place to go to."""
        position = (1 << POSITION_BITS) - 1
        return sorted(scores, key=lambda r: (r not in self.exact, -scores[r], not r & position, r))

    def _read(self, leaders: Mapping[int, dict[int, float]]) -> dict[int, dict[int, float]]:
        """Their scores, judged by the texts. Those that are not read come after those that are."""
        texts = {
            rowid: index.passage(self._db, rowid)[-1].lower()
            for scores in leaders.values()
            for rowid in self._in_order(scores)[:_READ]
        }
        usual = sum(map(len, texts.values())) / (len(texts) or 1) or 1
        rows = [
            (re.compile(rf"{_any(first)}\W+{_any(second)}\b"), _IN_A_ROW * (one + other))
            for (first, one), (second, other) in pairwise(
                zip(self._terms, self._weights, strict=True)
            )
            if first.spellings
        ]

        def judged(rowid: int, score: float) -> float:
            if (text := texts.get(rowid)) is None:
                return -1 / (1 + score)
            score += sum(gain for row, gain in rows if row.search(text))
            return score / (1 + _BREVITY * (len(text) / usual - 1))

        return {
            number: {rowid: judged(rowid, score) for rowid, score in scores.items()}
            for number, scores in leaders.items()
        }


def _any(term: Term) -> str:
    return f"(?:{'|'.join(re.escape(each.lower()) for each in term.spellings)})"


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (max(0, total - having) + 0.5) / (having + 0.5))
