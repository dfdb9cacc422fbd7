"""Make turns of steps, and give each call its own result."""

import re
from collections.abc import Callable

from chronicler.clients.antigravity import tools
from chronicler.clients.antigravity.history import History, Slot
from chronicler.clients.antigravity.steps import Kind, Step
from chronicler.clients.antigravity.tools import Result
from chronicler.conversation import Conversation, Role, ToolCall, Turn

_TITLE_CHECKPOINT = "{{ CHECKPOINT 0 }}"
"""Early versions write it into every conversation. It claims a truncation, but only has a title."""
_TITLE = re.compile(r"^# USER Objective:\n[ *]*([^#\n]{1,100})$", re.MULTILINE)

_TurnAndCall = tuple[Turn, ToolCall]


class TurnBuilder:
    def __init__(self, condense: Callable[[str], str], *, keeps_thoughts: bool) -> None:
        self.conversation = Conversation()
        self.history = History(self.conversation.turns)
        self.unknown: dict[Slot, str] = {}
        """The type of each step that has been stepped over."""
        self._condense = condense
        self._keeps_thoughts = keeps_thoughts
        self._model = ""
        self._calls_by_result_number: dict[
            int, _TurnAndCall
        ] = {}  # by the number of the step that is to answer
        self._calls_by_result_slot: dict[Slot, _TurnAndCall] = {}
        self._unmatched_results: dict[Slot, Result] = {}
        self._tasks: dict[str, _TurnAndCall] = {}
        self._task_reports: dict[ToolCall, dict[Slot, str]] = {}

    def take(self, step: Step) -> Slot | None:
        """Returns its slot, unless it adds nothing."""
        is_cleared = step.field("status") == "CLEARED" and not step.text
        if is_cleared or not (slot := self.history.place(step)):
            return None
        match step.kind:
            case Kind.PROMPT:
                self._apply_prompt(slot, step)
            case Kind.REPLY:
                self._apply_reply(slot, step)
            case Kind.MESSAGE:
                self._apply_messages(slot, step)
            case Kind.CHECKPOINT:
                self._apply_checkpoint(slot, step)
            case Kind.UNKNOWN if step.field("source") != "MODEL":
                self.unknown[slot] = step.field("type")
            case Kind.RESULT | Kind.ERROR | Kind.UNKNOWN:
                self._apply_result(slot, step)
        return slot

    def _apply_prompt(self, slot: Slot, step: Step) -> None:
        text, model = step.prompt()
        self._model = model or self._model
        if text or step.media:
            role = Role.USER if step.field("source") in ("USER_EXPLICIT", "") else Role.MESSAGE
            self._set_text(slot, step, role, text)

    def _apply_reply(self, slot: Slot, step: Step) -> None:
        if (usage := step.usage(step.field("model") or self._model)).total:
            self.conversation.usage[self._id(slot, step)] = usage
        calls = [tools.new_call(*call) for call in step.calls()]
        thoughts = step.field("thinking").strip() if self._keeps_thoughts else ""
        if not (step.text.strip() or calls or thoughts):
            return
        turn = self._set_text(slot, step, Role.MODEL, step.text)
        turn.model = step.field("model") or turn.model or self._model
        turn.thoughts = (thoughts,) if thoughts else ()
        for known, call in zip(turn.calls, calls, strict=False):  # from the short log
            known.arguments, known.command, known.paths = call.arguments, call.command, call.paths
            known.diff = known.diff if known.diff.startswith("@@") else call.diff
        # Calls have no ids, and a result may be missing: only its number tells whose it is.
        for position in range(len(turn.calls), len(calls)):
            turn.calls.append(calls[position])
            target = self._calls_by_result_number[number := step.number + 1 + position] = (
                turn,
                calls[position],
            )
            if (early := self.history.live_slot(number)) and early in self._unmatched_results:
                self.history.set_turn(early, None)
                self.unknown.pop(early, None)
                self._pair_result(early, target, self._unmatched_results.pop(early))

    def _apply_result(self, slot: Slot, step: Step) -> None:
        result, target = tools.result_of(step, self._condense), self._calls_by_result_slot.get(slot)
        if not target and (waiting := self._calls_by_result_number.pop(step.number, None)):
            target = None if waiting[0].rewound else waiting
        if target:
            self._pair_result(slot, target, result)
            return
        self._unmatched_results[slot] = result
        if step.kind is Kind.ERROR:
            self._set_text(
                slot, step, Role.ERROR, tools.without_advice(tools.without_times(step.text))
            )
        elif step.kind is Kind.RESULT:  # its call comes later, or is not in the log
            call = ToolCall("", step.field("type").lower().replace("generic", "tool"), {})
            self.history.set_turn(slot, turn := Turn(Role.MODEL, step.time, calls=[call]))
            self._store_result((turn, call), result)
        else:
            self.unknown[slot] = step.field("type")

    def _pair_result(self, slot: Slot, target: _TurnAndCall, result: Result) -> None:
        self._calls_by_result_slot[slot] = target
        self._calls_by_result_number.pop(slot.number, None)
        self._store_result(target, result)

    def _store_result(self, target: _TurnAndCall, result: Result) -> None:
        turn, call = target
        if result.task:
            self._tasks[result.task] = target
        if call not in self._task_reports:
            call.result, call.status = result.text, result.status
        call.diff, call.media = result.diff or call.diff, result.media
        call.changed_files = tools.changed_files(
            call
        )  # only now: one that failed may have no result at all
        turn.last_call_time = max(turn.last_call_time, result.time)
        turn.revision += 1

    def _apply_messages(self, slot: Slot, step: Step) -> None:
        if not (messages := step.messages()):
            self.unknown[slot] = step.field("type")
        texts = []
        for sender, text in messages:
            if sender in self._tasks:
                self._apply_task_report(slot, self._tasks[sender], text)
            elif sender != "system":  # whose notices are for the model
                texts.append(text)
        if texts:  # a subagent's first is its task
            self._set_text(
                slot, step, Role.MESSAGE if step.number else Role.USER, "\n\n".join(texts)
            )

    def _apply_task_report(self, slot: Slot, target: _TurnAndCall, message: str) -> None:
        (turn, call), (output, is_finished) = target, tools.task_output(message)
        reports = self._task_reports.setdefault(call, {})
        reports[slot] = self._condense(output)
        call.result, call.status = "\n".join(reports.values()), "" if is_finished else call.status
        turn.revision += 1

    def _apply_checkpoint(self, slot: Slot, step: Step) -> None:
        if not step.text.startswith(_TITLE_CHECKPOINT):
            self._set_text(slot, step, Role.COMPRESSION, step.text)
        elif title := _TITLE.search(step.text):
            self.conversation.summary = title[1].rstrip(" *")

    def _set_text(self, slot: Slot, step: Step, role: Role, text: str) -> Turn:
        if not (turn := slot.turn):
            self.history.set_turn(slot, turn := Turn(role, step.time, id=self._id(slot, step)))
        turn.texts, turn.attachments = [text] if text.strip() else [], step.media
        turn.revision += 1
        return turn

    def _id(self, slot: Slot, step: Step) -> str:
        return f"{self.conversation.session} {slot.rewinds} {step.number}"
