"""The schema of the SQLite index, and the queries that read it.

The index holds a summary of each conversation and the text for search. All of it can be rebuilt
from the raw files.
"""

import errno
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from urllib.parse import quote

import msgspec

from chronicler import codec
from chronicler.archive import folder
from chronicler.conversation import TITLE, TOOL, Passage
from chronicler.projects import names
from chronicler.projects.catalog import Catalog
from chronicler.search.selection import EVERYTHING, Selection, has_changed
from chronicler.search.summary import Summary
from chronicler.search.usage import seconds
from chronicler.settings import Join
from chronicler.text import printable

POSITION_BITS = 24
"""The rowid of a passage or of a block of usage is its conversation's number, shifted left by this
many bits, plus its position in the conversation."""
MESSAGES = "passages"
TITLES = "titles"
TOOL_RESULTS = "outputs"
TABLES = {
    MESSAGES: f"role NOT IN ('{TITLE}', '{TOOL}')",
    TITLES: f"role = '{TITLE}'",
    TOOL_RESULTS: f"role = '{TOOL}'",
}
"""The name of each full-text table, with the condition on the rows of `texts` that it indexes."""

VERSION = 4
_DIACRITICS = 2 if sqlite3.sqlite_version_info >= (3, 27) else 1  # Level 1 misses stacked accents.


def _full_text(table: str, options: str) -> str:
    """Return the SQL that creates one full-text table. It uses the SQL function `indexed`."""
    return f"""
CREATE VIEW {table}_texts AS SELECT id, indexed(text) AS text FROM texts WHERE {TABLES[table]};
CREATE VIRTUAL TABLE {table} USING fts5(
    text, content = {table}_texts, content_rowid = id, {options},
    tokenize = 'unicode61 remove_diacritics {_DIACRITICS}'
);
CREATE VIRTUAL TABLE {table}_words USING fts5vocab({table}, row);
-- Fewer and larger merges and pages: a first import spends a third less time indexing.
INSERT INTO {table} ({table}, rank) VALUES
    ('automerge', 16), ('pgsz', 32000), ('crisismerge', 64), ('hashsize', 8388608);"""


SCHEMA = f"""
BEGIN;
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE, session TEXT, turns INTEGER, size INTEGER,
    fingerprint TEXT, stamp TEXT,
    client TEXT, started TEXT, updated TEXT, skipped TEXT, opened TEXT,
    places_key INTEGER, changed TEXT, summary BLOB
);
CREATE INDEX by_date ON conversations (updated);
CREATE INDEX by_places ON conversations (places_key);
CREATE TABLE texts (
    id INTEGER PRIMARY KEY, turn INTEGER, role TEXT, time TEXT, rewound INTEGER, text TEXT
);
{_full_text(MESSAGES, "columnsize = 1")}
{_full_text(TITLES, "columnsize = 0")}
{_full_text(TOOL_RESULTS, "columnsize = 0")}
CREATE TABLE usage (
    id INTEGER PRIMARY KEY, model TEXT, first INTEGER, last INTEGER,
    sums BLOB, keys BLOB, messages BLOB
);
CREATE TABLE parts (part TEXT, word TEXT, PRIMARY KEY (part, word)) WITHOUT ROWID;
CREATE TABLE complete (flag INTEGER PRIMARY KEY);
-- `key` is the `redaction_key` that all texts were written under, or 0 if they have no common one.
-- `needs_scrub` says that the texts are right, but a secret may remain elsewhere in the file.
CREATE TABLE redaction (key INTEGER, needs_scrub INTEGER);
INSERT INTO redaction VALUES (0, 0);
PRAGMA user_version = {VERSION};
COMMIT;
"""
COLUMNS = ("client", "started", "updated", "skipped", "opened")
"""The fields of a summary that also have a column, so that SQL can filter by them."""
PATIENCE = 2  # Seconds to wait for another program that has locked the database.
_OUTAGES = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}
_decoder = msgspec.json.Decoder(Summary)


def rowids(number: int) -> tuple[int, int]:
    """Return the first and the last rowid that the rows of this conversation can have."""
    return number << POSITION_BITS, ((number + 1) << POSITION_BITS) - 1


