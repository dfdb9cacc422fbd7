"""Read a conversation's raw files, checking each against its checksum in the same read."""

import hashlib
import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple

from chronicler import clients, files
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, SideRecord, State, TranscriptRecord, latest
from chronicler.clients.base import Reader, Unparsable
from chronicler.conversation import Passage
from chronicler.errors import REPAIR, ChroniclerError
from chronicler.search.usage import Block, Packer
from chronicler.settings import Settings
from chronicler.transcript.filters import Filters
from chronicler.transcript.render import Origin, Renderer, Transcript

_SETTLED_NS = 2_000_000_000  # after this long, a half-written last line will stay that way
_BUFFER = 1 << 18


class RenderInputs(NamedTuple):
    """All that a transcript is made from."""

    name: str
    raws: tuple[RawRecord, ...]
    """In the order of reading: the file that may still grow comes last."""
    sources: tuple[str, ...]
    """Of its copies; if they are empty, of its side files."""
    fingerprint: str
    """Of the raw files, the sources and the recipe."""
    published: TranscriptRecord
    sides: tuple[SideRecord, ...]
    """Only a rendering in full uses them."""
    just_copied: Collection[str] = ()
    """Those of its files whose checksums were taken a moment ago, from the very bytes written."""

    @classmethod
    def of(cls, name: str, ledger: Ledger, recipe: str) -> "RenderInputs":
        raws = tuple(sorted(ledger.conversations[name], key=_reading_order))
        sides = tuple(ledger.side_groups[name])
        held = [raw.path for raw in raws if raw.is_copy and raw.size] or [s.path for s in sides]
        sources = sorted(source.path for path in held for source in ledger.entry_sources[path])
        inputs = [
            (r.path, r.sha256, r.lineage_id, r.project, r.parent, r.title, r.model) for r in raws
        ]
        fingerprint = files.short_hash(repr((recipe, inputs, sources)), 24)
        return cls(name, raws, tuple(sources), fingerprint, ledger.of(name), sides)

    @property
    def readable(self) -> list[RawRecord]:
        return [raw for raw in self.raws if raw.state is not State.BROKEN]

    @property
    def inputs(self) -> str:
        return files.short_hash(" ".join(sorted(raw.sha256 for raw in self.readable)))

    def latest(self, field: str) -> str:
        return latest(self.raws, field)


def _reading_order(raw: RawRecord) -> tuple[bool, bool, bool, bool, int]:
    name = clients.parse(raw.entry)
    return name.is_log, raw.is_copy, raw.size > 0, not name.successor, raw.serial


def origin_of(read: Sequence[RawRecord], known: Sequence[RawRecord]) -> Origin:
    """What the ledger knows of a conversation, of whose files some could be `read`."""
    return Origin(
        source=os.path.basename(read[-1].path),
        names=tuple(raw.base_name for raw in read),
        client=clients.of(read[-1].entry).name,
        is_checkpoint=read[-1].checkpoint,
        project=latest(known, "project"),
        parent=latest(known, "parent"),
        title=latest(known, "title"),
        model=latest(known, "model"),
    )


class Reading(NamedTuple):
    transcript: Transcript
    usage: Callable[[], list[Block]]
    """To be called before the draft is rendered again."""
    basis: tuple[str, ...]
    """What it was really made from, in the form of `TranscriptRecord.basis`."""
    fault: str
    """The first raw file that was missing or damaged, in words; "" if none was."""


