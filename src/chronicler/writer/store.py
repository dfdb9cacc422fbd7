"""Change the files of an archive so that a crash at any moment loses nothing.

Each change is first announced in the pending file, then made, and then recorded in the ledger. The
next process to take the lock records the announced changes that a killed one had already made.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from chronicler import clients, files
from chronicler.archive import folder, ledger, lock, reserve
from chronicler.archive.contents import Archive
from chronicler.archive.records import RawRecord, Record, Removal, SideRecord, TranscriptRecord
from chronicler.clients.database import copies_within
from chronicler.errors import UsageError
from chronicler.reader.raw_files import as_found, session_prefix
from chronicler.search.index_writer import Index


class Store(Archive):
    """An archive with the methods that change it. Call those only within `locked`."""

    def __init__(self, root: str, mask: int) -> None:
        super().__init__(root)
        self.mask = mask
        self.index = Index(root, mask)
        self.by_base_name = self.ledger.group_raws(lambda raw: raw.base_name)
        self.by_session = self.ledger.group_raws(lambda raw: raw.session)
        self.by_session_prefix = self.ledger.group_raws(session_prefix)
        self.by_first_message = self.ledger.group_raws(lambda raw: raw.first_message or raw.sha256)
        self.is_waiting_for_lock = False
        self._pending = self.private / "pending.jsonl"
        self._changed_folders: set[str] = set()
        self._has_pending = self._has_failed_change = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock, with the ledger up to date, and commit the changes at the end.

        Raises OSError if the archive cannot be written.
        """
        self.is_waiting_for_lock = True
        try:
            # The index is closed while we wait, because the lock's holder may have to scrub it.
            with lock.exclusive(self.private, self.mask, self.index.close):
                self.is_waiting_for_lock = False
                self.refresh()
                try:
                    self._recover()
                    with copies_within(self.root):
                        yield
                finally:
                    self.commit()
        finally:
            self.is_waiting_for_lock = False

    def embedding_lock(self, before_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        return lock.embedding(self.private, self.mask, before_waiting)

    def temporary(self) -> str:
        """Return a new path for a file that is to be renamed into the archive."""
        self.make_folder(folder.TEMPORARY)
        return temporary_path(self.root)

    def sweep(self) -> None:
        """Remove the temporary files that killed processes have left."""
        with suppress(FileNotFoundError):
            for name in os.listdir(f"{self.root}/{folder.TEMPORARY}"):
                path = f"{self.root}/{folder.TEMPORARY}/{name}"
                files.discard(path)
                shutil.rmtree(path, ignore_errors=True)  # A database is copied to a folder.

    def create(self, path: str | Path, flags: int) -> AbstractContextManager[int]:
        """Open a file, and create it with the archive's permissions if it does not exist."""
        return files.created(path, flags, self.mask)

    def place(self, staged: str, record: RawRecord | SideRecord) -> None:
        """Rename a temporary file, which must have been flushed, to the path in its record."""
        if "/" in record.path:
            self.make_folder(os.path.dirname(record.path))
        with self.changing(record):
            os.replace(staged, self.path(record))
            self._changed_folders.add(os.path.dirname(self.path(record)))

    def keep(self, record: RawRecord | SideRecord, version: RawRecord | SideRecord) -> None:
        """Give a file a second, durable name as a version, so that it may then be replaced."""
        staged = self.temporary()
        try:
            try:
                os.link(self.path(record), staged)
            except OSError:  # Some file systems have no hard links.
                shutil.copy2(self.path(record), staged)
                files.fsync(staged)
            self.place(staged, version)
        finally:
            files.discard(staged)
        self._flush_folders()

    def append(self, grown: RawRecord, tail: bytes) -> None:
        """Append `tail` to a raw copy. `grown` describes the copy as it will then be."""
        with (
            self.changing(grown),
            files.opened(self.path(grown), os.O_WRONLY | os.O_APPEND) as file,
        ):
            files.write(file, tail)
            os.utime(file, ns=(grown.mtime_ns, grown.mtime_ns))
            files.sync(file)

    def remove(self, path: str) -> None:
        """Delete the file at this path within the archive, if it exists, and its record."""
        with self.changing(Removal(path)), suppress(FileNotFoundError):
            os.unlink(f"{self.root}/{path}")
            self._changed_folders.add(os.path.dirname(f"{self.root}/{path}"))

    def prune(self, tree: str) -> None:
        """Remove the folders that hold no file from a tree within the archive."""
        self._flush_folders()
        for directory, _, _ in os.walk(f"{self.root}/{tree}", topdown=False):
            with suppress(OSError):
                os.rmdir(directory)

    def make_folder(self, name: str) -> None:
        """Create a folder within the archive, and any missing folders above it."""
        path = f"{self.root}/{name}"
        if os.path.isdir(path):
            return
        if not self.private.is_dir():  # The disk is not mounted, so nothing may be created here.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self.private))
        if "/" in name:
            self.make_folder(os.path.dirname(name))
        with suppress(FileExistsError):
            os.mkdir(path, 0o777 & ~self.mask)
            files.set_permissions(path, self.mask)
        files.fsync(os.path.dirname(path))

    @contextmanager
    def changing(self, record: Record) -> Iterator[None]:
        """Announce the change that the block makes to a file, and record it if the block succeeds.

        Without the announcement, a change that a crash kept from the ledger would look like damage.
        """
        try:
            with self.create(self._pending, os.O_WRONLY | os.O_APPEND) as file:
                self._has_pending = True
                files.write(file, b"\n" + ledger.line(record))
            yield
        except BaseException:
            self._has_failed_change = True  # The change may be half made, so the next job checks.
            raise
        self.ledger.put(record)

    def commit(self) -> None:
        """Flush the folders that have changed, and only then write the new records."""
        is_settled = self._has_pending and not self._has_failed_change
        self._has_pending = False
        try:
            self._flush_folders()
            self.ledger.commit(self.mask)
        except OSError:
            self.ledger.roll_back()
            self._has_failed_change = True
            raise
        if is_settled:
            files.discard(self._pending)

    def mark_format_current(self) -> None:
        files.replace(self.private / "format", b"%d\n" % folder.FORMAT, self.mask)
        self.format = folder.FORMAT

    def _flush_folders(self) -> None:
        while self._changed_folders:
            files.fsync(self._changed_folders.pop())

    def _recover(self) -> None:
        """Record the pending changes, with the reserve if a full disk would stop `forget`."""
        try:
            self._record_pending()
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self.refresh()
            with reserve.released(self.root, self.mask):
                self._record_pending()

    def _record_pending(self) -> None:
        """Record the announced changes that were made before their writer was killed or failed."""
        self._has_failed_change = False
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
                if files.sha256(path) == record.sha256:
                    self._changed_folders.add(os.path.dirname(path))
                    self.ledger.put(record)
            elif isinstance(record, RawRecord):
                self._recover_raw(record)
        self._has_pending = True
        self.commit()

    def _recover_raw(self, announced: RawRecord) -> None:
        path, known = self.path(announced), self.ledger.raws.get(announced.path)
        if known and (known.serial, known.sha256) == (announced.serial, announced.sha256):
            return
        found = as_found(path, announced)
        is_partly_appended = (
            known
            and known.serial == announced.serial
            and known.size < found.size < announced.size
            and known.is_start_of(path)
        )
        if found.sha256 == announced.sha256 or is_partly_appended:
            files.fsync(path)
            self._changed_folders.add(os.path.dirname(path))
            self.ledger.put(found)


def create_archive(root: str, mask: int) -> None:
    """Create an archive, or whatever an existing one lacks. Raise UsageError for a bad place."""
    path, store = Path(root), Store(root, mask)
    if path.exists() and not path.is_dir():
        raise UsageError(f"the archive {root} is not a folder", "Name a folder with --archive.")
    if clients.HOME in path.parts:
        raise UsageError(
            f"the archive {root} is inside .gemini, where its copies would count as sources",
            "Name a folder outside .gemini with --archive.",
        )
    is_new = folder.stored_format(root) == 1 and not (store.private / "ledger.jsonl").exists()
    path.mkdir(parents=True, exist_ok=True)
    if not os.listdir(path) and path.stat().st_uid == os.getuid():
        path.chmod(0o777 & ~mask)
    for each in (store.private, path / folder.TEMPORARY, path / "md"):
        with suppress(FileExistsError):
            each.mkdir()
            files.set_permissions(each, mask)
    if is_new:
        with store.locked():
            store.mark_format_current()
    if not os.path.lexists(path / ".gitignore"):
        with store.create(path / ".gitignore", os.O_WRONLY) as file:
            files.write(file, b"*\n")
            files.sync(file)
        files.fsync(path)
    reserve.create(root, mask)


def temporary_path(root: str) -> str:
    """Return a new path in an archive's folder for temporary files, which must exist."""
    return f"{root}/{folder.TEMPORARY}/{os.urandom(8).hex()}"