def location(root: str) -> str:
    return f"{root}/{folder.PRIVATE}/index.db"


class Reader(sqlite3.Connection):
    """A connection for reading the index."""

    redactor_for: Callable[[Iterable[str]], Callable[[str], str]] | None = None
    """If this is set, the functions of this module redact each text that they return.

    It takes all the texts of a conversation, and returns the function that redacts any of them.
    """

    joins: Sequence[Join] = ()
    """The setting `joined_projects`. Set it before the first query."""

    @cached_property
    def redactors(self) -> dict[int, Callable[[str], str]]:
        """The results of `redactor_for` so far, by the number of the conversation."""
        return {}

    @cached_property
    def catalog(self) -> Catalog:
        """The projects in the one state of the index that this connection sees."""
        return _read_catalog(self, self.joins)


def reader(path: str, *, frozen: bool) -> Reader:
    """Open the index so that all queries see the same state of it, and never create it.

    A `frozen` connection writes no file at all, but does not see what is only in the WAL.
    """
    mode = "mode=ro&immutable=1" if frozen else "mode=rw"
    uri = f"file:{quote(os.fsencode(path))}?{mode}"
    db = sqlite3.connect(uri, uri=True, timeout=PATIENCE, factory=Reader)
    try:
        db.create_function("has_changed", 2, has_changed)
        _add_period_functions(db)
        db.executescript("PRAGMA temp_store = MEMORY; BEGIN")
    except sqlite3.Error:
        db.close()
        raise
    return db


def in_memory() -> Reader:
    """Create an empty index in memory. Any thread may use it."""
    db = sqlite3.connect(":memory:", check_same_thread=False, factory=Reader)
    db.create_function("has_changed", 2, has_changed)
    _add_period_functions(db)
    db.executescript(f"PRAGMA temp_store = MEMORY; {SCHEMA}")
    return db


def _add_period_functions(db: sqlite3.Connection) -> None:
    """Define the SQL functions that `search/during.py` uses."""
    db.create_function("seconds", 1, seconds, deterministic=True)
    db.create_function("first_rowid", 1, lambda number: rowids(number)[0], deterministic=True)


def catalog(db: sqlite3.Connection) -> Catalog:
    """Return the projects of all the conversations in the index."""
    return db.catalog if isinstance(db, Reader) else _read_catalog(db)


def _read_catalog(db: sqlite3.Connection, joins: Sequence[Join] = ()) -> Catalog:
    query = """SELECT places_key, summary FROM conversations
        WHERE id IN (SELECT min(id) FROM conversations GROUP BY places_key)"""
    return Catalog({key: read_summary(data).places for key, data in db.execute(query)}, joins)


def tell_each_table(db: sqlite3.Connection, command: str) -> None:
    """Run one of FTS5's special commands on each full-text table."""
    for table in TABLES:
        db.execute(f"INSERT INTO {table} ({table}) VALUES (?)", [command])


def is_usable(db: sqlite3.Connection) -> bool:
    """Return True if the index has this release's schema and holds every conversation."""
    return version(db) == VERSION and bool(db.execute("SELECT 1 FROM complete").fetchone())


