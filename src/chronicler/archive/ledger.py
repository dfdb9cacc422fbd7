"""The record of what the archive holds and where it came from: a JSON object a line.

A line replaces any earlier one for the same path. Processes share the file by appending to it and
following its tail, always under the archive's lock.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from chronicler import files
from chronicler.archive import codec


class Raw(msgspec.Struct, tag="raw", frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """A raw copy, or a version of one."""

    path: str = ""
    """Within the archive. For a copy it is the same as `entry`."""
    entry: str
    conversation: str = ""
    """The name of its transcript, without `.md`."""
    size: int = 0
    mtime_ns: int = 0
    sha256: str = ""
    serial: int = 0
    """Rises with each file that is put in place, and stays while that file only grows."""
    origin: str = ""
    """The source that it was copied from; "" if it was found in the archive."""
    state: str = "parsed"
    checkpoint: bool = False
    session: str = ""
    first_message: str = ""
    project: str = ""
    project_hash: str = ""
    parent: str = ""
    inherited: bool = False
    """Its transcript's name was in use by Markdown that is not ours."""

    @property
    def is_copy(self) -> bool:
        return self.path == self.entry

    @property
    def base_name(self) -> str:
        return os.path.basename(self.origin or self.entry)


class Source(msgspec.Struct, tag="source", frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """A file under .gemini, as it was when it was last dealt with."""

    path: str
    stamp: str = ""
    entry: str = ""
    sha256: str = ""
    archived_ns: int = 0
    reason: str = ""
    """Why it is not archived as it stands: a reason to skip it, "broken" or "unreadable"."""
    error: str = ""


class Gone(msgspec.Struct, tag="gone", frozen=True):
    path: str


Record = Raw | Source | Gone
_Member = TypeVar("_Member", Raw, Source)
_decoder = msgspec.json.Decoder(Record)


class Groups(Generic[_Member]):
    """Records by the value of one field."""

    def __init__(self, key: Callable[[_Member], str]) -> None:
        self._key: Callable[[_Member], str] = key
        self._members: dict[str, dict[str, _Member]] = {}

    def __getitem__(self, key: str) -> list[_Member]:
        return list(self._members.get(key, {}).values())

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def swap(self, old: _Member | None, new: _Member | None) -> None:
        if old:
            del self._members[self._key(old)][old.path]
            if not self._members[self._key(old)]:
                del self._members[self._key(old)]
        if new:
            self._members.setdefault(self._key(new), {})[new.path] = new


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: list[Record] = []
        self.reset()

    def reset(self) -> None:
        """Forget what is in memory, so that the next `refresh` reads the file afresh."""
        self.raws: dict[str, Raw] = {}
        self.sources: dict[str, Source] = {}
        self.entries: Groups[Raw] = Groups(lambda raw: raw.entry)
        self.conversations: Groups[Raw] = Groups(lambda raw: raw.conversation)
        self.sessions: Groups[Raw] = Groups(lambda raw: raw.session)
        self.base_names: Groups[Raw] = Groups(lambda raw: raw.base_name)
        self.entry_sources: Groups[Source] = Groups(lambda source: source.entry)
        self._unwritten.clear()
        self._header = b""
        self._offset = self._lines = self._serial = 0

    def next_serial(self) -> int:
        self._serial = max(self._serial + 1, time.time_ns() // 1000)
        return self._serial

    def put(self, record: Record) -> None:
        if record != (self.raws.get(record.path) or self.sources.get(record.path)):
            self._apply(record)
            self._unwritten.append(record)

    def refresh(self) -> None:
        """Take in what other processes have written."""
        try:
            with self._path.open("rb") as file:
                header = file.readline()
                if header != self._header or os.fstat(file.fileno()).st_size < self._offset:
                    self.reset()
                    self._header = header
                file.seek(self._offset)
                for line in file:
                    self._lines += 1
                    if record := parse(line):
                        self._apply(record)
                self._offset = file.tell()
        except FileNotFoundError:
            self._header = b""  # what is in memory is all that is left: write it out again

    def commit(self) -> None:
        """Put the new records on disk."""
        if not self._unwritten:
            return
        if not self._header or self._lines > 2 * (len(self.raws) + len(self.sources)) + 2000:
            self.compact()
            return
        data = b"".join(codec.encode(record) + b"\n" for record in self._unwritten)
        with files.opened(self._path, os.O_RDWR | os.O_APPEND) as file:
            if os.pread(file, 1, self._offset - 1) != b"\n":
                data = b"\n" + data  # the last writer was cut off
            files.write(file, data)
            os.fsync(file)
        self._offset += len(data)
        self._lines += len(self._unwritten)
        self._unwritten.clear()

    def compact(self) -> None:
        """Write the file anew, without the lines that later ones replaced."""
        header = json.dumps({"type": "ledger", "id": os.urandom(8).hex()}).encode() + b"\n"
        records: list[Record] = [*self.raws.values(), *self.sources.values()]
        data = header + b"".join(codec.encode(record) + b"\n" for record in records)
        files.replace(self._path, data)
        self._header, self._offset, self._lines = header, len(data), len(records)
        self._unwritten.clear()

    def _apply(self, record: Record) -> None:
        path = record.path
        if os.path.isabs(path):
            source = record if isinstance(record, Source) else None
            self.entry_sources.swap(self.sources.pop(path, None), source)
            if source:
                self.sources[path] = source
            return
        old, new = self.raws.pop(path, None), record if isinstance(record, Raw) else None
        for groups in (self.entries, self.conversations, self.sessions, self.base_names):
            groups.swap(old, new)
        if new:
            self.raws[path] = new
            self._serial = max(self._serial, new.serial)


def parse(line: bytes) -> Record | None:
    """None for the header, and for a torn line: the file that it described is adopted again."""
    try:
        record: Record = codec.decode(_decoder, line)
    except ValueError:
        return None
    return record
