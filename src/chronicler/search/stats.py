"""Adds up the prompts and tokens in the index for `stats`, counting each message once."""

import math
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache, partial

from chronicler import codec
from chronicler.search.cost import Cost, FindTariff, Tariff
from chronicler.search.index import POSITION_BITS, catalog, read_summary
from chronicler.search.models import plain_name
from chronicler.search.selection import Selection
from chronicler.search.usage import FIGURES, seconds

PERIODS = {"day": len("2026-12-24"), "month": len("2026-12")}
"""Each period by which usage can be grouped maps to the length of its prefix of an ISO date."""
COLUMNS = {
    "project": "places_key",
    "model": "NULL",  # The model belongs to each message, not to the conversation.
    "client": "client",
}
"""Each other way to group usage maps to the SQL expression for a conversation's group."""
_QUARTER_HOUR = 900
"""In every time zone, a day begins at a multiple of this many seconds since 1970."""
_ZEROS = (0,) * len(FIGURES)
_Entry = tuple[int, str, Sequence[int], int | None]
"""An entry is a time in seconds since 1970, a model's name, the counts named in `FIGURES`, and the
ID of the block that has those counts as its sums. The ID is None for a single message."""


def add_up(
    db: sqlite3.Connection,
    selection: Selection,
    by: str,
    zone: tzinfo | None,
    find_tariff: FindTariff | None,
) -> dict[str, tuple[list[int], Cost]]:
    """Return the totals and the cost of each group. Without `find_tariff`, every cost is zero.

    The totals are the number of conversations, and then the counts in `FIGURES`.

    `by` is a key of `PERIODS` or `COLUMNS`. The selection's times are compared with the time of
    each message, not of its conversation.

    A message that is in several conversations counts for the one that started first, even if that
    conversation is not selected. If they started together, the first transcript name wins.

    A conversation without a transcript still spent its tokens, so those always count.
    `selection.everything` decides only whether it adds to the number of conversations.

    A checkpoint records no usage and no model, so it counts only in a group that has other members.
    """
    calendar = _Calendar(selection, by, zone, find_tariff)
    reader = _UsageReader(db, calendar.bucket)
    without_times = selection._replace(since="", until="", during=None, everything=True)
    query = f"""
        SELECT id, {without_times.condition}, skipped = '', updated, {COLUMNS.get(by, "NULL")}
        FROM conversations ORDER BY opened, name"""
    project_of = catalog(db).latest_project if by == "project" else None
    groups: defaultdict[str, _Group] = defaultdict(_Group)
    for row in db.execute(query, without_times.values):
        conversation_id, is_selected, has_transcript, updated, column_value = row
        if project_of:
            column_value = project_of(column_value)
        is_checkpoint = reader.is_bare_checkpoint(conversation_id)
        if is_checkpoint and by == "model":
            continue
        for time, model, counts, block in reader.entries(conversation_id, updated):
            if not is_selected or not calendar.includes(time):
                continue
            column = plain_name(model) if column_value is None else column_value
            group = groups[calendar.period(time) or column]
            if not is_checkpoint:
                group.figures.append(counts)
            if find_tariff:
                requests = partial(reader.requests, block, counts)
                group.cost.add(model, calendar.tariff(model, time), counts, requests)
            if has_transcript or selection.everything:
                group.conversations.add(conversation_id)
    return {key: (group.totals(), group.cost) for key, group in groups.items() if group.is_shown()}


class _Group:
    """The usage that makes one row of `stats`."""

    def __init__(self) -> None:
        self.conversations: set[int] = set()
        self.figures: list[Sequence[int]] = []
        self.cost = Cost()

    def is_shown(self) -> bool:
        """Return False if the group has only checkpoints, or nothing that counts."""
        if not self.figures:
            return False
        return bool(self.conversations) or any(map(any, self.figures))

    def totals(self) -> list[int]:
        sums = map(sum, zip(*self.figures, strict=True))
        return [len(self.conversations), *sums]


class _Calendar:
    """Says what follows from a message's time, which is given in seconds since 1970."""

    def __init__(
        self, selection: Selection, by: str, zone: tzinfo | None, find_tariff: FindTariff | None
    ) -> None:
        self._since = seconds(selection.since) or -math.inf
        self._until = seconds(selection.until) or math.inf
        if selection.during:
            first, last = selection.during
            self._since = max(self._since, seconds(first) or -math.inf)
            self._until = min(self._until, seconds(last) or math.inf)
        self._period_length = PERIODS.get(by)
        self._date = cache(lambda time: datetime.fromtimestamp(time, zone).date().isoformat())
        self._find_tariff = cache(find_tariff) if find_tariff else None

    def includes(self, time: int) -> bool:
        """Return True if a time passes the selection's `since`, `until` and `during`."""
        return self._since <= time <= self._until

    def period(self, time: int) -> str:
        """Return the day or the month of a time, or "" if usage is not grouped by either."""
        if not self._period_length:
            return ""
        return self._date(time - time % _QUARTER_HOUR)[: self._period_length]

    def tariff(self, model: str, time: int) -> Tariff:
        """Return a model's prices at a time, which are empty if no cost was asked for."""
        if not self._find_tariff:
            return ()
        return self._find_tariff(model, time - time % _QUARTER_HOUR)

    def bucket(self, model: str, time: int) -> tuple[bool, bool, str, Tariff]:
        """Return a value that is equal for a model's times if their usage may be added up."""
        return time < self._since, time > self._until, self.period(time), self.tariff(model, time)


class _UsageReader:
    """Reads the index's blocks of usage, and remembers each message so as to count it only once."""

    def __init__(self, db: sqlite3.Connection, bucket: Callable[[str, int], object]) -> None:
        """`bucket` is equal for a model's times that share a period, a tariff and the filters."""
        self._db = db
        self._bucket = bucket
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
            yield seconds(updated) or 0, "", _ZEROS, None
        for rowid, model, first, last, sums, hashes in self._rows.get(conversation_id, ()):
            keys = array("q", hashes).tolist()
            is_alike = first and last and self._bucket(model, first) == self._bucket(model, last)
            if is_alike and self._seen.isdisjoint(keys):
                yield first, model, array("q", sums), rowid
            else:
                yield from self._single_entries(rowid, model, keys, updated)
            self._seen.update(keys)

    def _single_entries(
        self, block: int, model: str, keys: Sequence[int], updated: str
    ) -> Iterator[_Entry]:
        """Yield an entry for each message of a block."""
        for key, (time, figures) in zip(keys, self._messages(block), strict=True):
            counts = _ZEROS if key in self._seen else figures
            yield seconds(time) or seconds(updated) or 0, model, counts, None

    def requests(self, block: int | None, counts: Sequence[int]) -> list[Sequence[int]]:
        """Return the token counts of each request in a usage entry.

        `block` is the rowid of the entry's usage block, from which the counts are read. If it is
        None, the entry is a single request, and `counts` is the only item.
        """
        return [counts] if block is None else [figures for _, figures in self._messages(block)]

    def _messages(self, block: int) -> list[tuple[str, Sequence[int]]]:
        (data,) = self._db.execute("SELECT messages FROM usage WHERE id = ?", [block]).fetchone()
        messages: list[tuple[str, Sequence[int]]] = codec.loads(data)
        return messages
