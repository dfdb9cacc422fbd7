"""Splits text into words for search, and decides which spellings count as the same word.

FTS5 itself ignores case and the accents of Latin letters. This module handles other scripts, before
FTS5 sees the text. The regular expressions are not compiled at import, because each takes
milliseconds.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

GAP = "\x1f"
"""This separator goes around each character of a script without spaces, to make it an FTS5 word."""

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
# Search ignores these marks: accents, Hebrew points, Arabic vowels and the Arabic tatweel stroke.
_MARKS = (
    "\u0300-\u036f\u0483-\u0487\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640"
    "\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"
)
# These ranges of code points cover Greek, Cyrillic, Hebrew and Arabic.
_ACCENTED = (0x300, 0x6FF), (0x1F00, 0x1FFF), (0xFB1D, 0xFB4F)
_ANY_ACCENTED = "[{}]".format("".join(f"{chr(low)}-{chr(high)}" for low, high in _ACCENTED))
_ASCII = bytes(range(128))
_PART_BOUNDARY = "(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_MAX_IDENTIFIER_LENGTH = 64  # A longer word is encoded data, whose capital letters mean nothing.


def indexed(text: str) -> str:
    """Return text as FTS5 must see it: without non-Latin accents, and with `GAP` inserted.

    Any change to the result needs a new version of the index, because stored words would not match.
    """
    if text.isascii():
        return text
    # Searching only the non-ASCII characters is much faster than searching the whole text.
    non_ascii = text.encode().translate(None, _ASCII).decode()
    if re.search(_ANY_ACCENTED, non_ascii):
        text = text.translate(_unaccented_letters())
    return spaced(text) if re.search(f"[{_UNSPACED}]", non_ascii) else text


def spaced(text: str) -> str:
    """Put `GAP` around each character of a script that has no spaces, such as Chinese or Thai."""
    return re.sub(f"[{_UNSPACED}]+", lambda run: GAP + GAP.join(run[0]) + GAP, text)


def find(text: str) -> Iterator[re.Match[str]]:
    """Yield a match for each word. Each character of a script without spaces is a word."""
    if text.isascii():
        return re.finditer("[0-9A-Za-z]+", text)
    letters = rf"[^\W_{_UNSPACED}]"
    return re.finditer(rf"{letters}+(?:[{_MARKS}]+{letters}*)*|[^\W_]", text)


def parts(word: str) -> list[str]:
    """Return the normalized parts of an identifier such as `parseHTTPHeaders`.

    The list is empty for an ordinary word.
    """
    return [normalize(part) for part in written_parts(word)]


def written_parts(word: str) -> list[str]:
    """Return the parts of an identifier as it spells them, or none for an ordinary word."""
    found = re.split(_PART_BOUNDARY, word) if len(word) <= _MAX_IDENTIFIER_LENGTH else []
    return found if len(found) > 1 else []


def is_unspaced(word: str) -> bool:
    """Return whether the word is in a script that has no spaces between words."""
    return not word.isascii() and bool(re.match(f"[{_UNSPACED}]", word))


def normalize(word: str) -> str:
    """Return a word without case or accents, so that spellings which match compare equal."""
    return word.lower() if word.isascii() else _without_accents(word.lower()).replace("ς", "σ")


def _without_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", re.sub(f"[{_MARKS}]", "", decomposed))


@cache
def _unaccented_letters() -> dict[int, str]:
    """Return a `str.translate` table that removes the accents of the letters in `_ACCENTED`."""
    table = {}
    for low, high in _ACCENTED:
        for code in range(low, high + 1):
            bare = _without_accents(chr(code))
            if bare != chr(code):
                table[code] = bare
    return table
