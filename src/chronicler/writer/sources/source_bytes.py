"""Read the bytes of a source that the client may be changing at the same time.

A problem with the source raises Unreadable or Unparsable. An OSError means that the archive could
not be written.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from chronicler import clients, files
from chronicler.archive.records import RawRecord, State
from chronicler.clients.base import Unparsable
from chronicler.clients.database import Unsound
from chronicler.clients.sources import Database
from chronicler.errors import ChroniclerError, explain
from chronicler.writer.store import Store

_LONGEST_TAIL = 16_000_000  # A tail is held in memory. A log that has gained more is staged whole.
_REWRITTEN = "rewritten while it was being read"


class Unreadable(ChroniclerError):
    """A source cannot be read, or changed in the middle of a read."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, "Make the file readable; it is tried again at each scan.")


class Contents(NamedTuple):
    """Describes all the bytes that a source had at one moment."""

    size: int
    mtime_ns: int
    sha256: str


@contextmanager
def opened(path: str) -> Iterator[int | None]:
    """Open a source without blocking or following a link. Give None if it has been deleted."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        yield None
        return
    except OSError as error:
        raise Unreadable(explain(error)) from error
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise Unreadable("no longer a regular file")
        yield descriptor
    finally:
        os.close(descriptor)


def read_tail(
    store: Store, source: int, status: os.stat_result, copy: RawRecord
) -> tuple[Contents, bytes] | None:
    """Return a log's new size, mtime and checksum, and the bytes added since it was copied.

    Returns None if the source has changed in another way or has gained over 16 MB, or if the raw
    copy is damaged, read-only or not a log. Every byte is compared, as a log can be rewritten.
    """
    is_log = clients.parse_name(copy.entry).is_log and copy.state is State.PARSED
    if not is_log or not 0 <= status.st_size - copy.size <= _LONGEST_TAIL:
        return None
    if not os.access(store.path(copy), os.W_OK):  # A read-only copy can still be replaced.
        return None
    tail = b"".join(_read(source, copy.size, status.st_size))
    sha = hashlib.sha256()
    try:
        with files.opened(store.path(copy), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW) as file:
            if os.fstat(file).st_size != copy.size:
                return None
            for start in range(0, copy.size, files.CHUNK):
                chunk = os.pread(file, files.CHUNK, start)
                if chunk != os.pread(source, len(chunk), start):
                    return None
                sha.update(chunk)
    except OSError:
        return None
    if sha.hexdigest() != copy.sha256:  # The source may have been restored from the damaged copy.
        return None
    if _has_changed(source, status) and tail != b"".join(_read(source, copy.size, status.st_size)):
        raise Unreadable(_REWRITTEN)
    sha.update(tail)
    return Contents(status.st_size, status.st_mtime_ns, sha.hexdigest()), tail


def stage(store: Store, source: int, status: os.stat_result, staged: str) -> Contents:
    """Copy an open source to the temporary file `staged`, with its mtime. Do not flush it."""
    sha = hashlib.sha256()
    with store.create(staged, os.O_RDWR | os.O_EXCL) as target:
        for chunk in _read(source, 0, status.st_size):
            sha.update(chunk)
            files.write(target, chunk)
        os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))
        # A source that has changed meanwhile has usually only grown, which does no harm.
        if _has_changed(source, status) and not files.same_start(source, target, status.st_size):
            raise Unreadable(_REWRITTEN)
    return Contents(status.st_size, status.st_mtime_ns, sha.hexdigest())


def stage_database(source: Database, staged: str) -> Contents | None:
    """Write a snapshot of a database to `staged`. Return None if it is empty or deleted."""
    try:
        source.snapshot(staged)
    except Unsound as error:
        raise Unparsable(str(error), "the database") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or str(error.filename).startswith(staged):
            raise
        if os.path.lexists(source.path):
            raise Unreadable(explain(error)) from error
        return None
    status = os.stat(staged)
    if not status.st_size:
        return None
    return Contents(status.st_size, status.st_mtime_ns, files.sha256(staged))


def status_of(path: str) -> os.stat_result | None:
    """Return the `lstat` result of a source, or None if it has been deleted."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.lstat(path)
    except OSError as error:
        raise Unreadable(explain(error)) from error
    return None


def _has_changed(source: int, status: os.stat_result) -> bool:
    return files.stamp(os.fstat(source)) != files.stamp(status)


def _read(source: int, start: int, end: int) -> Iterator[bytes]:
    try:
        for chunk in files.chunks(source, start, end):
            start += len(chunk)
            yield chunk
    except OSError as error:
        raise Unreadable(explain(error)) from error
    if start != end:
        raise Unreadable(_REWRITTEN)
