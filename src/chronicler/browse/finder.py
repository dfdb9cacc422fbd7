"""The browser's first screen: a search field, the list of conversations, and a preview."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Footer, Input, Static

from chronicler.api.chronicle import Chronicle, Hit, Listing
from chronicler.browse import finding, labels
from chronicler.browse.actions import ACTION_KEYS, ConversationScreen
from chronicler.browse.background import Background
from chronicler.browse.bar import Bar
from chronicler.browse.blocks import Block
from chronicler.browse.conversations import ConversationList
from chronicler.browse.finding import Answer, Question
from chronicler.browse.pager import Pager
from chronicler.browse.reader import Reader
from chronicler.errors import ChroniclerError
from chronicler.text import clean, printable

_GROWTH = 4
"""Near the end of the list, this many times as many rows are fetched."""


class SearchField(Input):
    """An input that keeps terminal codes out of its text, whether pasted or given at the start."""

    # A priority binding on the screen would overtake the letters that were typed just before.
    BINDINGS: ClassVar = [
        Binding("enter", "screen.open", "Read", key_display="enter"),
        Binding("down,ctrl+n", "screen.move(1)", show=False),
        Binding("up,ctrl+p", "screen.move(-1)", show=False),
        Binding("pagedown", "screen.page(1)", show=False),
        Binding("pageup", "screen.page(-1)", show=False),
    ]

    def validate_value(self, value: str) -> str:
        return clean(value).replace("\n", " ").replace("\t", " ")


class Finder(ConversationScreen):
    """The search field always has the focus, so each key here is one that typing does not need."""

    BINDINGS: ClassVar = [
        Binding("tab", "switch_projects", "This project/all", priority=True),
        *ACTION_KEYS,
        Binding("escape", "clear_or_quit", "Clear/quit"),
        Binding("shift+down", "move_preview(1)", show=False),
        Binding("shift+up", "move_preview(-1)", show=False),
    ]

    def __init__(self, chronicle: Chronicle, question: Question) -> None:
        super().__init__(chronicle)
        self._question = question
        self._is_list_stale = True
        self._postponed: list[Callable[[], None]] = []
        self._has_warned = False
        self._finding = Background(self, chronicle)
        self._previewing = Background(self, chronicle)
        self._list_bar = Bar()
        self._list = ConversationList(chronicle.settings.local_zone)
        self._preview_bar = Bar()
        self._preview = Pager()

    @property
    def selected(self) -> Listing | None:
        return self._list.selected

    def compose(self) -> ComposeResult:
        with Horizontal(id="search"):
            yield Static(labels.line(("Search: ", "bold")))
            yield SearchField(
                self._question.query, "type any words that you remember", select_on_focus=False
            )
        yield self._list_bar
        yield self._list
        yield self._preview_bar
        yield self._preview
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.query_one(SearchField).cursor_blink = False
        self._find(self._question)

    def on_input_changed(self) -> None:
        query = self.query_one(SearchField).value
        if query != self._question.query:
            self._find(Question(query, self._question.filters, self._question.in_project))

    def action_switch_projects(self) -> None:
        query, filters, in_project, _ = self._question
        self._find(Question(query, filters, not in_project))

    def action_clear_or_quit(self) -> None:
        if self._question.query:
            self.query_one(SearchField).clear()
        else:
            self.app.exit()

    def action_move(self, rows: int) -> None:
        self._once_found(partial(self._move, rows))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._list.size.height)

    def action_move_preview(self, lines: int) -> None:
        self._preview.move(lines)

    def action_open(self) -> None:
        self._once_found(self._open)

    def action_resume(self) -> None:
        self._once_found(super().action_resume)

    def action_copy_id(self) -> None:
        self._once_found(super().action_copy_id)

    def _once_found(self, action: Callable[[], None]) -> None:
        """Run an action on the rows for what has been typed, which may mean waiting for them."""
        if self._is_list_stale:
            self._postponed.append(action)
        elif self.app.screen is self:
            action()

    def _move(self, rows: int) -> None:
        before = self.selected
        self._list.move_to(self._list.cursor + rows)
        if self.selected is not before:
            self._start_preview()
        is_near_end = self._list.cursor + 2 * self._list.size.height >= len(self._list.rows)
        if is_near_end and self._has_more_rows() and not self._finding.is_busy:
            self._question = self._question._replace(rows=self._question.rows * _GROWTH)
            self._finding.start(self._question.ask, self._show_more_rows, self._show_problem)
        self._show_place()

    def _open(self) -> None:
        if not self.selected:
            return
        self._previewing.cancel()  # It would slow the reader down.
        self.app.push_screen(Reader(self.chronicle, self.selected), lambda _: self._start_preview())

    def _find(self, question: Question) -> None:
        self._question = question
        self._is_list_stale = True
        self._postponed = []
        self._finding.start(question.ask, self._show_answer, self._show_problem)
        self._show_place()

    def _show_answer(self, answer: Answer) -> None:
        self._show_rows(answer, cursor=0)
        self._is_list_stale = False
        for action in self._postponed:
            self._once_found(action)

    def _show_rows(self, answer: Answer, cursor: int) -> None:
        if answer.warning and not self._has_warned:
            self._has_warned = True
            self.notify(printable(answer.warning), markup=False)
        if answer.rows:
            self._list.show(answer.rows, cursor, with_projects=not self._question.in_project)
        else:
            self._list.say(self._why_empty())
        self._show_place()
        self._start_preview()

    def _show_more_rows(self, answer: Answer) -> None:
        """Keep the cursor on its conversation, although newer ones may have been archived."""
        selected_id = self.selected and self.selected.id
        cursor = next((n for n, row in enumerate(answer.rows) if row.id == selected_id), 0)
        self._show_rows(answer, cursor)

    def _show_problem(self, error: ChroniclerError) -> None:
        self._list.say(labels.problem(error))
        self._show_place()
        self._start_preview()

    def _has_more_rows(self) -> bool:
        return len(self._list.rows) == self._question.rows

    def _why_empty(self) -> Text:
        if self._question.in_project:
            remedy = "Press Tab to look in all projects."
        elif self._question.query.strip():
            remedy = "Try other words."
        else:
            remedy = "Start again with fewer filters, or with --all."
        return labels.paragraph(f"  No conversation matches. {remedy}")

    def _show_place(self) -> None:
        """Say what is listed, which words were corrected, and where the cursor is."""
        heading = labels.scope(self._question.filters, in_project=self._question.in_project)
        if isinstance(self.selected, Hit):
            if self.selected.doubtful:
                heading += labels.line(" · nothing is close")
            for typed, used in self.selected.corrections.items():
                heading += labels.line(f" · “{typed}” read as {', '.join(used)}")
        place = ""
        if self._finding.is_busy:
            place = "searching…"
        elif self._list.rows:
            more = "+" if self._has_more_rows() else ""
            place = f"{self._list.cursor + 1:,} of {len(self._list.rows):,}{more}"
        self._list_bar.show(heading, labels.line(place))

    def _start_preview(self) -> None:
        listing = self.selected
        self._previewing.cancel()
        self._preview.show([])
        if not listing:
            self._preview_bar.show(Text())
            return
        turn = finding.matching_turn(listing)
        subject = f"match in turn {turn}" if turn else "prompts"
        self._preview_bar.show(labels.facts(listing), labels.line(subject))
        if isinstance(listing, Hit) and turn:
            self._preview.say(labels.snippet(listing))
        self.call_after_refresh(self._load_preview, listing)  # The list is drawn first.

    def _load_preview(self, listing: Listing) -> None:
        if listing is not self.selected or isinstance(self.app.screen, Reader):
            return
        self._previewing.start(
            partial(finding.preview, listing=listing),
            partial(self._show_preview, listing),
            lambda error: self._preview.say(labels.problem(error)),
        )

    def _show_preview(self, listing: Listing, blocks: list[Block]) -> None:
        self._preview.show(blocks, finding.marks(listing))
        turn = finding.matching_turn(listing)
        if turn:
            self._preview.go_to_turn(turn)
