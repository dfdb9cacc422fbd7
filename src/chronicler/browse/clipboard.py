"""Copies a text with whichever clipboard program the desktop or tmux has."""

import os
import subprocess
import sys
from collections.abc import Iterator

_PATIENCE = 2


def copy(text: str) -> str:
    """Return the name of the place that now has the text, or "" if no program took it."""
    for place, command in _programs():
        try:
            # These programs stay behind to serve the text, so a pipe from them would never close.
            subprocess.run(
                command,
                input=text.encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_PATIENCE,
                start_new_session=True,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            continue
        return place
    return ""


def _programs() -> Iterator[tuple[str, list[str]]]:
    if sys.platform == "darwin" and not os.environ.get("SSH_CONNECTION"):
        yield "the clipboard", ["pbcopy"]
    if os.environ.get("WAYLAND_DISPLAY"):
        yield "the clipboard", ["wl-copy"]
    if os.environ.get("DISPLAY"):
        yield "the clipboard", ["xclip", "-selection", "clipboard"]
        yield "the clipboard", ["xsel", "--input", "--clipboard"]
    if os.environ.get("TMUX"):
        yield "tmux's paste buffer", ["tmux", "load-buffer", "-w", "-"]
