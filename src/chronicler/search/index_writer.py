"""Write the index."""

import errno
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from chronicler import files
from chronicler.search import index_rows, words
from chronicler.search.index import (
    PATIENCE,
    SCHEMA,
    TABLES,
    VERSION,
    is_usable,
    location,
    outage,
    read_summary,
    reader,
    version,
)
from chronicler.search.index_rows import Update
from chronicler.search.summary import Summary

_T = TypeVar("_T")


class _OtherRelease(sqlite3.DatabaseError):
    """The index has another version's schema."""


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
            index_rows.remove(db, removed)
            index_rows.put(db, updates)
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
        self._run(lambda db: db.execute("PRAGMA temp_store = FILE"))  # VACUUM copies all of it
        self._run(lambda db: _tell_each_table(db, "optimize"))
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
                _tell_each_table(db, "integrity-check")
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
        # SQLite ignores a wide umask.
        os.close(os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666))
        db = self._db = sqlite3.connect(self._path, timeout=PATIENCE, check_same_thread=False)
        self._inode = os.stat(self._path).st_ino
        db.create_function("indexed", 1, words.indexed)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA wal_autocheckpoint = 128")  # 4 MB, so that closing has little to do
        if (found := version(db)) == 0:
            db.executescript(f"PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; {SCHEMA}")
            self.on_reset()
        elif found != VERSION:
            raise _OtherRelease
        return db


def _tell_each_table(db: sqlite3.Connection, command: str) -> None:
    for table in TABLES:
        db.execute(f"INSERT INTO {table} ({table}) VALUES (?)", [command])
