"""Find an exact text in a client's file, however the client has escaped it or split it up."""

import json
import re
import string
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from chronicler import files
from chronicler.clients import database, wal

_DEPTH = 4
"""A text is found if it was escaped at most this many times, as it is by JSON inside JSON."""
_ESCAPE = re.compile(
    # Besides the escapes of JSON, Gemini CLI escapes each backtick in the report of a `!` command.
    rb'(\\(?:["\\/bfnrt`]'
    rb"|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"  # This matches a surrogate pair.
    rb"|u(?i:(?!d[89ab])[0-9a-f]{4})))"
)
_LONGEST_ESCAPE = len(rb"\ud83d\ude00")
_PADDING = b"\xff" * _LONGEST_ESCAPE * (_DEPTH + 1)
"""These bytes occur in no UTF-8 text. They push the end of a stream through every depth."""


def file_holds(path: str, text: bytes) -> bool:
    """Return True if a file holds this UTF-8 text. Raise OSError if the file cannot be read."""
    with files.opened(path) as file:
        may_hold = _may_hold(files.chunks(file, 0, sys.maxsize), text)
        if may_hold and stream_holds(files.chunks(file, 0, sys.maxsize), text):
            return True
    values = (value for value in database.split_values(path) if _may_hold([value], text))
    split = chain(map(_in_chunks, values), wal.split_rows(path))
    return any(stream_holds(pieces, text) for pieces in split)


def _may_hold(chunks: Iterable[bytes], text: bytes) -> bool:
    """Rule out most data in one quick pass, as undoing their escapes takes many times as long."""
    word, escape = _clues(text)
    overlap = b""
    for chunk in chunks:
        window = overlap + chunk
        if word in window or escape.search(window):
            return True
        overlap = window[-len(word) - _LONGEST_ESCAPE :]
    return False


@lru_cache(1)
def _clues(text: bytes) -> tuple[bytes, re.Pattern[bytes]]:
    """Return the text's longest word, and a pattern for the escapes that could disguise it.

    Only an escape by number can stand for a letter, or for a part of another such escape.
    """
    word = max(re.findall(r"[\w-]+", text.decode(errors="replace")), key=len, default="")
    characters = set(word + "\\u" + string.hexdigits)
    numbers = "|".join(each.encode("utf-16-be")[:2].hex() for each in characters)
    return word.encode(), re.compile(rf"\\u(?i:{numbers})".encode())


def stream_holds(chunks: Iterable[bytes], text: bytes) -> bool:
    """Return True if the joined chunks hold the text, either as it is or with escapes."""
    overlaps = [b""] * (_DEPTH + 1)
    unfinished = [b""] * _DEPTH
    for chunk in chain(chunks, [_PADDING]):
        for depth in range(_DEPTH + 1):
            window = overlaps[depth] + chunk
            if text in window:
                return True
            overlaps[depth] = window[-len(text) :]
            if depth < _DEPTH:
                chunk, unfinished[depth] = _unescape(unfinished[depth] + chunk)
    return False


def _unescape(data: bytes) -> tuple[bytes, bytes]:
    """Undo one level of escapes. The last bytes are returned apart, as they may begin an escape."""
    parts = _ESCAPE.split(data) if b"\\" in data else [data]
    parts[1::2] = map(_character, parts[1::2])
    unfinished = parts[-1][-_LONGEST_ESCAPE:]
    parts[-1] = parts[-1][:-_LONGEST_ESCAPE]
    return b"".join(parts), unfinished


@lru_cache(1 << 14)
def _character(escape: bytes) -> bytes:
    """Return the UTF-8 bytes of the character that an escape stands for."""
    character: str = "`" if escape == b"\\`" else json.loads(b'"%s"' % escape)
    return character.encode(errors="surrogatepass")


def _in_chunks(value: bytes) -> Iterable[bytes]:
    return (value[start : start + files.CHUNK] for start in range(0, len(value), files.CHUNK))
