"""Write the index."""

import errno
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, TypeVar

from chronicler import codec, files
from chronicler.archive.index import (
    COLUMNS,
    GAP,
    PATIENCE,
    POSITION_BITS,
    SCHEMA,
    VERSION,
    column,
    is_usable,
    location,
    outage,
    read_summary,
    reader,
    spaced,
    version,
)
from chronicler.archive.summary import Summary
from chronicler.conversation import Passage

_T = TypeVar("_T")


class _OtherRelease(sqlite3.DatabaseError):
    """The index has another version's schema."""


class Update(NamedTuple):
    summary: Summary
    passages: Sequence[Passage]
    previous: tuple[str, Sequence[Passage]] | None = None
    """An earlier fingerprint and its passages, which saves reading them back."""


class Index:
    """An index that is missing, corrupt or of another release starts empty.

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
            if version(db) == VERSION:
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
        self._run(lambda db: db.execute("PRAGMA synchronous = OFF"))  # it is flushed below
        self._run(lambda db: db.execute("INSERT INTO passages (passages) VALUES ('optimize')"))
        self._run(lambda db: db.execute("VACUUM"))
        if self._run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]):
            self.discard()  # a reader is holding on to the old pages
        else:
            self._close()
            files.flush_in_steps(self._path)

    def is_sound(self) -> bool:
        try:
            db = self._connect()
            with db:
                db.execute("INSERT INTO passages (passages) VALUES ('integrity-check')")
            return bool(db.execute("PRAGMA quick_check").fetchone()[0] == "ok")
        except sqlite3.Error as error:
            self._close()
            return isinstance(error, _OtherRelease) or outage(error) is not None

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
        db = self._db = sqlite3.connect(self._path, timeout=PATIENCE, check_same_thread=False)
        self._inode = os.stat(self._path).st_ino
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        if (found := version(db)) == 0:
            db.executescript(f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; {SCHEMA}")
            self.on_reset()
        elif found != VERSION:
            raise _OtherRelease
        return db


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
        row = (*values, codec.dumps(summary), *(column(summary, key) for key in COLUMNS))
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
