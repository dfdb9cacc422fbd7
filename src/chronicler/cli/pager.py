"""Show long output on a terminal through the user's pager."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from chronicler.conversation import parse_time
from chronicler.log_lines import has_colour
from chronicler.settings import Settings
from chronicler.text import clean

if TYPE_CHECKING:
    from markdown_it.token import Token

_FIELD_TIME = re.compile(r"(?m)^(started|updated): (\S+)$")
_HEADING_TIME = re.compile(r"(?<= · )\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def show_transcript(markdown: str, settings: Settings) -> None:
    """Render a transcript's Markdown for the terminal, and show it in the pager."""
    from rich.console import Console
    from rich.markdown import Markdown

    front, _, body = clean(markdown).removeprefix("---\n").partition("\n---\n")
    document = Markdown(body, hyperlinks=False, code_theme="ansi_dark")
    if not settings.timezone:
        front = _FIELD_TIME.sub(lambda field: f"{field[1]}: {_local(field[2])}", front)
        _make_headings_local(document.parsed)
    console = Console(color_system="auto" if has_colour(sys.stdout) else None)
    with console.capture() as rendered:
        console.print(front + "\n", style="dim", markup=False, highlight=False, emoji=False)
        console.print(document)
    page(rendered.get())


def _make_headings_local(tokens: "list[Token]") -> None:
    """Change the time in each turn's heading from UTC to the machine's time zone."""
    for opening, content in pairwise(tokens):
        if opening.type == "heading_open" and opening.tag == "h2":
            for text in content.children or ():
                text.content = _HEADING_TIME.sub(lambda time: _local(time[0]), text.content)


def _local(time: str) -> str:
    """Return a time in UTC as the machine's clock shows it, with the name of its zone."""
    parsed = parse_time(time)
    return f"{parsed.astimezone():%Y-%m-%d %H:%M:%S %Z}" if parsed else time


def page_if_long(lines: Iterable[str]) -> None:
    """Print lines, through the pager if they would not fit on the terminal."""
    text = "".join(f"{line}\n" for line in lines)
    if sys.stdout.isatty() and text.count("\n") >= shutil.get_terminal_size().lines:
        page(text)
    else:
        print(text, end="")


def page(text: str) -> None:
    """Show a text with `$PAGER` or `less`, or print it if there is no pager."""
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not pager:
        print(text, end="")
        return
    # The pager handles Ctrl-C, so it must not end us.
    signal.signal(signal.SIGINT, lambda *_: None)
    environment = {"LESS": "FRX"} | os.environ
    command = "less -R" if pager == "less" else pager
    subprocess.run(command, shell=True, input=text.encode(), env=environment, check=False)
