"""Build an index in memory, for when the archive's disk has no room for the real one."""

import sqlite3
from contextlib import closing, suppress

from chronicler import files
from chronicler.archive import ids
from chronicler.archive.contents import Archive
from chronicler.reader.render import RenderInputs
from chronicler.reader.summaries import index_update
from chronicler.search import index, index_rows, words
from chronicler.search.index_rows import Update
from chronicler.search.summary import Summary
from chronicler.settings import Settings
from chronicler.transcript.render import recipe

_MOST_BYTES_FOR_TEXTS = 50_000_000


class StandIn:
    """An index in memory of an archive as it is now. Building it writes no file."""

    def __init__(self, settings: Settings) -> None:
        archive = Archive(settings.archive)
        self._ledger_path = str(archive.private / "ledger.jsonl")
        self._ledger_stamp = files.stamp_of(self._ledger_path)
        archive.refresh()
        ledger = archive.ledger
        wanted = recipe(settings)
        conversations = [RenderInputs.of(name, ledger, wanted) for name in ledger.conversations]
        self.has_texts = sum(each.size for each in conversations) <= _MOST_BYTES_FOR_TEXTS
        """False if the archive is so large that only its summaries are held."""
        self.db = index.in_memory()
        self.db.create_function("indexed", 1, words.indexed)
        stored = {} if self.has_texts else _stored_summaries(settings.archive)
        for inputs in conversations:
            summary = stored.get(inputs.name)
            if summary and summary.fingerprint == inputs.fingerprint:
                update = Update(summary, [])
            else:
                update = _rendered(inputs, settings)
            index_rows.put(self.db, [update if self.has_texts else Update(update.summary, [])])
        self.db.commit()

    @property
    def is_current(self) -> bool:
        """True if the archive has not changed since this index was built."""
        return files.stamp_of(self._ledger_path) == self._ledger_stamp


def _rendered(inputs: RenderInputs, settings: Settings) -> Update:
    update = index_update(inputs, settings)
    update.summary.ids = inputs.transcript.ids or (ids.for_name(inputs.name),)
    return update


def _stored_summaries(root: str) -> dict[str, Summary]:
    """Return what an outdated index on the disk still has, which saves rendering it again."""
    with (
        suppress(sqlite3.Error, ValueError, TypeError),
        closing(index.reader(index.location(root), frozen=True)) as db,
    ):
        if index.version(db) == index.VERSION:
            return {summary.name: summary for summary in index.summaries(db)}
    return {}
