"""Adopt files that are in the archive but that the ledger does not describe.

The files are the truth. The ledger falls behind them when it is lost or restored from a backup, or
when a user copies conversations into the archive by hand.
"""

import os
from collections.abc import Collection

from msgspec.structs import replace

from chronicler.archive import folder
from chronicler.archive.records import RawRecord, SideRecord, State
from chronicler.reader import transcript_files
from chronicler.reader.raw_files import (
    VERSION_NAME,
    as_found,
    examine,
)
from chronicler.settings import Settings
from chronicler.writer.identity import conversations
from chronicler.writer.store import Store


def adopt(store: Store, settings: Settings, path: str, *, even_broken: bool = False) -> bool:
    """Record a file in the archive as it is now. Return False if it is not one of ours."""
    if SideRecord.is_side_path(path):
        return _adopt_side_file(store, path)
    raw = examine(store, settings, path, even_broken=even_broken)
    if not raw:
        return False
    known = store.ledger.raws.get(path)
    if known:
        _adopt_changed(store, raw, known)
    else:
        _adopt_new(store, raw)
    return True


def _adopt_side_file(store: Store, path: str) -> bool:
    location = f"{store.root}/{path}"
    if not os.path.isfile(location) or not os.access(location, os.R_OK):
        return False
    store.ledger.put(as_found(location, store.ledger.sides.get(path) or SideRecord(path=path)))
    return True


def _adopt_new(store: Store, raw: RawRecord) -> None:
    raw = conversations.assign(store, replace(raw, serial=store.ledger.next_serial()))
    # Only the transcript may still have what the client kept outside the file.
    fields = transcript_files.front_matter(folder.transcript(store.root, raw.conversation))
    raw = replace(raw, project=fields.get("project", ""), parent=fields.get("parent", ""))
    if raw.logical_name:
        raw = replace(raw, title=fields.get("title", ""), model=fields.get("models", ""))
    store.ledger.put(raw)


def recover_places(store: Store, paths: Collection[str]) -> None:
    """Give files that were new to the ledger what only the index may still have.

    That is the link of a worktree which has been removed, and the folders that they moved from.
    """
    raws = store.ledger.raws
    names = {raws[path].conversation for path in paths if path in raws}
    for summary in filter(None, map(store.index.get, names)):
        for path in summary.files:
            place, earlier = summary.moves.get(path, (summary.places[-1], ()))
            if place.folder and path in paths and path in raws:
                store.ledger.put(replace(raws[path].with_place(place), earlier=earlier))


def _adopt_changed(store: Store, raw: RawRecord, known: RawRecord) -> None:
    """Replace the record `known` with `raw`, which describes the same file as it is now."""
    ledger = store.ledger
    if known.checkpoint and (raw.state is State.BROKEN or raw.size == known.size):
        # The checkpoint was damaged, and not saved over with another conversation.
        raw = replace(raw, checkpoint=True, turn_hashes=known.turn_hashes)
    if raw.sha256 == known.sha256:
        ledger.put(replace(raw, state=known.state))
    else:
        ledger.put(replace(raw, lineage=ledger.next_serial(), needs_comparison=True))
    if known.is_copy:
        conversations.keep_record_of_replaced(store, known)


def claim_orphaned_transcripts(store: Store) -> None:
    """Record the transcripts of earlier saves that were adopted under another name than they had.

    The next rendering then treats each like the transcript of a conversation that has merged.
    """
    ledger = store.ledger
    for name in transcript_files.names_without_conversation(store):
        version = VERSION_NAME.fullmatch(name)
        if not version or name in ledger.transcripts:
            continue
        fields = transcript_files.front_matter(folder.transcript(store.root, name))
        source = fields.get("source", "")
        raw = ledger.raws.get(f"versions/{source}") or ledger.raws.get(source)
        if raw and raw.entry.startswith(version[1]):
            ledger.put(replace(ledger.transcript(name), basis=(str(raw.lineage_id),)))
