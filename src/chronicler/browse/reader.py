"""The screen on which the user reads one conversation."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Footer

from chronicler.api.chronicle import Chronicle, Listing
from chronicler.browse import finding, labels
from chronicler.browse.actions import ACTION_KEYS, ConversationScreen
from chronicler.browse.background import Background
from chronicler.browse.bar import Bar
from chronicler.browse.blocks import Block
from chronicler.browse.pager import Pager
from chronicler.errors import ChroniclerError


class Reader(ConversationScreen):
    BINDINGS: ClassVar = [
        Binding("n,right", "prompt(1)", "Next prompt"),
        Binding("p,left", "prompt(-1)", "Previous"),
        Binding("t", "toggle_output", "Tool output"),
        *ACTION_KEYS,
        Binding("escape,q", "dismiss", "Back"),
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,space", "page(1)", show=False),
        Binding("pageup,b", "page(-1)", show=False),
        Binding("home,g", "start", show=False),
        Binding("end,G", "end", show=False),
    ]

    def __init__(self, chronicle: Chronicle, listing: Listing) -> None:
        super().__init__(chronicle)
        self._listing = listing
        self._with_output = finding.has_match_in_tool(listing)
        self._last_turn = 0
        self._reading = Background(self, chronicle)
        self._bar = Bar()
        self._pager = Pager()

    @property
    def selected(self) -> Listing:
        return self._listing

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self._pager
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._pager.say(labels.line(("Reading…", "dim")))
        self.call_after_refresh(self._read, finding.matching_turn(self._listing) or 0)

    def on_unmount(self) -> None:
        self._reading.cancel()

    def _read(self, turn: int) -> None:
        work = partial(finding.read, listing=self._listing, with_output=self._with_output)
        self._reading.start(work, partial(self._show, turn), self._show_problem)

    def _show(self, turn: int, blocks: list[Block]) -> None:
        self._last_turn = blocks[-1].turn if blocks else 0
        if not blocks:
            self._pager.say(labels.line("Nothing was said in this conversation."))
            return
        self._pager.show(blocks, finding.marks(self._listing))
        if turn:
            self._pager.go_to_turn(turn)

    def _show_problem(self, error: ChroniclerError) -> None:
        self._pager.say(labels.problem(error))

    def on_pager_moved(self) -> None:
        title = labels.line((self._listing.id, "dim"), "  ", (self._listing.title, "bold"))
        place = f"turn {self._pager.turn} of {self._last_turn}" if self._pager.turn else ""
        self._bar.show(title, labels.line(place))

    def action_toggle_output(self) -> None:
        self._with_output = not self._with_output
        self._read(self._pager.turn)

    def action_prompt(self, direction: int) -> None:
        self._pager.go_to_prompt(direction)

    def action_move(self, lines: int) -> None:
        self._pager.move(lines)

    def action_page(self, direction: int) -> None:
        self._pager.move(direction * max(1, self._pager.size.height - 1))

    def action_start(self) -> None:
        self._pager.go_to_start()

    def action_end(self) -> None:
        self._pager.go_to_end()
