"""The record of what the archive holds and where it came from: a JSON object a line.

A line replaces any earlier one for the same path. Processes share the file by appending to it and
following its tail. Change it only under the archive's lock. It may be read without, by key or from
a list of a mapping's values, but what it says is then only a hint.
"""

import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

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
_LATELY = 1 << 20  # bytes
_CRC = b',"crc":"%08x"}'
_CRC_LENGTH = len(_CRC % 0)


class Groups(Generic[_Member]):
    """Records by the value of one field."""

    def __init__(self, key: Callable[[_Member], str]) -> None:
        self.key: Callable[[_Member], str] = key
        # Most have one member, and a dict for each would be 2 MB of an idle daemon's 50.
        self._members: dict[str, _Member | dict[str, _Member]] = {}

    def __getitem__(self, key: str) -> list[_Member]:
        found = self._members.get(key, {})
        return list(found.values()) if isinstance(found, dict) else [found]

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._members))

    def swap(self, old: _Member | None, new: _Member | None) -> None:
        if new:
            found = self._members.setdefault(key := self.key(new), new)
            if isinstance(found, dict):
                found[new.path] = new
            else:
                self._members[key] = (
                    new if found.path == new.path else {found.path: found, new.path: new}
                )
        if old and not (new and self.key(new) == self.key(old)):
            if isinstance(found := self._members[key := self.key(old)], dict) and len(found) > 1:
                del found[old.path]
            else:
                del self._members[key]


class Position(NamedTuple):
    """How far one particular ledger file has been read."""

    header: bytes = b""
    offset: int = 0


