"""Take the bytes of a source that may be changing as we read."""

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from chronicler import files
from chronicler.archive.ledger import Raw
from chronicler.archive.store import Archive, temporary
from chronicler.errors import ChroniclerError, explain
from chronicler.gemini import layout

_MAX_TAIL = 4 << 20
_DIGESTS = 16


class Unreadable(ChroniclerError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem, "Make the file readable; it is tried again at each scan.")


@dataclass(slots=True)
class Snapshot:
    """Either a whole file, staged in the archive, or the tail by which it extends its copy."""

    status: os.stat_result
    sha256: str
    staged: str = ""
    extends: Raw | None = None
    tail: bytes = b""


class Camera:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._digests: dict[str, hashlib._Hash] = {}  # to go on from, as a copy grows

    def take(self, source: str, copy: Raw | None) -> Snapshot | None:
        """None if the source has gone. Raises Unreadable for it, and OSError for the archive."""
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
            if copy and layout.is_log(source) and (tail := self._tail(file, status, copy)):
                return tail
            return self._whole(file, status)
        finally:
            os.close(file)

    def _tail(self, file: int, status: os.stat_result, copy: Raw) -> Snapshot | None:
        if copy.state != "parsed" or not 0 <= status.st_size - copy.size <= _MAX_TAIL:
            return None
        # The tail is read first: had the file been rewritten since, the comparison would fail.
        tail = b"".join(_read(file, copy.size, status.st_size))
        path = self._archive.path(copy)
        try:
            with files.opened(path) as held:
                if os.fstat(held).st_size != copy.size or not files.same_start(
                    file, held, copy.size
                ):
                    return None
            sha = self._digests.pop(copy.sha256, None) or files.digest(path, copy.size)
        except OSError:
            return None
        sha.update(tail)
        sha256 = sha.hexdigest()
        if len(self._digests) > _DIGESTS:
            self._digests.clear()
        self._digests[sha256] = sha
        return Snapshot(status, sha256, extends=copy, tail=tail)

    def _whole(self, file: int, status: os.stat_result) -> Snapshot:
        staged, sha = temporary(self._archive.root), hashlib.sha256()
        try:
            with files.opened(staged, os.O_RDWR | os.O_CREAT | os.O_EXCL) as target:
                for chunk in _read(file, 0, status.st_size):
                    sha.update(chunk)
                    files.write(target, chunk)
                os.utime(target, ns=(status.st_mtime_ns, status.st_mtime_ns))
                has_changed = files.stamp(os.fstat(file)) != files.stamp(status)
                if has_changed and not files.same_start(file, target, status.st_size):
                    raise Unreadable("rewritten while it was being read")
        except BaseException:
            files.discard(staged)
            raise
        return Snapshot(status, sha.hexdigest(), staged)


def _read(file: int, start: int, end: int) -> Iterator[bytes]:
    try:
        for chunk in files.chunks(file, start, end):
            start += len(chunk)
            yield chunk
    except OSError as error:
        raise Unreadable(explain(error)) from error
    if start < end:
        raise Unreadable("rewritten while it was being read")
