"""The actions that both the list and the reader offer: resuming, and copying the ID."""

from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text
from textual.binding import Binding
from textual.screen import Screen

from chronicler.api.chronicle import Chronicle, Listing
from chronicler.browse import clipboard, labels
from chronicler.browse.background import Background
from chronicler.browse.dialog import Dialog
from chronicler.errors import ChroniclerError
from chronicler.log_lines import with_tilde
from chronicler.text import printable

if TYPE_CHECKING:
    from chronicler.api.resume import Launch, ResumePlan

ACTION_KEYS = [
    Binding("ctrl+r", "resume", "Resume"),
    Binding("ctrl+y", "copy_id", "Copy ID"),
]


class ConversationScreen(Screen[None]):
    """A screen on which one conversation is selected."""

    def __init__(self, chronicle: Chronicle) -> None:
        super().__init__()
        self.chronicle = chronicle
        self._resuming = Background(self, chronicle)
        self._copying = Background(self, chronicle)

    @property
    def selected(self) -> Listing | None:
        raise NotImplementedError

    def report(self, error: ChroniclerError) -> None:
        self.app.push_screen(Dialog(labels.problem(error)))

    def action_copy_id(self) -> None:
        if not self.selected:
            return
        identifier = self.selected.id
        on_result = partial(self._say_copied, identifier)
        self._copying.start(lambda _: clipboard.copy(identifier), on_result, self.report)

    def _say_copied(self, identifier: str, place: str) -> None:
        message = f"Copied {identifier} to {place}."
        if not place:
            self.app.copy_to_clipboard(identifier)
            message = f"Asked the terminal to copy {identifier}. Some terminals ignore that."
        self.notify(printable(message), markup=False)

    def action_resume(self) -> None:
        if not self.selected or self._resuming.is_busy:
            return
        identifier = self.selected.id
        self._resuming.start(lambda each: each.plan_resume(identifier), self._ask, self.report)

    def _ask(self, plan: "ResumePlan") -> None:
        question = labels.line((f"Resume this conversation in {plan.product}?", "bold"))
        lines: list[Text | str] = [question, ""]
        if plan.is_parent:
            lines += ["A subagent cannot be resumed, so this is the session that started it.", ""]
        lines.append(labels.line((f"{plan.id}  ", "dim"), plan.title))
        lines.append(labels.line(("in ", "dim"), with_tilde(plan.folder)))
        if plan.is_deleted:
            lines += ["", "Only the archive still has it, so it will be restored first."]
        dialog = Dialog(labels.paragraph(*lines), "Resume")
        self.app.push_screen(dialog, partial(self._restore, plan))

    def _restore(self, plan: "ResumePlan", has_agreed: bool | None) -> None:
        if not has_agreed:
            return
        self.notify(f"Preparing to start {plan.product}…", markup=False)
        self._resuming.start(lambda each: each.prepare_resume(plan), self._warn, self.report)

    def _warn(self, launch: "Launch") -> None:
        """Let the user read any notes now, because the client may clear the terminal."""
        if not launch.notes:
            self.app.exit(launch)
            return
        self.app.clear_notifications()
        dialog = Dialog(labels.paragraph(*launch.notes), "Start")
        self.app.push_screen(dialog, partial(self._leave, launch))

    def _leave(self, launch: "Launch", has_agreed: bool | None) -> None:
        if has_agreed:
            self.app.exit(launch)
