"""Take the bytes of a source that may be changing as we read."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from chronicler import clients, files
from chronicler.archive.records import RawRecord, State
from chronicler.clients import database
from chronicler.clients.base import SourceFile, Unparsable
from chronicler.errors import ChroniclerError, explain
from chronicler.writer.store import Archive, temporary

_DIGESTS = 16
_CHUNKS_A_FLUSH = 64  # or a small file's flush would wait behind all of a huge one's
_LONGEST_TAIL = 16_000_000  # it is appended under the lock; with more, the copy is replaced
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_REWRITTEN = "rewritten while it was being read"


class Unreadable(ChroniclerError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem, "Make the file readable; it is tried again at each scan.")


class Outgrown(Exception):
    """The source is larger than the caller has time for."""


class Snapshot(NamedTuple):
    stamp: str
    size: int
    mtime_ns: int
    sha256: str
    """Of the whole source."""
    staged: str
    """A temporary file in the archive: the whole source, or what it adds to `extends`."""
    extends: RawRecord | None


def stamp(source: str, status: os.stat_result, member: SourceFile) -> str:
    return database.stamp(source) if member.is_database else files.stamp(status)


class Snapshots:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._digests: dict[str, hashlib._Hash] = {}  # to go on from, as a copy grows

    def take(self, source: str, copy: RawRecord | None, limit: float) -> Snapshot | None:
        """None if it is empty or gone. Raises Unreadable for it, and OSError for the archive."""
        try:
            file = os.open(source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Unreadable(explain(error)) from error
        try:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable("no longer a regular file")
            if not status.st_size:
                return None
            if status.st_size > limit:
                raise Outgrown
            is_growing = (
                copy
                and clients.parse(copy.entry).is_log
                and 0 <= status.st_size - copy.size <= _LONGEST_TAIL
                and self._starts_with(file, copy)
            )
            if copy and is_growing and (sha := self._digest_if_sound(copy)):
                return self._stage(file, status, copy, sha)
            return self._stage(file, status, None, hashlib.sha256())
        finally:
            os.close(file)

    def of_database(self, source: str, table: str) -> Snapshot | None:
        """The same; it also raises Unparsable if the database is corrupt."""
        staged, seen = temporary(self._archive.root), database.stamp(source)
        mtime_ns = database.mtime_ns(source)
        try:
            database.snapshot(source, staged, table)
            if size := os.path.getsize(staged):
                files.flush_in_steps(staged)
                os.utime(staged, ns=(mtime_ns, mtime_ns))
                return Snapshot(
                    seen, size, mtime_ns, files.digest(staged).hexdigest(), staged, None
                )
        except database.Unsound as error:
            files.discard(staged)
            raise Unparsable(str(error), "the database") from error
        except OSError as error:
            files.discard(staged)
            if error.errno in _NO_ROOM or str(error.filename).startswith(staged):
                raise
            if os.path.lexists(source):
                raise Unreadable(explain(error)) from error
        files.discard(staged)
        return None

    def _starts_with(self, file: int, copy: RawRecord) -> bool:
        """Every byte is compared: a log is not strictly append-only."""
        try:
            with files.opened(self._archive.path(copy)) as held:
                is_intact = copy.state is State.PARSED and os.fstat(held).st_size == copy.size
                return is_intact and files.same_start(file, held, copy.size)
        except OSError:
            return False

    def _digest_if_sound(self, copy: RawRecord) -> "hashlib._Hash | None":
        """A source that was restored from a damaged copy agrees with it, and proves nothing."""
        running = self._digests.pop(copy.sha256, None)
        sha = running or files.digest(self._archive.path(copy), copy.size)
        return sha if sha.hexdigest() == copy.sha256 else None

    def _stage(
        self, file: int, status: os.stat_result, copy: RawRecord | None, sha: "hashlib._Hash"
    ) -> Snapshot:
        start, staged = copy.size if copy else 0, temporary(self._archive.root)
        try:
            with files.opened(staged, os.O_RDWR | os.O_CREAT | os.O_EXCL) as target:
                for number, chunk in enumerate(_read(file, start, status.st_size), 1):
                    sha.update(chunk)
                    files.write(target, chunk)
                    if not number % _CHUNKS_A_FLUSH:
                        os.fsync(target)
                os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))
                if files.stamp(os.fstat(file)) != files.stamp(status):  # mostly, it has only grown
                    is_same = files.same_start(file, target, status.st_size - start, skip=start)
                    if not is_same or (copy and not self._starts_with(file, copy)):
                        raise Unreadable(_REWRITTEN)
        except BaseException:
            files.discard(staged)
            raise
        sha256 = sha.hexdigest()
        if copy:
            self._digests = dict(list(self._digests.items())[-_DIGESTS:]) | {sha256: sha}
        return Snapshot(
            files.stamp(status), status.st_size, status.st_mtime_ns, sha256, staged, copy
        )


def _read(file: int, start: int, end: int) -> Iterator[bytes]:
    try:
        for chunk in files.chunks(file, start, end):
            start += len(chunk)
            yield chunk
    except OSError as error:
        raise Unreadable(explain(error)) from error
    if start != end:
        raise Unreadable(_REWRITTEN)
