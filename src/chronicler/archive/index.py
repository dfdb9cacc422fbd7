"""The SQLite index: a summary of each conversation, and the text for search. All of it derived."""

import errno
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec

from chronicler import codec, files
from chronicler.archive import folder, ids
from chronicler.archive.summary import Summary
from chronicler.conversation import Passage
from chronicler.text import printable

_T = TypeVar("_T")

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
_SCHEMA = f"""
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
_COLUMNS = ("client", "project", "project_hash", "project_label", "started", "updated", "skipped")
"""Of a summary, for filtering. Version 1 lacks them."""
_PATIENCE = 2  # seconds; our own writers wait for `lock` instead
_OUTAGES = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
}
_decoder = msgspec.json.Decoder(Summary)


class Update(NamedTuple):
    summary: Summary
    passages: Sequence[Passage]
    previous: tuple[str, Sequence[Passage]] | None = None
    """An earlier fingerprint and its passages, which saves reading them back."""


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
    db = sqlite3.connect(uri, uri=True, timeout=_PATIENCE)
    try:
        db.execute("BEGIN")
        if _version(db) == 1:  # which its own daemon may still be writing
            db.create_function("field", 2, lambda data, key: _column(read_summary(data), key))
            fields = ", ".join(f"field(summary, '{key}') AS {key}" for key in _COLUMNS)
            db.execute(
                f"CREATE TEMP VIEW conversations AS SELECT *, {fields} FROM main.conversations"
            )
    except sqlite3.Error:
        db.close()
        raise
    return db


def is_usable(db: sqlite3.Connection) -> bool:
    """Whether the index can be read and has every conversation in it."""
    return 0 < _version(db) <= VERSION and bool(db.execute("SELECT 1 FROM complete").fetchone())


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


class Index:
    """The writer's side. An index that is missing, corrupt or of another release starts empty.

    Use it within `lock`, but for `states` and `rest`. However it fails, that is an OSError.
    """

    def __init__(self, root: str) -> None:
        self.on_reset: Callable[[], None] = lambda: None
        self._path = location(root)
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._mutex = threading.Lock()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """It may be held for long. Take it before the archive's, never after."""
        with self._mutex, files.locked(f"{self._path[:-3]}.lock", flags=os.O_RDONLY | os.O_CREAT):
            yield

    def states(self) -> tuple[dict[str, tuple[str, str]], bool]:
        """Each conversation's fingerprint and its transcript's stamp; and whether that is all."""

        def read(db: sqlite3.Connection) -> tuple[dict[str, tuple[str, str]], bool]:
            rows = db.execute("SELECT name, fingerprint, stamp FROM conversations")
            return {os.fsdecode(row[0]): row[1:] for row in rows}, is_usable(db)

        # A normal connection writes its WAL files, which an idle scan must not. If a writer comes
        # meanwhile, the answer may be old, which costs only a needless check.
        is_idle = not os.path.exists(f"{self._path}-wal")
        with suppress(sqlite3.Error, TypeError), closing(reader(self._path, frozen=is_idle)) as db:
            if _version(db) == VERSION:
                return read(db)
        with self.lock():
            return self._run(read)

    def get(self, name: str) -> Summary | None:
        def read(db: sqlite3.Connection) -> Summary | None:
            query = "SELECT summary FROM conversations WHERE name = ?"
            row = db.execute(query, [os.fsencode(name)]).fetchone()
            return read_summary(row[0]) if row else None

        return self._run(read)

    def write(self, updates: Sequence[Update], removed: Sequence[str], total: int) -> None:
        """One transaction. `total` is the number of conversations in the archive."""

        def change(db: sqlite3.Connection) -> None:
            for name in removed:
                query = "SELECT id FROM conversations WHERE name = ?"
                for (number,) in db.execute(query, [os.fsencode(name)]).fetchall():
                    db.execute("DELETE FROM conversations WHERE id = ?", [number])
                    db.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", _rowids(number))
            _put_all(db, updates)
            if not is_usable(db):
                query = (
                    "INSERT INTO complete SELECT 1 WHERE (SELECT count(*) FROM conversations) >= ?"
                )
                db.execute(query, [total])

        self._run(change)

    def mark_incomplete(self) -> None:
        self._run(lambda db: db.execute("DELETE FROM complete"))

    def scrub(self) -> None:
        """Leave no trace of deleted rows: not in the term lists, a free page or the WAL."""
        self._run(lambda db: db.execute("INSERT INTO passages (passages) VALUES ('optimize')"))
        self._run(lambda db: db.execute("VACUUM"))
        if self._run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]):
            self.discard()  # a reader is holding on to the old pages

    def is_sound(self) -> bool:
        try:
            db = self._connect()
            with db:
                db.execute("INSERT INTO passages (passages) VALUES ('integrity-check')")
            return bool(db.execute("PRAGMA quick_check").fetchone()[0] == "ok")
        except sqlite3.Error as error:
            return outage(error) is not None

    def discard(self) -> None:
        self._close()
        for suffix in ("", "-wal", "-shm"):
            files.remove(self._path + suffix)

    @property
    def is_open(self) -> bool:
        return self._db is not None

    def rest(self) -> None:
        """Close it unless it is in use, so that an idle process holds nothing open for writing."""
        if self._mutex.acquire(blocking=False):
            self._close()
            self._mutex.release()

    def _close(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
        self._db = None

    def _run(self, action: Callable[[sqlite3.Connection], _T], *, retry: bool = True) -> _T:
        try:
            with self._connect() as db:
                return action(db)
        except (sqlite3.Error, ValueError, TypeError) as error:  # the last two: a garbled row
            self._close()
            if code := outage(error):
                if files.is_disk_full(os.path.dirname(self._path)):  # SQLite may only say "I/O"
                    code = errno.ENOSPC
                raise OSError(code, str(error), self._path) from error
            if not retry:
                raise OSError(errno.EIO, str(error), self._path) from error
        self.discard()
        return self._run(action, retry=False)

    def _connect(self) -> sqlite3.Connection:
        try:
            inode = os.stat(self._path).st_ino
        except FileNotFoundError:
            self.discard()
        else:
            if self._db and inode == self._inode:
                return self._db
            self._close()
        os.close(
            os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666)
        )  # SQLite ignores a wide umask
        db = self._db = sqlite3.connect(self._path, timeout=_PATIENCE, check_same_thread=False)
        self._inode = os.stat(self._path).st_ino
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        if (version := _version(db)) == 0:
            db.executescript(f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; {_SCHEMA}")
            self.on_reset()
        elif version != VERSION:
            raise sqlite3.DatabaseError("the index is of another release")
        return db


def _column(summary: Summary, key: str) -> str:
    return printable(getattr(summary, key))


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def outage(error: Exception) -> int | None:
    """The errno that stands for an error, if the fault is the disk's and not the index's."""
    return _OUTAGES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)


