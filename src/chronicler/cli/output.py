"""Print text, aligned and coloured on a terminal and plain in a pipe.

Control characters are escaped, so that the text of a conversation cannot control the terminal.
"""

import json
import os
import shlex
import shutil
import sys
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import NamedTuple, TextIO

from chronicler.conversation import parse_time
from chronicler.errors import ChroniclerError
from chronicler.log_lines import with_tilde
from chronicler.settings import Settings
from chronicler.text import for_json, printable

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_LABEL_WIDTH = 10


class Row(NamedTuple):
    """This is one line of a report such as `status`, with the label for its left margin."""

    label: str
    text: str
    colour: str = ""


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str = "", stream: TextIO | None = None) -> str:
    """Escape a text's control characters, and colour it if the stream shows colour."""
    shown = printable(text)
    return f"\x1b[{colour}m{shown}\x1b[0m" if colour and has_colour(stream or sys.stdout) else shown


def say(text: str) -> None:
    """Print one line of a command's result on standard output."""
    print(printable(text))


def note(text: str) -> None:
    """Print one line on standard error, where the user sees it and a pipe does not get it."""
    print(printable(text), file=sys.stderr)


def error(problem: ChroniclerError) -> None:
    print(paint("error:", RED, sys.stderr), printable(str(problem)), file=sys.stderr)
    for line in filter(None, (problem.remedy, *(f"  {line}" for line in problem.details))):
        note(line)


def print_rows(rows: Iterable[Row], stream: TextIO) -> None:
    """Print a report, leaving out each label that repeats the one above.

    A terminal gets sentences word-wrapped. Paths and commands stay whole, so they can be copied.
    """
    previous, width = "", max(20, shutil.get_terminal_size().columns - _LABEL_WIDTH)
    for label, text, colour in rows:
        lines = [text := printable(text)]
        if stream.isatty() and text.endswith((".", ":")):
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        for line in lines:
            margin = paint(f"{label if label != previous else '':{_LABEL_WIDTH}}", BOLD, stream)
            print(margin + paint(line, colour, stream), file=stream)
            previous = label


def wording(*, terminal: str, pipe: str) -> str:
    """Choose the text for standard output. The `pipe` text is fixed, as scripts may parse it."""
    return terminal if sys.stdout.isatty() else pipe


def as_json(value: object) -> None:
    print(json.dumps(for_json(value), indent=2))


def zone(settings: Settings) -> tzinfo | None:
    """Return the zone for a command's times. Only a terminal gets the machine's, which is None."""
    return settings.local_zone if sys.stdout.isatty() else settings.zone


def when(time: str, zone: tzinfo | None, *, with_zone: bool = True) -> str:
    """Format an ISO time to the minute in a time zone, or return "" if it is not a valid time."""
    if not (parsed := parse_time(time)):
        return ""
    local = parsed.astimezone(zone)
    return local.isoformat(" ")[:16] + (f" {local.tzname()}" if with_zone else "")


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
    from rich.cells import chop_cells

    letters = [(letter, colour) for text, colour in pieces for letter in printable(text)]
    rest, lines = "".join(letter for letter, _ in letters), []
    while rest:
        line = chop_cells(rest, max(20, shutil.get_terminal_size().columns - 2))[0]
        if line != rest and " " in line[len(line) // 2 :]:
            line = line[: line.rindex(" ") + 1]
        runs = groupby(letters[: len(line)], key=lambda pair: pair[1])
        lines.append("  " + "".join(paint("".join(a for a, _ in run), c) for c, run in runs))
        rest, letters = rest[len(line) :], letters[len(line) :]
    return "\n".join(lines)


def table(
    headings: Sequence[str],
    colours: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: Container[int] = (),
) -> Iterator[str]:
    """Yield the lines of a table. A pipe gets tab-separated fields and no headings.

    On a terminal, the columns are aligned, empty ones are dropped, and the last is shortened to
    fit. The columns whose indexes are in `numbers` are aligned to the right.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        yield from map("\t".join, cells)
        return
    from rich.cells import cell_len, set_cell_size

    *shown, last = [
        n for n in range(len(headings)) if not headings[n] or any(row[n] for row in cells)
    ]
    widths = {n: max(cell_len(row[n]) for row in (headings, *cells)) for n in shown}
    taken = " " * (sum(widths.values()) + 2 * len(widths))
    for line, paints in ((headings, [BOLD] * len(headings)), *((row, colours) for row in cells)):
        padded = [
            paint(
                line[n].rjust(width) if n in numbers else set_cell_size(line[n], width), paints[n]
            )
            for n, width in widths.items()
        ]
        end = paint(fitted(line[last], taken), paints[last]) if line[last] else ""
        yield "  ".join([*padded, end]).rstrip(" ")
