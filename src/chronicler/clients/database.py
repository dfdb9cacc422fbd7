"""Read another program's SQLite database, and leave its folder exactly as it was.

Even a read-only connection creates `-wal` and `-shm` files in that folder, and takes locks. So a
database is opened only as immutable, which ignores its write-ahead log (WAL), or as a copy.
"""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable
from urllib.parse import quote

from chronicler import files
from chronicler.archive import folder

WAL = "-wal"
COMPANIONS = (WAL, "-shm")
"""The endings of the files that SQLite keeps beside a database that is open."""
FULLER = ".fuller"
"""The ending under which the archive keeps an earlier snapshot that has more rows."""
_MAGIC = b"SQLite format 3\0"
_WAL_HEADER = 32  # These first bytes of a WAL change whenever SQLite restarts it.
_ERRORS = (sqlite3.Error, UnicodeDecodeError)
"""Python raises UnicodeDecodeError if SQLite's error message quotes a bad byte of the schema."""
_copies_folder: ContextVar[str | None] = ContextVar("copies_folder", default=None)


class Unsound(Exception):
    """The file is a corrupt database, or no database at all."""


def is_snapshot(side_file: str) -> bool:
    """Return True if the side file with this path is a snapshot of a database."""
    return side_file.removesuffix(FULLER).endswith(".db")


def stamp(path: str) -> str:
    """Return a string that changes whenever the database or its WAL does."""
    return f"{files.stamp_of(path)}+{files.stamp_of(path + WAL)}"


def mtime_ns(path: str) -> int:
    return max((status.st_mtime_ns for status in _statuses(path)), default=0)


def size(path: str) -> int:
    return sum(status.st_size for status in _statuses(path))


def snapshot(path: str, target: str, table: str) -> None:
    """Copy a database to `target`, with its WAL unless that would take rows from `table`.

    A file synchronisation tool can leave a WAL that is older than the database and does that.
    """
    times = [status.st_mtime_ns for status in _statuses(path)]
    alone = count(path, table) if times[1:] and times[1] < times[0] else None
    with suppress(*[Unsound] if alone else []):
        copy(path, target)
        if not alone or (count(target, table) or 0) >= alone:
            return
    copy(path, target, with_wal=False)


def copy(path: str, target: str, *, with_wal: bool = True) -> None:
    """Write all committed rows to the single file `target` and check it. It is not flushed.

    While the WAL keeps its header, the database changes only by pages that are in the WAL. So
    copying the database and then the WAL gives a consistent state, however busy the client is.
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
    except UnicodeDecodeError as error:
        raise Unsound("the database cannot be read: its schema is damaged") from error
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, str(error), target) from error
        raise Unsound(f"the database cannot be read: {error}") from error
    finally:
        files.discard(target + WAL)


def rows(path: str, query: str, *, despite_damage: bool = False) -> list[tuple[Any, ...]]:
    """Run a query without reading the WAL. Return no rows if the query fails for any reason.

    With `despite_damage`, a table is read even if the definition of another one is damaged.
    """
    if os.path.isfile(path):  # Opening a FIFO would block.
        with suppress(*_ERRORS), closing(_open_immutable(path)) as db:
            if despite_damage:
                db.execute("PRAGMA writable_schema = ON")  # The file itself stays read-only.
            return db.execute(query).fetchall()
    return []


def stream(path: str, query: str) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of a query one by one, without reading the WAL. Stop at the first error."""
    if os.path.isfile(path):  # Opening a FIFO would block.
        with suppress(*_ERRORS), closing(_open_immutable(path)) as db:
            yield from db.execute(query)


def count(path: str, table: str) -> int | None:
    """Count the rows of a table without reading the WAL. Return None if that is not possible."""
    return next((number for (number,) in rows(path, f"SELECT count(*) FROM {table}")), None)


