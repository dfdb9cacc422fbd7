"""Answers `stats`: totals of tokens, prompts and conversations, grouped as the user asks."""

import sqlite3
from dataclasses import asdict, dataclass
from typing import Any

from chronicler.api.filters import check_limit
from chronicler.api.view import ArchiveView
from chronicler.errors import UsageError
from chronicler.search import stats
from chronicler.search.index import Selection


@dataclass(frozen=True)
class Totals:
    """This is one row of `stats`. docs/commands.md explains its fields under `stats --json`."""

    key: str
    conversations: int
    prompts: int
    input: int
    cached: int
    output: int
    thoughts: int
    tool: int
    total: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def totals(view: ArchiveView, by: str, selection: Selection, limit: int | None) -> list[Totals]:
    """Return a row for each day, month, project, model or client, as `by` says.

    Days and months come in time order, and `limit` keeps the latest. Other rows come with the most
    tokens first, then by key, and `limit` keeps the first.
    """
    check_limit(limit)
    if by not in (known := [*stats.PERIODS, *stats.COLUMNS]):
        raise UsageError(
            f"stats cannot be grouped by {by!r}", f"Group them by one of these: {', '.join(known)}."
        )

    def run_query(db: sqlite3.Connection) -> dict[str, list[int]]:
        return stats.add_up(db, selection, by, view.settings.zone)

    rows = [
        Totals(key or "unknown", *sums) for key, sums in sorted(view.query_index(run_query).items())
    ]
    if by in stats.PERIODS:
        return rows[::-1][:limit][::-1]
    return sorted(rows, key=lambda row: row.total, reverse=True)[:limit]
