"""Write the SQLite index. Only the writer uses this module, and it holds the lock when it does.

The database file is never opened except through SQLite, because closing any other descriptor of it
would release SQLite's locks for the whole process.
"""

import errno
import os
import shutil
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TypeVar

from chronicler import codec, files
from chronicler.archive import reserve
from chronicler.search import index, index_rows, scrub, words
from chronicler.search.index_rows import Update
from chronicler.search.summary import Summary

_T = TypeVar("_T")
_ERRORS = (sqlite3.Error, ValueError, TypeError)  # The last two come from decoding a garbled row.
_UNFINISHED = -1  # The index has this version while a crash would leave it corrupt.
_WAIT_FOR_READERS = 5  # Seconds.


class Index:
    """A connection that writes the index. Whatever goes wrong is raised as an OSError.

    An index that is missing, is corrupt or has another release's schema is started anew.
    """

    def __init__(self, root: str, mask: int) -> None:
        self.on_reset: Callable[[], None] = lambda: None
        """A function that is called whenever an empty index has been created."""
        self.redaction = 0
        """The `redaction_key` of the settings under which new rows are written."""
        self._root = root
        self._path = index.location(root)
        self._mask = mask
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._is_building = False  # True from creating an index until it is complete.
        self._too_little_space: int | None = None  # The free bytes in which a build has failed.

    def states(self) -> tuple[dict[str, tuple[str, str]], bool]:
        """Return the state of each indexed conversation by name, and whether the index is complete.

        A state is the hash of what was rendered, and the size and times of the transcript's file.
        """

        def read(db: sqlite3.Connection) -> tuple[dict[str, tuple[str, str]], bool]:
            rows = db.execute("SELECT name, fingerprint, stamp FROM conversations")
            return {os.fsdecode(row[0]): row[1:] for row in rows}, index.is_usable(db)

        return self._read(read)

    def may_hold_unredacted_text(self) -> bool:
        """Return True if the file may have text that has been redacted since the last scrub."""
        query = "SELECT 1 FROM redaction WHERE key = ? AND NOT needs_scrub"
        return not self._read(lambda db: db.execute(query, [self.redaction]).fetchone())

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
            has_replaced_secret = index_rows.put(db, updates)
            if updates:  # If the other texts were written under another key, none is common to all.
                db.execute("UPDATE redaction SET key = 0 WHERE key != ?", [self.redaction])
            if has_replaced_secret:
                db.execute("UPDATE redaction SET needs_scrub = 1")
            if db.execute("SELECT 1 FROM complete").fetchone():
                return
            (indexed,) = db.execute("SELECT count(*) FROM conversations").fetchone()
            if indexed >= total:
                db.execute("INSERT INTO complete VALUES (1)")
                self._is_building = False

        # The WAL takes as much space again as the rows do, and a new index has nothing to lose.
        if self._is_building and reserve.is_short_of_space(self._root):
            self._run(lambda _: None)  # This creates the index if it is missing.
            with suppress(BlockingIOError):
                self._run_in_place(change)
                return
        self._run(change)

    def erase(self, names: Sequence[str], *, is_complete: bool) -> None:
        """Remove conversations, even on a full disk. Only `scrub` removes their last traces.

        Unless the index still `is_complete`, the next command brings it up to date.
        """

        def change(db: sqlite3.Connection) -> None:
            index_rows.remove(db, names)
            if not is_complete:
                db.execute("DELETE FROM complete")

        self._clean(change)

    def mark_incomplete(self) -> None:
        """Make the next command that reads the index bring it up to date first."""
        self._run(lambda db: db.execute("DELETE FROM complete"))

    def scrub(self) -> None:
        """Remove every trace of deleted rows. If that fails, delete the index and raise OSError."""
        self._clean(scrub.scrub)

    def mark_redacted(self) -> None:
        """Record that the index holds only text from the current redaction settings."""
        self._run(self._record_redaction)

    def is_corrupt(self) -> bool:
        """Check the whole index. Return False if it is sound, or if the disk prevents the check."""
        if self._is_of_another_release():  # Connecting would delete it, and `verify` reads it.
            return False
        try:
            db = self._connect()
            with db:
                index.tell_each_table(db, "integrity-check")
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
        self._is_building = False
        for suffix in ("", "-wal"):
            with suppress(OSError):  # A program that has the file open would keep its space in use.
                os.truncate(self._path + suffix, 0)
        for suffix in ("", "-wal", "-shm"):
            files.remove(self._path + suffix)

    def close(self) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                self._db.close()
        self._db = None

    def _is_of_another_release(self) -> bool:
        with suppress(*_ERRORS), closing(index.reader(self._path, frozen=True)) as db:
            return index.version(db) not in (_UNFINISHED, 0, index.VERSION)
        return False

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
            if index.outage(error) or not may_reset or not self.is_corrupt():
                raise self._failure(error) from error
        self.discard()
        return self._run(action, may_reset=False)

    def _clean(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """Run an action that erases text. If it cannot run, delete the whole index instead."""
        if not os.path.exists(self._path):
            self.discard()  # Its WAL may be left.
            return
        if self._has_room_for_wal():
            with suppress(OSError):  # A quota or a slow reader leaves the other way open.
                self._run_beside_readers(action)
                return
        with reserve.released(self._root, self._mask):
            try:
                self._run_in_place(action)
            except BlockingIOError:  # Another program is holding on to the old pages.
                self.discard()

    def _has_room_for_wal(self) -> bool:
        """Return True if the disk can easily take a WAL that holds every page of the index."""
        return not reserve.is_short_of_space(self._root, needed=2 * os.path.getsize(self._path))

    def _run_beside_readers(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """Run an action as an ordinary transaction, and then overwrite the old pages with the WAL.

        Raises BlockingIOError if a reader holds on to the old pages.
        """
        self._run(action)
        is_busy = self._run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
        self.close()
        if is_busy:
            raise BlockingIOError(errno.EBUSY, os.strerror(errno.EBUSY), self._path)

    def _run_in_place(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """Run an action with no WAL or journal, so that it needs no space beyond the index's own.

        Nothing can be rolled back, so a failure or a crash costs the index. Raises BlockingIOError,
        having changed nothing, if another connection keeps the index open.
        """
        self.close()
        try:
            with closing(self._open(_WAIT_FOR_READERS)) as db:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
                _configure(db)
                if index.version(db) != index.VERSION:
                    self.discard()
                    return
                db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA user_version = {_UNFINISHED}")
                action(db)
                db.commit()
                db.executescript(
                    f"PRAGMA user_version = {index.VERSION}; PRAGMA journal_mode = WAL"
                )
        except _ERRORS as error:
            if index.outage(error) == errno.EBUSY:
                raise BlockingIOError(errno.EBUSY, str(error), self._path) from error
            failure = self._failure(error)
            self.discard()
            raise failure from error

    def _failure(self, error: Exception) -> OSError:
        """Return the OSError for an SQLite error. Delete a new index that has filled the disk."""
        code = index.outage(error) or errno.EIO
        if files.is_disk_full(os.path.dirname(self._path)):  # SQLite may say only "I/O".
            code = errno.ENOSPC
        if code == errno.ENOSPC and self._is_building:
            self.discard()
            self._too_little_space = shutil.disk_usage(self._root).free
        return OSError(code, str(error), self._path)

    def _connect(self) -> sqlite3.Connection:
        """Return the connection, and open a new one if the file has been replaced or removed."""
        if not os.path.exists(self._path):
            self._create_file()
        elif self._db and os.stat(self._path).st_ino == self._inode:
            return self._db
        self.close()
        db = self._open(index.PATIENCE)
        self._db = db
        self._inode = os.stat(self._path).st_ino
        _configure(db)
        version = index.version(db)
        if version == 0:
            self._create_tables(db)
        elif version != index.VERSION:
            self.discard()
            return self._connect()
        elif self._is_building and index.is_usable(db):  # Another process has finished it.
            self._is_building = False
        db.execute("PRAGMA journal_mode = WAL")
        return db

    def _open(self, timeout: float) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=timeout)
        db.create_function("indexed", 1, words.indexed)
        return db

    def _create_file(self) -> None:
        """Create the index's file, unless it is known that there is no space to fill it."""
        self.discard()
        too_little = self._too_little_space
        if too_little is not None and shutil.disk_usage(self._root).free < too_little + files.CHUNK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._path)
        self._too_little_space = None
        self._open(0).close()
        files.set_permissions(self._path, self._mask)  # SQLite gives its WAL files the same.

    def _create_tables(self, db: sqlite3.Connection) -> None:
        self._is_building = True
        db.executescript("PRAGMA page_size = 32768; PRAGMA journal_mode = MEMORY")
        db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; {index.SCHEMA}")
        # The cache was sized in pages before they grew, which would make it 16 MB and not 2.
        db.execute("PRAGMA cache_size = -2000")
        with db:
            self._record_redaction(db)
        self.on_reset()

    def _record_redaction(self, db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM redaction")
        db.execute("INSERT INTO redaction VALUES (?, 0)", [self.redaction])


def _configure(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA temp_store = MEMORY")  # Otherwise text could be written outside the archive.
    db.execute("PRAGMA secure_delete = ON")  # A scrub relies on all free pages being zeroed.
    db.execute("PRAGMA wal_autocheckpoint = 128")  # That is 4 MB, so closing has little to do.
