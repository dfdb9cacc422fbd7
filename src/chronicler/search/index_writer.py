"""Write the SQLite index. Only the writer uses this module, and it holds the lock when it does.

The database file is never opened except through SQLite, because closing any other descriptor of it
would release SQLite's locks for the whole process.
"""

import errno
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from chronicler import codec, files
from chronicler.search import identifiers, index, index_rows, words
from chronicler.search.index_rows import Update
from chronicler.search.summary import Summary

_T = TypeVar("_T")
_ERRORS = (sqlite3.Error, ValueError, TypeError)  # The last two come from decoding a garbled row.


class Index:
    """A connection that writes the index. Whatever goes wrong is raised as an OSError.

    An index that is missing, is corrupt or has another release's schema is started anew.
    """

    def __init__(self, root: str, mask: int) -> None:
        self.on_reset: Callable[[], None] = lambda: None
        """A function that is called whenever an empty index has been created."""
        self.redaction = 0
        """The `redaction_key` of the settings under which new rows are written."""
        self._path = index.location(root)
        self._mask = mask
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def states(self) -> tuple[dict[str, tuple[str, str]], bool]:
        """Return the state of each indexed conversation by name, and whether the index is complete.

        A state is the hash of what was rendered, and the size and times of the transcript's file.
        """

        def read(db: sqlite3.Connection) -> tuple[dict[str, tuple[str, str]], bool]:
            rows = db.execute("SELECT name, fingerprint, stamp FROM conversations")
            return {os.fsdecode(row[0]): row[1:] for row in rows}, index.is_usable(db)

        return self._read(read)

    def may_hold_unredacted_text(self) -> bool:
        """Return True if rows were written under other redaction settings since the last scrub."""
        return self._read(index.stored_redaction) != self.redaction

    def get(self, name: str) -> Summary | None:
        """Return the summary that the index has for a conversation, if it has one."""

        def read(db: sqlite3.Connection) -> Summary | None:
            query = "SELECT summary FROM conversations WHERE name = ?"
            row = db.execute(query, [os.fsencode(name)]).fetchone()
            return index.read_summary(row[0]) if row else None

        return self._run(read)

    def write(self, updates: Sequence[Update], removed: Sequence[str], total: int) -> None:
        """Update and remove conversations in one transaction.

        The index is marked as complete once it has the `total` number that are in the archive.
        """

        def change(db: sqlite3.Connection) -> None:
            index_rows.remove(db, removed)
            index_rows.put(db, updates)
            if updates and index.stored_redaction(db) != self.redaction:
                db.execute("PRAGMA application_id = 0")  # The rows are now of mixed settings.
            if not index.is_usable(db):
                count = "SELECT count(*) FROM conversations"
                db.execute(f"INSERT INTO complete SELECT 1 WHERE ({count}) >= ?", [total])

        self._run(change)

    def mark_incomplete(self) -> None:
        """Make the next command that reads the index bring it up to date first."""
        self._run(lambda db: db.execute("DELETE FROM complete"))

    def scrub(self) -> None:
        """Remove every trace of deleted rows from the term lists, the free pages and the WAL."""
        self._run(lambda db: db.execute("PRAGMA temp_store = FILE"))  # VACUUM copies everything.
        self._run(identifiers.rebuild)
        self._run(lambda db: _tell_each_table(db, "optimize"))
        self._run(lambda db: db.execute("VACUUM"))
        if self._run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]):
            self.discard()  # A reader is holding on to the old pages.
        self.close()

    def mark_redacted(self) -> None:
        """Record that the index holds only text from the current redaction settings."""
        self._run(lambda db: db.execute(f"PRAGMA application_id = {self.redaction}"))

    def is_corrupt(self) -> bool:
        """Check the whole index. Return False if it is sound, or if the disk prevents the check."""
        try:
            db = self._connect()
            with db:
                _tell_each_table(db, "integrity-check")
            index.summaries(db)
            for (messages,) in db.execute("SELECT messages FROM usage"):
                codec.loads(messages)
            return bool(db.execute("PRAGMA quick_check").fetchone()[0] != "ok")
        except _ERRORS as error:
            self.close()
            return index.outage(error) is None

    def discard(self) -> None:
        """Delete the index. The next use creates an empty one."""
        self.close()
        for suffix in ("", "-wal", "-shm"):
            files.remove(self._path + suffix)

    def close(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
        self._db = None

    def _read(self, query: Callable[[sqlite3.Connection], _T]) -> _T:
        """Run a query without creating the WAL files, so that an idle daemon writes nothing."""
        if not os.path.exists(f"{self._path}-wal"):
            with suppress(*_ERRORS), closing(index.reader(self._path, frozen=True)) as db:
                if index.version(db) == index.VERSION:
                    return query(db)
        return self._run(query)

    def _run(self, action: Callable[[sqlite3.Connection], _T], *, may_reset: bool = True) -> _T:
        try:
            with self._connect() as db:
                return action(db)
        except _ERRORS as error:
            self.close()
            code = index.outage(error)
            if code or not may_reset or not self.is_corrupt():
                if files.is_disk_full(os.path.dirname(self._path)):  # SQLite may say only "I/O".
                    code = errno.ENOSPC
                raise OSError(code or errno.EIO, str(error), self._path) from error
        self.discard()
        return self._run(action, may_reset=False)

    def _connect(self) -> sqlite3.Connection:
        """Return the connection, and open a new one if the file has been replaced or removed."""
        if not (exists := os.path.exists(self._path)):
            self.discard()
        elif self._db and os.stat(self._path).st_ino == self._inode:
            return self._db
        self.close()
        db = self._db = sqlite3.connect(self._path, timeout=index.PATIENCE)
        if not exists:  # SQLite gives its WAL files the permissions of the database.
            files.set_permissions(self._path, self._mask)
        self._inode = os.stat(self._path).st_ino
        db.create_function("indexed", 1, words.indexed)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA wal_autocheckpoint = 128")  # That is 4 MB, so closing has little to do.
        if (found := index.version(db)) == 0:
            db.executescript(f"PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; {index.SCHEMA}")
            # The cache was sized in pages before they grew, which would make it 16 MB and not 2.
            db.execute("PRAGMA cache_size = -2000")
            db.execute(f"PRAGMA application_id = {self.redaction}")
            self.on_reset()
        elif found != index.VERSION:
            self.discard()
            return self._connect()
        return db


def _tell_each_table(db: sqlite3.Connection, command: str) -> None:
    """Run one of FTS5's special commands on each full-text table."""
    for table in index.TABLES:
        db.execute(f"INSERT INTO {table} ({table}) VALUES (?)", [command])
