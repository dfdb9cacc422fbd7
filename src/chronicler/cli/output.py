"""Print text, aligned and coloured on a terminal and plain in a pipe.

Control characters are escaped, so that the text of a conversation cannot control the terminal.
"""

import json
import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import NamedTuple, TextIO

from chronicler.conversation import parse_time
from chronicler.errors import ChroniclerError
from chronicler.log_lines import has_colour, with_tilde
from chronicler.settings import Settings
from chronicler.text import for_json, printable

BOLD = "1"
DIM = "2"
RED = "31"
GREEN = "32"
YELLOW = "33"
CYAN = "36"
_LABEL_WIDTH = 10
_USUAL_EXCESS = 4


class Row(NamedTuple):
    """This is one line of a report such as `status`, with the label for its left margin."""

    label: str
    text: str
    colour: str = ""


def paint(text: str, colour: str = "", stream: TextIO | None = None) -> str:
    """Escape a text's control characters, and colour it if the stream shows colour."""
    shown = printable(text)
    if colour and has_colour(stream or sys.stdout):
        return f"\x1b[{colour}m{shown}\x1b[0m"
    return shown


def say(text: str) -> None:
    """Print one line of a command's result on standard output."""
    print(printable(text))


def note(text: str) -> None:
    """Print one line on standard error, where the user sees it and a pipe does not get it."""
    print(printable(text), file=sys.stderr)


def error(problem: ChroniclerError) -> None:
    print(paint("error:", RED, sys.stderr), printable(str(problem)), file=sys.stderr)
    if problem.remedy:
        note(problem.remedy)
    for line in problem.details:
        note(f"  {line}")


def print_rows(rows: Iterable[Row], stream: TextIO) -> None:
    """Print a report, leaving out each label that repeats the one above.

    A terminal gets sentences word-wrapped. Paths and commands stay whole, so they can be copied.
    """
    width = max(20, shutil.get_terminal_size().columns - _LABEL_WIDTH)
    previous = ""
    for row in rows:
        text = printable(row.text)
        lines = [text]
        if stream.isatty() and text.endswith((".", ":")):
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        for line in lines:
            label = "" if row.label == previous else row.label
            margin = paint(label.ljust(_LABEL_WIDTH), BOLD, stream)
            print(margin + paint(line, row.colour, stream), file=stream)
            previous = row.label


def as_json(value: object) -> None:
    print(json.dumps(for_json(value), indent=2))


def zone(settings: Settings) -> tzinfo | None:
    """Return the zone for a command's times. Only a terminal gets the machine's, which is None."""
    return settings.local_zone if sys.stdout.isatty() else settings.zone


def when(time: str, zone: tzinfo | None, *, with_zone: bool = True) -> str:
    """Format an ISO time to the minute in a time zone, or return "" if it is not a valid time."""
    parsed = parse_time(time)
    if not parsed:
        return ""
    local = parsed.astimezone(zone)
    minute = local.isoformat(" ")[:16]
    return f"{minute} {local.tzname()}" if with_zone else minute


def home_relative(path: str) -> str:
    """Write the home directory in a path as `~` on a terminal. A pipe gets the full path."""
    return with_tilde(path) if sys.stdout.isatty() else path


def quote(word: str) -> str:
    """Quote a word for a shell, writing any control characters as escapes."""
    if printable(word) == word:
        return shlex.quote(word)
    return "$'{}'".format("".join(f"\\x{byte:02x}" for byte in os.fsencode(word)))


def fitted(text: str, taken: str) -> str:
    """On a terminal, shorten a text so that it fits on one line after the text `taken`."""
    text = printable(text)
    if not sys.stdout.isatty():
        return text
    from rich.cells import cell_len, set_cell_size

    room = max(10, shutil.get_terminal_size().columns - cell_len(taken))
    return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"


