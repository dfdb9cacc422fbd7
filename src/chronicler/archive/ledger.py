"""The ledger, which records what the archive holds and where each file came from.

It is a file with one JSON object on each line. A line replaces any earlier line for the same path.
Processes share the file by appending to it under the archive's lock and reading what others have
appended. It may be read without the lock, but it may then be one job behind the files.
"""

import os
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from chronicler import codec, files
from chronicler.archive.records import (
    RawRecord,
    Record,
    Removal,
    SideRecord,
    SourceRecord,
    TranscriptRecord,
)

_Member = TypeVar("_Member", RawRecord, SideRecord, SourceRecord, TranscriptRecord)
_decoder = msgspec.json.Decoder(Record)
_CRC = b',"crc":"%08x"}'
_CRC_LENGTH = len(_CRC % 0)


class Groups(Generic[_Member]):
    """An index of records by a key that several of them may share."""

    def __init__(self, key: Callable[[_Member], str]) -> None:
        self.key: Callable[[_Member], str] = key
        self._members: dict[str, dict[str, _Member]] = {}

    def __getitem__(self, key: str) -> list[_Member]:
        return list(self._members.get(key, {}).values())

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._members))

    def swap(self, old: _Member | None, new: _Member | None) -> None:
        """Replace the record `old` with `new`. Either may be None, to add or remove a record."""
        if new:
            self._members.setdefault(self.key(new), {})[new.path] = new
        if old and not (new and self.key(new) == self.key(old)):
            key = self.key(old)
            del self._members[key][old.path]
            if not self._members[key]:
                del self._members[key]


