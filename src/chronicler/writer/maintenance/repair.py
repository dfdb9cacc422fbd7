"""Check an archive's files against the ledger, and each transcript against its raw files.

The checks hold the lock for one small batch at a time, so a daemon goes on working beside them.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, links
from chronicler.archive.records import RawRecord, Removal, SideRecord, TranscriptRecord
from chronicler.batches import in_batches
from chronicler.clients.database import is_snapshot
from chronicler.errors import ChroniclerError, explain
from chronicler.reader import raw_files, transcript_files
from chronicler.reader.render import RenderCache, RenderInputs
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer.identity import adopt, conversations, raw_copies
from chronicler.writer.maintenance import erase
from chronicler.writer.store import Store

_BATCH_BYTES, _BATCH_FILES = 4_000_000, 50
_IN_FLIGHT_NS = 5_000_000_000  # A daemon renders a source from its backlog within about this time.
_INDEX = f"{folder.PRIVATE}/index.db"
_LONGER = "is longer than the ledger says"


class Fault(NamedTuple):
    """Something that is wrong with one file of the archive."""

    path: str
    """The file's path within the archive."""
    problem: str
    """The rest of a sentence that starts with the path."""
    conversation: str = ""
    is_link: bool = False
    """True if a link has taken the place of the file or folder, which only the user can undo."""


def check_links(store: Store) -> list[Fault]:
    """Find the links that stand in for the archive's files, or for a folder of them."""
    ledger, root = store.ledger, store.root
    with _unchanging(store):
        names = set(ledger.conversations)
        paths = [*ledger.raws, *ledger.sides, *map(TranscriptRecord.path_of, names)]
    paths += [
        "md",
        "versions/md",
        SideRecord.FOLDER,
        *transcript_files.set_aside_paths(root, names),
    ]
    found = {links.first_link(root, path) for path in paths} - {""}
    return [
        Fault(link, f"is a link to {os.path.realpath(f'{root}/{link}')}", is_link=True)
        for link in sorted(found)
    ]


def check_files(store: Store, settings: Settings) -> list[Fault]:
    """Check each raw file and side file against its checksum, and find the unrecorded ones."""
    ledger, faults = store.ledger, []
    with _unchanging(store):
        present = raw_files.archived_files(store.root)
        paths = sorted({*raw_files.undescribed(store, present), *ledger.raws, *ledger.sides})
    sizes = ((path, present[path].st_size if path in present else 0) for path in paths)
    for batch in in_batches(sizes, _BATCH_BYTES, _BATCH_FILES):
        with _unchanging(store):
            for path in batch:
                if problem := _check_file(store, settings, path):
                    # No other side file than a snapshot can affect a transcript.
                    record = ledger.file(path) if is_snapshot(path) else ledger.raws.get(path)
                    faults.append(Fault(path, problem, record.conversation if record else ""))
    return faults


def check_transcripts(
    store: Store, settings: Settings, faulty: set[str], *, beside_daemon: bool
) -> list[Fault]:
    """Check the index, and the transcripts of all conversations except the `faulty` ones."""
    ledger, faults = store.ledger, []
    with _unchanging(store):
        if os.path.exists(index.location(store.root)) and store.index.is_corrupt():
            faults.append(Fault(_INDEX, "is corrupt"))
        awaited = set() if faults else _awaiting_upgrade(store, settings)
        store.index.close()
        names = sorted(set(ledger.conversations) - faulty)
        sizes = [(name, RenderInputs.of(name, ledger, "").size) for name in names]
    for batch in in_batches(sizes, _BATCH_BYTES, _BATCH_FILES):
        with _unchanging(store):
            for inputs in (RenderInputs.of(name, ledger, "") for name in batch):
                is_excused = inputs.name in awaited or (
                    beside_daemon and _is_in_flight(store, inputs)
                )
                if not is_excused and (problem := _check_transcript(store, settings, inputs)):
                    faults.append(Fault(f"md/{inputs.name}.md", problem, inputs.name))
    with _unchanging(store):
        return [*faults, *_orphans(store)]


def repair(store: Store, settings: Settings, faults: Sequence[Fault]) -> list[str]:
    """Copy again what a source still has, and mark the rest as outdated. Use it under the lock.

    Returns the sources that no longer have the recorded bytes. The caller must sync those.
    """
    ledger, changed = store.ledger, []
    for fault in faults:
        if fault.path == _INDEX:
            store.index.discard()
        record = ledger.file(fault.path)
        if not record or links.first_link(store.root, fault.path):
            continue
        if _check_file(store, settings, fault.path) in ("", _LONGER):
            continue
        entry = record.entry if isinstance(record, RawRecord) else record.path
        sources = [each for each in ledger.sources_by_entry[entry] if os.path.isfile(each.path)]
        if not any(_copy_again(store, settings, source.path, record) for source in sources):
            changed += sources
    for path in raw_files.undescribed(store, raw_files.archived_files(store.root)):
        adopt.adopt(store, settings, path)
    outdated = sorted({fault.conversation for fault in faults} - {""})
    for name in outdated:
        _accept_if_harmless(store, settings, name)
    for source in changed:
        ledger.put(replace(source, stamp=""))
    # A damaged file may have been put back from a backup since the index noted its error.
    summaries = filter(None, map(store.index.get, ledger.conversations))
    outdated += [summary.name for summary in summaries if summary.error]
    store.index.write([], outdated, len(ledger.conversations))
    if outdated:
        store.index.mark_incomplete()
    return [source.path for source in changed]


@contextmanager
def _unchanging(store: Store) -> Iterator[None]:
    """Keep writers out for the block. An archive that we cannot write is read without the lock."""
    if folder.is_writable(store.root):
        with store.locked():
            erase.finish(store)
            yield
    else:
        store.refresh()
        yield


