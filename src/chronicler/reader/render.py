"""Render a conversation from its raw files, checking each against its checksum as it is read.

Nothing here writes, so commands that only read use it too.
"""

import hashlib
import os
import time
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, SideRecord, State, TranscriptRecord, latest
from chronicler.clients import database
from chronicler.clients.base import Reader, Unparsable
from chronicler.conversation import Passage
from chronicler.errors import REPAIR, ChroniclerError
from chronicler.reader import recovered
from chronicler.redaction.known import KnownValues
from chronicler.search.usage import Block, Packer
from chronicler.settings import Settings
from chronicler.transcript.filters import Filters
from chronicler.transcript.render import Origin, Renderer, Transcript

_SETTLED_NS = 2_000_000_000  # After this long, a half-written last line will stay that way.
_MUCH_NEWER_NS = 60_000_000_000  # A working log is never this far behind its database.


class RenderInputs(NamedTuple):
    """The records of all that a conversation's transcript is made from."""

    name: str
    raws: tuple[RawRecord, ...]
    """The raw files in the order of reading. The file that may still grow comes last."""
    sources: tuple[str, ...]
    """The sources of the raw copies, or of the side files if the raw copies are empty."""
    fingerprint: str
    """A hash of the raw files, snapshots, sources and settings that affect a transcript."""
    transcript: TranscriptRecord
    """The record of the transcript that the conversation has so far."""
    sides: tuple[SideRecord, ...]
    """The conversation's side files. Only its `snapshots` can affect the transcript."""
    snapshots: tuple[SideRecord, ...]
    """The snapshots of the client's database. The fuller one, which is older, comes first."""

    @classmethod
    def of(cls, name: str, ledger: Ledger, recipe: str) -> "RenderInputs":
        """Collect a conversation's inputs. `recipe` is what `transcript.render.recipe` returns."""
        raws = tuple(sorted(ledger.conversations[name], key=_reading_order))
        sides = tuple(ledger.sides_by_conversation[name])
        copies = [raw.path for raw in raws if raw.is_copy and raw.size] or [s.path for s in sides]
        sources = sorted(source.path for path in copies for source in ledger.sources_by_entry[path])
        inputs = [
            (r.path, r.sha256, r.lineage_id, r.place, r.earlier, r.parent, r.title, r.model)
            for r in raws
        ]
        found = (side for side in sides if database.is_snapshot(side.path))
        snapshots = tuple(sorted(found, key=lambda side: side.path, reverse=True))
        hashed = recipe, inputs, sources, *(side.sha256 for side in snapshots)
        fingerprint = files.short_hash(repr(hashed), 24)
        transcript = ledger.transcript(name)
        return cls(name, raws, tuple(sources), fingerprint, transcript, sides, snapshots)

    @property
    def has_log(self) -> bool:
        """False if every raw file is empty, so that only a snapshot can give a transcript."""
        return any(raw.size for raw in self.raws)

    @property
    def readable(self) -> list[RawRecord]:
        """The raw files that are not known to be broken."""
        return [raw for raw in self.raws if raw.state is not State.BROKEN]

    @property
    def checksums(self) -> str:
        """A hash of the readable files' checksums, as `TranscriptRecord.inputs` stores it."""
        sums = [raw.sha256 for raw in self.readable]
        if not self.has_log:
            sums += [side.sha256 for side in self.snapshots]
        return files.short_hash(" ".join(sorted(sums)))

    @property
    def has_new_raw_bytes(self) -> bool:
        """True if the raw files have changed since the ledger last recorded a rendering."""
        return self.transcript.inputs != self.checksums

    def is_current(self, root: str, fingerprint: str, stamp: str) -> bool:
        """Return True if the transcript and its rows in the index need no new rendering.

        `fingerprint` and `stamp` are what the index has for the conversation.
        """
        if fingerprint != self.fingerprint:
            return False
        return stamp == files.stamp_of(folder.transcript(root, self.name))

    @property
    def size(self) -> int:
        return sum(raw.size for raw in self.raws) or sum(side.size for side in self.snapshots)


class Rendering(NamedTuple):
    """A transcript, and what it was really made from."""

    transcript: Transcript
    basis: tuple[str, ...]
    """The files that were read, in the form of `TranscriptRecord.basis`."""
    fault: str
    """A sentence about the first file that was missing or damaged, or "" if none was."""
    is_superset: bool
    """True if it was made from all that the conversation's present transcript was made from."""


