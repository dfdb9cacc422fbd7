"""Check an archive's files against the ledger, and each transcript against its raw files.

Writers are kept out for one small batch at a time, so a daemon goes on working beside the checks.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import NamedTuple

from chronicler import files
from chronicler.archive import folder, links
from chronicler.archive.contents import Archive
from chronicler.archive.records import SideRecord, TranscriptRecord
from chronicler.batches import in_batches
from chronicler.clients.database import is_snapshot
from chronicler.errors import ChroniclerError, explain
from chronicler.reader import raw_files, transcript_files
from chronicler.reader.render import RenderCache, RenderInputs
from chronicler.search import index
from chronicler.settings import Settings

INDEX = f"{folder.PRIVATE}/index.db"
LONGER = "is longer than the ledger says"
_UNMADE = "cannot be made"
_BATCH_BYTES = 4_000_000
_BATCH_FILES = 50
_IN_FLIGHT_NS = 5_000_000_000  # A daemon renders a source from its backlog within about this time.


class Fault(NamedTuple):
    """Something that is wrong with one file of the archive."""

    path: str
    """The file's path within the archive."""
    problem: str
    """The rest of a sentence that starts with the path."""
    conversation: str = ""
    is_link: bool = False
    """True if a link has taken the place of the file or folder, which only the user can undo."""


