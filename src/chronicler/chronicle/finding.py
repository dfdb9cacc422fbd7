"""List and search."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any

from chronicler import clients
from chronicler.archive import folder, index, search
from chronicler.archive.summary import Summary
from chronicler.chronicle.catalog import Catalog
from chronicler.errors import UsageError

_FOR_DISPLAY = {"json": False}


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A conversation. docs/commands.md explains the fields, which are those of `list --json`."""

    id: str
    name: str
    client: str
    kind: str
    session: str | None
    parent: str | None
    project: str | None
    title: str
    started: str
    updated: str
    turns: int
    deleted: bool
    skipped: str | None
    transcript: str | None
    files: list[str]
    project_label: str = field(repr=False, metadata=_FOR_DISPLAY)
    depth: int = field(default=0, repr=False, metadata=_FOR_DISPLAY)
    """How many of its ancestors are listed before it."""

    def as_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != _FOR_DISPLAY}


@dataclass(frozen=True, kw_only=True)
class Hit(Listing):
    """A conversation, and its turn that matches best."""

    role: str
    time: str | None
    rewound: bool
    snippet: str
    speaker: str = field(repr=False, metadata=_FOR_DISPLAY)
    pieces: list[str] = field(repr=False, metadata=_FOR_DISPLAY)
    """Of the snippet; every second one is a match."""


def listings(catalog: Catalog, selection: index.Selection, limit: int | None) -> list[Listing]:
    _check(limit)
    summaries = catalog.consult(lambda db: index.summaries(db, selection))
    return [listing(each, catalog.root, depth) for each, depth in _nested(summaries)[:limit]]


def listing(summary: Summary, root: str, depth: int = 0) -> Listing:
    return Listing(
        id=summary.id,
        name=summary.name,
        client=clients.named(summary.client).name,
        kind="checkpoint" if summary.checkpoint else "subagent" if summary.parent else "session",
        session=summary.session or None,
        parent=summary.parent or None,
        project=summary.project or None,
        title=summary.title,
        started=summary.started,
        updated=summary.updated,
        turns=summary.turns,
        deleted=summary.is_deleted,
        skipped=summary.skipped.value or None,
        transcript=None if summary.skipped else folder.transcript(root, summary.name),
        files=[f"{root}/{path}" for path in summary.files],
        project_label=summary.project_label,
        depth=depth,
    )


def hits(catalog: Catalog, typed: str, selection: index.Selection, limit: int | None) -> list[Hit]:
    _check(limit)
    query = search.Query(typed)

    def ask(db: sqlite3.Connection) -> list[Hit]:
        found = list(islice(query.conversations(db, selection), limit))
        index.with_ids(db, [summary for summary, _ in found])
        return [_hit(summary, query.match(db, rowid), catalog.root) for summary, rowid in found]

    return catalog.consult(ask)


def completions(catalog: Catalog, start: str) -> list[Listing]:
    with suppress(OSError, sqlite3.Error, ValueError), catalog.connect() as db:
        return [listing(s, catalog.root) for s in index.summaries(db) if s.id.startswith(start)]
    return []


def _check(limit: int | None) -> None:
    if limit is not None and limit < 0:
        raise UsageError(f"the limit cannot be {limit}", "Give 0 or more, or None for no limit.")


def _hit(summary: Summary, match: search.Match, root: str) -> Hit:
    pieces = re.split(f"[{search.START}{search.END}]", match.snippet)
    is_model = match.role == "model"
    return Hit(
        **vars(listing(summary, root)),
        role=match.role,
        time=match.time or None,
        rewound=match.rewound,
        snippet="".join(pieces),
        speaker=clients.named(summary.client).speaker if is_model else match.role.title(),
        pieces=pieces,
    )


def _nested(summaries: Sequence[Summary]) -> list[tuple[Summary, int]]:
    """Each conversation with its depth, subagents after their parent."""
    sessions = {summary.session for summary in summaries if summary.session}
    children: dict[str, list[Summary]] = {}
    for each in summaries:
        children.setdefault(each.parent if each.parent in sessions else "", []).append(each)

    def below(parent: str, depth: int) -> Iterator[tuple[Summary, int]]:
        for summary in children.pop(parent, []):
            yield summary, depth
            if summary.session and summary.turns:
                yield from below(summary.session, depth + 1)

    rows = list(below("", 0))
    return rows + [(summary, 0) for orphans in children.values() for summary in orphans]
