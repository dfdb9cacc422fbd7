"""File operations that a crash cannot tear, and comparisons that need little memory."""

import fcntl
import hashlib
import mmap
import os
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CHUNK = 256 * 1024
_MANY = 8
_STEP = 1 << 23
_F_FULLFSYNC = 51


@contextmanager
def opened(path: str | Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: str | Path, how: int = fcntl.LOCK_EX, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Hold a lock against other threads and processes. With LOCK_NB: raises BlockingIOError."""
    with opened(path, flags) as descriptor:
        fcntl.flock(descriptor, how)
        yield descriptor


def stamp(status: os.stat_result) -> str:
    """Changes whenever the file does, even if its size and mtime are put back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stamp_of(path: str) -> str:
    """The stamp of a file, or "" if there is none."""
    try:
        return stamp(os.lstat(path))
    except OSError:
        return ""


def chunks(descriptor: int, start: int, end: int) -> Iterator[bytes]:
    while start < end and (chunk := os.pread(descriptor, min(CHUNK, end - start), start)):
        start += len(chunk)
        yield chunk


def write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def same_start(first: int, second: int, size: int, *, skip: int = 0) -> bool:
    """Whether both files have `size` bytes, after `skip` in the first, and agree on those."""
    for start in range(0, size, CHUNK):
        length = min(CHUNK, size - start)
        chunk = os.pread(first, length, skip + start)
        if len(chunk) < length or chunk != os.pread(second, length, start):
            return False
    return True


def digest(path: str, size: int = sys.maxsize) -> "hashlib._Hash":
    """The SHA-256 of a file, or of its first `size` bytes."""
    sha = hashlib.sha256()
    with opened(path) as file:
        for chunk in chunks(file, 0, size):
            sha.update(chunk)
    return sha


def crc32(path: str) -> int:
    crc = 0
    with opened(path) as file:
        for chunk in chunks(file, 0, sys.maxsize):
            crc = zlib.crc32(chunk, crc)
    return crc


def short_hash(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def sync(descriptor: int) -> None:
    """Put an open file or folder on disk."""
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        with suppress(OSError):  # which is all that some file systems offer
            fcntl.fcntl(descriptor, _F_FULLFSYNC)
            return
    os.fsync(descriptor)


def begin_flush(descriptor: int, start: int) -> None:
    """Have what was just written, from `start` on, sent to the disk, and do not wait for it."""
    if sys.platform == "linux":  # which takes this advice so
        with suppress(OSError):
            os.posix_fadvise(descriptor, start, 0, os.POSIX_FADV_DONTNEED)


def fsync(path: str | Path) -> None:
    with opened(path) as descriptor:
        sync(descriptor)


def flush(paths: Sequence[str]) -> None:
    """Put these files, all of one file system, on disk.

    For many files one syncfs is several times quicker than an fsync each. For a few it is not
    worth flushing other programs' writes.
    """
    if len(paths) > _MANY and sys.platform == "linux":
        import ctypes

        with opened(paths[0]) as descriptor:
            if ctypes.CDLL(None).syncfs(descriptor) == 0:
                return
    for path in paths[:-1]:
        with opened(path) as descriptor:
            os.fsync(descriptor)
    if paths:
        fsync(paths[-1])  # on macOS this empties the drive's cache for them all


def flush_in_steps(path: str) -> None:
    """For a huge file. Flushed at once, it would keep the disk from everyone's small ones."""
    with opened(path, os.O_RDWR) as descriptor, mmap.mmap(descriptor, 0) as pages:
        for start in range(0, len(pages), _STEP):
            pages.flush(start, min(_STEP, len(pages) - start))
        sync(descriptor)


def is_disk_full(path: str) -> bool:
    disk = os.statvfs(path)
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < CHUNK


def remove(path: str | Path) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def discard(temporary: str | Path) -> None:
    """Remove a temporary file if that is possible; a later sweep gets the rest."""
    with suppress(OSError):
        os.unlink(temporary)


def replace(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Give `path` new contents at one stroke."""
    temporary = path.with_name(f".{path.name}.new")
    try:
        with opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            write(file, data)
            if durable:
                sync(file)
        os.replace(temporary, path)
    except OSError:
        discard(temporary)
        raise
    if durable:
        fsync(path.parent)


def create(target: Path, data: Iterable[bytes]) -> None:
    """Whole or not at all, as a client may delete what is half-written; and never over a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".restoring-{os.getpid()}")
    try:
        with staged.open("wb") as file:
            file.writelines(data)
        fsync(staged)
        try:
            os.link(staged, target)
        except OSError:  # some file systems have no links
            if os.path.lexists(target):
                raise
            staged.rename(target)
    finally:
        discard(staged)
