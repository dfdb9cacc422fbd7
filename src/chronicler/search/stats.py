"""Add up the usage in the index, counting each message once."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache

from chronicler import codec
from chronicler.search.index import POSITION_BITS, Selection
from chronicler.search.usage import FIGURES, seconds

PERIODS = {"day": len("2026-12-24"), "month": len("2026-12")}
COLUMNS = {
    "project": "coalesce(nullif(project, ''), substr(project_hash, 1, 8))",
    "model": "NULL",  # which is each message's own
    "client": "client",
}
_QUARTER = 900  # seconds; in every zone a day begins at a multiple of this
_NOTHING = (0,) * len(FIGURES)
_Part = tuple[int, str, Sequence[int]]
"""A time, a model, and FIGURES."""


def add_up(
    db: sqlite3.Connection, selection: Selection, by: str, zone: tzinfo
) -> dict[str, list[int]]:
    """The number of conversations, and the FIGURES, by one of PERIODS or COLUMNS.

    The selection's times are those of each message. What several conversations hold belongs to the
    one that started first, whether that is selected or not. Tokens were spent even where there is
    no transcript, so `everything` decides only which conversations are counted.
    """
    since, until = seconds(selection.since) or -(1 << 62), seconds(selection.until) or 1 << 62

    @cache
    def period(quarter: int) -> str:
        if by not in PERIODS:
            return ""
        return str(datetime.fromtimestamp(quarter * _QUARTER, zone).date())[: PERIODS[by]]

    def stretch(time: int) -> tuple[bool, bool, str]:
        return time < since, time > until, period(time // _QUARTER)

    blocks = _Blocks(db, lambda first, last: stretch(first) == stretch(last))
    any_time = selection._replace(since="", until="", everything=True)
    query = f"""
        SELECT id, {any_time.condition}, skipped = '', updated, {COLUMNS.get(by, "NULL")}
        FROM conversations ORDER BY opened, name"""
    counted: defaultdict[str, set[int]] = defaultdict(set)
    figures: defaultdict[str, list[Sequence[int]]] = defaultdict(list)
    for number, is_selected, is_listed, updated, value in db.execute(query, any_time.values):
        for time, model, new in blocks.parts(number, updated):
            if is_selected and since <= time <= until:
                key = period(time // _QUARTER) or (model if value is None else value)
                figures[key].append(new)
                if is_listed or selection.everything:
                    counted[key].add(number)
    return {
        key: [len(counted[key]), *map(sum, zip(*rows, strict=True))]
        for key, rows in figures.items()
        if counted[key] or any(map(any, rows))
    }


class _Blocks:
    def __init__(self, db: sqlite3.Connection, go_together: Callable[[int, int], bool]) -> None:
        """`go_together` says whether all between two times is counted in the same place."""
        self._db, self._go_together = db, go_together
        self._seen: set[int] = set()
        self._rows = defaultdict(list)
        for row in db.execute("SELECT id, model, first, last, sums, keys FROM usage"):
            self._rows[row[0] >> POSITION_BITS].append(row)

    def parts(self, number: int, updated: str) -> Iterator[_Part]:
        """A conversation's usage: a block at once where that will do, or else each message."""
        if number not in self._rows:
            yield seconds(updated) or 0, "", _NOTHING
        for rowid, model, first, last, sums, hashes in self._rows.get(number, ()):
            keys = array("q", hashes).tolist()
            if first and last and self._go_together(first, last) and self._seen.isdisjoint(keys):
                yield first, model, array("q", sums)
            else:
                (data,) = self._db.execute(
                    "SELECT messages FROM usage WHERE id = ?", [rowid]
                ).fetchone()
                for key, (time, figures) in zip(keys, codec.loads(data), strict=True):
                    new = _NOTHING if key in self._seen else figures
                    yield seconds(time) or seconds(updated) or 0, model, new
            self._seen.update(keys)
