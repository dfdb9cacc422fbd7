"""Write a conversation's rows to the index, changing only those that differ from the stored."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from chronicler import codec
from chronicler.conversation import TITLE, TOOL, Passage
from chronicler.projects.catalog import key_of
from chronicler.redaction.spans import MARKER_START
from chronicler.search import identifiers, index, words
from chronicler.search.index import COLUMNS, MESSAGES, TABLES, TITLES, TOOL_RESULTS
from chronicler.search.selection import lines
from chronicler.search.summary import Summary
from chronicler.search.usage import Block

_Row = tuple[Any, ...]
_TABLE_OF = {TITLE: TITLES, TOOL: TOOL_RESULTS}


class Update(NamedTuple):
    """All the rows that the index is to have for one conversation."""

    summary: Summary
    passages: Sequence[Passage]
    """The texts for search."""
    usage: Sequence[Block] = ()
    previous: tuple[str, Sequence[Passage]] | None = None
    """An earlier fingerprint and its passages, which saves reading them back from the index."""


class _Changes:
    """Collects the rows to delete from one table, and the rows to insert."""

    def __init__(self) -> None:
        self.outdated: list[tuple[int]] = []
        self.new: list[_Row] = []

    def add(self, number: int, stored: Sequence[_Row], wanted: Sequence[_Row]) -> None:
        first = index.rowids(number)[0]
        for position, (old, new) in enumerate(zip_longest(stored, wanted)):
            if old == new:
                continue
            if old is not None:
                self.outdated.append((first + position,))
            if new is not None:
                self.new.append((first + position, *new))


def put(db: sqlite3.Connection, updates: Iterable[Update]) -> bool:
    """Write the rows. Return True if that redacted something which an earlier row had in clear."""
    has_replaced_secret = False
    texts = _Changes()
    usage = _Changes()
    for summary, passages, blocks, previous in updates:
        known, fingerprint = _find(db, summary.name)
        stored = previous[1] if previous and previous[0] == fingerprint else None
        number = _put_summary(db, known, summary, len(passages))
        if stored is None:
            stored = _stored(db, "texts", known)
        has_replaced_secret |= _hides_more(stored, passages)
        texts.add(number, stored, passages)
        usage.add(number, _stored(db, "usage", known), blocks)
    _apply(db, texts, usage)
    identifiers.add(db, (row[-1] for row in texts.new))
    return has_replaced_secret


def _hides_more(stored: Sequence[_Row], wanted: Sequence[_Row]) -> bool:
    """Return True if the passages gain a redaction marker, and lose a line that they had.

    A new secret that no stored row had adds a marker too, but at most moves the stored lines.
    """
    changed = [(old, new) for old, new in zip_longest(stored, wanted) if old != new]
    old_text = "\n".join(old[-1] for old, _ in changed if old)
    if not old_text:
        return False
    new_text = "\n".join(new[-1] for _, new in changed if new)
    if new_text.count(MARKER_START) <= old_text.count(MARKER_START):
        return False
    changed_lines = set(old_text.split("\n")) - set(new_text.split("\n"))
    return any(line not in new_text for line in changed_lines)


def remove(db: sqlite3.Connection, names: Iterable[str]) -> None:
    for name in names:
        number, _ = _find(db, name)
        if not number:
            continue
        db.execute("DELETE FROM conversations WHERE id = ?", [number])
        texts = _Changes()
        texts.add(number, _stored(db, "texts", number), ())
        usage = _Changes()
        usage.add(number, _stored(db, "usage", number), ())
        _apply(db, texts, usage)


def _find(db: sqlite3.Connection, name: str) -> tuple[int | None, str | None]:
    query = "SELECT id, fingerprint FROM conversations WHERE name = ?"
    return db.execute(query, [os.fsencode(name)]).fetchone() or (None, None)


def _stored(db: sqlite3.Connection, table: str, number: int | None) -> list[_Row]:
    if not number:
        return []
    query = f"SELECT * FROM {table} WHERE id BETWEEN ? AND ? ORDER BY id"
    return [row[1:] for row in db.execute(query, index.rowids(number))]


def _put_summary(db: sqlite3.Connection, number: int | None, summary: Summary, size: int) -> int:
    row = (
        number,
        os.fsencode(summary.name),
        summary.session,
        summary.turns,
        size,
        summary.fingerprint,
        summary.stamp,
        *(index.column(summary, key) for key in COLUMNS),
        key_of(summary.places),
        lines(summary.changed),
        codec.dumps(summary),
    )
    query = f"REPLACE INTO conversations VALUES ({', '.join('?' * len(row))})"
    return db.execute(query, row).lastrowid or 0


def _apply(db: sqlite3.Connection, texts: _Changes, usage: _Changes) -> None:
    # FTS5 reads a text to find the words to remove, so this must come before the texts go.
    for table in TABLES:
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", texts.outdated)
    db.executemany("DELETE FROM texts WHERE id = ?", texts.outdated)
    db.executemany("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?)", texts.new)
    db.executemany("DELETE FROM usage WHERE id = ?", usage.outdated)
    db.executemany("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)", usage.new)
    # These inserts come together, because FTS5 flushes whenever another statement intervenes.
    rows: dict[str, list[_Row]] = {table: [] for table in TABLES}
    for rowid, _, role, _, _, text in texts.new:
        rows[_TABLE_OF.get(role, MESSAGES)].append((rowid, words.indexed(text)))
    for table in TABLES:
        db.executemany(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", rows[table])
