"""Adds up the prompts and tokens in the index for `stats`, counting each message once."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache

from chronicler import codec
from chronicler.search.index import POSITION_BITS, Selection, read_summary
from chronicler.search.usage import FIGURES, seconds

PERIODS = {"day": len("2026-12-24"), "month": len("2026-12")}
"""Each period by which usage can be grouped maps to the length of its prefix of an ISO date."""
COLUMNS = {
    "project": "coalesce(nullif(project, ''), substr(project_hash, 1, 8))",
    "model": "NULL",  # The model belongs to each message, not to the conversation.
    "client": "client",
}
"""Each other way to group usage maps to the SQL expression for a conversation's group."""
_QUARTER_HOUR = 900
"""In every time zone, a day begins at a multiple of this many seconds since 1970."""
_ZEROS = (0,) * len(FIGURES)
_Entry = tuple[int, str, Sequence[int]]
"""An entry is a time in seconds since 1970, a model's name, and the counts named in `FIGURES`."""


def add_up(
    db: sqlite3.Connection, selection: Selection, by: str, zone: tzinfo
) -> dict[str, list[int]]:
    """Return the totals of each group: the number of conversations, then the counts in `FIGURES`.

    `by` is a key of `PERIODS` or `COLUMNS`. The selection's `since` and `until` are compared with
    the time of each message, not of its conversation.

    A message that is in several conversations counts for the one that started first, even if that
    conversation is not selected. If they started together, the first transcript name wins.

    A conversation without a transcript still spent its tokens, so those always count.
    `selection.everything` decides only whether it adds to the number of conversations.

    A checkpoint records no usage and no model, so it counts only in a group that has other members.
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
        is_checkpoint = reader.is_bare_checkpoint(conversation_id)
        if is_checkpoint and by == "model":
            continue
        for time, model, counts in reader.entries(conversation_id, updated):
            if is_selected and since <= time <= until:
                column = model if column_value is None else column_value
                key = period(time // _QUARTER_HOUR) or column
                if not is_checkpoint:
                    figures[key].append(counts)
                if has_transcript or selection.everything:
                    conversations[key].add(conversation_id)
    return {
        key: [len(conversations[key]), *map(sum, zip(*rows, strict=True))]
        for key, rows in figures.items()
        if conversations[key] or any(map(any, rows))
    }


class _UsageReader:
    """Reads the index's blocks of usage, and remembers each message so as to count it only once."""

    def __init__(self, db: sqlite3.Connection, in_same_bucket: Callable[[int, int], bool]) -> None:
        """`in_same_bucket` says whether two times share a period and pass the same filters."""
        self._db, self._in_same_bucket = db, in_same_bucket
        self._seen: set[int] = set()
        self._rows = defaultdict(list)
        for row in db.execute("SELECT id, model, first, last, sums, keys FROM usage"):
            self._rows[row[0] >> POSITION_BITS].append(row)

    def is_bare_checkpoint(self, conversation_id: int) -> bool:
        """Return whether a conversation is a checkpoint that has no usage."""
        if conversation_id in self._rows:
            return False
        query = "SELECT summary FROM conversations WHERE id = ?"
        return read_summary(self._db.execute(query, [conversation_id]).fetchone()[0]).checkpoint

    def entries(self, conversation_id: int, updated: str) -> Iterator[_Entry]:
        """Yield a conversation's usage, with zeros for the messages that were counted before.

        A block gives one entry if all its messages are new and in the same bucket. Otherwise each
        message gives an entry. `updated` is used as the time of a message that has none.
        """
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
