"""Printing: aligned and coloured on a terminal, plain in a pipe, and never acted on by either."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import TextIO

from chronicler.conversation import moment
from chronicler.errors import ChroniclerError
from chronicler.text import for_json, printable

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, colour: str = "", stream: TextIO | None = None) -> str:
    shown = printable(text)
    return f"\x1b[{colour}m{shown}\x1b[0m" if colour and has_colour(stream or sys.stdout) else shown


def say(text: str) -> None:
    print(printable(text))


def note(text: str) -> None:
    """Something for the person, and not for the program at the other end of the pipe."""
    print(printable(text), file=sys.stderr)


def error(problem: ChroniclerError) -> None:
    print(paint("error:", RED, sys.stderr), printable(str(problem)), file=sys.stderr)
    for line in filter(None, (problem.remedy, *(f"  {line}" for line in problem.details))):
        note(line)


def as_json(value: object) -> None:
    print(json.dumps(for_json(value), indent=2))


def when(time: str, zone: tzinfo) -> str:
    parsed = moment(time)
    return parsed.astimezone(zone).isoformat(" ")[:16] if parsed else ""


def home_relative(path: str) -> str:
    """Shorter for a person; whole for a program."""
    home = os.path.expanduser("~").rstrip("/")
    is_inside = home and sys.stdout.isatty() and f"{path}/".startswith(f"{home}/")
    return f"~{path[len(home) :]}" if is_inside else path


def quote(word: str) -> str:
    """One word for a shell, safe to print too."""
    if printable(word) == word:
        return shlex.quote(word)
    return "$'{}'".format("".join(f"\\x{byte:02x}" for byte in os.fsencode(word)))


def fitted(text: str, taken: str) -> str:
    """On a terminal, cut to fit on a line beside what is `taken`."""
    text = printable(text)
    if not sys.stdout.isatty():
        return text
    from rich.cells import cell_len, set_cell_size

    room = max(10, shutil.get_terminal_size().columns - cell_len(taken))
    return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"


def indented(pieces: Iterable[tuple[str, str]]) -> str:
    """Texts, each with its colour, as one line; on a terminal, broken between words to fit."""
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
    """Columns on a terminal, the last cut to fit; in a pipe, fields between tabs and no headings.

    The columns in `numbers` are set to the right.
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
