"""The archive's lock, and every change to a raw file."""

import errno
import fcntl
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, ledger
from chronicler.archive.records import RawRecord, Record, Removal, SideRecord, TranscriptRecord
from chronicler.archive.tombstones import Tombstones
from chronicler.search.index_writer import Index
from chronicler.writer import erasure

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Held = TypeVar("_Held", RawRecord, SideRecord)

_TURN = 0.04  # seconds
_SLOW_TO_FREE = 16_000_000


def temporary(root: str) -> str:
    """A fresh path for a file that is to be renamed into the archive. Use it within `staging`."""
    return f"{root}/{folder.PRIVATE}/tmp/{os.urandom(8).hex()}"


class Archive:
    """Change files and the ledger only within `lock`.

    Every copy needs that lock, so nothing slow is done with it held: no file is parsed, compared or
    (but after a crash) hashed, and the index, which has a lock of its own, is not touched.
    """

    def __init__(self, root: str) -> None:
        self.root = root
        self.format = folder.FORMAT
        self.private = Path(root, folder.PRIVATE)
        self.ledger = ledger.Ledger(self.private / "ledger.jsonl")
        self.tombstones = Tombstones(root)
        self.index = Index(root)
        self._pending = self.private / "pending.jsonl"
        self._mutex = threading.Lock()
        self._unlinked = ExitStack()
        self._changed_folders: set[str] = set()
        self._announced = self._unsettled = 0

    def path(self, raw: RawRecord | SideRecord) -> str:
        return f"{self.root}/{raw.path}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads and processes. Raises OSError if the archive is unavailable."""
        if not self.ledger.position.header:  # the first reading is long, so others do not wait
            with self._mutex:
                folder.stored_format(self.root)
                self.ledger.refresh()
        with ExitStack() as unlinked, ExitStack() as held:
            with ExitStack() as queue:
                # Whoever is next waits here, so one who comes straight back cannot overtake.
                with suppress(FileNotFoundError):
                    queue.enter_context(files.locked(self.private / "format"))
                held.enter_context(files.locked(self.private))
            held.enter_context(self._mutex)
            self._unlinked = unlinked
            self.format = folder.stored_format(self.root)
            self.ledger.refresh()
            self.tombstones.refresh()
            try:
                self._recover()
                erasure.resume(self)
                yield
            finally:
                self.commit()

    def refresh(self) -> None:
        """Catch up with other processes."""
        with self.lock():
            pass

    def in_turns(self, action: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Act on each item under the lock, and let others have it in between."""
        left, results = deque(items), []
        while left:
            with self.lock():
                end = time.monotonic() + _TURN
                results.append(action(left.popleft()))
                while left and time.monotonic() < end:
                    results.append(action(left.popleft()))
        return results

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Keep `sweep`, in any process, from the temporary files that are made in this block."""
        self.make_folder(f"{folder.PRIVATE}/tmp")
        with files.locked(self.private / "tmp", fcntl.LOCK_SH):
            yield

    def sweep(self) -> bool:
        """Remove the temporary files of killed processes. Returns False if anyone is staging."""
        try:
            with files.locked(self.private / "tmp", fcntl.LOCK_EX | fcntl.LOCK_NB) as tmp:
                for name in os.listdir(tmp):
                    os.unlink(name, dir_fd=tmp)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def compact(self) -> None:
        """Write the ledger anew, without the lines that later ones replaced. Not within `lock`."""
        is_done = False
        while not is_done:
            with self.lock():
                self.commit()
                records, since = self.ledger.records(), self.ledger.position
            if not since.header:
                return
            header, data = self.ledger.rewritten(records, since)
            with self.staging():
                staged = temporary(self.root)
                try:
                    Path(staged).write_bytes(data)
                    files.fsync(staged)  # so that the one under the lock has little to do
                    with self.lock():
                        self.commit()
                        is_done = self.ledger.switch_to(staged, header, since)
                finally:
                    files.discard(staged)

    def place(self, staged: str, raw: RawRecord | SideRecord) -> None:
        """Rename a file that is already on disk into place."""
        if "/" in raw.path:
            self.make_folder(os.path.dirname(raw.path))
        self._free_later(raw.path)
        with self.changing(raw):
            os.replace(staged, self.path(raw))
            self._changed_folders.add(os.path.dirname(self.path(raw)))

    def keep(self, raw: RawRecord | SideRecord, version: RawRecord | SideRecord) -> None:
        """Give a file a second name as a version, durably, so that it may then be replaced."""
        staged = temporary(self.root)
        try:
            try:
                os.link(self.path(raw), staged)
            except OSError:  # some file systems have no links
                shutil.copy2(self.path(raw), staged)
                files.fsync(staged)
            self.place(staged, version)
        finally:
            files.discard(staged)
        self._flush_folders()

    def extend(self, raw: RawRecord, staged: str) -> None:
        """Append to a file, so that it comes to be as `raw` describes it."""
        with self.changing(raw), files.opened(self.path(raw), os.O_WRONLY | os.O_APPEND) as file:
            with files.opened(staged) as tail:
                for chunk in files.chunks(tail, 0, raw.size):
                    files.write(file, chunk)
            os.utime(file, ns=(raw.mtime_ns, raw.mtime_ns))
            files.sync(file)

    def remove(self, path: str) -> None:
        """Delete a file, if it is there, and its record."""
        self._free_later(path)
        with self.changing(Removal(path)), suppress(FileNotFoundError):
            os.unlink(f"{self.root}/{path}")
            self._changed_folders.add(os.path.dirname(f"{self.root}/{path}"))

    def prune(self, name: str) -> None:
        """Remove the folders of a tree that hold no file."""
        self._flush_folders()
        for directory, _, _ in os.walk(f"{self.root}/{name}", topdown=False):
            with suppress(OSError):
                os.rmdir(directory)

    def make_folder(self, name: str) -> None:
        path = f"{self.root}/{name}"
        if os.path.isdir(path):
            return
        if not self.private.is_dir():  # create nothing on a bare mount point
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.private))
        if "/" in name:
            self.make_folder(os.path.dirname(name))
        with suppress(FileExistsError):
            os.mkdir(path)
        files.fsync(os.path.dirname(path))

    @contextmanager
    def changing(self, record: Record) -> Iterator[None]:
        """Say what is about to change, so that a crash cannot make the change look like damage."""
        with files.opened(self._pending, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
            self._announced += 1
            self._unsettled += 1
            files.write(file, b"\n" + ledger.line(record))
        yield
        self.ledger.put(record)
        self._unsettled -= 1

    def commit(self) -> None:
        """Put the names of the files on disk, and only then their records."""
        is_settled = self._announced and not self._unsettled
        self._announced = self._unsettled = 0
        try:
            self._flush_folders()
        except OSError:
            self.ledger.roll_back()
            raise
        self.ledger.commit()
        if is_settled:
            files.discard(self._pending)

    def _free_later(self, path: str) -> None:
        """Hold a large file open until the lock is given up: freeing its blocks takes long."""
        if (raw := self.ledger.held(path)) and raw.size > _SLOW_TO_FREE:
            with suppress(OSError):
                self._unlinked.enter_context(files.opened(self.path(raw)))

    def _flush_folders(self) -> None:
        while self._changed_folders:
            files.fsync(self._changed_folders.pop())

    def _recover(self) -> None:
        """Record those announced changes that were made before their writer died."""
        try:
            lines = self._pending.read_bytes().split(b"\n")
        except FileNotFoundError:
            return
        for record in filter(None, map(ledger.parse, lines)):
            path = f"{self.root}/{record.path}"
            if not os.path.isfile(path):
                if isinstance(record, Removal):
                    self.ledger.put(record)
            elif isinstance(record, TranscriptRecord):
                if files.crc32(path) == record.crc32:
                    self.ledger.put(record)
            elif isinstance(record, SideRecord):
                if files.digest(path).hexdigest() == record.sha256:
                    self._changed_folders.add(os.path.dirname(path))
                    self.ledger.put(record)
            elif isinstance(record, RawRecord):
                self._recover_raw(record)
        self._announced += 1

    def _recover_raw(self, announced: RawRecord) -> None:
        path, known = self.path(announced), self.ledger.raws.get(announced.path)
        if known and (known.serial, known.sha256) == (announced.serial, announced.sha256):
            return
        found = as_found(path, announced)
        is_cut_short = (
            known
            and known.serial == announced.serial
            and known.size < found.size < announced.size
            and known.is_start_of(path)
        )
        if found.sha256 == announced.sha256 or is_cut_short:
            files.fsync(path)
            self._changed_folders.add(os.path.dirname(path))
            self.ledger.put(found)


def as_found(path: str, raw: _Held) -> _Held:
    """The record, with the size, mtime and checksum that its file has now."""
    status = os.stat(path)
    sha256 = files.digest(path, status.st_size).hexdigest()
    return replace(raw, size=status.st_size, mtime_ns=status.st_mtime_ns, sha256=sha256)
