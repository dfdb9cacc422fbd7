"""A horizontal rule that carries a heading."""

from rich.text import Text
from textual.widget import Widget


class Bar(Widget):
    """Shows one text at the left, which is shortened to fit, and another at the right."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._left = Text()
        self._right = Text()

    def show(self, left: Text, right: Text | None = None) -> None:
        self._left = left
        self._right = right or Text()
        self.refresh()

    def render(self) -> Text:
        right = Text.assemble(" ", self._right, (" ─", "dim")) if self._right else Text()
        bar = Text.assemble(("─ ", "dim"), self._left, " ") if self._left else Text()
        room = max(1, self.size.width - right.cell_len)
        bar.truncate(room, overflow="ellipsis")
        return Text.assemble(bar, ("─" * (room - bar.cell_len), "dim"), right, no_wrap=True)
