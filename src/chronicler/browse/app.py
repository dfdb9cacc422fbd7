"""The Textual application, with the look that all of its screens share."""

import asyncio
import os
import signal
from typing import TYPE_CHECKING, ClassVar

from textual.app import App
from textual.binding import Binding

from chronicler.api.chronicle import Chronicle
from chronicler.api.filters import Filters
from chronicler.browse.finder import Finder
from chronicler.browse.finding import first_question

if TYPE_CHECKING:
    from chronicler.api.resume import Launch  # noqa: F401


class Browser(App["Launch"]):
    """Runs until the user quits, or chooses to resume. The result is then the client to start."""

    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar = [
        Binding("ctrl+c,ctrl+q", "quit", show=False, priority=True),
        Binding("ctrl+z", "suspend_process", show=False, priority=True),
    ]
    # Nothing has a background colour, so that the same look suits light and dark terminals.
    CSS = """
    Bar { height: 1; }
    ConversationList { height: 1fr; }
    Pager { height: 1fr; padding: 0 1; }
    #search { height: 1; padding-left: 2; }
    #search Static { width: auto; }
    #search SearchField {
        width: 1fr; height: 1; padding: 0; border: none;
        & > .input--cursor { background: ansi_default; color: ansi_default; text-style: reverse; }
        & > .input--selection {
            background: ansi_default; color: ansi_default; text-style: underline;
        }
    }
    Footer { padding-left: 1; }
    Footer FooterKey.-compact {
        margin-right: 2;
        .footer-key--key { color: ansi_default; }
    }
    Dialog { align: center middle; }
    Dialog VerticalScroll {
        width: 80; max-width: 100%; height: auto; max-height: 100%;
        padding: 0 1; border: round ansi_default; background: ansi_default;
    }
    ToastRack Toast {
        width: auto; max-width: 100%; padding: 0 1;
        color: ansi_default; background: ansi_default; border: round ansi_default;
    }
    """

    def __init__(self, chronicle: Chronicle, query: str, filters: Filters) -> None:
        """Raise ChroniclerError if there is no archive, or if a filter is wrong."""
        super().__init__(ansi_color=True)  # Without this, NO_COLOR gives black on black.
        self.theme = "ansi-dark"  # This theme takes its colours from the terminal's palette.
        self._chronicle = chronicle
        self._question = first_question(chronicle, query, filters)

    def get_default_screen(self) -> Finder:
        return Finder(self._chronicle, self._question)

    def on_load(self) -> None:
        """Put the terminal back in order on SIGTERM, which Textual does not handle."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: self.exit(return_code=128 + signal.SIGTERM))

    def action_suspend_process(self) -> None:
        """Stop the whole job, or else the shell goes on waiting for a wrapper such as `uv run`."""
        with self.suspend():
            textual_handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.killpg(os.getpgrp(), signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, textual_handler)
