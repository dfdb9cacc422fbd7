"""Show long output on a terminal through the user's pager."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable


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
