"""The SQLite index: a summary of each conversation, and the text for search. All of it derived.

This is its schema, and how it is read.
"""

import errno
import os
import re
import sqlite3
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from chronicler import codec
from chronicler.archive import folder, ids
from chronicler.archive.summary import Summary
from chronicler.text import printable

POSITION_BITS = 24
"""A passage's rowid is its conversation's id, shifted by this, plus its position."""
GAP = "\x1f"
"""Put around each character of the scripts that have no spaces, to make it a word for FTS5."""

_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]+"
)
_ASCII = bytes(range(128))
VERSION = 2
_DIACRITICS = 2 if sqlite3.sqlite_version_info >= (3, 27) else 1  # 1 misses stacked accents
SCHEMA = f"""
BEGIN;
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE, session TEXT, turns INTEGER,
    fingerprint TEXT, stamp TEXT, summary BLOB,
    client TEXT, project TEXT, project_hash TEXT, project_label TEXT,
    started TEXT, updated TEXT, skipped TEXT
);
CREATE INDEX by_date ON conversations (updated);
CREATE VIRTUAL TABLE passages USING fts5(
    role UNINDEXED, time UNINDEXED, rewound UNINDEXED, text,
    tokenize = 'unicode61 remove_diacritics {_DIACRITICS}'
);
-- Fewer and larger merges: a first import spends a third less time indexing.
INSERT INTO passages (passages, rank) VALUES
    ('automerge', 16), ('crisismerge', 64), ('hashsize', 8388608);
CREATE TABLE complete (flag INTEGER PRIMARY KEY);
PRAGMA user_version = {VERSION};
COMMIT;
"""
COLUMNS = ("client", "project", "project_hash", "project_label", "started", "updated", "skipped")
"""Of a summary, for filtering. Version 1 lacks them."""
PATIENCE = 2  # seconds; our own writers wait for `lock` instead
_OUTAGES = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}
_decoder = msgspec.json.Decoder(Summary)


class Selection(NamedTuple):
    """The filters of `list` and `search`. Times are ISO 8601 in UTC, so they compare as text."""

    projects: tuple[str, ...] = ()
    """Any of: a path, a hash of one, or what `list` prints. Empty matches every project."""
    since: str = ""
    until: str = ""
    everything: bool = False
    """Also those without a transcript."""

    @property
    def condition(self) -> str:
        known = "coalesce(nullif(project, ''), project_hash)", "substr(project_hash, 1, 8)"
        names = ", ".join("?" * len(self.projects))
        projects = " OR ".join(f"{each} IN ({names})" for each in (*known, "project_label"))
        return f"updated BETWEEN ? AND ? AND (? OR skipped = '') AND ({projects if names else 1})"

    @property
    def values(self) -> list[object]:
        return [self.since, self.until or "~", self.everything, *map(printable, self.projects * 3)]


EVERYTHING = Selection(everything=True)


def spaced(text: str) -> str:
    if text.isascii() or not _UNSPACED.search(text.encode().translate(None, _ASCII).decode()):
        return text
    return _UNSPACED.sub(lambda run: GAP + GAP.join(run[0]) + GAP, text)


def location(root: str) -> str:
    return f"{root}/{folder.PRIVATE}/index.db"


def reader(path: str, *, frozen: bool) -> sqlite3.Connection:
    """A connection that creates no database, and sees one state of it in all its queries."""
    uri = f"file:{quote(os.fsencode(path))}?{'immutable=1' if frozen else 'mode=rw'}"
    db = sqlite3.connect(uri, uri=True, timeout=PATIENCE)
    try:
        db.execute("BEGIN")
        if version(db) == 1:  # which its own daemon may still be writing
            db.create_function("field", 2, lambda data, key: column(read_summary(data), key))
            fields = ", ".join(f"field(summary, '{key}') AS {key}" for key in COLUMNS)
            db.execute(
                f"CREATE TEMP VIEW conversations AS SELECT *, {fields} FROM main.conversations"
            )
    except sqlite3.Error:
        db.close()
        raise
    return db


def is_usable(db: sqlite3.Connection) -> bool:
    """Whether the index can be read and has every conversation in it."""
    return 0 < version(db) <= VERSION and bool(db.execute("SELECT 1 FROM complete").fetchone())


def is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM conversations").fetchone()


def read_summary(data: bytes) -> Summary:
    summary: Summary = codec.loads(data, _decoder)
    return summary


def summaries(db: sqlite3.Connection, selection: Selection = EVERYTHING) -> list[Summary]:
    """Newest first."""
    query = "SELECT summary FROM conversations WHERE {} ORDER BY updated DESC, name DESC"
    rows = db.execute(query.format(selection.condition), selection.values)
    return with_ids(db, [read_summary(data) for (data,) in rows])


def with_ids(db: sqlite3.Connection, some: list[Summary]) -> list[Summary]:
    """A row that was written for format 1 has no ID: that was worked out each time."""
    if not all(summary.ids for summary in some):
        rows = db.execute("SELECT name, session, turns FROM conversations")
        given = ids.of_format_1([(os.fsdecode(row[0]), row[1], row[2]) for row in rows])
        for summary in some:
            summary.ids = summary.ids or (given[summary.name],)
    return some


def column(summary: Summary, key: str) -> str:
    return printable(getattr(summary, key))


def version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def outage(error: Exception) -> int | None:
    """The errno that stands for an error, if the fault is the disk's and not the index's."""
    return _OUTAGES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
