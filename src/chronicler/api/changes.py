"""Find the conversations that are new, changed or gone since a consumer last looked."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from chronicler.api.filters import take
from chronicler.api.list import Listing, listing
from chronicler.api.times import time_ago
from chronicler.api.view import ArchiveView
from chronicler.archive import folder, ids
from chronicler.archive.contents import Archive
from chronicler.conversation import format_time
from chronicler.files import stamp_of
from chronicler.search import index, revision
from chronicler.search.selection import Selection
from chronicler.search.summary import Summary


@dataclass(frozen=True)
class Change:
    """A change says that one conversation was added, updated or removed."""

    change: Literal["added", "updated", "removed"]
    id: str
    conversation: Listing | None = None
    """The conversation as `list` gives it, or None if it was removed."""

    @property
    def revision(self) -> str | None:
        """The revision to store for this ID. It is None if there is no transcript."""
        return self.conversation.revision if self.conversation else None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `chronicler changes` prints them."""
        fields = self.conversation.as_dict() if self.conversation else {}
        return {"change": self.change, "id": self.id} | fields


def changes(
    view: ArchiveView,
    known: Mapping[str, str | None],
    selection: Selection,
    quiet_for: str | timedelta | None,
    limit: int | None,
) -> list[Change]:
    """Return up to `limit` differences between the archive and the `known` revisions.

    Removals come first, and then the other changes from oldest to newest. `selection` and
    `quiet_for` only hold back additions and updates: they never make a conversation look removed.
    """
    quiet_since = None if quiet_for is None else time_ago("--quiet-for", quiet_for)

    def query(db: sqlite3.Connection) -> tuple[dict[str, Summary], set[str]]:
        selected = {each.id: each for each in reversed(index.summaries(db, selection))}
        missing = known.keys() - selected.keys()
        if missing:
            missing -= {each.id for each in index.summaries(db)}
        return selected, missing

    selected, missing = view.query_index(query, needs_texts=bool(selection.during))

    if missing:
        missing -= _recorded_ids(view.root)

    def all_changes() -> Iterator[Change]:
        for identifier in sorted(missing):
            yield Change("removed", identifier)
        for summary in selected.values():
            path = folder.transcript(view.root, summary.name)
            current = None if summary.skipped else revision.current(summary, path)
            is_known = summary.id in known
            # An empty revision means that the transcript is missing until a writer restores it.
            if current == "" or (is_known and known[summary.id] == current):
                continue
            conversation = listing(summary, view.root)
            if not quiet_since or _is_quiet(summary, path, quiet_since):
                yield Change("updated" if is_known else "added", summary.id, conversation)

    return take(all_changes(), limit)


def _recorded_ids(root: str) -> set[str]:
    """Return the ID that the ledger has for each conversation.

    The index alone cannot prove a removal. It lacks a conversation for a moment while that is being
    renamed or repaired, and for longer if the writer is killed at that point.
    """
    archive = Archive(root)
    archive.refresh()
    ledger = archive.ledger
    found = set()
    for name in ledger.conversations:
        printed = ledger.transcript(name).ids
        found.add(printed[0] if printed else ids.for_name(name))
    return found


def _is_quiet(summary: Summary, path: str, since: datetime) -> bool:
    """Return True if nothing was said in a conversation after the time `since`.

    A transcript is written just before its summary. So if the summary does not describe the file at
    `path`, that file may have a newer turn, and its mtime has to be old enough too. The mtime also
    stands in for a time in the future, which only a wrong clock can have recorded.
    """
    is_recent = summary.updated > format_time(since)
    if is_recent and summary.updated <= format_time(datetime.now(UTC)):
        return False
    try:
        is_described = not is_recent and summary.stamp == stamp_of(path)
        return is_described or os.path.getmtime(path) <= since.timestamp()
    except OSError:
        return True
