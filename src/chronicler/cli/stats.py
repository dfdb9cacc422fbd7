"""The `stats` command prints the totals of tokens, prompts and conversations."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from chronicler.api.filters import Filters
from chronicler.api.stats import PricedTotals, Totals
from chronicler.api.times import TIME_FORMATS
from chronicler.cli import output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.filters import no_match, with_filters
from chronicler.errors import UsageError
from chronicler.settings.config import Options

_LOWER_BOUND = "The sums are a lower bound: failed and background requests are not recorded."
_TOKENS = ("input", "cached", "output", "total")
_COST_HEADINGS = ("COST", "UNPRICED")
_GAP = 2  # The number of spaces between two columns.
_NUMBERS_WIDTH = 48  # A row's numbers and the gaps between them take this many characters.
_BAR_WIDTHS = range(8, 41)  # The longest bar is between 8 and 40 characters wide.
_Grouping = StrEnum("_Grouping", ["day", "month", "project", "model", "client"])


@command
@with_filters(
    since=f"Count only usage since this time. Write it as {TIME_FORMATS}.",
    until="Count only usage up to and including this time.",
    during="Count only usage in this day, week or month, or within an age such as 7d.",
    limit="Show only the N latest days or months, or the N largest groups.",
    all="Also count the conversations that have no transcript.",
)
def stats_command(
    options: Options,
    groupings: Annotated[
        list[_Grouping] | None,
        typer.Option("--by", help="Group the totals by this. The default is day."),
    ] = None,
    *,
    filters: Filters,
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
    by = _only_grouping(groupings or [_Grouping.day])
    chronicle = open_chronicle(options)
    ask = partial(chronicle.stats, by, **filters)
    rows = ask(cost=cost)
    if as_json:
        output.as_json([row.as_dict() for row in rows])
    if not rows:
        raise no_match(chronicle, ask, "Try again with fewer filters.")
    if sys.stdout.isatty() and not as_json:
        _print_for_terminal(by, rows, chronicle.settings.timezone)
        return
    if not as_json:
        _print_for_pipe(rows)
    for note in (_LOWER_BOUND, *_cost_notes(rows)):
        output.note(note)


def _only_grouping(groupings: Sequence[str]) -> str:
    by, *others = dict.fromkeys(map(str, groupings))
    if others:
        raise UsageError(
            f"stats cannot be grouped by both {by} and {others[0]}",
            "Give --by once. To narrow the rows, add a filter such as --since or --project.",
        )
    return by


def _print_for_terminal(by: str, rows: Sequence[Totals], timezone: str) -> None:
    notes = [
        "CONVS counts conversations. The columns from INPUT to TOTAL count tokens.",
        "CACHED is part of INPUT. TOTAL also includes thoughts and tool use.",
        _LOWER_BOUND,
    ]
    if by in ("day", "month"):
        zone = timezone or "this machine's time zone"
        notes.append(f"Dates are in {zone}. The setting `timezone` changes that.")
    width = max(20, shutil.get_terminal_size().columns)
    for note in _cost_notes(rows):
        notes += textwrap.wrap(note, width, break_on_hyphens=False)
    dimmed = [output.paint(note, output.DIM) for note in notes]
    pager.page_if_long([*_table(by, rows), "", *dimmed])


def _print_for_pipe(rows: Sequence[Totals]) -> None:
    for row in rows:
        fields = [output.paint(_field(value)) for value in row.as_dict().values()]
        print("\t".join(fields))


def _field(value: object) -> str:
    """Format a value for a pipe. A cost never gets an exponent, and a list is joined by commas."""
    if isinstance(value, float):
        return f"{Decimal(str(value)):f}"
    return ",".join(value) if isinstance(value, list) else str(value)


def _priced(rows: Sequence[Totals]) -> list[PricedTotals]:
    """Return the rows if they have a cost, and otherwise an empty list."""
    return [row for row in rows if isinstance(row, PricedTotals)]


def _cost_notes(rows: Sequence[Totals]) -> Iterator[str]:
    priced = _priced(rows)
    if priced:
        yield "The cost is an estimate in US dollars at the API's list price, not a bill."
    if any(row.prompts and not row.total for row in priced):
        yield "Some prompts have no cost, because their client recorded no tokens."
    models = sorted({model for row in priced for model in row.unpriced_models})
    if models:
        yield (
            f"The cost leaves out the unpriced tokens of these models: {', '.join(models)}. "
            "The setting `prices` can give a model a price."
        )


def _table(by: str, rows: Sequence[Totals]) -> Iterator[str]:
    keys = _keys(rows)
    cells = []
    for key, row, bar in zip(keys, rows, _bars(by, keys, rows), strict=True):
        cells.append([key, _abbreviate(row.conversations), *_sums([row]), bar])
    if len(rows) > 1:
        # A conversation may be in several rows, so the last row has no total of conversations.
        cells.append(["all", "", *_sums(rows), ""])

    numbers = ["CONVS", "PROMPTS", *map(str.upper, _TOKENS)]
    if _priced(rows):
        numbers += _COST_HEADINGS
    headings = [by.upper(), *numbers, ""]
    colours = [""] * (len(headings) - 1) + [output.CYAN]
    return output.table(headings, colours, cells, numbers=range(1, len(headings) - 1))


def _numbers_width(rows: Sequence[Totals]) -> int:
    """Return the width of the columns between the keys and the bars."""
    width = _NUMBERS_WIDTH
    for heading, cell in zip(_COST_HEADINGS, _cost_cells(rows), strict=False):
        if cell:  # An empty column is not shown.
            width += max(len(heading), len(cell)) + _GAP
    return width


def _keys(rows: Sequence[Totals]) -> list[str]:
    """Return the cells of the first column, shortened to fit the terminal."""
    # Beside the cost there is little room, so the bars and their gap give way to the keys.
    for_bars = -_GAP if _priced(rows) else _BAR_WIDTHS[0]
    taken = " " * (_numbers_width(rows) + for_bars)
    return [output.fitted(row.label, taken=taken) for row in rows]


def _bars(by: str, keys: Sequence[str], rows: Sequence[Totals]) -> list[str]:
    """Return a bar for each row's total, in the room that the other columns leave."""
    from rich.cells import cell_len

    keys_width = max(map(cell_len, [by, *keys]))
    spare = shutil.get_terminal_size().columns - _numbers_width(rows) - keys_width
    if spare <= 0 and _priced(rows):
        return [""] * len(rows)
    width = min(spare, _BAR_WIDTHS[-1])
    most = max(row.total for row in rows) or 1
    return [_bar(row.total / most, width) for row in rows]


