"""Keeps the table that leads from a part of an identifier, such as "voucher", to the indexed word.

The table is only a hint, because a row outlives its text until the index is scrubbed.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from string import ascii_lowercase, ascii_uppercase, digits

from chronicler.search import words

_KINDS = {"A": ascii_uppercase, "a": ascii_lowercase + digits, "-": "+/-_"}
_SHAPE_OF = {ord(each): ord(kind) for kind, members in _KINDS.items() for each in members}
_SHAPES = bytes(_SHAPE_OF.get(code, ord(" " if code < 128 else "-")) for code in range(256))
"""This table turns UTF-8 text into its shape, so that `x.getID` becomes `a aaaAA`."""
_MIN_BASE64_LENGTH = 60
_READABLE_PART = r"(?:[^\WA-Z\d]{3,}|[A-Z][^\WA-Z\d]{2,}|[A-Z]{3,})\d*"
_MAX_REMEMBERED = 5000
"""This many words are remembered while texts are read, so that a repeated one is split once."""


def starting_with(db: sqlite3.Connection, start: str) -> list[tuple[str, str]]:
    """Return each part that has this beginning, with a word that the part was seen in."""
    query = "SELECT part, word FROM parts WHERE part BETWEEN ? AND ?"
    return db.execute(query, [start, f"{start}\uffff"]).fetchall()


def add(db: sqlite3.Connection, texts: Iterable[str]) -> None:
    """Store the parts of the identifiers in texts that have just been indexed."""
    db.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?)", _rows(texts))


def clear(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM parts")


def _rows(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    seen: set[bytes] = set()
    for run in chain.from_iterable(map(_runs_with_inner_capitals, texts)):
        if run in seen:
            continue
        if len(seen) >= _MAX_REMEMBERED:
            seen.clear()
        seen.add(run)
        for match in words.find(run.decode()):
            for part in _readable_parts(match[0]):
                yield words.normalize(part), words.normalize(match[0])


def _runs_with_inner_capitals(text: str) -> Iterator[bytes]:
    """Yield the words and paths that may hold an identifier, and leave out base64.

    Searching the text's shape is many times faster than looking at each of its words.
    """
    data = text.encode()
    shape = data.translate(_SHAPES)
    for match in re.finditer(rb"A(?<=[Aa]A)[^ ]*", shape):
        start = shape.rfind(b" ", 0, match.start()) + 1
        end = match.end()
        length = end - start
        # In base64, about every fourth character is a capital that follows a small letter or digit.
        if length < _MIN_BASE64_LENGTH or shape.count(b"aA", start, end) < length / 7:
            yield data[start:end]


def _readable_parts(word: str) -> list[str]:
    """Return the parts that look like words, or none if they are less than half of the word."""
    if word.isupper():
        return []
    parts = words.written_parts(word)
    readable = [part for part in parts if re.fullmatch(_READABLE_PART, part)]
    return readable if 2 * sum(map(len, readable)) >= len(word) else []