class Checker:
    """Finds the faults of one archive."""

    def __init__(
        self, settings: Settings, unchanging: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """`unchanging` keeps writers out of the archive for a block."""
        self.archive = Archive(settings.archive)
        self.awaits_sync = False
        """True if a transcript could not be checked, because `sync` has yet to render it again."""
        self._settings = settings
        self._unchanging = unchanging

    def files(self) -> list[Fault]:
        """Check each raw file and side file against its checksum, and find the unrecorded ones."""
        archive = self.archive
        ledger = archive.ledger
        with self._held():
            present = raw_files.archived_files(archive.root)
            paths = sorted({*raw_files.undescribed(archive, present), *ledger.raws, *ledger.sides})
        sizes = ((path, present[path].st_size if path in present else 0) for path in paths)
        faults = []
        for batch in in_batches(sizes, _BATCH_BYTES, _BATCH_FILES):
            with self._held():
                faults += list(filter(None, map(self._file_fault, batch)))
        return faults

    def links(self) -> list[Fault]:
        """Find the links that stand in for the archive's files, or for a folder of them."""
        root = self.archive.root
        ledger = self.archive.ledger
        with self._held():
            names = set(ledger.conversations)
        paths = ["md", folder.SET_ASIDE, SideRecord.FOLDER, *ledger.raws, *ledger.sides]
        paths += map(TranscriptRecord.path_of, names)
        paths += transcript_files.set_aside_paths(root, names)
        found = {links.first_link(root, path) for path in paths} - {""}
        return [
            Fault(link, f"is a link to {os.path.realpath(f'{root}/{link}')}", is_link=True)
            for link in sorted(found)
        ]

    def transcripts(self, faulty: Collection[str], *, beside_daemon: bool) -> list[Fault]:
        """Check the transcripts of all conversations except the `faulty` ones."""
        ledger = self.archive.ledger
        with self._held():
            names = sorted(set(ledger.conversations).difference(faulty))
        sizes = [(name, RenderInputs.of(name, ledger, "").size) for name in names]
        faults = []
        for batch in in_batches(sizes, _BATCH_BYTES, _BATCH_FILES):
            with self._held():
                found = [self._transcript_fault(name, beside_daemon) for name in batch]
            faults += list(filter(None, found))
        return faults

    def orphans(self) -> list[Fault]:
        """Find the transcripts that have neither a record nor a raw file."""
        root = self.archive.root
        faults = []
        with self._held():
            for name in transcript_files.names_without_conversation(self.archive):
                source = transcript_files.lost_source(root, folder.transcript(root, name))
                if source and name not in self.archive.ledger.transcripts:
                    problem = f"is all that is left of {source}: move it out of md/, or delete it"
                    faults.append(Fault(TranscriptRecord.path_of(name), problem))
        return faults

    @contextmanager
    def _held(self) -> Iterator[None]:
        """Keep writers out for the block, with the ledger up to date."""
        with self._unchanging():
            self.archive.refresh()
            yield

    def _file_fault(self, path: str) -> Fault | None:
        problem = check_file(self.archive, self._settings, path)
        if not problem:
            return None
        # No other side file than a snapshot can affect a transcript.
        ledger = self.archive.ledger
        record = ledger.file(path) if is_snapshot(path) else ledger.raws.get(path)
        return Fault(path, problem, record.conversation if record else "")

    def _transcript_fault(self, name: str, beside_daemon: bool) -> Fault | None:
        inputs = RenderInputs.of(name, self.archive.ledger, "")
        if beside_daemon and _is_in_flight(self.archive, inputs):
            return None
        problem = check_transcript(self.archive, self._settings, inputs)
        if not problem:
            return None
        if not problem.startswith(_UNMADE) and _awaits_sync(self.archive.root, inputs):
            self.awaits_sync = True
            return None
        return Fault(TranscriptRecord.path_of(name), problem, name)


def check_file(archive: Archive, settings: Settings, path: str) -> str:
    """Return what is wrong with a raw file or side file, or "" if nothing is."""
    record = archive.ledger.file(path)
    location = f"{archive.root}/{path}"
    if os.path.islink(location):  # The check for links reports it.
        return ""
    try:
        if not os.path.isfile(location):
            return "is missing" if record else ""
        if not record:
            is_side_file = SideRecord.is_side_path(path)
            is_ours = is_side_file or raw_files.examine(archive, settings, path, even_broken=False)
            return "is not in the ledger" if is_ours else ""
        if files.sha256(location) == record.sha256:
            return ""
        if files.sha256(location, record.size) == record.sha256:
            return LONGER
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return "does not match its checksum"


def check_transcript(archive: Archive, settings: Settings, inputs: RenderInputs) -> str:
    """Return what is wrong with a conversation's transcript, or "" if nothing is."""
    if not inputs.readable:
        return ""
    path = folder.transcript(archive.root, inputs.name)
    if os.path.islink(path):  # The check for links reports it.
        return ""
    try:
        transcript = RenderCache(archive.root, settings).render(inputs).transcript
    except (ChroniclerError, OSError) as error:
        return f"{_UNMADE}: {explain(error)}"
    if transcript.skipped:
        is_ours = transcript_files.front_matter(path)
        return f"should not exist ({transcript.skipped})" if is_ours else ""
    if not os.path.isfile(path):
        return "is missing"
    return "" if transcript_files.equals(path, transcript.parts) else "does not match its raw copy"


def _awaits_sync(root: str, inputs: RenderInputs) -> bool:
    """Return True if a transcript is as a writer left it, but the index does not describe it.

    Whatever rendered it may have followed other rules, so a difference is no sign of damage.
    """
    path = folder.transcript(root, inputs.name)
    if inputs.has_new_raw_bytes:
        return False
    if os.path.isfile(path):
        is_as_left = transcript_files.is_as_written(path, inputs.transcript)
    else:
        is_as_left = not inputs.transcript.basis
    return is_as_left and _indexed_stamp(root, inputs.name) != files.stamp_of(path)


def _indexed_stamp(root: str, name: str) -> str | None:
    """Return the stamp that the index has for a transcript, if it is a usable index and has one."""
    frozen = not folder.is_writable(root)
    with suppress(sqlite3.Error), closing(index.reader(index.location(root), frozen=frozen)) as db:
        if index.version(db) == index.VERSION:
            query = "SELECT stamp FROM conversations WHERE name = ?"
            row = db.execute(query, [os.fsencode(name)]).fetchone()
            return row[0] if row else None
    return None


def _is_in_flight(archive: Archive, inputs: RenderInputs) -> bool:
    """Return True if a conversation was copied a moment ago, and its transcript is to follow."""
    copied = max((archive.ledger.sources[path].archived_ns for path in inputs.sources), default=0)
    return inputs.has_new_raw_bytes and time.time_ns() - copied < _IN_FLIGHT_NS
