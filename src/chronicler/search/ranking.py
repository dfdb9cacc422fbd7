"""Rank conversations by any of a query's terms.

A conversation's score is that of its best passage plus its own BM25, each as a share of the
highest. Both count passages and not words, so FTS5 need only say which passages have a term. They
count only those of the selection, so a word that fills one project tells nothing within it.

A file that a tool has read has many words by chance, so results count for far less than what was
said. The leaders' best passages are then read, and gain for being short and for terms in a row.
"""

import math
import re
import sqlite3
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from chronicler.conversation import TOOL
from chronicler.search import index, matching
from chronicler.search.index import POSITION_BITS, SAID, SHOWN, TITLES, Selection
from chronicler.search.terms import Query, Term

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.5  # BM25's k1 and b
_LEADERS, _READ = 40, 4  # conversations; passages of each
_BREVITY, _IN_A_ROW, _IN_THE_MONTH, _IN_A_RESULT = 0.15, 0.25, 0.5, 0.25


class _Having(NamedTuple):
    """The passages of one kind that have one term."""

    rowids: list[int]
    share: float
    """What that kind counts for."""
    weight: float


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
        selected = db.execute(f"SELECT id, size, updated, name {rows}", selection.values).fetchall()
        self._sizes: dict[int, int] = {number: size for number, size, _, _ in selected}
        # Row numbers must not break ties: they depend on the order in which files were archived.
        self._tie_breaks = {number: (updated, name) for number, _, updated, name in selected}
        dated = f"SELECT id {rows} AND (started LIKE ? OR updated LIKE ?)"
        self._dated = {
            number
            for month in query.months
            for (number,) in db.execute(dated, [*selection.values, *[f"{month}-%"] * 2])
        }
        self.exact = set(self._matching(query.exact, [SAID]))
        """The passages that a plain search finds."""
        self._quoted = self._matching(query.whole, [SHOWN])
        total, said, shown = sum(self._sizes.values()), [], []
        for term in self._terms:
            rowids, others = self._matching([term], [SAID, TITLES]), self._matching([term], [SHOWN])
            said.append(_Having(rowids, 1, _rarity(len(rowids), total)))
            weight = _IN_A_RESULT * _rarity(len(rowids) + len(others), total)
            shown.append(_Having(others, _IN_A_RESULT, weight))
        self._weights, self._having = [each.weight for each in said], said + shown

    def best_first(self) -> Iterator[list[int]]:
        """The passages of each conversation that has any; both best first.

        Before all others come those with an exact match, then those that have said all terms
        in one turn, or have the whole query in a result.
        """
        best, wholes = self._best_scores(), self._whole_scores()
        exact: defaultdict[int, list[int]] = defaultdict(list)
        for rowid in self.exact:
            exact[rowid >> POSITION_BITS].append(rowid)
        best = dict.fromkeys(exact, 0.0) | best
        full, top_whole = sum(self._weights), max(wholes.values(), default=1)
        best |= {rowid >> POSITION_BITS: full for rowid in self._quoted}

        def ordered(scores: Mapping[int, float]) -> list[int]:
            top = max(scores.values(), default=0) or 1

            def merit(number: int) -> tuple[bool, bool, float, tuple[str, bytes]]:
                shares = scores[number] / top + wholes[number] / top_whole
                shares += _IN_THE_MONTH * (number in self._dated)
                return number in exact, best[number] == full, shares, self._tie_breaks[number]

            return sorted(scores, key=merit, reverse=True)

        def passages(number: int) -> dict[int, float]:
            scores = dict.fromkeys(exact.get(number, ()), 0.0) | self._passages(number)
            return scores | dict.fromkeys(_of(number, self._quoted), full)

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
            found += matching.rowids_with(self._db, terms, table, *span)
        if len(self._sizes) <= last - first:
            found = [rowid for rowid in found if rowid >> POSITION_BITS in self._sizes]
        return sorted([r for r in found if r not in self._hidden] if self._hidden else found)

    def _best_scores(self) -> dict[int, float]:
        """Of each conversation's passages. Merging sorted lists is far quicker than a dict."""
        weights, bits = [each.weight for each in self._having], len(self._having).bit_length()
        merged = [r << bits | n for n, each in enumerate(self._having) for r in each.rowids]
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
        for rowids, share, _ in self._having:
            counts = Counter([rowid >> POSITION_BITS for rowid in rowids])
            weight = share * _rarity(len(counts), len(sizes))
            for number, count in counts.items():
                scores[number] += weight * count / (count + halfway[number])
        return scores

    def _passages(self, number: int) -> dict[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        for rowids, _, weight in self._having:
            for rowid in _of(number, rowids):
                scores[rowid] += weight
        return scores

    def _in_order(self, scores: Mapping[int, float]) -> list[int]:
        """A title comes after its equals, which have a place to go to."""
        position = (1 << POSITION_BITS) - 1
        return sorted(scores, key=lambda r: (r not in self.exact, -scores[r], not r & position, r))

    def _read(self, leaders: Mapping[int, dict[int, float]]) -> dict[int, dict[int, float]]:
        """Their scores, judged by the texts. Those that are not read come after those that are."""
        texts = {
            rowid: index.passage(self._db, rowid)
            for scores in leaders.values()
            for rowid in self._in_order(scores)[:_READ]
        }
        usual = sum(len(passage[-1]) for passage in texts.values()) / (len(texts) or 1) or 1
        rows = [
            (re.compile(rf"{_any(first)}\W+{_any(second)}\b"), _IN_A_ROW * (one + other))
            for (first, one), (second, other) in pairwise(
                zip(self._terms, self._weights, strict=True)
            )
            if first.spellings
        ]

        def judged(rowid: int, score: float) -> float:
            if rowid not in texts:
                return -1 / (1 + score)
            text, share = texts[rowid][-1].lower(), _IN_A_RESULT if texts[rowid][1] == TOOL else 1
            score += share * sum(gain for row, gain in rows if row.search(text))
            return score / (1 + _BREVITY * (len(text) / usual - 1))

        return {
            number: {rowid: judged(rowid, score) for rowid, score in scores.items()}
            for number, scores in leaders.items()
        }


def _of(number: int, rowids: list[int]) -> list[int]:
    first, last = index.rowids(number)
    return rowids[bisect_left(rowids, first) : bisect_left(rowids, last + 1)]


def _any(term: Term) -> str:
    return f"(?:{'|'.join(re.escape(each.lower()) for each in term.spellings)})"


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (max(0, total - having) + 0.5) / (having + 0.5))
