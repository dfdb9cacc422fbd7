"""The archive's folder, its write lock, and every change to a raw file."""

import errno
import fcntl
import glob
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import codec, folder
from chronicler.archive.index import Index
from chronicler.archive.ledger import Gone, Ledger, Raw, parse


def temporary(root: str) -> str:
    """A fresh path for a file that is to be renamed into the archive. Use it within `staging`."""
    return f"{root}/{folder.PRIVATE}/tmp/{os.urandom(8).hex()}"


class Archive:
    """Use the ledger and the index, and change files, only within `lock`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.private = Path(root, folder.PRIVATE)
        self.ledger = Ledger(self.private / "ledger.jsonl")
        self.index = Index(root)
        self._pending = self.private / "pending.jsonl"
        self._mutex = threading.Lock()
        self._changed_folders: set[str] = set()
        self._announced = self._unsettled = 0

    def path(self, raw: Raw) -> str:
        return f"{self.root}/{raw.path}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads and processes. Raises OSError if the archive is unavailable."""
        with self._mutex, files.opened(self.private) as private:
            fcntl.flock(private, fcntl.LOCK_EX)
            folder.check_format(self.root)
            self.ledger.refresh()
            try:
                self._recover()
                yield
            finally:
                self._commit()

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Keep `sweep`, in any process, from the temporary files that are made in this block."""
        self._make_folder(f"{folder.PRIVATE}/tmp")
        with files.opened(self.private / "tmp") as tmp:
            fcntl.flock(tmp, fcntl.LOCK_SH)
            yield

    def sweep(self, *, wait: bool = False) -> None:
        """Remove the temporary files of processes that were killed. Not within `lock`."""
        with suppress(OSError), files.opened(self.private / "tmp") as tmp:
            fcntl.flock(tmp, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            for name in os.listdir(tmp):
                os.unlink(name, dir_fd=tmp)

    def rest(self) -> None:
        """Close the index, so that an idle process holds nothing open for writing."""
        with self._mutex:
            self.index.close()

    def place(self, staged: str, raw: Raw) -> None:
        """Rename a file that is already on disk into place."""
        if not raw.is_copy:
            self._make_folder("versions")
        with self._changing(raw):
            os.replace(staged, self.path(raw))
            self._changed_folders.add(os.path.dirname(self.path(raw)))

    def keep(self, copy: Raw, version: Raw) -> None:
        """Duplicate a copy as a version, durably, so that the copy may then be replaced."""
        staged = temporary(self.root)
        try:
            shutil.copyfile(self.path(copy), staged)
            os.utime(staged, ns=(version.mtime_ns, version.mtime_ns))
            files.fsync(staged)
            self.place(staged, version)
        finally:
            files.discard(staged)
        self._flush_folders()

    def extend(self, raw: Raw, staged: str) -> None:
        """Append to a file, so that it comes to be as `raw` describes it."""
        with self._changing(raw), files.opened(self.path(raw), os.O_WRONLY | os.O_APPEND) as file:
            with files.opened(staged) as tail:
                for chunk in files.chunks(tail, 0, raw.size):
                    files.write(file, chunk)
            os.utime(file, ns=(raw.mtime_ns, raw.mtime_ns))
            os.fsync(file)

    def remove(self, raw: Raw) -> None:
        self._flush_folders()  # whatever takes its place must be on disk first
        with self._changing(Gone(raw.path)):
            files.remove(self.path(raw))

    def set_transcript_aside(self, name: str) -> None:
        """Move Markdown that is not ours from md/ to versions/md/."""
        self._make_folder("versions")
        self._make_folder("versions/md")
        markdown, target = folder.transcript(self.root, name), f"{self.root}/versions/md/{name}.md"
        if os.path.lexists(target):
            target = f"{self._aside_prefix(name)}{files.digest(markdown).hexdigest()[:8]}.md"
        os.replace(markdown, target)

    def erase_markdown(self, name: str) -> None:
        """Remove a conversation's transcript, and what was set aside for it."""
        aside = glob.glob(f"{glob.escape(self._aside_prefix(name))}{'[0-9a-f]' * 8}.md")
        for path in (
            folder.transcript(self.root, name),
            f"{self.root}/versions/md/{name}.md",
            *aside,
        ):
            files.remove(path)

    def _aside_prefix(self, name: str) -> str:
        return f"{self.root}/versions/md/{files.short_hash(name)}."

    def place_transcript(self, staged: str, name: str) -> None:
        try:
            os.replace(staged, folder.transcript(self.root, name))
        except FileNotFoundError:
            self._make_folder("md")
            os.replace(staged, folder.transcript(self.root, name))

    def _make_folder(self, name: str) -> None:
        path = f"{self.root}/{name}"
        if os.path.isdir(path):
            return
        if not self.private.is_dir():  # create nothing on a bare mount point
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.private))
        with suppress(FileExistsError):
            os.mkdir(path)
        files.fsync(os.path.dirname(path))

    @contextmanager
    def _changing(self, record: Raw | Gone) -> Iterator[None]:
        """Say what is about to change, so that a crash cannot make the change look like damage."""
        with files.opened(self._pending, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
            self._announced += 1
            self._unsettled += 1
            files.write(file, b"\n" + codec.encode(record))
        yield
        self.ledger.put(record)
        self._unsettled -= 1

    def _flush_folders(self) -> None:
        while self._changed_folders:
            files.fsync(self._changed_folders.pop())

    def _commit(self) -> None:
        is_settled = self._announced and not self._unsettled
        self._announced = self._unsettled = 0
        try:
            self._flush_folders()
            self.ledger.commit()
        except OSError:
            self.ledger.reset()
            raise
        if is_settled:
            files.discard(self._pending)

    def _recover(self) -> None:
        """Record those announced changes that were made before their writer died."""
        try:
            lines = self._pending.read_bytes().split(b"\n")
        except FileNotFoundError:
            return
        for record in filter(None, map(parse, lines)):
            path, known = f"{self.root}/{record.path}", self.ledger.raws.get(record.path)
            if not os.path.isfile(path):
                if known and isinstance(record, Gone):
                    self.ledger.put(record)
            elif isinstance(record, Raw) and not (known and known.sha256 == record.sha256):
                self._recover_file(record, known)
        self._announced += 1

    def _recover_file(self, announced: Raw, known: Raw | None) -> None:
        path = self.path(announced)
        found = as_found(path, announced)
        has_grown = known and known.serial == announced.serial and known.size < found.size
        if found.sha256 == announced.sha256 or has_grown:
            files.fsync(path)
            self._changed_folders.add(os.path.dirname(path))
            self.ledger.put(found)


def as_found(path: str, raw: Raw) -> Raw:
    """The record, with the size, mtime and checksum that its file has now."""
    status, sha256 = os.stat(path), files.digest(path).hexdigest()
    return replace(raw, size=status.st_size, mtime_ns=status.st_mtime_ns, sha256=sha256)