def is_empty(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM conversations").fetchone()


def read_summary(data: bytes) -> Summary:
    summary: Summary = codec.loads(data, _decoder)
    return summary


def summaries(db: sqlite3.Connection, selection: Selection = EVERYTHING) -> list[Summary]:
    """Return the summaries of the selected conversations, newest first."""
    return [summary for _, summary in newest_first(db, selection)]


def newest_first(db: sqlite3.Connection, selection: Selection) -> Iterator[tuple[int, Summary]]:
    query = "SELECT id, summary FROM conversations WHERE {} ORDER BY updated DESC, name DESC"
    projects = catalog(db)
    for number, data in db.execute(query.format(selection.condition), selection.values):
        yield number, _redacted(db, number, _with_project(read_summary(data), projects))


def has_any(db: sqlite3.Connection, selection: Selection) -> bool:
    query = f"SELECT 1 FROM conversations WHERE {selection.condition}"
    return bool(db.execute(query, selection.values).fetchone())


def summary_of(db: sqlite3.Connection, number: int) -> Summary:
    (data,) = db.execute("SELECT summary FROM conversations WHERE id = ?", [number]).fetchone()
    return _redacted(db, number, _with_project(read_summary(data), catalog(db)))


def _with_project(summary: Summary, projects: Catalog) -> Summary:
    project = projects.project_of(summary.places[-1])
    summary.project_root = "" if names.is_hash(project) else project
    summary.project_label = projects.name_of(project)
    return summary


def is_redacting(db: sqlite3.Connection) -> bool:
    """Return True if texts are redacted as they are read."""
    return isinstance(db, Reader) and db.redactor_for is not None


def _redactor(db: sqlite3.Connection, number: int) -> Callable[[str], str] | None:
    """Return the function that a conversation's texts still have to pass through, if any."""
    if not isinstance(db, Reader) or db.redactor_for is None:
        return None
    if number not in db.redactors:
        rows = db.execute("SELECT text FROM texts WHERE id BETWEEN ? AND ?", rowids(number))
        db.redactors[number] = db.redactor_for(text for (text,) in rows)
    return db.redactors[number]


def stored_redaction(db: sqlite3.Connection) -> int:
    """Return the `redaction_key` that all texts were written under, or 0 if that is not known."""
    if version(db) != VERSION:
        return 0
    row = db.execute("SELECT key FROM redaction").fetchone()
    return int(row[0]) if row else 0


def _redacted(db: sqlite3.Connection, number: int, summary: Summary) -> Summary:
    redact = _redactor(db, number)
    if redact:
        summary.title = _redacted_title(db, number, summary.title, redact)
        summary.changed = tuple(map(redact, summary.changed))
    return summary


def _redacted_title(
    db: sqlite3.Connection, number: int, title: str, redact: Callable[[str], str]
) -> str:
    """Redact a title by way of the prompt that it is from, as it may end within a secret."""
    line = _line_of_title(db, number, title)
    if line is None:
        return redact(title)
    hidden = redact(line)
    if hidden == line:
        return title
    hidden = " ".join(hidden.split())
    return hidden if len(hidden) <= 100 else f"{hidden[:99].rstrip()}…"


def _line_of_title(db: sqlite3.Connection, number: int, title: str) -> str | None:
    """Return the start of the line in an early prompt that a title was cut from, if any."""
    query = "SELECT text FROM texts WHERE id BETWEEN ? AND ? AND role = 'user' LIMIT 10"
    for (prompt,) in db.execute(query, rowids(number)):
        for line in prompt.split("\n", 20)[:20]:
            start: str = line[:1000]
            if " ".join(start.split()).startswith(title.removesuffix("…")):
                return start
    return None


def passage(db: sqlite3.Connection, rowid: int) -> Passage:
    query = "SELECT turn, role, time, rewound, text FROM texts WHERE id = ?"
    turn, role, time, rewound, text = db.execute(query, [rowid]).fetchone()
    number = rowid >> POSITION_BITS
    redact = _redactor(db, number)
    if redact and role == TITLE:
        text = _redacted_title(db, number, text, redact)
    elif redact:
        text = redact(text)
    return turn, role, time, bool(rewound), text


def has_passage(db: sqlite3.Connection, rowid: int) -> bool:
    return bool(db.execute("SELECT 1 FROM texts WHERE id = ?", [rowid]).fetchone())


def passage_roles(db: sqlite3.Connection, number: int) -> list[tuple[int, int, str]]:
    """Return the rowid, turn number and role of each passage of a conversation."""
    query = "SELECT id, turn, role FROM texts WHERE id BETWEEN ? AND ?"
    return db.execute(query, rowids(number)).fetchall()


def names_with_text(db: sqlite3.Connection, text: str) -> set[str]:
    """Return the names of the conversations that have exactly this text in a passage."""
    query = f"""SELECT name FROM conversations
        WHERE id IN (SELECT id >> {POSITION_BITS} FROM texts WHERE instr(text, ?))"""
    return {os.fsdecode(name) for (name,) in db.execute(query, [text])}


def column(summary: Summary, key: str) -> str:
    return printable(getattr(summary, key))


def version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def outage(error: Exception) -> int | None:
    """Return the errno for an SQLite error that the disk or a lock caused, or else None."""
    return _OUTAGES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
