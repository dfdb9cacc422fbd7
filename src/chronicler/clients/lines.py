"""Read a JSON Lines log, recovering every complete record from damaged lines."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from chronicler import codec
from chronicler.clients.base import TOO_LARGE

BAD_LINE = "a line that is not valid JSON"

_decode_at = json.JSONDecoder().raw_decode
_BLANK = re.compile("[ \t\r\n\ufeff]*")
_READ_SIZE = 1 << 20
_MAX_SALVAGE_FAILURES = 200
"""The failed attempts on one line are limited, as each may read the rest of the line."""


class JsonLinesReader(ABC):
    """Reads a log record by record, and continues where it stopped when the log has grown.

    Each client subclasses this to say what its records look like. A line longer than `max_line`
    bytes is skipped. `report` is called with a description of each piece of damage.
    """

    record_start: re.Pattern[str]
    """This pattern matches the start of a record, where parsing resumes in a damaged line."""

    def __init__(self, max_line: int, report: Callable[[str], None]) -> None:
        self.offset = 0
        """The number of bytes of the log that have been consumed."""
        self.line = 1
        """The number of the line that is being read, starting at 1."""
        self._max_line = max_line
        self._report = report

    @abstractmethod
    def is_fragment(self, value: dict[str, Any]) -> bool:
        """Return True if an object found in a damaged line is only a nested part of a record.

        A tool call inside a half-written message is such a part.
        """

    def read(self, file: BinaryIO, end: int) -> Iterator[Any]:
        """Yield the JSON values from `self.offset` up to byte `end`, and advance the offset.

        An unfinished last record is left for the next call.
        """
        file.seek(self.offset)
        read_size = min(_READ_SIZE, self._max_line)
        while (remaining := end - self.offset) > 0:
            data = file.readline(read_size if remaining > read_size else remaining)
            if not data.endswith(b"\n"):
                length, has_newline = self._measure_line(file, data, remaining)
                if length - has_newline > self._max_line:
                    self._report(TOO_LARGE)
                    if not has_newline:
                        return
                    self.offset += length
                    self.line += 1
                    continue
                file.seek(self.offset)
                data = file.read(length)
                if not has_newline:
                    yield from self._read_unterminated_line(data)
                    return
            self.offset += len(data)
            try:
                value = codec.loads(data)
            except (ValueError, RecursionError):
                yield from self._salvage(data.decode(errors="replace"))
            else:
                # A line can be tens of MB, so only one is held at a time, and only in one form.
                del data
                yield value
                del value
            self.line += 1

    @staticmethod
    def _measure_line(file: BinaryIO, start: bytes, remaining: int) -> tuple[int, bool]:
        """Return a line's length in bytes and whether it ends in a newline, without storing it.

        `start` is the part of the line that has been read already. At most `remaining` bytes count.
        """
        length = len(start)
        while more := file.readline(min(_READ_SIZE, remaining - length)):
            length += len(more)
            if more.endswith(b"\n"):
                return length, True
        return length, False

    def _read_unterminated_line(self, data: bytes) -> Iterator[Any]:
        """Yield and consume the complete records at the start of a last line with no newline."""
        text = data.decode(errors="surrogateescape")
        position = 0
        while True:
            start = _skip_blank(text, position)
            if not text.startswith("{", start):
                return
            try:
                end = _decode_at(text, start)[1]
            except (ValueError, RecursionError):
                return
            record = text[position:end].encode(errors="surrogateescape")
            self.offset += len(record)
            position = end
            yield from self._salvage(record.decode(errors="replace"))

    def _salvage(self, text: str) -> Iterator[Any]:
        """Yield the complete records in a damaged line, and report the damage.

        The line may be cut short, joined to the next one or padded with zero bytes.
        """
        position = _skip_blank(text, 0)
        failures = 0
        found = 0
        while position < len(text) and failures < _MAX_SALVAGE_FAILURES:
            try:
                value, end = _decode_at(text, position)
            except (ValueError, RecursionError):
                value = None
                end = position + 1
            if isinstance(value, dict) and not (failures and self.is_fragment(value)):
                found += 1
                yield value
                position = _skip_blank(text, end)
            else:
                failures += 1
                following = self.record_start.search(text, end)
                position = following.start() if following else len(text)
        if failures:
            self._report(BAD_LINE)
        elif found > 1:
            self._report("several records on one line")


def _skip_blank(text: str, position: int) -> int:
    blank = _BLANK.match(text, position)
    return blank.end() if blank else position
