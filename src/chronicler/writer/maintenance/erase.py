"""Erase what `forget` has chosen, in a way that the next writer finishes if this one is killed.

The intent is written down first. Then the files are removed. Last, the ledger's old lines, the
derived stores and the temporary files are scrubbed, because they still hold traces of the text.

Erasing is the remedy for a full disk, so each step has to work on one.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from chronicler import codec, files
from chronicler.archive import folder, links, reserve
from chronicler.archive.folder import ERASING, SCRUBBING
from chronicler.archive.records import Reason, Removal, SideRecord, SourceRecord
from chronicler.writer.jobs import NO_SPACE
from chronicler.writer.maintenance.derived import DerivedStore
from chronicler.writer.store import Store


class Intent(msgspec.Struct):
    """All that one `forget` is to erase."""

    names: list[str]
    """The names of the conversations, whose rows are to be removed from the derived stores."""
    paths: list[str]
    """The paths within the archive of the files to remove."""
    sources: list[str]
    """The paths of the sources that those files were copied from."""
    hashes: list[str]
    """The tombstones that keep the conversations from being archived again."""


_decoder = msgspec.json.Decoder(Intent)


def erase(store: Store, derived: Sequence[DerivedStore], intent: Intent) -> list[str]:
    """Record the intent and carry it out. Return the paths that could not be removed."""
    intent.paths += _paths_left(store)
    with reserve.released(store.root, store.mask):
        _write(store, derived, intent, _save_intent)
        finish(store, derived)
    return _paths_left(store)


def finish(store: Store, derived: Sequence[DerivedStore]) -> None:
    """Finish any erasure that was begun. Every job does this first, before a name is reused."""
    if not folder.has_unfinished_forget(store.root):
        return
    with reserve.released(store.root, store.mask):
        intent = _read_intent(store)
        if intent:
            _write(store, derived, intent, _carry_out)
        path = store.private / SCRUBBING
        if path.exists():
            scrub(store, derived, os.fsdecode(path.read_bytes()).split("\0"))
            files.remove(path)


def scrub(store: Store, derived: Sequence[DerivedStore], names: list[str]) -> None:
    """Remove these conversations, and all outdated text, from the derived stores and the ledger."""
    store.sweep()
    for each in derived:
        each.erase(names)
    with _unless_full():
        store.ledger.compact(store.mask)
        return
    store.refresh()
    store.ledger.blank_outdated_lines()


def _write(
    store: Store,
    derived: Sequence[DerivedStore],
    intent: Intent,
    step: Callable[[Store, Intent], None],
) -> None:
    """Run a step that writes. While the disk is too full for it, delete what can be rebuilt."""
    for each in derived:
        with _unless_full():
            step(store, intent)
            return
        each.make_room(intent.names)
        store.refresh()
    step(store, intent)


@contextmanager
def _unless_full() -> Iterator[None]:
    """Leave the block early, and without an error, if the disk or the user's quota is full."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise


def _carry_out(store: Store, intent: Intent) -> None:
    """Remove the files. One that cannot be removed stays in the intent, and blocks nothing else."""
    if intent.hashes:
        store.tombstones.add(intent.hashes, store.mask)
    left = [path for path in intent.paths if not _remove(store, path)]
    if left == intent.paths and not intent.names:
        return
    for source in intent.sources:
        store.ledger.put(SourceRecord(path=source, reason=Reason.FORGOTTEN))
    for name in intent.names:
        side_folder = SideRecord.path_of(name, "")
        if not links.first_link(store.root, side_folder):
            store.prune(side_folder)
    store.commit()
    files.remove(store.private / "pending.jsonl")  # It names the files, even after a failure.
    _ask_for_scrub(store, intent.names)
    if left:
        _save_intent(store, Intent([], left, [], []))
    else:
        (store.private / ERASING).unlink()
        files.fsync(store.private)


def _remove(store: Store, path: str) -> bool:
    """Remove one file and its record. Return False if the file cannot be removed."""
    if links.is_behind_link(store.root, path):  # That file is not the archive's to delete.
        store.ledger.put(Removal(path))
        return True
    try:
        store.remove(path)
    except OSError as error:
        if error.errno in NO_SPACE:
            raise
        return False
    return True


def _ask_for_scrub(store: Store, names: list[str]) -> None:
    with store.create(store.private / SCRUBBING, os.O_WRONLY | os.O_APPEND) as file:
        files.write(file, b"".join(b"\0" + os.fsencode(name) for name in names))
        files.sync(file)
    files.fsync(store.private)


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
