"""The `stats` command prints the totals of tokens, prompts and conversations."""

import os
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from chronicler.api.stats import PricedTotals, Totals
from chronicler.api.times import TIME_FORMATS
from chronicler.cli import filters, output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.errors import UsageError
from chronicler.settings.config import Options

_LOWER_BOUND = "The sums are a lower bound: failed and background requests are not recorded."
_TOKENS = ("input", "cached", "output", "total")
_NUMBERS_WIDTH = 48  # A row's numbers and the gaps between them take this many characters.
_BAR_WIDTHS = range(8, 41)  # The longest bar is between 8 and 40 characters wide.
_Grouping = StrEnum("_Grouping", ["day", "month", "project", "model", "client"])


@command
def stats_command(
    options: Options,
    groupings: Annotated[
        list[_Grouping] | None,
        typer.Option("--by", help="Group the totals by this. The default is day."),
    ] = None,
    project: filters.Project = None,
    under: filters.Under = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help=f"Count only usage since this time. Write it as {TIME_FORMATS}."
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Count only usage up to and including this time."),
    ] = None,
    client: filters.Client = None,
    file: filters.File = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Show only the N latest days or months, or the N largest groups.",
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also count the conversations that have no transcript.")
    ] = False,
    cost: Annotated[
        bool,
        typer.Option("--cost", help="Add an estimate in US dollars, at the API's list price."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add up tokens, prompts and conversations.

    Each message counts once, even if it was rewound or deleted. The sums are a lower bound, because
    the clients do not record failed or background requests. Days start at midnight in this
    machine's time zone, unless the `timezone` setting names another.

    \b
    Examples:
      chronicler stats --since 30d
      chronicler stats --cost --since 'this month'
      chronicler stats --by model --project . --json
    """
    by, *others = dict.fromkeys(map(str, groupings or [_Grouping.day]))
    if others:
        raise UsageError(
            f"stats cannot be grouped by both {by} and {others[0]}",
            "Give --by once. To narrow the rows, add a filter such as --since or --project.",
        )
    chronicle = open_chronicle(options)
    ask = partial(chronicle.stats, by, project=project, since=since, until=until, limit=limit)
    ask = partial(ask, under=under, client=client, file=file)
    rows = ask(all=everything, cost=cost)
    if as_json:
        output.as_json([row.as_dict() for row in rows])
    if not rows:
        raise filters.nothing(chronicle, ask, "Try again with fewer filters.")
    if sys.stdout.isatty() and not as_json:
        notes = [
            "CONVS counts conversations. The columns from INPUT to TOTAL count tokens.",
            "CACHED is part of INPUT. TOTAL also includes thoughts and tool use.",
            _LOWER_BOUND,
        ]
        if by in ("day", "month"):
            zone = chronicle.settings.timezone or "this machine's time zone"
            notes.append(f"Dates are in {zone}. The setting `timezone` changes that.")
        width = max(20, shutil.get_terminal_size().columns)
        for note in _cost_notes(rows):
            notes += textwrap.wrap(note, width, break_on_hyphens=False)
        pager.page_if_long([*_table(by, rows), "", *(output.paint(n, output.DIM) for n in notes)])
        return
    if not as_json:
        for row in rows:
            print(*(output.paint(_field(value)) for value in row.as_dict().values()), sep="\t")
    for note in (_LOWER_BOUND, *_cost_notes(rows)):
        output.note(note)


def _field(value: object) -> str:
    """Format a value for a pipe. A cost never gets an exponent, and a list is joined by commas."""
    if isinstance(value, float):
        return f"{Decimal(str(value)):f}"
    return ",".join(value) if isinstance(value, list) else str(value)


def _priced(rows: Sequence[Totals]) -> list[PricedTotals]:
    """Return the rows if they have a cost, and otherwise an empty list."""
    return [row for row in rows if isinstance(row, PricedTotals)]


def _cost_notes(rows: Sequence[Totals]) -> Iterator[str]:
    if priced := _priced(rows):
        yield "The cost is an estimate in US dollars at the API's list price, not a bill."
    if any(row.prompts and not row.total for row in priced):
        yield "Some prompts have no cost, because their client recorded no tokens."
    if models := sorted({model for row in priced for model in row.unpriced_models}):
        yield (
            f"The cost leaves out the unpriced tokens of these models: {', '.join(models)}. "
            "The setting `prices` can give a model a price."
        )


def _table(by: str, rows: Sequence[Totals]) -> Iterator[str]:
    from rich.cells import cell_len

    keys = (
        _project_labels([row.key for row in rows]) if by == "project" else [row.key for row in rows]
    )
    cost_headings = ["COST", "UNPRICED"] if _priced(rows) else []
    # Each column of the cost takes its widest cell and a gap. An empty column is not shown.
    columns = zip(cost_headings, _cost_cells(rows), strict=True)
    taken = _NUMBERS_WIDTH + sum(max(len(name), len(cell)) + 2 for name, cell in columns if cell)
    # Beside the cost there is little room, so the bars and their gap give way to the keys.
    for_bars = -2 if cost_headings else _BAR_WIDTHS[0]
    keys = [output.fitted(key, taken=" " * (taken + for_bars)) for key in keys]
    spare = shutil.get_terminal_size().columns - taken - max(map(cell_len, [by, *keys]))
    width, most = min(spare, _BAR_WIDTHS[-1]), max(row.total for row in rows) or 1
    has_bars = width > 0 or not cost_headings
    bars = [_bar(row.total / most, width) if has_bars else "" for row in rows]
    cells = [
        [key, _abbreviate(row.conversations), *_sums([row]), bar]
        for key, row, bar in zip(keys, rows, bars, strict=True)
    ]
    headings = [by.upper(), "CONVS", "PROMPTS", *map(str.upper, _TOKENS), *cost_headings, ""]
    # A conversation may be in several rows, so the last row has no total of conversations.
    cells += [["all", "", *_sums(rows), ""]] * (len(rows) > 1)
    colours = [""] * (len(headings) - 1) + [output.CYAN]
    return output.table(headings, colours, cells, numbers=range(1, len(headings) - 1))


def _project_labels(projects: Sequence[str]) -> list[str]:
    """Label each project with its folder's name, and also its parent's if the name is shared."""
    names = Counter(map(os.path.basename, projects))
    return ["/".join(p.split("/")[-min(2, names[os.path.basename(p)]) :]) or p for p in projects]


def _sums(rows: Sequence[Totals]) -> list[str]:
    sums = (sum(getattr(row, name) for row in rows) for name in ("prompts", *_TOKENS))
    return [*map(_abbreviate, sums), *_cost_cells(rows)]


def _cost_cells(rows: Sequence[Totals]) -> list[str]:
    """Return the cells of COST and UNPRICED for the sum of these rows, if the rows have a cost."""
    if not (priced := _priced(rows)):
        return []
    cost, unpriced = sum(row.cost for row in priced), sum(row.unpriced for row in priced)
    if not any(row.total for row in priced):
        return ["-", ""]
    dollars = "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    return [dollars if cost else "-", _abbreviate(unpriced)] if unpriced else [dollars, ""]


def _abbreviate(number: float) -> str:
    """Round a number to three significant digits, with a suffix as in "12.3k"."""
    for unit in ("", "k", "M", "G", "T"):
        if number < 999.5 or unit == "T":
            break
        number /= 1000
    return f"{number:.3g}{unit}"


def _bar(share: float, width: int) -> str:
    """Draw a bar that fills a share of `width` characters. Any share above 0 is visible."""
    whole, eighths = divmod(max(round(share * width * 8), share > 0), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