def indented(pieces: Iterable[tuple[str, str]]) -> str:
    """Join pairs of text and colour into an indented line, which a terminal gets word-wrapped."""
    if not sys.stdout.isatty():
        return "  " + "".join(printable(text) for text, _ in pieces)
    letters = [(letter, colour) for text, colour in pieces for letter in printable(text)]
    lines = []
    start = 0
    for line in _wrapped("".join(letter for letter, _ in letters)):
        end = start + len(line)
        lines.append("  " + _paint_letters(letters[start:end]))
        start = end
    return "\n".join(lines)


def _wrapped(text: str) -> Iterator[str]:
    """Split a text into lines for the terminal, after a space if a line's second half has one."""
    from rich.cells import chop_cells

    width = max(20, shutil.get_terminal_size().columns - 2)
    while text:
        line = chop_cells(text, width)[0]
        if line != text and " " in line[len(line) // 2 :]:
            line = line[: line.rindex(" ") + 1]
        yield line
        text = text[len(line) :]


def _paint_letters(letters: Iterable[tuple[str, str]]) -> str:
    """Join pairs of letter and colour, and paint each run of one colour as a whole."""
    painted = []
    for colour, run in groupby(letters, key=lambda pair: pair[1]):
        text = "".join(letter for letter, _ in run)
        painted.append(paint(text, colour))
    return "".join(painted)


def table(
    headings: Sequence[str],
    colours: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: Container[int] = (),
    ids: int | None = None,
) -> Iterator[str]:
    """Yield the lines of a table. A pipe gets tab-separated fields and no headings.

    On a terminal, the columns are aligned, empty ones are dropped, and the last is shortened to
    fit. The columns whose indexes are in `numbers` are aligned to the right. The column `ids` is
    never cut. If space is short, an unusually long ID gets a line of its own instead.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        yield from map("\t".join, cells)
        return
    *padded, last = _used_columns(headings, cells)
    widths = {column: _width(column, [headings, *cells]) for column in padded}
    needed = sum(widths.values()) + 2 * len(widths) + _width(last, [headings, *cells])
    if ids in widths and needed > shutil.get_terminal_size().columns:
        widths[ids] = max(len(headings[ids]), _usual_width([row[ids] for row in cells]))
    yield _table_line(headings, [BOLD] * len(headings), widths, last, numbers)
    for row in cells:
        if ids in widths and _width(ids, [row]) > widths[ids]:
            before = {column: width for column, width in widths.items() if column < ids}
            yield _table_line(row, colours, before, ids, numbers, may_cut=False)
            row[: ids + 1] = [""] * (ids + 1)
        yield _table_line(row, colours, widths, last, numbers)


def _usual_width(cells: Sequence[str]) -> int:
    """Return the width of the widest cell that is not much wider than the median."""
    from rich.cells import cell_len

    widths = sorted(map(cell_len, cells))
    median = widths[(len(widths) - 1) // 2]
    return max(width for width in widths if width <= median + _USUAL_EXCESS)


def _used_columns(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[int]:
    """Yield the index of each column, unless it has a heading with nothing under it."""
    for column, heading in enumerate(headings):
        if not heading or any(row[column] for row in rows):
            yield column


def _width(column: int, rows: Iterable[Sequence[str]]) -> int:
    from rich.cells import cell_len

    return max(cell_len(row[column]) for row in rows)


def _table_line(
    row: Sequence[str],
    colours: Sequence[str],
    widths: Mapping[int, int],
    last: int,
    numbers: Container[int],
    *,
    may_cut: bool = True,
) -> str:
    """Pad the columns that are in `widths`, and give the rest of the line to the column `last`."""
    from rich.cells import set_cell_size

    fields = []
    for column, width in widths.items():
        text = row[column].rjust(width) if column in numbers else set_cell_size(row[column], width)
        fields.append(paint(text, colours[column]))
    if row[last]:
        taken = " " * (sum(widths.values()) + 2 * len(widths))
        text = fitted(row[last], taken) if may_cut else row[last]
        fields.append(paint(text, colours[last]))
    return "  ".join(fields).rstrip(" ")
