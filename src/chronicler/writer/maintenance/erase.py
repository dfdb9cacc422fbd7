"""Erase what `forget` has chosen, in a way that the next writer finishes if this one is killed.

The intent is written down first. Then the files are removed. Last, the ledger's old lines, the
index and the temporary files are scrubbed, because they still hold traces of the conversations.

Erasing is the remedy for a full disk, so each step has to work on one.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec

from chronicler import codec, files
from chronicler.archive import folder, links, reserve
from chronicler.archive.folder import ERASING, SCRUBBING
from chronicler.archive.records import Reason, Removal, SideRecord, SourceRecord
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.writer.jobs import NO_SPACE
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
    intent.paths += _paths_left(store)
    with reserve.released(store.root, store.mask):
        _write(store, intent, partial(_save_intent, store, intent))
        finish(store)
    return _paths_left(store)


def finish(store: Store) -> None:
    """Finish any erasure that was begun. Every job does this first, before a name is reused."""
    if not folder.has_unfinished_forget(store.root):
        return
    with reserve.released(store.root, store.mask):
        if intent := _read_intent(store):
            _write(store, intent, partial(_remove_files, store, intent))
        if (path := store.private / SCRUBBING).exists():
            scrub(store, os.fsdecode(path.read_bytes()).split("\0"))
            files.remove(path)


def _write(store: Store, intent: Intent, step: Callable[[], None]) -> None:
    """Run a step that writes. While the disk is too full for it, delete what can be rebuilt.

    The transcripts that are to be erased go first, and the index only if that is not enough.
    """

    def remove_transcripts() -> None:
        for name in intent.names:
            files.discard(folder.transcript(store.root, name))

    for make_room in (remove_transcripts, store.index.discard):
        with _unless_full():
            step()
            return
        make_room()
        store.refresh()
    step()


@contextmanager
def _unless_full() -> Iterator[None]:
    """Leave the block early, and without an error, if the disk or the user's quota is full."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise


def _remove_files(store: Store, intent: Intent) -> None:
    """Remove the files. One that cannot be removed stays in the intent, and blocks nothing else."""
    if intent.hashes:
        store.tombstones.add(intent.hashes, store.mask)
    left = []
    for path in intent.paths:
        if links.is_behind_link(store.root, path):  # That file is not the archive's to delete.
            store.ledger.put(Removal(path))
            continue
        try:
            store.remove(path)
        except OSError as error:
            if error.errno in NO_SPACE:
                raise
            left.append(path)
    if left == intent.paths and not intent.names:
        return
    for source in intent.sources:
        store.ledger.put(SourceRecord(path=source, reason=Reason.FORGOTTEN))
    for name in intent.names:
        if not links.first_link(store.root, SideRecord.path_of(name, "")):
            store.prune(SideRecord.path_of(name, ""))
    store.commit()
    files.remove(store.private / "pending.jsonl")  # It names the files, even after a failure.
    with store.create(store.private / SCRUBBING, os.O_WRONLY | os.O_APPEND) as file:
        files.write(file, b"".join(b"\0" + os.fsencode(name) for name in intent.names))
        files.sync(file)
    files.fsync(store.private)
    if left:
        _save_intent(store, Intent([], left, [], []))
    else:
        (store.private / ERASING).unlink()
        files.fsync(store.private)


def scrub(store: Store, names: list[str]) -> None:
    """Remove these conversations from the index, and all outdated text from it and the ledger."""
    store.sweep()
    is_complete = not any(name in store.ledger.conversations for name in names)  # A reused tag.
    try:
        store.index.erase(names, is_complete=is_complete)
        store.index.scrub()
    except OSError as error:
        store.index.discard()  # This erases the text just as well. If it fails too, so do we.
        remedy = "The index was deleted instead. It is rebuilt when the disk has room for it."
        log.warning("index.discarded", error=explain(error), remedy=remedy)
    with _unless_full():
        store.ledger.compact(store.mask)
        return
    store.refresh()
    store.ledger.blank_outdated_lines()


def _save_intent(store: Store, intent: Intent) -> None:
    files.replace(store.private / ERASING, codec.dumps(intent), store.mask)


def _paths_left(store: Store) -> list[str]:
    """Return the paths that an earlier erasure has yet to remove."""
    intent = _read_intent(store)
    return intent.paths if intent else []


def _read_intent(store: Store) -> Intent | None:
    try:
        intent: Intent = codec.loads((store.private / ERASING).read_bytes(), _decoder)
    except FileNotFoundError:
        return None
    except ValueError:
        files.discard(store.private / ERASING)
        return None
    return intent
