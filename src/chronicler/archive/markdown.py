"""Changes to the files in md/ and versions/md/. All of them are made under the archive's lock."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import Removal, TranscriptRecord

ASIDE = "versions/md"
_FURTHER = re.compile(r"([0-9a-f]{8})\.[0-9a-f]{8}\.md")


def set_aside(root: str, name: str, owner: str) -> str:
    """Move a transcript, durably, to where the conversation `owner` keeps its earlier ones."""
    os.makedirs(f"{root}/{ASIDE}", exist_ok=True)
    path = folder.transcript(root, name)
    kept = _free_path(root, owner)
    files.fsync(path)  # someone else may have written it
    os.rename(path, kept)
    for parent in (ASIDE, "versions", ""):
        files.fsync(f"{root}/{parent}")
    return kept


def asides(root: str, names: Collection[str]) -> Iterator[str]:
    """The paths, within the archive, of what was set aside for these conversations."""
    hashes, firsts = set(map(files.short_hash, names)), {f"{name}.md" for name in names}
    with suppress(FileNotFoundError):
        for file in os.listdir(f"{root}/{ASIDE}"):
            if file in firsts or ((further := _FURTHER.fullmatch(file)) and further[1] in hashes):
                yield f"{ASIDE}/{file}"


def hand_asides_over(root: str, name: str, heir: str) -> None:
    for path in (paths := list(asides(root, [name]))):
        os.rename(f"{root}/{path}", _free_path(root, heir))
    if paths:
        files.fsync(f"{root}/{ASIDE}")


def rename(root: str, published: TranscriptRecord, name: str) -> list[TranscriptRecord | Removal]:
    """Give a conversation's Markdown another name. Returns the changes to the ledger."""
    path, target = (folder.transcript(root, each) for each in (published.name, name))
    # If the new name has a transcript, this was done before, and the ledger has lost it.
    if not os.path.lexists(target):
        hand_asides_over(root, published.name, name)
        if os.path.lexists(path):
            is_as_left = files.stamp_of(path) == published.stamp
            os.rename(path, target)
            files.fsync(f"{root}/md")
            published = replace(published, stamp=files.stamp_of(target) if is_as_left else "")
    ids = tuple(identifier for identifier in published.ids if identifier != published.name)
    return [
        Removal(published.path),
        replace(published, path=TranscriptRecord.path_of(name), ids=ids),
    ]


def _free_path(root: str, owner: str) -> str:
    path = f"{root}/{ASIDE}/{owner}.md"
    while os.path.lexists(path):
        path = f"{root}/{ASIDE}/{files.short_hash(owner)}.{os.urandom(4).hex()}.md"
    return path
