"""Build an index in memory, for an archive that is read-only or has no room for the real one."""

import os
import sqlite3
from contextlib import closing, suppress

from chronicler import files
from chronicler.archive import folder, ids
from chronicler.archive.contents import Archive
from chronicler.errors import ChroniclerError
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
        self._root = settings.archive
        self._ledger_path = _ledger_path(settings.archive)
        self._ledger_stamp = files.stamp_of(self._ledger_path)
        archive.refresh()
        ledger = archive.ledger
        wanted = recipe(settings)
        conversations = [RenderInputs.of(name, ledger, wanted) for name in ledger.conversations]
        self.has_texts = sum(each.size for each in conversations) <= _MOST_BYTES_FOR_TEXTS
        """False if the archive is so large that only its summaries are held."""
        self.db = index.in_memory()
        self.db.joins = settings.joined_projects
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

    def require_texts(self) -> None:
        """Raise ChroniclerError if the archive is too large for its texts to be held in memory."""
        if self.has_texts:
            return
        if is_read_only(self._root):
            raise ChroniclerError(
                f"{self._root} is read-only, and this command needs its index to be rebuilt",
                "Make the archive writable, or run this on a copy of it.",
            )
        raise ChroniclerError(
            f"the disk of {self._root} has no room for the index, which this command needs",
            "Free some space, for example with `chronicler forget`, and run this again.",
        )


def is_read_only(root: str) -> bool:
    return not os.access(f"{root}/{folder.PRIVATE}", os.W_OK)


def can_trust_ledger(root: str) -> bool:
    """Return False if a writer has to work on the ledger before it tells what the archive holds."""
    has_ids = folder.stored_format(root) > 1
    return has_ids and os.path.isfile(_ledger_path(root)) and not folder.has_unfinished_forget(root)


def _ledger_path(root: str) -> str:
    return f"{root}/{folder.PRIVATE}/ledger.jsonl"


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
