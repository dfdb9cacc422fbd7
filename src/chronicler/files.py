"""File operations that a crash cannot leave half-done, and comparisons that need little memory.

A `mask` holds the permissions to withhold from a new file. It is applied in place of the process's
umask, which belongs to whatever program has imported chronicler. None leaves it to the umask.
"""

import fcntl
import hashlib
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CHUNK = 256 * 1024
_MANY_FILES = 8
_SHORT_NAME = 60  # A name of this many characters can take a prefix and a suffix on any disk.
_F_FULLFSYNC = 51


@contextmanager
def opened(path: str | Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Open a file or folder that exists, and give its descriptor."""
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def created(path: str | Path, flags: int, mask: int | None) -> Iterator[int]:
    """Open a file, creating it if it does not exist, and give its descriptor."""
    is_new = not os.path.lexists(path)
    descriptor = os.open(path, flags | os.O_CREAT, 0o666 & ~(mask or 0))
    try:
        if is_new and mask is not None:
            set_permissions(descriptor, mask)
        yield descriptor
    finally:
        os.close(descriptor)


def set_permissions(file: str | Path | int, mask: int) -> None:
    """Give a new file or folder all permissions but those in `mask`, if its disk has any."""
    with suppress(OSError):
        mode = os.stat(file).st_mode
        allowed = 0o666
        if stat.S_ISDIR(mode):
            allowed = 0o777 | (mode & stat.S_ISGID)
        if stat.S_IMODE(mode) != allowed & ~mask:
            os.chmod(file, allowed & ~mask)


def stamp(status: os.stat_result) -> str:
    """Return a string that changes whenever the file does, even if its mtime is put back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stamp_of(path: str) -> str:
    """Return the stamp of the file at this path, or "" if there is no such file."""
    try:
        return stamp(os.lstat(path))
    except OSError:
        return ""


def chunks(descriptor: int, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes of an open file from `start` up to `end`, or up to the end of the file."""
    while start < end:
        chunk = os.pread(descriptor, min(CHUNK, end - start), start)
        if not chunk:
            return
        start += len(chunk)
        yield chunk


def write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def same_start(first: int, second: int, size: int) -> bool:
    """Return True if two open files begin with the same `size` bytes."""
    for start in range(0, size, CHUNK):
        length = min(CHUNK, size - start)
        chunk = os.pread(first, length, start)
        if len(chunk) < length or chunk != os.pread(second, length, start):
            return False
    return True


def sha256(path: str, size: int = sys.maxsize) -> str:
    """Return the SHA-256 of a file, or of its first `size` bytes, in hex."""
    sha = hashlib.sha256()
    with opened(path) as file:
        for chunk in chunks(file, 0, size):
            sha.update(chunk)
    return sha.hexdigest()


def crc32(path: str) -> int:
    crc = 0
    with opened(path) as file:
        for chunk in chunks(file, 0, sys.maxsize):
            crc = zlib.crc32(chunk, crc)
    return crc


def short_hash(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def sync(descriptor: int) -> None:
    """Flush an open file or folder to the disk."""
    if sys.platform == "darwin":  # On macOS, fsync leaves the data in the drive's cache.
        with suppress(OSError):  # Some file systems offer only fsync.
            fcntl.fcntl(descriptor, _F_FULLFSYNC)
            return
    os.fsync(descriptor)


def fsync(path: str | Path) -> None:
    with opened(path) as descriptor:
        sync(descriptor)


def flush(paths: Sequence[str]) -> None:
    """Flush these files, which must all be on one file system, to the disk.

    For many files one syncfs is several times quicker than an fsync each. For a few it is not
    worth flushing other programs' writes.
    """
    if len(paths) > _MANY_FILES and sys.platform == "linux":
        import ctypes

        with opened(paths[0]) as descriptor:
            if ctypes.CDLL(None).syncfs(descriptor) == 0:
                return
    for path in paths[:-1]:
        with opened(path) as descriptor:
            os.fsync(descriptor)
    if paths:
        fsync(paths[-1])  # On macOS this empties the drive's cache for all of the files.


def is_disk_full(path: str) -> bool:
    disk = os.statvfs(path)
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < CHUNK


def remove(path: str | Path) -> None:
    """Delete a file if it exists."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def discard(temporary: str | Path) -> None:
    """Delete a temporary file, and ignore any error. A later sweep removes what is left."""
    with suppress(OSError):
        os.unlink(temporary)


def replace(path: Path, data: bytes, mask: int | None = None, *, durable: bool = True) -> None:
    """Replace a file's contents atomically. If `durable`, also flush the change to the disk."""
    name = path.name if len(path.name) <= _SHORT_NAME else short_hash(path.name)
    temporary = path.with_name(f".{name}.new")
    discard(temporary)  # A crash may have left it, with other permissions.
    try:
        with created(temporary, os.O_WRONLY | os.O_EXCL, mask) as file:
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
    """Create a file atomically, because a client may delete a half-written one.

    Raise FileExistsError if there is a file at `target` already.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    staged = target.with_name(f".restoring-{os.getpid()}")
    try:
        with staged.open("wb") as file:
            file.writelines(data)
        fsync(staged)
        try:
            os.link(staged, target)
        except OSError:  # Some file systems have no hard links.
            if os.path.lexists(target):
                raise
            staged.rename(target)
    finally:
        discard(staged)