class Ledger:
    """The current records in memory, with indexes. `put` changes one, and `commit` saves it."""

    def __init__(self, path: Path) -> None:
        self.raws: dict[str, RawRecord] = {}
        self.sources: dict[str, SourceRecord] = {}
        self.sides: dict[str, SideRecord] = {}
        self.transcripts: dict[str, TranscriptRecord] = {}
        """The record of each conversation's transcript and IDs, by the conversation's name."""
        self.ids: dict[str, str] = {}
        """The name of the conversation that each ID was given to."""
        self._raw_groups: list[Groups[RawRecord]] = []
        self.entries = self.group_raws(lambda raw: raw.entry)
        self.conversations = self.group_raws(lambda raw: raw.conversation)
        self.sides_by_conversation: Groups[SideRecord] = Groups(lambda side: side.conversation)
        self.sources_by_entry: Groups[SourceRecord] = Groups(lambda source: source.entry)
        self._path = path
        self._header = b""  # The first line, whose random ID tells one ledger file from the next.
        self._offset = 0  # The file has been read up to this byte.
        self._unwritten: list[Record] = []
        self._lines = 0
        self._serial = 0

    def group_raws(self, key: Callable[[RawRecord], str]) -> Groups[RawRecord]:
        """Return a new index of the raw records. Call this before the first `refresh`."""
        self._raw_groups.append(Groups(key))
        return self._raw_groups[-1]

    def next_serial(self) -> int:
        """Return a number that is larger than every `RawRecord.serial` so far."""
        self._serial = max(self._serial + 1, time.time_ns() // 1000)
        return self._serial

    def transcript(self, name: str) -> TranscriptRecord:
        """Return the record of a conversation's transcript, or a blank one if there is none."""
        return self.transcripts.get(name) or TranscriptRecord(path=TranscriptRecord.path_of(name))

    def source(self, path: str) -> SourceRecord:
        """Return the record of the source at this path, or a blank one if there is none."""
        return self.sources.get(path) or SourceRecord(path=path)

    def file(self, path: str) -> RawRecord | SideRecord | None:
        """Return the record of the raw file or side file at this path in the archive."""
        return self.raws.get(path) or self.sides.get(path)

    def put(self, record: Record) -> None:
        """Add, replace or remove a record in memory. The next `commit` writes the change."""
        if self._apply(record):
            self._unwritten.append(record)

    def refresh(self) -> None:
        """Read the lines that other processes have added, or all lines of a new file."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            self.roll_back()  # Only memory has the records now, and `commit` will write them all.
            return
        with file:
            header = file.readline()
            gone: set[str] = set()
            if header != self._header or os.fstat(file.fileno()).st_size < self._offset:
                self._offset = 0
                self._lines = 0
                gone = {record.path for record in self._records()}
            file.seek(self._offset)
            for data in file:
                record = parse(data.removesuffix(b"\n"))
                if record:
                    self._apply(record)
                    gone.discard(record.path)
                if data.endswith(b"\n"):  # Otherwise a writer may be in the middle of this line.
                    self._offset += len(data)
                    self._lines += 1
        for path in gone:
            self._apply(Removal(path))
        self._header = header

    def commit(self, mask: int) -> None:
        """Write and flush the changes. If that fails, the next `refresh` undoes them in memory."""
        records = self._unwritten
        header = self._header
        if not records:
            return
        if not header.endswith(b"\n"):
            self.compact(mask)
            return
        self.roll_back()
        with files.opened(self._path, os.O_RDWR | os.O_APPEND) as file:
            is_torn = os.pread(file, 1, os.fstat(file).st_size - 1) != b"\n"
            start = b"\n" if is_torn else b""
            files.write(file, start + b"".join(map(line, records)))
            files.sync(file)
            self._offset = os.fstat(file).st_size
        self._header = header
        self._lines += len(records)

    def compact(self, mask: int) -> None:
        """Replace the file with one that has only the current records."""
        self.roll_back()
        header = codec.dumps({"type": "ledger", "id": os.urandom(8).hex()}) + b"\n"
        records = self._records()
        data = header + b"".join(map(line, records))
        files.replace(self._path, data, mask)
        self._header = header
        self._offset = len(data)
        self._lines = len(records)

    def blank_outdated_lines(self) -> None:
        """Overwrite each replaced or damaged line with spaces. This needs no free disk space.

        Removals stay, because another process may have yet to read them. They hold only a path.
        """
        current = {record.path: record for record in self._records()}
        with self._path.open("rb") as lines, files.opened(self._path, os.O_WRONLY) as file:
            offset = len(lines.readline())
            for data in lines:
                text = data.removesuffix(b"\n")
                record = parse(text)
                is_current = record is not None and record == current.get(record.path)
                if text.strip() and not is_current and not isinstance(record, Removal):
                    os.pwrite(file, b" " * len(text), offset)
                offset += len(data)
            files.sync(file)

    def roll_back(self) -> None:
        """Make the next `refresh` read the whole file, which drops the unwritten changes."""
        self._unwritten = []
        self._header = b""
        self._offset = 0

    @property
    def is_mostly_outdated(self) -> bool:
        """True if most lines of the file have been replaced by later ones."""
        return self._lines > 2 * len(self._records()) + 2000

    def _records(self) -> list[Record]:
        return [
            *self.raws.values(),
            *self.sides.values(),
            *self.sources.values(),
            *self.transcripts.values(),
        ]

    def _apply(self, record: Record) -> bool:
        """Put a record in memory and in the indexes. Return True if that changed anything."""
        path = record.path
        if path.startswith("/"):
            return _swap(self.sources, path, record, SourceRecord, self.sources_by_entry)
        if SideRecord.is_side_path(path):
            return _swap(self.sides, path, record, SideRecord, self.sides_by_conversation)
        if path.startswith("md/"):
            name = TranscriptRecord(path=path).name
            for identifier in self.transcript(name).ids:
                if self.ids.get(identifier) == name:
                    del self.ids[identifier]
            self.ids.update(dict.fromkeys(getattr(record, "ids", ()), name))
            return _swap(self.transcripts, name, record, TranscriptRecord)
        self._serial = max(self._serial, getattr(record, "serial", 0))
        return _swap(self.raws, path, record, RawRecord, *self._raw_groups)


def _swap(
    records: dict[str, _Member],
    key: str,
    record: Record,
    kind: type[_Member],
    *groups: Groups[_Member],
) -> bool:
    """Store a record of this kind under `key`, or else remove the key. Return True on a change."""
    old = records.get(key)
    new = record if isinstance(record, kind) else None
    if new == old:
        return False
    for each in groups:
        each.swap(old, new)
    if new:
        records[key] = new
    else:
        del records[key]
    return True


def line(record: Record) -> bytes:
    """Encode a record as a line of the ledger, which ends in a checksum of itself."""
    start = codec.dumps(record)[:-1]
    return start + _CRC % zlib.crc32(start) + b"\n"


def parse(data: bytes) -> Record | None:
    """Decode a line that has no newline. Return None for the header and for a damaged line.

    A line without a checksum is accepted, because format 1 wrote none.
    """
    start = data[:-_CRC_LENGTH]
    end = data[-_CRC_LENGTH:]
    if end.startswith(b',"crc":"') and end != _CRC % zlib.crc32(start):
        return None
    try:
        record: Record = codec.loads(data, _decoder)
    except (ValueError, RecursionError):
        return None
    is_whole = record.path and (not isinstance(record, RawRecord) or record.conversation)
    return record if is_whole else None
