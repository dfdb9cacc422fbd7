"""Repair the faults that `reader/checks.py` has found, as far as the sources allow."""

import hashlib
import os
from collections.abc import Sequence

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, links
from chronicler.archive.records import (
    RawRecord,
    Removal,
    SideRecord,
    SourceRecord,
)
from chronicler.reader import checks, raw_files
from chronicler.reader.checks import Fault
from chronicler.reader.render import RenderInputs
from chronicler.settings import Settings
from chronicler.writer.identity import adopt, conversations, raw_copies
from chronicler.writer.store import Store


def repair(store: Store, settings: Settings, faults: Sequence[Fault]) -> list[str]:
    """Copy again what a source still has, and mark the rest as outdated. Use it under the lock.

    Returns the sources that no longer have the recorded bytes. The caller must sync those.
    """
    changed = []
    for fault in faults:
        if fault.path == checks.INDEX:
            store.index.discard()
        else:
            changed += _repair_file(store, settings, fault.path)
    for path in raw_files.undescribed(store, raw_files.archived_files(store.root)):
        adopt.adopt(store, settings, path)
    names = sorted({fault.conversation for fault in faults} - {""})
    for name in names:
        _accept_if_harmless(store, settings, name)
    for source in changed:
        store.ledger.put(replace(source, stamp=""))
    _mark_outdated(store, names)
    return [source.path for source in changed]


def _repair_file(store: Store, settings: Settings, path: str) -> list[SourceRecord]:
    """Copy a damaged raw file or side file again. If no source can supply it, return them all."""
    record = store.ledger.file(path)
    if not record or links.first_link(store.root, path):
        return []
    if checks.check_file(store, settings, path) in ("", checks.LONGER):
        return []
    entry = record.entry if isinstance(record, RawRecord) else record.path
    sources = [each for each in store.ledger.sources_by_entry[entry] if os.path.isfile(each.path)]
    for source in sources:
        if _copy_again(store, settings, source.path, record):
            return []
    return sources


def _mark_outdated(store: Store, names: Sequence[str]) -> None:
    """Take these conversations out of the index, so that the next pass renders them again."""
    conversations = store.ledger.conversations
    # A damaged file may have been put back from a backup since the index noted its error.
    summaries = filter(None, map(store.index.get, conversations))
    outdated = [*names, *(summary.name for summary in summaries if summary.error)]
    store.index.write([], outdated, len(conversations))
    if outdated:
        store.index.mark_incomplete()


def _copy_again(
    store: Store, settings: Settings, source: str, record: RawRecord | SideRecord
) -> bool:
    """Put an archived file back, if the source still starts with exactly the recorded bytes."""
    staged = store.temporary()
    sha = hashlib.sha256()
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
    missing, resized = _missing_and_resized(store, inputs.raws)
    if not missing and not resized:
        return
    as_they_are = []
    for raw in inputs.raws:
        if raw in missing:
            continue
        found = _examine_resized(store, settings, raw, inputs) if raw in resized else raw
        if not found:
            return
        as_they_are.append(found)
    if not _gives_the_transcript(store, settings, inputs._replace(raws=tuple(as_they_are))):
        return
    for raw in resized:
        adopt.adopt(store, settings, raw.path)
    for raw in missing:
        store.ledger.put(Removal(raw.path))


def _missing_and_resized(
    store: Store, raws: Sequence[RawRecord]
) -> tuple[list[RawRecord], list[RawRecord]]:
    """Return the versions that have gone, and the raw files whose size is not the recorded one."""
    missing = []
    resized = []
    for raw in raws:
        size = files.stamp_of(store.path(raw)).partition(":")[0]
        if not size and not raw.is_copy:
            missing.append(raw)
        elif size and int(size) != raw.size:
            resized.append(raw)
    return missing, resized


def _examine_resized(
    store: Store, settings: Settings, raw: RawRecord, inputs: RenderInputs
) -> RawRecord | None:
    """Return a record of a raw file as it is now, or None if it cannot be accepted."""
    found = raw_files.examine(store, settings, raw.path, even_broken=False)
    # A transcript that was itself made from a damaged file proves nothing about that file.
    if found and found.sha256[:16] in inputs.transcript.basis:
        return None
    return found


def _gives_the_transcript(store: Store, settings: Settings, inputs: RenderInputs) -> bool:
    if not inputs.readable or not os.path.isfile(folder.transcript(store.root, inputs.name)):
        return False
    return not checks.check_transcript(store, settings, inputs)