class RenderCache:
    """Holds a conversation in memory, so that only the lines added to its log have to be read."""

    reader: Reader
    """The reader of the last rendering, which has the conversation and the damage that it met."""
    _renderer: Renderer
    _packer: Packer

    def __init__(self, root: str, settings: Settings, *, structured: bool = False) -> None:
        """With `structured`, each transcript also has the elements of its sections."""
        self.previous: tuple[str, Sequence[Passage]] | None = None
        """The fingerprint and the passages of the last rendering, for `index_rows.Update`."""
        self._root = root
        self._is_structured = structured
        self._settings = settings
        self._known = KnownValues()
        self._read: list[RawRecord] = []
        self._checksums: dict[str, str] = {}  # The checksum of each file that was read, by path.
        self._turns: dict[str, int] = {}  # The number of turns after each file was read, by path.
        self._sha = hashlib.sha256()  # The running checksum of the last file that was read.
        self._snapshots: tuple[SideRecord, ...] | None = None  # None means that none was needed.
        self._snapshot_fault = ""
        self._probed: SideRecord | None = None  # This snapshot was last compared with the logs.
        self._counted: tuple[SideRecord, ...] = ()  # The reader has the tokens in these snapshots.

    def render(self, inputs: RenderInputs, *, with_sides: bool = False) -> Rendering:
        """Render from whichever raw files can be read. Raise ChroniclerError if none can.

        With `with_sides`, shortened tool results are replaced by the whole ones in the side files.
        """
        while True:
            revision = self._known.revision
            try:
                rendering = self._render_once(inputs, with_sides)
            finally:
                has_new_secret = self._known.revision != revision
                if has_new_secret:
                    self._read = []  # What was read before may have it, so all is read again.
            if not has_new_secret:
                return rendering

    def _render_once(self, inputs: RenderInputs, with_sides: bool) -> Rendering:
        read = self._read_logs(inputs)
        self._recover(inputs)
        self._read_usage(inputs.snapshots)
        conversation = self.reader.conversation
        if self._snapshot_fault and not conversation.turns:
            raise ChroniclerError(self._snapshot_fault, REPAIR)
        end = self.reader.recovered_end if isinstance(self.reader, database.DatabaseReader) else 0
        self._read = inputs.readable
        if time.time_ns() - read[-1].mtime_ns > _SETTLED_NS:
            self.reader.note_if_unfinished(read[-1].size)
        if with_sides:
            self.reader.complete([f"{self._root}/{SideRecord.path_of(inputs.name, '')}"])
        origin = origin_of(read, inputs.raws)._replace(has_gaps=end > conversation.recovered_turns)
        origin = origin._replace(earlier=self._earlier_folders(read, origin.project))
        transcript = self._renderer.render(conversation, origin)
        basis = tuple(map(self._item_of_basis, read))
        old = inputs.transcript.basis
        is_superset = bool(old) and set(old) <= {*basis, *recovered.still_held(old, conversation)}
        basis += tuple(recovered.basis(conversation.turns[:end]))
        return Rendering(transcript, basis, self._first_fault(inputs.readable), is_superset)

    def _earlier_folders(self, read: list[RawRecord], last: str) -> tuple[tuple[int, str], ...]:
        """Return `Origin.earlier`. A conversation may move within a file, or by a new file."""
        moves = [(stay.turns, stay.place.folder) for raw in read for stay in raw.earlier]
        moves += [(self._turns[raw.path], raw.project) for raw in read[:-1] if raw.project]
        if all(folder == last for _, folder in moves):
            return ()
        return tuple(sorted(moves, key=lambda move: move[0]))

    def _read_logs(self, inputs: RenderInputs) -> list[RawRecord]:
        """Bring the reader up to date with the raw files, and return those that it could read."""
        raws = inputs.readable
        if not raws:
            raise Unparsable("the raw copy is not valid JSON")
        is_outdated = self._snapshot_fault or self._snapshots not in (None, inputs.snapshots)
        if is_outdated or not self._read_new_lines(raws):
            self._read_all(raws)
        read = [raw for raw in raws if raw.path in self._checksums]
        if not read:
            raise ChroniclerError(f"{raws[-1].path} is missing or cannot be read", REPAIR)
        return read

    def _item_of_basis(self, raw: RawRecord) -> str:
        """Return what stands for a file that was read in `TranscriptRecord.basis`."""
        checksum = self._checksums[raw.path]
        return str(raw.lineage_id) if checksum == raw.sha256 else checksum[:16]

    def _first_fault(self, raws: list[RawRecord]) -> str:
        """Describe the first raw file that was missing or damaged, or else such a snapshot."""
        for raw in raws:
            if raw.path not in self._checksums:
                return f"{raw.path} is missing"
            if self._checksums[raw.path] != raw.sha256:
                return f"{raw.path} is damaged"
        return self._snapshot_fault

    def usage(self, inputs: RenderInputs) -> list[Block]:
        """Return the token usage of the conversation that was last rendered, for the index."""
        return self._packer.pack(self.reader.conversation, latest(inputs.raws, "model"))

    def _recover(self, inputs: RenderInputs) -> None:
        """Give the reader the snapshots if the logs start late, have stopped or would lose text."""
        reader = self.reader
        snapshots = inputs.snapshots
        if self._snapshots is None:
            reader.recover(lambda: self._sound_paths(snapshots))
        if not snapshots or not isinstance(reader, database.DatabaseReader) or reader.has_recovered:
            return
        is_needed = recovered.is_lost(inputs.transcript.basis, reader.conversation)
        newest = snapshots[-1]
        if not is_needed and newest != self._probed:
            self._probed = newest
            path = f"{self._root}/{newest.path}"
            lead = newest.mtime_ns - max(raw.mtime_ns for raw in inputs.raws)
            is_needed = reader.has_stopped(path, is_much_newer=lead > _MUCH_NEWER_NS)
        if is_needed:
            reader.recover_all(self._sound_paths(snapshots))

    def _read_usage(self, snapshots: tuple[SideRecord, ...]) -> None:
        """Give the reader any changed snapshots, which may have tokens that the logs lack."""
        if snapshots != self._counted and isinstance(self.reader, database.DatabaseReader):
            self.reader.read_usage([f"{self._root}/{side.path}" for side in snapshots])
            self._counted = snapshots

    def _read_new_lines(self, raws: list[RawRecord]) -> bool:
        """Read what the last file has gained. Return False if anything else has changed."""
        before = self._read
        last = raws[-1]
        self._read = []  # If this fails half-way, the next rendering must start afresh.
        has_only_grown = (
            before
            and clients.parse_name(last.entry).is_log
            and 0 < before[-1].size <= last.size
            and [raw.serial for raw in before] == [raw.serial for raw in raws]
            and all(self._checksums.get(raw.path) == raw.sha256 for raw in raws[:-1])
            and last.path in self._checksums
            and all(map(self._is_readable, raws))
        )
        if not has_only_grown:
            return False
        with open(f"{self._root}/{last.path}", "rb", files.CHUNK) as file:
            if self._checksum(file, before[-1].size, last) != last.sha256:
                return False
            self.reader.read_from(file, last.size)
        return True

    def _read_all(self, raws: list[RawRecord]) -> None:
        client = clients.for_file(raws[-1].entry)
        self._renderer = Renderer(
            self._settings, client.speaker, self._known, structured=self._is_structured
        )
        self._packer = Packer(Filters(self._settings).safe)
        self.reader = client.reader(self._settings, self._renderer.condense)
        self._read = []
        self._checksums = {}
        self._snapshots = None
        self._snapshot_fault = ""
        self._probed = None
        self._counted = ()
        for raw in filter(self._is_readable, raws):
            self._sha = hashlib.sha256()
            with open(f"{self._root}/{raw.path}", "rb", files.CHUNK) as file:
                is_sound = self._checksum(file, 0, raw) == raw.sha256
                self.reader.begin(raw.entry)
                try:
                    self.reader.read_from(file, raw.size)
                except Unparsable:
                    if is_sound:
                        raise
                    del self._checksums[raw.path]
            self._turns[raw.path] = len(self.reader.conversation.turns)

    def _sound_paths(self, snapshots: tuple[SideRecord, ...]) -> list[str]:
        """Return the paths of the snapshots that pass their checksums, and note any other."""
        self._snapshots = snapshots
        paths = []
        for side in snapshots:
            path = f"{self._root}/{side.path}"
            if not self._is_readable(side):
                self._snapshot_fault = f"{side.path} is missing"
            elif files.sha256(path) != side.sha256:
                self._snapshot_fault = f"{side.path} is damaged"
            else:
                paths.append(path)
        return paths

    def _checksum(self, file: BinaryIO, start: int, raw: RawRecord) -> str:
        for chunk in files.chunks(file.fileno(), start, raw.size):
            self._sha.update(chunk)
        self._checksums[raw.path] = self._sha.hexdigest()
        return self._checksums[raw.path]

    def _is_readable(self, record: RawRecord | SideRecord) -> bool:
        path = f"{self._root}/{record.path}"
        return os.path.isfile(path) and os.access(path, os.R_OK)


def origin_of(read: Sequence[RawRecord], known: Sequence[RawRecord]) -> Origin:
    """Describe a conversation for the renderer, from its `known` raw files and those `read`."""
    return Origin(
        source=os.path.basename(read[-1].path),
        names=tuple(raw.base_name for raw in read),
        client=clients.for_file(read[-1].entry).name,
        is_checkpoint=read[-1].checkpoint,
        project=latest(known, "project"),
        parent=latest(known, "parent"),
        title=latest(known, "title"),
        model=latest(known, "model"),
    )


def _reading_order(raw: RawRecord) -> tuple[bool, bool, bool, int, int]:
    name = clients.parse_name(raw.entry)
    return name.is_log, raw.is_copy, raw.size > 0, -_successors(raw.entry), raw.serial


def _successors(entry: str) -> int:
    """Count the names that supersede this one, directly or through another."""
    successor = clients.parse_name(entry).successor
    return 1 + _successors(successor) if successor else 0
