"""A box above the screen that asks a question or reports a problem."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from chronicler.browse import labels


class Dialog(ModalScreen[bool]):
    """Its result is True if the user agrees."""

    BINDINGS: ClassVar = [
        Binding("enter,y", "dismiss(True)"),
        Binding("escape,n", "dismiss(False)"),
    ]

    def __init__(self, text: Text, action: str = "") -> None:
        """`action` says what Enter does. Without one, the box can only be closed."""
        super().__init__()
        if action:
            keys = labels.line(("enter", "bold"), f" {action}   ", ("esc", "bold"), " Cancel")
        else:
            keys = labels.line(("esc", "bold"), " Close")
        self._text = labels.paragraph(text, "", keys)

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self._text)
