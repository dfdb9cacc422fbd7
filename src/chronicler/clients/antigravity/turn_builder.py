"""Make turns of steps, and give each call its own result."""

import re
from collections.abc import Callable

from chronicler.clients.antigravity import tools
from chronicler.clients.antigravity.history import History, Slot
from chronicler.clients.antigravity.steps import Kind, Step
from chronicler.clients.antigravity.tools import Result
from chronicler.conversation import Conversation, Role, ToolCall, Turn

_FALSE_CHECKPOINT = "{{ CHECKPOINT 0 }}"
"""Early versions write it into every conversation. It claims a truncation, but only has a title."""
_TITLE = re.compile(r"^# USER Objective:\n[ *]*([^#\n]{1,100})$", re.MULTILINE)

_Asked = tuple[Turn, ToolCall]


class TurnBuilder:
    def __init__(self, condense: Callable[[str], str], *, keeps_thoughts: bool) -> None:
        self.conversation = Conversation()
        self.history = History(self.conversation.turns)
        self.unknown: dict[Slot, str] = {}
        """The type of each step that has been stepped over."""
        self._condense = condense
        self._keeps_thoughts = keeps_thoughts
        self._model = ""
        self._asked: dict[int, _Asked] = {}  # by the number of the step that is to answer
        self._answered: dict[Slot, _Asked] = {}
        self._unclaimed: dict[Slot, Result] = {}
        self._tasks: dict[str, _Asked] = {}
        self._reports: dict[ToolCall, dict[Slot, str]] = {}

    def take(self, step: Step) -> Slot | None:
        """Returns its slot, unless it adds nothing."""
        is_cleared = step.field("status") == "CLEARED" and not step.text
        if is_cleared or not (slot := self.history.place(step)):
            return None
        match step.kind:
            case Kind.PROMPT:
                self._take_prompt(slot, step)
            case Kind.REPLY:
                self._take_reply(slot, step)
            case Kind.MESSAGE:
                self._take_messages(slot, step)
            case Kind.CHECKPOINT:
                self._take_checkpoint(slot, step)
            case Kind.UNKNOWN if step.field("source") != "MODEL":
                self.unknown[slot] = step.field("type")
            case Kind.RESULT | Kind.ERROR | Kind.UNKNOWN:
                self._take_result(slot, step)
        return slot

    def _take_prompt(self, slot: Slot, step: Step) -> None:
        text, model = step.prompt()
        self._model = model or self._model
        if text or step.media:
            role = Role.USER if step.field("source") in ("USER_EXPLICIT", "") else Role.MESSAGE
            self._say(slot, step, role, text)

    def _take_reply(self, slot: Slot, step: Step) -> None:
        if (usage := step.usage(step.field("model") or self._model)).total:
            self.conversation.usage[self._id(slot, step)] = usage
        calls = [tools.new_call(*call) for call in step.calls()]
        thoughts = step.field("thinking").strip() if self._keeps_thoughts else ""
        if not (step.text.strip() or calls or thoughts):
            return
        turn = self._say(slot, step, Role.MODEL, step.text)
        turn.model = step.field("model") or turn.model or self._model
        turn.thoughts = (thoughts,) if thoughts else ()
        for known, call in zip(turn.calls, calls, strict=False):  # from the short log
            known.arguments, known.command, known.paths = call.arguments, call.command, call.paths
            known.diff = known.diff if known.diff.startswith("@@") else call.diff
        # Calls have no ids, and a result may be missing: only its number tells whose it is.
        for position in range(len(turn.calls), len(calls)):
            turn.calls.append(calls[position])
            asked = self._asked[number := step.number + 1 + position] = turn, calls[position]
            if (early := self.history.at(number)) and early in self._unclaimed:
                self.history.show(early, None)
                self.unknown.pop(early, None)
                self._answer(early, asked, self._unclaimed.pop(early))

    def _take_result(self, slot: Slot, step: Step) -> None:
        result, asked = tools.result_of(step, self._condense), self._answered.get(slot)
        if not asked and (waiting := self._asked.pop(step.number, None)):
            asked = None if waiting[0].rewound else waiting
        if asked:
            self._answer(slot, asked, result)
            return
        self._unclaimed[slot] = result
        if step.kind is Kind.ERROR:
            self._say(slot, step, Role.ERROR, tools.without_advice(tools.without_times(step.text)))
        elif step.kind is Kind.RESULT:  # its call comes later, or is not in the log
            call = ToolCall("", step.field("type").lower().replace("generic", "tool"), {})
            self.history.show(slot, turn := Turn(Role.MODEL, step.time, calls=[call]))
            self._fill((turn, call), result)
        else:
            self.unknown[slot] = step.field("type")

    def _answer(self, slot: Slot, asked: _Asked, result: Result) -> None:
        self._answered[slot] = asked
        self._asked.pop(slot.number, None)
        self._fill(asked, result)

    def _fill(self, asked: _Asked, result: Result) -> None:
        turn, call = asked
        if result.task:
            self._tasks[result.task] = asked
        if call not in self._reports:
            call.result, call.status = result.text, result.status
        call.diff, call.media = result.diff or call.diff, result.media
        call.changes = tools.changes(call)  # only now: one that failed may have no result at all
        turn.last_call_time = max(turn.last_call_time, result.time)
        turn.revision += 1

    def _take_messages(self, slot: Slot, step: Step) -> None:
        if not (messages := step.messages()):
            self.unknown[slot] = step.field("type")
        texts = []
        for sender, text in messages:
            if sender in self._tasks:
                self._take_report(slot, self._tasks[sender], text)
            elif sender != "system":  # whose notices are for the model
                texts.append(text)
        if texts:  # a subagent's first is its task
            self._say(slot, step, Role.MESSAGE if step.number else Role.USER, "\n\n".join(texts))

    def _take_report(self, slot: Slot, asked: _Asked, message: str) -> None:
        (turn, call), (output, is_over) = asked, tools.task_output(message)
        reports = self._reports.setdefault(call, {})
        reports[slot] = self._condense(output)
        call.result, call.status = "\n".join(reports.values()), "" if is_over else call.status
        turn.revision += 1

    def _take_checkpoint(self, slot: Slot, step: Step) -> None:
        if not step.text.startswith(_FALSE_CHECKPOINT):
            self._say(slot, step, Role.COMPRESSION, step.text)
        elif title := _TITLE.search(step.text):
            self.conversation.summary = title[1].rstrip(" *")

    def _say(self, slot: Slot, step: Step, role: Role, text: str) -> Turn:
        if not (turn := slot.turn):
            self.history.show(slot, turn := Turn(role, step.time, id=self._id(slot, step)))
        turn.texts, turn.attachments = [text] if text.strip() else [], step.media
        turn.revision += 1
        return turn

    def _id(self, slot: Slot, step: Step) -> str:
        return f"{self.conversation.session} {slot.rewinds} {step.number}"
