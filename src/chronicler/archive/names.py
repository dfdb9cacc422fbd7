"""Generate names for raw copies, versions and transcripts. The caller takes the first free one."""

import itertools
import os
from collections.abc import Iterator

from chronicler.files import short_hash

_MAX_BYTES = 255


def for_entry(stem: str, extension: str, label: str, source: str) -> Iterator[str]:
    """Yield names for a raw copy: the source's own, then with a label, then with a hash too."""
    yield stem + extension
    if _fits(f"{label}_{stem}{extension}"):
        yield f"{label}_{stem}{extension}"
    for attempt in itertools.count():
        yield _cut(f"{label}_{stem}", f"-{short_hash(source + '/' * attempt)}{extension}")


def for_version(stem: str, extension: str, sha256: str) -> Iterator[str]:
    """Yield paths in `versions/` that hold the start of the version's checksum."""
    yield "versions/" + _cut(stem, f".{sha256[:8]}{extension}")
    for attempt in itertools.count():
        yield "versions/" + _cut(stem, f".{sha256[:8]}{attempt:x}{extension}")


def for_transcript(stem: str, extension: str) -> Iterator[str]:
    """Yield names for a conversation, which are the names of its transcript without `.md`."""
    for name in (stem, stem + extension):
        if name.strip(".") and _fits(f"{name}.md"):
            yield name
    for attempt in itertools.count():
        yield _cut(stem, f"-{short_hash(stem + extension + '/' * attempt)}.md").removesuffix(".md")


def _fits(name: str) -> bool:
    return len(os.fsencode(name)) <= _MAX_BYTES


def _cut(stem: str, ending: str) -> str:
    """Join a stem and an ending, and shorten them until the name fits on any file system."""
    ending = ending if len(os.fsencode(ending)) < 128 else ending[:32]
    while not _fits(stem + ending):
        stem = stem[:-1]
    return stem + ending