class RenderCache:
    """A conversation in memory. While its last file only grows, only the new lines are read."""

    reader: Reader
    """There is one once it has been rendered."""
    _renderer: Renderer
    _packer: Packer

    def __init__(self, root: str, settings: Settings) -> None:
        self.previous: tuple[str, Sequence[Passage]] | None = None
        """The fingerprint and the passages of the last rendering."""
        self._root = root
        self._settings = settings
        self._read: list[RawRecord] = []
        self._found: dict[str, str] = {}  # the checksum of each file that could be opened
        self._sha = hashlib.sha256()  # of the last of them

    def unread(self, raws: list[RawRecord]) -> int:
        """The bytes that rendering these would have to read."""
        before = self._read
        has_only_grown = (
            before
            and clients.parse(before[-1].entry).is_log
            and [raw.serial for raw in before] == [raw.serial for raw in raws]
            and [raw.sha256 for raw in before[:-1]] == [raw.sha256 for raw in raws[:-1]]
            and before[-1].size <= raws[-1].size
        )
        return raws[-1].size - before[-1].size if has_only_grown else sum(r.size for r in raws)

    def render(self, plan: RenderInputs, *, with_sides: bool = False) -> Reading:
        """From whatever can be read. Raises ChroniclerError if that is nothing."""
        if not (raws := plan.readable):
            raise Unparsable("the raw copy is not valid JSON")
        if not self._read_on(raws):
            self._read_all(raws, plan.just_copied)
        if not (read := [raw for raw in raws if raw.path in self._found]):
            raise ChroniclerError(f"{raws[-1].path} is missing or cannot be read", REPAIR)
        self._read, last = raws, read[-1]
        if time.time_ns() - last.mtime_ns > _SETTLED_NS:
            self.reader.note_if_unfinished(last.size)
        if with_sides:
            self.reader.complete([f"{self._root}/{SideRecord.path_of(plan.name, '')}"])
        conversation, origin = self.reader.conversation, origin_of(read, plan.raws)
        transcript = self._renderer.render(conversation, origin)
        usage = partial(self._packer.pack, conversation, origin.model)
        faulty = [raw for raw in raws if self._found.get(raw.path) != raw.sha256]
        basis = tuple(self._found[r.path][:16] if r in faulty else str(r.lineage_id) for r in read)
        if not faulty:
            return Reading(transcript, usage, basis, "")
        problem = "is damaged" if faulty[0] in read else "is missing"
        return Reading(transcript, usage, basis, f"{faulty[0].path} {problem}")

    def _read_on(self, raws: list[RawRecord]) -> bool:
        """Read what the last file has gained, if that is all that has changed and it is sound."""
        last, start = raws[-1], self._read[-1].size if self._read else 0
        is_growth = start and self.unread(raws) == last.size - start
        self._read = []  # until this has worked
        if not is_growth or any(self._has(raw) != (raw.path in self._found) for raw in raws):
            return False
        if any(self._found.get(raw.path, raw.sha256) != raw.sha256 for raw in raws[:-1]):
            return False  # it may have been mended
        if not self._has(last):
            return False
        with open(f"{self._root}/{last.path}", "rb", _BUFFER) as file:
            if self._checksum(file, start, last) != last.sha256:
                return False
            self.reader.read_from(file, last.size)
        return True

    def _read_all(self, raws: list[RawRecord], just_copied: Collection[str]) -> None:
        client = clients.of(raws[-1].entry)
        self._renderer = Renderer(self._settings, client.speaker)
        self._packer = Packer(Filters(self._settings).safe)
        self.reader = client.reader(self._settings, self._renderer.condense)
        self._found = {}
        for raw in filter(self._has, raws):
            self._sha = hashlib.sha256()
            with open(f"{self._root}/{raw.path}", "rb", _BUFFER) as file:
                if raw.path in just_copied and raw.looks_like(os.fstat(file.fileno())):
                    self._found[raw.path] = raw.sha256
                else:
                    self._checksum(file, 0, raw)
                self.reader.begin(raw.entry)
                try:
                    self.reader.read_from(file, raw.size)
                except Unparsable:
                    if self._found[raw.path] == raw.sha256:
                        raise
                    del self._found[raw.path]

    def _checksum(self, file: BinaryIO, start: int, raw: RawRecord) -> str:
        for chunk in files.chunks(file.fileno(), start, raw.size):
            self._sha.update(chunk)
        self._found[raw.path] = self._sha.hexdigest()
        return self._found[raw.path]

    def _has(self, raw: RawRecord) -> bool:
        path = f"{self._root}/{raw.path}"
        return os.path.isfile(path) and os.access(path, os.R_OK)
