"""The files in md/, which other programs read and other people may add to."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zlib_ng import zlib_ng

from chronicler import codec, files
from chronicler.archive.records import TranscriptRecord
from chronicler.transcript.render import is_transcript

_FIELD = re.compile(rb'(?m)^(\w+): \[?("(?:[^"\\\n]|\\.)*")')
_HEAD = 1 << 16
_STEP = 1 << 20
_MOVING = (b"updated: ", b"tokens: ", b"changed: ")


def is_foreign(path: str) -> bool:
    """Whether there is a file here that we did not write."""
    return os.path.isfile(path) and not is_transcript(_head(path))


def front_matter(path: str) -> dict[str, str]:
    """The string of each field, or its first; none unless there is a transcript of ours here."""
    fields = {}
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and is_transcript(head := _head(path)):
            for key, value in _FIELD.findall(head.partition(b"\n---\n")[0]):
                fields[key.decode()] = json.loads(value)
    return fields


def is_as_written(path: str, published: TranscriptRecord) -> bool:
    return files.stamp_of(path) == published.stamp or (
        bool(published.crc32) and files.crc32(path) == published.crc32
    )


def equals(path: str, parts: Sequence[bytes]) -> bool:
    """Whether the file is exactly these parts."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) != sum(map(len, parts)):
            return False
        with open(path, "rb") as file:
            return all(file.read(len(part)) == part for part in parts)
    except OSError:
        return False


def is_within(path: str, parts: Sequence[bytes]) -> bool:
    """Whether each line of the file, but for `_MOVING`, is in these parts, in the same order."""
    lines = (line for part in parts for line in part.splitlines(keepends=True))
    with open(path, "rb") as file:
        head = [line for line in file.readlines(1024) if not line.startswith(_MOVING)]
        return all(line in lines for line in head) and all(line in lines for line in file)


def beyond(path: str, parts: Sequence[bytes]) -> str:
    """The lines of the file's body that are not in these parts."""
    known = {line for part in parts for line in part.splitlines()}
    body = Path(path).read_bytes().partition(b"\n---\n")[2].splitlines()
    return codec.text(b"\n".join(line for line in body if line not in known), "replace").strip()


def crc32(parts: Sequence[bytes]) -> int:
    crc = 0
    for part in parts:
        crc = zlib_ng.crc32(part, crc)  # zlib's value, in a quarter of the time
    return crc


def write(path: str, parts: Sequence[bytes]) -> None:
    """The disk begins on a long one while the rest is written. It still has to be flushed."""
    try:
        with open(path, "xb", files.CHUNK) as file:
            start = end = 0
            for part in parts:
                end += file.write(part)
                if end - start >= _STEP:
                    file.flush()
                    files.begin_flush(file.fileno(), start)
                    start = end
    except OSError:
        files.discard(path)
        raise


def _head(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD)
