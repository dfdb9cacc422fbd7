"""Answers `stats`: totals of tokens, prompts and conversations, grouped as the user asks."""

import sqlite3
from dataclasses import dataclass, field, fields
from typing import Any

from chronicler.api.list import FOR_DISPLAY
from chronicler.api.view import ArchiveView
from chronicler.errors import UsageError
from chronicler.projects import names
from chronicler.search import index, stats
from chronicler.search.cost import UNITS_PER_DOLLAR, Cost
from chronicler.search.selection import Selection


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
    label: str = field(default="", kw_only=True, repr=False, compare=False, metadata=FOR_DISPLAY)
    """What the terminal shows for the key. For a project it is the name that `list` prints."""

    def as_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != FOR_DISPLAY}


@dataclass(frozen=True)
class PricedTotals(Totals):
    """This is one row of `stats --cost`. `cost` is in US dollars, and `unpriced` counts tokens."""

    cost: float
    unpriced: int
    unpriced_models: list[str]


def totals(
    view: ArchiveView, by: str, selection: Selection, limit: int | None, *, with_cost: bool
) -> list[Totals]:
    """Return a row for each day, month, project, model or client, as `by` says.

    Days and months come in time order, and `limit` keeps the latest. Other rows come with the most
    tokens first, then by key, and `limit` keeps the first. With `with_cost`, each row is a
    `PricedTotals`.
    """
    known = [*stats.PERIODS, *stats.COLUMNS]
    if by not in known:
        raise UsageError(
            f"stats cannot be grouped by {by!r}", f"Group them by one of these: {', '.join(known)}."
        )
    find_tariff = None
    if with_cost:
        from chronicler.api.prices import PriceList

        find_tariff = PriceList(view.settings.prices).tariff

    def run_query(db: sqlite3.Connection) -> list[Totals]:
        groups = stats.add_up(db, selection, by, view.settings.local_zone, find_tariff)
        rows = []
        for key, (sums, cost) in sorted(groups.items()):
            label = index.catalog(db).name_of(key) if key and by == "project" else key
            shown_key = label if by == "project" and names.is_hash(key) else key
            row = Totals(shown_key or "unknown", *sums, label=label or "unknown")
            rows.append(_priced(row, cost) if with_cost else row)
        return rows

    rows = view.query_index(run_query, needs_texts=True)
    if by in stats.PERIODS:
        return _last(rows, limit)
    return sorted(rows, key=lambda row: row.total, reverse=True)[:limit]


def _last(rows: list[Totals], limit: int | None) -> list[Totals]:
    if limit is None:
        return rows
    start = max(0, len(rows) - limit)
    return rows[start:]


def _priced(row: Totals, cost: Cost) -> PricedTotals:
    return PricedTotals(
        **vars(row),
        cost=cost.units / UNITS_PER_DOLLAR,
        unpriced=cost.unpriced,
        unpriced_models=sorted({model or "unknown" for model in cost.unpriced_models}),
    )