def _rowids(number: int) -> tuple[int, int]:
    return number << POSITION_BITS, ((number + 1) << POSITION_BITS) - 1


def _put_all(db: sqlite3.Connection, updates: Sequence[Update]) -> None:
    """Write the summaries, and only those passages that differ from what is stored."""
    outdated: list[tuple[int]] = []
    rows = []
    for summary, passages, previous in updates:
        name = os.fsencode(summary.name)
        query = "SELECT id, fingerprint FROM conversations WHERE name = ?"
        number, fingerprint = db.execute(query, [name]).fetchone() or (None, "")
        stored: Sequence[Passage] = ()
        if previous and previous[0] == fingerprint:
            stored = previous[1]
        elif number:
            query = "SELECT * FROM passages WHERE rowid BETWEEN ? AND ? ORDER BY rowid"
            found = db.execute(query, _rowids(number))
            stored = [(r[0], r[1], bool(r[2]), r[3].replace(GAP, "")) for r in found]
        values = (number, name, summary.session, summary.turns, summary.fingerprint, summary.stamp)
        row = (*values, codec.dumps(summary), *(_column(summary, key) for key in _COLUMNS))
        query = f"REPLACE INTO conversations VALUES ({', '.join('?' * len(row))})"
        number = db.execute(query, row).lastrowid or 0
        first = _rowids(number)[0]
        same = {
            n for n, pair in enumerate(zip(stored, passages, strict=False)) if pair[0] == pair[1]
        }
        outdated += [(first + n,) for n in range(len(stored)) if n not in same]
        rows += [(first + n, *p[:3], spaced(p[3])) for n, p in enumerate(passages) if n not in same]
    # Last and together: FTS5 flushes a segment whenever another statement comes in between.
    db.executemany("DELETE FROM passages WHERE rowid = ?", outdated)
    query = "INSERT INTO passages (rowid, role, time, rewound, text) VALUES (?, ?, ?, ?, ?)"
    db.executemany(query, rows)
