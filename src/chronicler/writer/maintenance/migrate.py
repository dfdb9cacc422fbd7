"""Bring an archive of format 1 (release 0.1.0) or 2 (0.2.0 and 0.3.0) up to the current format.

The migration only adds to the ledger, in a way that release 0.1.0 ignores, and then raises the
format's number. So an archive whose migration is cut short is whole and still of its old format.

Format 3 has new values in the ledger, which earlier releases would drop. Every ledger of format 2
is valid as it is. The first scan links its conversations to their repositories.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, ids
from chronicler.archive.records import TranscriptRecord, latest
from chronicler.reader import raw_files, transcript_files
from chronicler.reader.render import RenderInputs
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.settings import Settings
from chronicler.writer.store import Store


def migrate(store: Store, settings: Settings) -> None:
    """Add whatever an earlier format lacks. Call this under the archive's lock."""
    _add_turn_hashes(store, settings)  # Release 0.2.0 left these out when it migrated an archive.
    if store.format == folder.FORMAT:
        return
    if store.format == 1:
        _add_transcript_records(store)
    store.commit()
    store.mark_format_current()


def _add_transcript_records(store: Store) -> None:
    ledger, rows = store.ledger, _index_rows(store.root)
    conversations = [RenderInputs.of(name, ledger, "") for name in ledger.conversations]
    spoken = {each.name for each in conversations if _has_turns(each, rows.get(each.name))}
    printed = _printed_ids(conversations, spoken)
    for each in conversations:
        if each.name not in ledger.transcripts:
            record = _transcript_record(store, each, rows.get(each.name))
            ledger.put(replace(record, ids=(printed[each.name],) if each.name in spoken else ()))


def _add_turn_hashes(store: Store, settings: Settings) -> None:
    for raw in [raw for raw in store.ledger.raws.values() if raw.turn_hashes is None]:
        identity = None
        with suppress(OSError):
            identity = raw_files.identify(store.path(raw), raw, settings)
        store.ledger.put(replace(raw, turn_hashes=identity.turn_hashes if identity else ""))


def _index_rows(root: str) -> dict[str, Summary]:
    """Return the summaries in the old index by name, or none if it cannot be read."""
    with (
        suppress(sqlite3.Error, ValueError, TypeError),
        closing(index.reader(index.location(root), frozen=False)) as db,
    ):
        rows = db.execute("SELECT summary FROM conversations")
        return {each.name: each for each in (index.read_summary(data) for (data,) in rows)}
    return {}


def _has_turns(inputs: RenderInputs, row: Summary | None) -> bool:
    return bool(row.turns) if row else any(r.first_message or r.checkpoint for r in inputs.raws)


def _printed_ids(conversations: Sequence[RenderInputs], spoken: set[str]) -> dict[str, str]:
    """Return the ID that release 0.1.0 printed for each conversation. It stored none."""
    sessions = {each.name: latest(each.raws, "session") for each in conversations}
    with_prefix = Counter(session[: ids.SHORT] for session in set(sessions.values()))
    with_session = Counter(sessions[name] for name in spoken)
    return {
        name: session[: ids.SHORT]
        if session and with_prefix[session[: ids.SHORT]] == with_session[session] == 1
        else ids.for_name(name)
        for name, session in sessions.items()
    }


def _transcript_record(store: Store, inputs: RenderInputs, row: Summary | None) -> TranscriptRecord:
    """Describe a transcript. Only the stamp in the old index can show that it was not edited."""
    path = folder.transcript(store.root, inputs.name)
    if not row or not os.path.isfile(path) or transcript_files.is_foreign(path):
        return TranscriptRecord(path=inputs.transcript.path)
    stamp = files.stamp_of(path)
    is_edited = row.stamp.split(":")[:2] != stamp.split(":")[:2]  # A copied file has a new ctime.
    return TranscriptRecord(
        path=inputs.transcript.path,
        stamp="" if is_edited else stamp,
        basis=tuple(str(raw.lineage_id) for raw in inputs.readable),
        inputs=inputs.checksums,
    )