def _sums(rows: Sequence[Totals]) -> list[str]:
    sums = (sum(getattr(row, name) for row in rows) for name in ("prompts", *_TOKENS))
    return [*map(_abbreviate, sums), *_cost_cells(rows)]


def _cost_cells(rows: Sequence[Totals]) -> list[str]:
    """Return the cells of COST and UNPRICED for the sum of these rows, if the rows have a cost."""
    priced = _priced(rows)
    if not priced:
        return []
    if not any(row.total for row in priced):
        return ["-", ""]
    cost = sum(row.cost for row in priced)
    unpriced = sum(row.unpriced for row in priced)
    dollars = "<$0.01" if 0 < cost < 0.005 else f"${cost:,.2f}"
    if not unpriced:
        return [dollars, ""]
    return [dollars if cost else "-", _abbreviate(unpriced)]


def _abbreviate(number: float) -> str:
    """Round a number to three significant digits, with a suffix as in "12.3k"."""
    for unit in ("", "k", "M", "G", "T"):
        if number < 999.5 or unit == "T":
            break
        number /= 1000
    return f"{number:.3g}{unit}"


def _bar(share: float, width: int) -> str:
    """Draw a bar that fills a share of `width` characters. Any share above 0 is visible."""
    least = 1 if share > 0 else 0
    length = max(round(share * width * 8), least)
    whole, eighths = divmod(length, 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
