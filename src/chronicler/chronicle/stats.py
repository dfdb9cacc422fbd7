"""Tokens, prompts and conversations."""

import sqlite3
from dataclasses import asdict, dataclass
from typing import Any

from chronicler.archive import stats
from chronicler.archive.index import Selection
from chronicler.chronicle.catalog import Catalog, require_this_version
from chronicler.chronicle.selection import check_limit
from chronicler.errors import UsageError


@dataclass(frozen=True)
class Totals:
    """docs/commands.md explains the fields, which are those of `stats --json`."""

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


def totals(catalog: Catalog, by: str, selection: Selection, limit: int | None) -> list[Totals]:
    check_limit(limit)
    if by not in (known := [*stats.PERIODS, *stats.COLUMNS]):
        raise UsageError(f"usage cannot be added up by {by!r}", f"Give one of: {', '.join(known)}.")

    def ask(db: sqlite3.Connection) -> dict[str, list[int]]:
        require_this_version(db)
        return stats.add_up(db, selection, by, catalog.settings.zone)

    rows = [Totals(key or "unknown", *sums) for key, sums in sorted(catalog.consult(ask).items())]
    if by in stats.PERIODS:
        return rows[::-1][:limit][::-1]
    return sorted(rows, key=lambda row: row.total, reverse=True)[:limit]
