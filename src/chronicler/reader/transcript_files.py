"""Read the Markdown files in `md/` and `versions/md/`.

Other programs read `md/`, and users may edit a transcript or add files of their own. `parts` is
always a new transcript, as the list of byte strings that the renderer returns.
"""

import json
import os
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.contents import Archive
from chronicler.archive.records import TranscriptRecord
from chronicler.transcript.render import is_transcript
from chronicler.transcript.stored import redact_stored

_LATER_NAME = re.compile(r"([0-9a-f]{8})\.[0-9a-f]{8}\.md")
_FIELD = re.compile(rb'(?m)^(\w+): \[?("(?:[^"\\\n]|\\.)*")')
_HEAD = 1 << 16
_CHANGING_FIELDS = (b"updated: ", b"tokens: ", b"changed: ")


def is_foreign(path: str) -> bool:
    """Return True if there is a file at this path that chronicler did not write."""
    return os.path.isfile(path) and not is_transcript(_head(path))


def front_matter(path: str, patterns: Sequence[str] = ()) -> dict[str, str]:
    """Return the first string of each field of a transcript, or nothing for any other file.

    Whatever matches one of the `patterns` is redacted.
    """
    fields = {}
    with suppress(OSError, ValueError):
        head = _head(path) if os.path.isfile(path) else b""
        if is_transcript(head):
            head = redact_stored(head, patterns)
            for key, value in _FIELD.findall(head.partition(b"\n---\n")[0]):
                fields[key.decode()] = json.loads(value)
    return fields


def is_as_written(path: str, record: TranscriptRecord) -> bool:
    """Return True if nobody has edited a transcript since chronicler wrote it."""
    return files.stamp_of(path) == record.stamp or (
        bool(record.crc32) and files.crc32(path) == record.crc32
    )


def equals(path: str, parts: Sequence[bytes]) -> bool:
    """Return True if the file at `path` is exactly the new transcript, `parts`."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) != sum(map(len, parts)):
            return False
        with open(path, "rb") as file:
            return all(file.read(len(part)) == part for part in parts)
    except OSError:
        return False


def is_within(path: str, parts: Sequence[bytes]) -> bool:
    """Return True if the new transcript, `parts`, has each line of the file at `path`, in order.

    The fields of the front matter that change as a conversation grows are ignored.
    """
    lines = (line for part in parts for line in part.splitlines(keepends=True))
    with open(path, "rb") as file:
        head = [line for line in file.readlines(1024) if not line.startswith(_CHANGING_FIELDS)]
        return all(line in lines for line in head) and all(line in lines for line in file)


def text_beyond(path: str, parts: Sequence[bytes], patterns: Sequence[str]) -> str:
    """Return the body lines of the transcript at `path` that the new transcript, `parts`, lacks.

    Whatever matches one of the `patterns` is redacted.
    """
    known = {line for part in parts for line in part.splitlines()}
    body = redact_stored(Path(path).read_bytes(), patterns).partition(b"\n---\n")[2].splitlines()
    lacking = b"\n".join(line for line in body if line not in known)
    return lacking.decode(errors="replace").strip()


def crc32(parts: Sequence[bytes]) -> int:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc


def set_aside_paths(root: str, names: Collection[str]) -> Iterator[str]:
    """Yield the path within the archive of each transcript set aside for these conversations."""
    hashes = set(map(files.short_hash, names))
    firsts = {f"{name}.md" for name in names}
    with suppress(FileNotFoundError):
        for file in os.listdir(f"{root}/{folder.SET_ASIDE}"):
            later = _LATER_NAME.fullmatch(file)
            if file in firsts or (later and later[1] in hashes):
                yield f"{folder.SET_ASIDE}/{file}"


def names_in(directory: str) -> list[str]:
    """Return the names of the Markdown files in a folder, without `.md`."""
    try:
        found = sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [name.removesuffix(".md") for name in found if name.endswith(".md")]


def names_without_conversation(archive: Archive) -> list[str]:
    """Return the names of the Markdown files in `md/` that no conversation in the ledger has."""
    conversations = archive.ledger.conversations
    return [name for name in names_in(f"{archive.root}/md") if name not in conversations]


def lost_source(root: str, path: str) -> str:
    """Return the name of the raw file that an orphaned transcript was made from, or else "".

    A transcript is an orphan if that raw file has gone. A user's own file is not one, even if it is
    a copy of a transcript.
    """
    source = front_matter(path).get("source", "")
    if os.path.exists(f"{root}/{source}") or os.path.exists(f"{root}/versions/{source}"):
        return ""
    return source


def _head(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD)
