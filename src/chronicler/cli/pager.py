"""Long output on a terminal."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable

from chronicler.cli import output
from chronicler.text import clean


def show_transcript(markdown: str) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    front, _, body = clean(markdown).removeprefix("---\n").partition("\n---\n")
    console = Console(color_system="auto" if output.has_colour(sys.stdout) else None)
    with console.capture() as rendered:
        console.print(front + "\n", style="dim", markup=False, highlight=False, emoji=False)
        console.print(Markdown(body, hyperlinks=False, code_theme="ansi_dark"))
    page(rendered.get())


def page_if_long(lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    if sys.stdout.isatty() and text.count("\n") >= shutil.get_terminal_size().lines:
        page(text)
    else:
        print(text, end="")


def page(text: str) -> None:
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not pager:
        print(text, end="")
        return
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's
    environment = {"LESS": "FRX"} | os.environ
    command = "less -R" if pager == "less" else pager
    subprocess.run(command, shell=True, input=text.encode(), env=environment, check=False)
