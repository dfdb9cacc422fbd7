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
_QUARTER_HOUR = 900  # seconds; in every zone a day begins at a multiple of this
_ZEROS = (0,) * len(FIGURES)
_Entry = tuple[int, str, Sequence[int]]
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
        return str(datetime.fromtimestamp(quarter * _QUARTER_HOUR, zone).date())[: PERIODS[by]]

    def bucket(time: int) -> tuple[bool, bool, str]:
        return time < since, time > until, period(time // _QUARTER_HOUR)

    reader = _UsageReader(db, lambda first, last: bucket(first) == bucket(last))
    without_times = selection._replace(since="", until="", everything=True)
    query = f"""
        SELECT id, {without_times.condition}, skipped = '', updated, {COLUMNS.get(by, "NULL")}
        FROM conversations ORDER BY opened, name"""
    conversations: defaultdict[str, set[int]] = defaultdict(set)
    figures: defaultdict[str, list[Sequence[int]]] = defaultdict(list)
    for row in db.execute(query, without_times.values):
        conversation_id, is_selected, has_transcript, updated, column_value = row
        for time, model, counts in reader.entries(conversation_id, updated):
            if is_selected and since <= time <= until:
                column = model if column_value is None else column_value
                key = period(time // _QUARTER_HOUR) or column
                figures[key].append(counts)
                if has_transcript or selection.everything:
                    conversations[key].add(conversation_id)
    return {
        key: [len(conversations[key]), *map(sum, zip(*rows, strict=True))]
        for key, rows in figures.items()
        if conversations[key] or any(map(any, rows))
    }


class _UsageReader:
    def __init__(self, db: sqlite3.Connection, in_same_bucket: Callable[[int, int], bool]) -> None:
        """`go_together` says whether all between two times is counted in the same place."""
        self._db, self._in_same_bucket = db, in_same_bucket
        self._seen: set[int] = set()
        self._rows = defaultdict(list)
        for row in db.execute("SELECT id, model, first, last, sums, keys FROM usage"):
            self._rows[row[0] >> POSITION_BITS].append(row)

    def entries(self, conversation_id: int, updated: str) -> Iterator[_Entry]:
        """A conversation's usage: a block at once where that will do, or else each message."""
        if conversation_id not in self._rows:
            yield seconds(updated) or 0, "", _ZEROS
        for rowid, model, first, last, sums, hashes in self._rows.get(conversation_id, ()):
            keys = array("q", hashes).tolist()
            if first and last and self._in_same_bucket(first, last) and self._seen.isdisjoint(keys):
                yield first, model, array("q", sums)
            else:
                (data,) = self._db.execute(
                    "SELECT messages FROM usage WHERE id = ?", [rowid]
                ).fetchone()
                for key, (time, figures) in zip(keys, codec.loads(data), strict=True):
                    counts = _ZEROS if key in self._seen else figures
                    yield seconds(time) or seconds(updated) or 0, model, counts
            self._seen.update(keys)
