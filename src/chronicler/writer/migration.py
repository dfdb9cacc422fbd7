"""Bring an archive of an earlier format up to this one."""

import os
import sqlite3
from contextlib import closing, suppress

from chronicler import files
from chronicler.archive import folder, ids
from chronicler.archive.records import TranscriptRecord
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.writer import transcripts
from chronicler.writer.draft import RenderInputs
from chronicler.writer.store import Archive


def migrate(archive: Archive) -> None:
    """Not while a daemon of another release is running.

    It only adds records, which format 1 passes over, and then raises the format's number. So if it
    is cut short, the archive is whole and of format 1.
    """
    if folder.stored_format(archive.root) == folder.FORMAT:
        return
    archive.refresh()
    ledger, rows = archive.ledger, _rows(archive.root)
    plans = [RenderInputs.of(name, ledger, "") for name in ledger.conversations]
    turns = {plan.name: _turns(plan, rows.get(plan.name)) for plan in plans}
    given = ids.of_format_1([(p.name, p.latest("session"), turns[p.name]) for p in plans])
    records = [
        _record(archive, plan, rows.get(plan.name), given[plan.name] if turns[plan.name] else "")
        for plan in plans
    ]
    with archive.lock():
        for record in records:
            if record.name not in ledger.published:
                ledger.put(record)
        archive.commit()
        folder.mark_current(archive.root)


def _rows(root: str) -> dict[str, Summary]:
    with (
        suppress(sqlite3.Error, ValueError, TypeError),
        closing(index.reader(index.location(root), frozen=False)) as db,
    ):
        return {summary.name: summary for summary in index.summaries(db)}
    return {}


def _turns(plan: RenderInputs, row: Summary | None) -> int:
    return row.turns if row else any(raw.first_message or raw.checkpoint for raw in plan.raws)


def _record(
    archive: Archive, plan: RenderInputs, row: Summary | None, identifier: str
) -> TranscriptRecord:
    """Format 1 noted only a transcript's stamp, in the index, so only that can vouch for it."""
    path, given = folder.transcript(archive.root, plan.name), (identifier,) if identifier else ()
    if not row or not os.path.isfile(path) or transcripts.is_foreign(path):
        return TranscriptRecord(path=plan.published.path, ids=given)
    stamp = files.stamp_of(path)
    is_edited = row.stamp.split(":")[:2] != stamp.split(":")[:2]  # a copy has a new ctime
    return TranscriptRecord(
        path=plan.published.path,
        ids=given,
        stamp="" if is_edited else stamp,
        basis=tuple(str(raw.lineage_id) for raw in plan.readable),
        inputs=plan.inputs,
    )