@contextmanager
def copies_in(folder: str) -> Iterator[None]:
    """Within the block, make the copies for `latest_rows` in this folder, not in the system's."""
    token = _copies_folder.set(folder)
    try:
        yield
    finally:
        _copies_folder.reset(token)


def latest_rows(path: str, query: str, *, despite_damage: bool = False) -> list[tuple[Any, ...]]:
    """Run a query on a temporary copy that includes the WAL. Use this only on a small database."""
    if os.path.isfile(path) and os.path.isfile(path + WAL):
        import tempfile

        with (
            suppress(OSError, Unsound),
            tempfile.TemporaryDirectory(dir=_copies_folder.get()) as folder,
        ):
            copy(path, f"{folder}/copy")
            return rows(f"{folder}/copy", query)
    return rows(path, query, despite_damage=despite_damage)


def split_values(path: str) -> Iterator[bytes]:
    """Yield what a search of a database's bytes may miss. Any other file yields nothing.

    SQLite splits a long value over a chain of pages, each of which starts with the next one's
    number. A deleted value keeps that chain, so each such page is yielded joined to the next.
    """
    with files.opened(path) as file:
        header = os.read(file, 18)
        if not header.startswith(_MAGIC):
            return
        size = int.from_bytes(header[16:])
        size = size if size >= 512 else 65536  # The header stores the largest page size as 1.
        pages = os.fstat(file).st_size // size
        for start in range(0, pages * size, size):
            following = int.from_bytes(os.pread(file, 4, start))
            if 0 < following <= pages:
                rest = os.pread(file, size - 4, (following - 1) * size + 4)
                yield os.pread(file, size, start) + rest
    for (table,) in rows(path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        with suppress(*_ERRORS), closing(_open_immutable(path)) as db:
            db.text_factory = bytes
            for row in db.execute('SELECT * FROM "{}"'.format(table.replace('"', '""'))):
                yield from (value for value in row if isinstance(value, bytes))


def _open_immutable(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(f"file:{quote(os.fsencode(path))}?immutable=1", uri=True)
    db.execute("PRAGMA temp_store = MEMORY")  # A sort must not write text to a temporary file.
    # A bad byte in one value must not cost the other rows.
    db.text_factory = lambda text: text.decode(errors="replace")
    return db


def _generation(path: str) -> bytes | str:
    """Return a value that stays the same for as long as a copy in progress stays consistent."""
    with suppress(FileNotFoundError), files.opened(path + WAL, os.O_RDONLY | os.O_NONBLOCK) as wal:
        header = os.read(wal, _WAL_HEADER)
        if len(header) == _WAL_HEADER:
            return header
    return files.stamp_of(path)


def _statuses(path: str) -> list[os.stat_result]:
    found = []
    for each in (path, path + WAL):
        with suppress(OSError):
            found.append(os.lstat(each))
    return found


@runtime_checkable
class DatabaseReader(Protocol):
    """Such a reader can take turns and tokens from snapshots even if its logs have every step."""

    has_recovered: bool
    """This is True once the reader has read the snapshots."""
    recovered_end: int
    """The conversation that was last returned has no turn from a snapshot after this many."""

    def recover_all(self, paths: Sequence[str]) -> None:
        """Take every turn that the logs lack from these snapshots."""

    def read_usage(self, paths: Sequence[str]) -> None:
        """Take the token counts that the logs lack from these snapshots, and no others."""

    def has_stopped(self, path: str, *, is_much_newer: bool) -> bool:
        """Return True if a snapshot shows that the logs have stopped. Only its end is read."""


def copies_within(root: str) -> AbstractContextManager[None]:
    """Keep the temporary copies of a client's databases within the archive, for a block."""
    return copies_in(f"{root}/{folder.TEMPORARY}")


def copies_within_if_writable(root: str) -> AbstractContextManager[None]:
    """Like `copies_within`, for the commands that also work without an archive."""
    return copies_within(root) if folder.is_writable(root) else nullcontext()
