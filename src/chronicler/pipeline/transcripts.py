"""The files in md/, which other programs read and other people may add to."""

import os
from collections.abc import Sequence

from chronicler import files
from chronicler.transcript.render import is_transcript

_PARTS_A_WRITE = 256


def is_foreign(path: str) -> bool:
    """Whether there is a file here that we did not write."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return not is_transcript(file.read(1 << 16))


def holds(path: str, parts: Sequence[bytes]) -> bool:
    """Whether the file is exactly these parts."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) != sum(map(len, parts)):
            return False
        with open(path, "rb") as file:
            return all(file.read(len(part)) == part for part in parts)
    except OSError:
        return False


def write(path: str, parts: Sequence[bytes]) -> None:
    try:
        with files.opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
            for start in range(0, len(parts), _PARTS_A_WRITE):
                files.write(file, b"".join(parts[start : start + _PARTS_A_WRITE]))
    except OSError:
        files.discard(path)
        raise
