"""Read another program's SQLite database, and leave its folder exactly as it was.

Even a read-only connection makes `-wal` and `-shm` files there, and takes locks. So a database is
opened only as immutable, which leaves out its WAL, or as a copy.
"""

import errno
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote

from chronicler import files

WAL = "-wal"
COMPANIONS = (WAL, "-shm")
FULLER = ".fuller"
"""Ends the name of the snapshot that had the most rows, once a later one has fewer."""
_WAL_HEADER = 32  # bytes, which change whenever the WAL is begun again


class Unsound(Exception):
    """The database is corrupt, or is none."""


def stamp(path: str) -> str:
    return f"{files.stamp_of(path)}+{files.stamp_of(path + WAL)}"


def mtime_ns(path: str) -> int:
    return max((status.st_mtime_ns for status in _statuses(path)), default=0)


def size(path: str) -> int:
    return sum(status.st_size for status in _statuses(path))


def snapshot(path: str, target: str, table: str) -> None:
    """Copy it, without a WAL that is older and would take rows away: a sync tool has left that."""
    times = [status.st_mtime_ns for status in _statuses(path)]
    alone = count(path, table) if times[1:] and times[1] < times[0] else None
    with suppress(*[Unsound] if alone else []):
        copy(path, target)
        if not alone or (count(target, table) or 0) >= alone:
            return
    copy(path, target, with_wal=False)


def copy(path: str, target: str, *, with_wal: bool = True) -> None:
    """Make `target` one checked file with all that has been committed. It is not flushed.

    While the WAL keeps its header, the database changes only by pages that are in the WAL. So a
    copy of the one and then of the other is whole, however busy the writer is.
    """
    try:
        before = _generation(path)
        shutil.copyfile(path, target)
        if with_wal:
            with suppress(FileNotFoundError):
                shutil.copyfile(path + WAL, target + WAL)
        if _generation(path) != before:
            raise OSError(errno.EAGAIN, "rewritten while it was being read", path)
        with closing(sqlite3.connect(target)) as db:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF")
            if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise Unsound("the database fails its integrity check")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, str(error), target) from error
        raise Unsound(f"the database cannot be read: {error}") from error
    finally:
        files.discard(target + WAL)


def rows(path: str, query: str) -> list[tuple[Any, ...]]:
    """Without what is only in the WAL. There are none if it cannot be read, or lacks a table."""
    uri = f"file:{quote(os.fsencode(path))}?immutable=1"
    if os.path.isfile(path):  # opening a FIFO would block
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
            return db.execute(query).fetchall()
    return []


def count(path: str, table: str) -> int | None:
    return next((number for (number,) in rows(path, f"SELECT count(*) FROM {table}")), None)


def latest_rows(path: str, query: str) -> list[tuple[Any, ...]]:
    """With the WAL, for a small database."""
    if os.path.isfile(path) and os.path.isfile(path + WAL):
        import tempfile

        with suppress(OSError, Unsound), tempfile.TemporaryDirectory() as folder:
            copy(path, f"{folder}/copy")
            return rows(f"{folder}/copy", query)
    return rows(path, query)


def _generation(path: str) -> bytes | str:
    with suppress(FileNotFoundError), files.opened(path + WAL, os.O_RDONLY | os.O_NONBLOCK) as wal:
        if len(header := os.read(wal, _WAL_HEADER)) == _WAL_HEADER:
            return header
    return files.stamp_of(path)


def _statuses(path: str) -> list[os.stat_result]:
    found = []
    for each in (path, path + WAL):
        with suppress(OSError):
            found.append(os.lstat(each))
    return found
