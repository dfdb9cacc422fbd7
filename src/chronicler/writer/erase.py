"""Erase what `forget` has chosen, in a way that the next writer finishes if this one is killed.

The intent is written down first. Then the files are removed. Last, the ledger's old lines, the
index and the temporary files are scrubbed, because they still hold traces of the conversations.
"""

import os

import msgspec

from chronicler import codec, files
from chronicler.archive.folder import ERASING, SCRUBBING
from chronicler.archive.records import Reason, SideRecord, SourceRecord
from chronicler.writer.store import Store


class Intent(msgspec.Struct):
    """All that one `forget` is to erase."""

    names: list[str]
    """The names of the conversations, whose rows are to be removed from the index."""
    paths: list[str]
    """The paths within the archive of the files to remove."""
    sources: list[str]
    """The paths of the sources that those files were copied from."""
    hashes: list[str]
    """The tombstones that keep the conversations from being archived again."""


_decoder = msgspec.json.Decoder(Intent)


def erase(store: Store, intent: Intent) -> list[str]:
    """Record the intent and carry it out. Return the paths that could not be removed."""
    intent.paths += earlier.paths if (earlier := _read_intent(store)) else []
    files.replace(store.private / ERASING, codec.dumps(intent), store.mask)
    finish(store)
    return left.paths if (left := _read_intent(store)) else []


def finish(store: Store) -> None:
    """Finish any erasure that was begun. Every job does this first, before a name is reused."""
    if intent := _read_intent(store):
        _remove_files(store, intent)
    if (path := store.private / SCRUBBING).exists():
        scrub(store, os.fsdecode(path.read_bytes()).split("\0"))
        files.remove(path)


def _remove_files(store: Store, intent: Intent) -> None:
    """Remove the files. One that cannot be removed stays in the intent, and blocks nothing else."""
    if intent.hashes:
        store.tombstones.add(intent.hashes, store.mask)
    left = []
    for path in intent.paths:
        try:
            store.remove(path)
        except OSError:
            left.append(path)
    if left == intent.paths and not intent.names:
        return
    for source in intent.sources:
        store.ledger.put(SourceRecord(path=source, reason=Reason.FORGOTTEN))
    for name in intent.names:
        store.prune(SideRecord.path_of(name, ""))
    store.commit()
    files.remove(store.private / "pending.jsonl")  # It names the files, even after a failure.
    with store.create(store.private / SCRUBBING, os.O_WRONLY | os.O_APPEND) as file:
        files.write(file, b"".join(b"\0" + os.fsencode(name) for name in intent.names))
        files.sync(file)
    files.fsync(store.private)
    if left:
        files.replace(store.private / ERASING, codec.dumps(Intent([], left, [], [])), store.mask)
    else:
        (store.private / ERASING).unlink()
        files.fsync(store.private)


def scrub(store: Store, names: list[str]) -> None:
    """Remove these conversations from the index, and all outdated text from it and the ledger."""
    store.ledger.compact(store.mask)
    store.sweep()
    try:
        store.index.write([], names, len(store.ledger.conversations))
        if any(name in store.ledger.conversations for name in names):  # A tag was saved anew.
            store.index.mark_incomplete()
        store.index.scrub()
    except OSError:
        store.index.discard()


def _read_intent(store: Store) -> Intent | None:
    try:
        intent: Intent = codec.loads((store.private / ERASING).read_bytes(), _decoder)
    except FileNotFoundError:
        return None
    except ValueError:
        files.discard(store.private / ERASING)
        return None
    return intent
