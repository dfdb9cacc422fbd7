"""A widget that scrolls through blocks of text, and renders only those that are on the screen."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from rich.text import Text
from textual.message import Message
from textual.widget import Widget

from chronicler.browse.blocks import Block, render

_LINES_ABOVE_A_MATCH = 2


class _Place(NamedTuple):
    block: int
    line: int = 0


class Pager(Widget):
    """Shows blocks from a given line of a given block on. It never knows their total height."""

    class Moved(Message):
        """The pager shows other lines than before."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: Sequence[Block] = []
        self._marks: re.Pattern[str] | None = None
        self._top = _Place(0)
        self._rendered: dict[int, list[Text]] = {}

    @property
    def turn(self) -> int:
        """The number of the turn at the top of the screen, or 0 if there is none."""
        return self._blocks[self._top.block].turn if self._blocks else 0

    def show(self, blocks: Sequence[Block], marks: re.Pattern[str] | None = None) -> None:
        self._blocks = blocks
        self._marks = marks
        self._rendered = {}
        self._go(_Place(0))

    def say(self, text: Text) -> None:
        """Show a message in place of any blocks."""
        self.show([Block(text)])

    def go_to_turn(self, turn: int) -> None:
        """Go to the start of a turn, or further if its first marked word would be out of sight."""
        if not self._blocks:
            return
        first = min(bisect_left(self._blocks, turn, key=attrgetter("turn")), len(self._blocks) - 1)
        self._go(_Place(first))
        match = self._first_match(first)
        if match and match not in self._on_screen():
            self._top = match
            self.move(-_LINES_ABOVE_A_MATCH)

    def go_to_prompt(self, direction: int) -> None:
        """Go to the next prompt for a `direction` of 1, and to the previous one for -1."""
        if direction > 0:
            candidates = range(self._top.block + 1, len(self._blocks))
        else:
            candidates = range(self._top.block - 1, -1, -1)
        for index in candidates:
            if self._blocks[index].starts_prompt:
                self._go(_Place(index))
                return

    def go_to_start(self) -> None:
        self._go(_Place(0))

    def go_to_end(self) -> None:
        self._top = _Place(len(self._blocks))
        self.move(-max(1, self.size.height))

    def move(self, lines: int) -> None:
        """Scroll down by this many lines, or up if it is negative, but not beyond either end."""
        if lines < 0:
            passed = list(islice(self._places_above(), -lines))
            self._go(passed[-1] if passed else self._top)
            return
        ahead = list(islice(self._places_from_top(), lines + self.size.height))
        spare = len(ahead) - self.size.height
        if 0 < spare < len(ahead):
            self._go(ahead[spare])

    def on_resize(self) -> None:
        self._rendered = {}
        if self._blocks:
            last_line = len(self._lines(self._top.block)) - 1
            self._go(_Place(self._top.block, min(self._top.line, last_line)))

    def render(self) -> Text:
        lines = [self._lines(block)[line] for block, line in self._on_screen()]
        return Text("\n", no_wrap=True).join(lines)

    def _go(self, place: _Place) -> None:
        self._top = place
        self.refresh()
        self.post_message(self.Moved())

    def _lines(self, index: int) -> list[Text]:
        if index not in self._rendered:
            self._rendered[index] = render(self._blocks[index], self.size.width, self._marks)
        return self._rendered[index]

    def _on_screen(self) -> list[_Place]:
        return list(islice(self._places_from_top(), self.size.height))

    def _places_from_top(self) -> Iterator[_Place]:
        for block in range(self._top.block, len(self._blocks)):
            first = self._top.line if block == self._top.block else 0
            for line in range(first, len(self._lines(block))):
                yield _Place(block, line)

    def _places_above(self) -> Iterator[_Place]:
        for block in range(self._top.block, -1, -1):
            end = self._top.line if block == self._top.block else len(self._lines(block))
            for line in reversed(range(end)):
                yield _Place(block, line)

    def _first_match(self, first: int) -> _Place | None:
        """Return the first marked line of the turn that starts with this block."""
        if not self._marks:
            return None
        for index in range(first + 1, len(self._blocks)):
            block = self._blocks[index]
            if block.turn != self._blocks[first].turn:
                break
            if self._marks.search(block.source):
                is_marked = [bool(self._marks.search(each.plain)) for each in self._lines(index)]
                return _Place(index, is_marked.index(True) if any(is_marked) else 0)
        return None
