"""List the conversations in the archive."""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.errors import UsageError
from chronicler.reader.dependants import Families
from chronicler.reader.disk import conversation_size
from chronicler.search import index, revision
from chronicler.search.selection import Selection
from chronicler.search.summary import Summary

FOR_DISPLAY = {"json": False}
"""The metadata of a dataclass field that the terminal shows and `--json` leaves out."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    """One conversation, with the fields of `list --json`. docs/commands.md explains them."""

    id: str
    name: str
    client: str
    kind: str
    session: str | None
    parent: str | None
    project: str | None
    """The folder in which the client ran last."""
    project_root: str | None
    """The path of the project, which is the main checkout of that folder's repository."""
    project_key: str
    """The project's name as `list` prints it. It is a short hash if the path is not known."""
    title: str
    started: str
    updated: str
    turns: int
    tokens: int | None
    changed: list[str]
    deleted: bool
    skipped: str | None
    transcript: str | None
    revision: str | None
    """A hash that changes exactly when the transcript does, or None if there is no transcript."""
    files: list[str]
    bytes: int
    """This is the total size of the conversation's raw files, side files and transcript."""
    folders: list[str] = field(default_factory=list, repr=False, metadata=FOR_DISPLAY)
    """Each folder in which the conversation ran, with the latest last."""
    depth: int = field(default=0, repr=False, metadata=FOR_DISPLAY)
    """The row's indentation is 0 for a session, 1 for its subagents, and so on."""

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `--json` prints them."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != FOR_DISPLAY}


def listings(
    view: ArchiveView, selection: Selection, limit: int | None = None, sort: str = "updated"
) -> list[Listing]:
    """Return the selected conversations in the order that `Chronicle.list` describes."""
    if sort not in ("updated", "size"):
        raise UsageError(f"the list cannot be sorted by {sort!r}", "Sort it by updated or by size.")
    summaries = view.query_index(
        lambda db: index.summaries(db, selection), needs_texts=bool(selection.during)
    )
    if sort == "size":
        found = [listing(each, view.root) for each in summaries]
        return sorted(found, key=lambda each: each.bytes, reverse=True)[:limit]
    rows = Families(summaries).nested()[:limit]
    return [listing(each, view.root, depth) for each, depth in rows]


def listing(summary: Summary, root: str, depth: int = 0) -> Listing:
    """Return the listing for a summary from the index of the archive at `root`."""
    path = None if summary.skipped else folder.transcript(root, summary.name)
    return Listing(
        id=summary.id,
        name=summary.name,
        client=summary.client,
        kind=summary.kind,
        session=summary.session or None,
        parent=summary.parent or None,
        project=summary.project or None,
        project_root=summary.project_root or None,
        project_key=summary.project_label,
        title=summary.title,
        started=summary.started,
        updated=summary.updated,
        turns=summary.turns,
        tokens=summary.tokens,
        changed=list(summary.changed),
        deleted=summary.is_deleted,
        skipped=summary.skipped.value or None,
        transcript=path,
        revision=(path and revision.current(summary, path)) or None,
        files=[f"{root}/{path}" for path in summary.files],
        bytes=conversation_size(root, summary),
        folders=list(dict.fromkeys(place.folder for place in summary.places if place.folder)),
        depth=depth,
    )


def completions(view: ArchiveView, start: str) -> list[Listing]:
    """Return the conversations whose ID starts with `start`, without ever waiting or failing."""
    with suppress(OSError, sqlite3.Error, ValueError), view.connect() as db:
        if index.version(db) == index.VERSION:
            return [listing(s, view.root) for s in index.summaries(db) if s.id.startswith(start)]
    return []