def _check_file(store: Store, settings: Settings, path: str) -> str:
    """Return what is wrong with a raw file or side file, or "" if nothing is."""
    record, location = store.ledger.file(path), f"{store.root}/{path}"
    if os.path.islink(location):  # `check_links` reports it.
        return ""
    try:
        if not os.path.isfile(location):
            return "is missing" if record else ""
        if not record:
            is_side_file = SideRecord.is_side_path(path)
            is_ours = is_side_file or raw_files.examine(store, settings, path, even_broken=False)
            return "is not in the ledger" if is_ours else ""
        if files.sha256(location) == record.sha256:
            return ""
        if files.sha256(location, record.size) == record.sha256:
            return _LONGER
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    return "does not match its checksum"


def _check_transcript(store: Store, settings: Settings, inputs: RenderInputs) -> str:
    """Return what is wrong with a conversation's transcript, or "" if nothing is."""
    if not inputs.readable:
        return ""
    path = folder.transcript(store.root, inputs.name)
    if os.path.islink(path):  # `check_links` reports it.
        return ""
    try:
        transcript = RenderCache(store.root, settings).render(inputs).transcript
    except (ChroniclerError, OSError) as error:
        return f"cannot be made: {explain(error)}"
    if transcript.skipped:
        is_ours = transcript_files.front_matter(path)
        return f"should not exist ({transcript.skipped})" if is_ours else ""
    if not os.path.isfile(path):
        return "is missing"
    return "" if transcript_files.equals(path, transcript.parts) else "does not match its raw copy"


def _orphans(store: Store) -> Iterator[Fault]:
    """Yield a fault for each transcript that has neither a record nor a raw file."""
    ledger, root = store.ledger, store.root
    for file in sorted(os.listdir(f"{root}/md")) if os.path.isdir(f"{root}/md") else ():
        name = file.removesuffix(".md")
        if name not in ledger.conversations and name not in ledger.transcripts:
            source = transcript_files.front_matter(f"{root}/md/{file}").get("source")
            if source and not any(os.path.exists(f"{root}/{d}{source}") for d in ("", "versions/")):
                yield Fault(
                    f"md/{file}",
                    f"is all that is left of {source}: move it out of md/, or delete it",
                )


def _awaiting_upgrade(store: Store, settings: Settings) -> set[str]:
    """Return the conversations whose transcripts are as an earlier release left them.

    The first `sync` after an upgrade renders them again, so a difference until then is no fault.
    """
    with (
        suppress(sqlite3.Error),
        closing(index.reader(index.location(store.root), frozen=False)) as db,
    ):
        rows = [] if index.stored_redaction(db) else index.summaries(db)
        inputs = (RenderInputs.of(row.name, store.ledger, recipe(settings)) for row in rows)
        return {
            row.name
            for row, each in zip(rows, inputs, strict=True)
            if row.fingerprint != each.fingerprint and not row.revision
            if row.stamp == files.stamp_of(folder.transcript(store.root, row.name))
        }
    return set()


def _is_in_flight(store: Store, inputs: RenderInputs) -> bool:
    """Return True if a conversation was copied a moment ago, and its transcript is to follow."""
    copied = max((store.ledger.sources[path].archived_ns for path in inputs.sources), default=0)
    is_outdated = inputs.transcript.inputs != inputs.checksums
    return is_outdated and time.time_ns() - copied < _IN_FLIGHT_NS


def _copy_again(
    store: Store, settings: Settings, source: str, record: RawRecord | SideRecord
) -> bool:
    """Put an archived file back, if the source still starts with exactly the recorded bytes."""
    staged, sha = store.temporary(), hashlib.sha256()
    try:
        with files.opened(source) as file, store.create(staged, os.O_WRONLY) as target:
            for chunk in files.chunks(file, 0, record.size):
                sha.update(chunk)
                files.write(target, chunk)
            if sha.hexdigest() != record.sha256:
                return False
            os.utime(target, ns=(record.mtime_ns, record.mtime_ns))
            files.sync(target)
        if isinstance(record, RawRecord):
            edited = raw_copies.edited_version(store, settings, record, staged)
            if edited:
                store.keep(record, conversations.as_version(store, edited))
        store.place(staged, record)
    finally:
        files.discard(staged)
    return True


def _accept_if_harmless(store: Store, settings: Settings, name: str) -> None:
    """Accept raw files that differ from their records, if they give exactly the transcript.

    A backup that was taken beside the daemon may list a version that has been removed since, or may
    hold a raw copy from another moment than its ledger.
    """
    inputs = RenderInputs.of(name, store.ledger, "")
    sizes = {raw: files.stamp_of(store.path(raw)).partition(":")[0] for raw in inputs.raws}
    missing = [raw for raw, size in sizes.items() if not size and not raw.is_copy]
    resized = [raw for raw, size in sizes.items() if size not in ("", str(raw.size))]
    # A transcript that was itself made from a damaged file proves nothing about that file.
    damaged = {files.sha256(store.path(r))[:16] for r in resized if os.path.isfile(store.path(r))}
    if not (missing or resized) or not damaged.isdisjoint(inputs.transcript.basis):
        return
    found = {
        raw: raw_files.examine(store, settings, raw.path, even_broken=False) for raw in resized
    }
    raws = tuple(found.get(raw) or raw for raw in inputs.raws if raw not in missing)
    as_they_are = inputs._replace(raws=raws)
    if (
        as_they_are.readable
        and all(found.values())
        and os.path.isfile(folder.transcript(store.root, name))
        and not _check_transcript(store, settings, as_they_are)
    ):
        for raw in resized:
            adopt.adopt(store, settings, raw.path)
        for raw in missing:
            store.ledger.put(Removal(raw.path))