class Ledger:
    def __init__(self, path: Path) -> None:
        self.raws: dict[str, RawRecord] = {}
        self.sources: dict[str, SourceRecord] = {}
        self.sides: dict[str, SideRecord] = {}
        self.published: dict[str, TranscriptRecord] = {}
        """By the conversation's name."""
        self.ids: dict[str, str] = {}
        """The name of the conversation that each ID was given to."""
        self.entries: Groups[RawRecord] = Groups(lambda raw: raw.entry)
        self.conversations: Groups[RawRecord] = Groups(lambda raw: raw.conversation)
        self.base_names: Groups[RawRecord] = Groups(lambda raw: raw.base_name)
        self.sessions: Groups[RawRecord] = Groups(lambda raw: raw.session)
        self.families: Groups[RawRecord] = Groups(lambda raw: raw.family)
        self.openings: Groups[RawRecord] = Groups(lambda raw: raw.first_message or raw.sha256)
        self.side_groups: Groups[SideRecord] = Groups(lambda side: side.conversation)
        self.entry_sources: Groups[SourceRecord] = Groups(lambda source: source.entry)
        self.position = Position()
        self._kinds: list[Mapping[str, Record]] = [
            self.raws,
            self.sides,
            self.sources,
            self.published,
        ]
        self._path = path
        self._unwritten: list[Record] = []
        self._lines = self._serial = 0

    def next_serial(self) -> int:
        self._serial = max(self._serial + 1, time.time_ns() // 1000)
        return self._serial

    def of(self, name: str) -> TranscriptRecord:
        return self.published.get(name) or TranscriptRecord(path=TranscriptRecord.path_of(name))

    def source(self, path: str) -> SourceRecord:
        return self.sources.get(path) or SourceRecord(path=path)

    def held(self, path: str) -> RawRecord | SideRecord | None:
        return self.raws.get(path) or self.sides.get(path)

    def records(self) -> list[Record]:
        return [record for kind in self._kinds for record in kind.values()]

    def put(self, record: Record) -> None:
        if self._apply(record):
            self._unwritten.append(record)

    def refresh(self) -> None:
        """Take in what other processes have written."""
        try:
            with self._path.open("rb") as file:
                header, offset = file.readline(), self.position.offset
                if header != self.position.header:
                    offset, self._lines = self._way_into(header), len(self.raws) + len(self.sources)
                if os.fstat(file.fileno()).st_size < offset or not offset:
                    offset = self._lines = 0
                file.seek(offset)
                data = file.read()
        except FileNotFoundError:
            self.position = Position()  # what is in memory is all that is left: write it out again
            return
        lines = data.split(b"\n")
        records: dict[str, Record] = {}
        if not offset:  # another file: what it does not repeat has gone
            records = {record.path: Removal(record.path) for record in self.records()}
        records.update((record.path, record) for record in map(parse, lines) if record)
        for record in records.values():
            self._apply(record)
        self._lines += len(lines) - 1
        self.position = Position(header, offset + len(data) - len(lines[-1]))

    def _way_into(self, header: bytes) -> int:
        """Where to go on reading in a file that has taken the place of ours; 0 if nowhere."""
        with suppress(ValueError, LookupError, TypeError):
            follows, since, body = codec.loads(header)["follows"]
            if follows == zlib.crc32(self.position.header) and self.position.offset >= since:
                return len(header) + int(body)
        return 0

    def rewritten(self, records: list[Record], since: Position) -> tuple[bytes, bytes]:
        """The header and the bytes of a file with just these records. Not within the lock.

        Reading it all would hold up a daemon's next copy. So those that have changed lately come
        last, and the header says where they start.
        """
        start = max(0, since.offset - _LATELY)
        with files.opened(self._path) as file:
            lines = os.pread(file, since.offset - start, start).split(b"\n")
        late: dict[str, Record] = {r.path: Removal(r.path) for r in map(parse, lines) if r}
        body = b"".join(line(record) for record in records if record.path not in late)
        late.update((record.path, record) for record in records if record.path in late)
        header = _header(follows=[zlib.crc32(since.header), start, len(body)])
        return header, header + body + b"".join(map(line, late.values()))

    def commit(self) -> None:
        """Put the new records on disk. If that fails, the next `refresh` takes them back."""
        records, header = self._unwritten, self.position.header
        if not records:
            return
        self.roll_back()
        if not header.endswith(b"\n"):
            header, records = _header(), self.records()
            data = header + b"".join(map(line, records))
            files.replace(self._path, data)
            self._lines, size = 0, len(data)
        else:
            with files.opened(self._path, os.O_RDWR | os.O_APPEND) as file:
                is_torn = os.pread(file, 1, os.fstat(file).st_size - 1) != b"\n"
                files.write(file, b"\n" * is_torn + b"".join(map(line, records)))
                files.sync(file)
                size = os.fstat(file).st_size
        self._lines += len(records)
        self.position = Position(header, size)

    def roll_back(self) -> None:
        """Have the next `refresh` read the file afresh, which drops what has not been written."""
        self._unwritten, self.position = [], Position()

    @property
    def is_mostly_outdated(self) -> bool:
        return self._lines > 2 * sum(map(len, self._kinds)) + 2000

    def switch_to(self, staged: str, header: bytes, since: Position) -> bool:
        """Go on in a file that holds the records as they were at `since`, if that is ours still."""
        if since.header != self.position.header:
            return False
        with self._path.open("rb") as old, open(staged, "ab") as new:
            old.seek(since.offset)
            new.write(old.read())
            size = new.tell()
        files.fsync(staged)
        os.replace(staged, self._path)
        files.fsync(self._path.parent)
        self._lines, self.position = len(self.records()), Position(header, size)
        return True

    def _apply(self, record: Record) -> bool:
        """Returns whether that changed anything."""
        path = record.path
        if path.startswith("/"):
            return _swap(self.sources, path, record, SourceRecord, self.entry_sources)
        if SideRecord.is_one(path):
            return _swap(self.sides, path, record, SideRecord, self.side_groups)
        if path.startswith("md/"):
            name = TranscriptRecord(path=path).name
            for identifier in self.of(name).ids:
                if self.ids.get(identifier) == name:
                    del self.ids[identifier]
            self.ids.update(dict.fromkeys(getattr(record, "ids", ()), name))
            return _swap(self.published, name, record, TranscriptRecord)
        self._serial = max(self._serial, getattr(record, "serial", 0))
        by_name = self.entries, self.conversations, self.base_names
        return _swap(
            self.raws,
            path,
            record,
            RawRecord,
            *by_name,
            self.sessions,
            self.families,
            self.openings,
        )


def _swap(
    records: dict[str, _Member],
    key: str,
    record: Record,
    kind: type[_Member],
    *groups: Groups[_Member],
) -> bool:
    old, new = records.get(key), record if isinstance(record, kind) else None
    if new == old:
        return False
    for each in groups:
        each.swap(old, new)
    if new:
        records[key] = new
    else:
        del records[key]
    return True


def _header(**more: object) -> bytes:
    return codec.dumps({"type": "ledger", "id": os.urandom(8).hex(), **more}) + b"\n"


def line(record: Record) -> bytes:
    start = codec.dumps(record)[:-1]
    return start + _CRC % zlib.crc32(start) + b"\n"


def parse(data: bytes) -> Record | None:
    """None for the header, and for a damaged line: the file that it described is adopted again."""
    start, end = data[:-_CRC_LENGTH], data[-_CRC_LENGTH:]
    if end.startswith(b',"crc":"') and end != _CRC % zlib.crc32(start):  # format 1 has none
        return None
    try:
        record: Record = codec.loads(data, _decoder)
    except (ValueError, RecursionError):
        return None
    is_whole = record.path and (not isinstance(record, RawRecord) or record.conversation)
    return record if is_whole else None
