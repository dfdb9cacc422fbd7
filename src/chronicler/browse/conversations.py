"""A widget that lists conversations, and formats only the rows that are on the screen."""

from collections.abc import Sequence
from datetime import tzinfo

from rich.cells import cell_len
from rich.text import Text
from textual.widget import Widget

from chronicler.api.chronicle import Listing
from chronicler.browse import labels

_WIDEST_PROJECT = 16


class ConversationList(Widget):
    """The rows and the cursor. The screen moves the cursor, as the search field has the focus."""

    def __init__(self, zone: tzinfo | None) -> None:
        super().__init__()
        self._zone = zone
        self._project_width = 0
        self._message = Text()
        self._first_visible = 0
        self.rows: Sequence[Listing] = []
        self.cursor = 0

    @property
    def selected(self) -> Listing | None:
        return self.rows[self.cursor] if self.rows else None

    def show(self, rows: Sequence[Listing], cursor: int, *, with_projects: bool) -> None:
        self.rows = rows
        widest = max((cell_len(each.project_key) for each in rows), default=0)
        self._project_width = min(widest, _WIDEST_PROJECT) if with_projects else 0
        self.move_to(cursor)

    def say(self, message: Text) -> None:
        """Show a message in place of any rows."""
        self._message = message
        self.show([], 0, with_projects=False)

    def move_to(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, len(self.rows) - 1))
        self.refresh()

    def render(self) -> Text:
        if not self.rows:
            return self._message
        height = self.size.height
        # The rows scroll no further than they must to keep the cursor in sight.
        first = min(self._first_visible, self.cursor, max(0, len(self.rows) - height))
        self._first_visible = max(first, self.cursor - height + 1)
        visible = range(len(self.rows))[self._first_visible :][:height]
        return Text("\n", no_wrap=True).join(map(self._row, visible))

    def _row(self, index: int) -> Text:
        row = labels.row(self.rows[index], self._zone, self._project_width, self.size.width - 2)
        if index == self.cursor:
            return Text(f"> {row.plain}", "reverse")
        return Text("  ") + row
