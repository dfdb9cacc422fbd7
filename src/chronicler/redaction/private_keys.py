"""Find PEM private keys, even with a prefix on each line or without their first or last line."""

import re
from collections.abc import Iterator
from itertools import pairwise

from chronicler.redaction.spans import Span

_KIND = "private key"
_DELIMITER = re.compile(r"-----(BEGIN|END) (?:[A-Z0-9]{1,20} ){0,3}PRIVATE KEY(?: BLOCK)?-----")
_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")
_MAX_LENGTH = 20_000
_MAX_GAP = 200
"""Up to this many characters may separate two lines of a private key.

That leaves room for the prefix of a diff or of grep, a line number, or PEM headers.
"""


def find(text: str) -> Iterator[Span]:
    """Yield the span of each private key in the text."""
    if "PRIVATE KEY" not in text:
        return
    for before, after in pairwise([None, *_DELIMITER.finditer(text), None]):
        start = before.end() if before else 0
        end = after.start() if after else len(text)
        begin_line = before if before and before[1] == "BEGIN" else None
        end_line = after if after and after[1] == "END" else None
        yield from _keys_in(text[start:end], begin_line, end_line)


def _keys_in(
    body: str, begin_line: re.Match[str] | None, end_line: re.Match[str] | None
) -> Iterator[Span]:
    """Yield the keys in `body`, the text after any `begin_line` and before any `end_line`."""
    if begin_line and end_line and len(body) < _MAX_LENGTH:
        if _LINE.search(body):
            yield begin_line.start(), end_line.end(), _KIND
        return
    if begin_line:
        length = _key_length(body[:_MAX_LENGTH])
        if length:
            yield begin_line.start(), begin_line.end() + length, _KIND
    if end_line:
        backwards = body[-_MAX_LENGTH:][::-1]
        length = _key_length(backwards)
        if length:
            yield end_line.start() - length, end_line.end(), _KIND


def _key_length(text: str) -> int:
    """Return how many characters at the start of `text` belong to the lines of a private key."""
    length = 0
    for line in _LINE.finditer(text):
        if line.start() - length > _MAX_GAP:
            break
        if len(line[0]) >= 40 or not text[length : line.start()].strip("\\\n\t -+"):
            length = line.end()
    return length
