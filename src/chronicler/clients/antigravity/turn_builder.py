"""Build turns from Antigravity's steps, and match each tool call with its result.

Calls have no ids, and a result may be missing or be logged before its call. Only the step number
links the two: call n of step i, counting from 0, is answered by step i + 1 + n.
"""

import re
from collections.abc import Callable

from chronicler.clients.antigravity import tools
from chronicler.clients.antigravity.history import History, Slot
from chronicler.clients.antigravity.steps import Step, StepKind
from chronicler.clients.antigravity.tools import Result
from chronicler.conversation import Conversation, Role, ToolCall, Turn

_TITLE_CHECKPOINT = "{{ CHECKPOINT 0 }}"
"""Early versions write a checkpoint that starts with this text into every conversation.

It claims that the history was truncated, which is untrue. Only its title is used.
"""
_TITLE = re.compile(r"^# USER Objective:\n[ *]*([^#\n]{1,100})$", re.MULTILINE)

_REQUESTS = (StepKind.REPLY, StepKind.CHECKPOINT, StepKind.ERROR)
"""These kinds of step can be the outcome of a request to the model, and have token counts."""

_TurnAndCall = tuple[Turn, ToolCall]


class TurnBuilder:
    """Builds one conversation from its steps. Tool results pass through `condense`."""

    def __init__(
        self, condense: Callable[[str], str], *, keeps_thoughts: bool, is_database: bool = False
    ) -> None:
        self.conversation = Conversation()
        self.history = History(self.conversation.turns)
        self.unknown: dict[Slot, str] = {}
        """Maps the slot of each step that was skipped as unknown to the step's type."""
        self.request_steps: dict[str, int] = {}
        """Maps the id of each step that a request produced, with tokens or not, to its number."""
        self._condense = condense
        self._id_suffix = " database" if is_database else ""
        """Keeps the id of a database's step apart from that of a logged step with its number."""
        self._keeps_thoughts = keeps_thoughts
        self._model = ""
        """The model that the user last selected."""
        self._last_model = ""
        """The model that was last selected, or named by a step. A compaction names none."""
        self._calls_by_result_number: dict[int, _TurnAndCall] = {}
        """Maps the number of an expected result step to the call that is waiting for it."""
        self._calls_by_result_slot: dict[Slot, _TurnAndCall] = {}
        """Maps the slot of each matched result to its call, in case the result is written again."""
        self._unmatched_results: dict[Slot, Result] = {}
        """Holds the results whose call has not been seen yet."""
        self._tasks: dict[str, _TurnAndCall] = {}
        """Maps the id of a background task to the call that started it."""
        self._task_reports: dict[ToolCall, dict[Slot, str]] = {}

    def take(self, step: Step) -> Slot | None:
        """Apply a step to the conversation. Return its slot, or None if the step adds nothing."""
        is_cleared = step.field("status") == "CLEARED" and not step.text
        if is_cleared:
            return None
        slot, is_best = self.history.place(step)
        if step.kind in _REQUESTS:
            self._count_tokens(slot, step, is_best=is_best)
        if not is_best:
            return None
        match step.kind:
            case StepKind.PROMPT:
                self._apply_prompt(slot, step)
            case StepKind.REPLY:
                self._apply_reply(slot, step)
            case StepKind.MESSAGE:
                self._apply_messages(slot, step)
            case StepKind.CHECKPOINT:
                self._apply_checkpoint(slot, step)
            case StepKind.UNKNOWN if step.field("source") != "MODEL":
                self.unknown[slot] = step.field("type")
            case StepKind.RESULT | StepKind.ERROR | StepKind.UNKNOWN:
                self._apply_result(slot, step)
        return slot

    def _count_tokens(self, slot: Slot, step: Step, *, is_best: bool) -> None:
        """Record the tokens of a step's request. A poorer record counts if no other has tokens."""
        self._last_model = step.field("model") or self._last_model
        key = self._id(slot, step)
        self.request_steps[key] = step.number
        usage = step.usage(self._last_model)
        if usage.total and (is_best or key not in self.conversation.usage):
            self.conversation.usage[key] = usage

    def _apply_prompt(self, slot: Slot, step: Step) -> None:
        """Add a prompt's turn and remember the selected model.

        Input that the user did not type gets the role MESSAGE.
        """
        text, model = step.prompt()
        self._model = model or self._model
        self._last_model = model or self._last_model
        if text or step.media:
            role = Role.USER if step.field("source") in ("USER_EXPLICIT", "") else Role.MESSAGE
            self._set_text(slot, step, role, text)

    def _apply_reply(self, slot: Slot, step: Step) -> None:
        """Add or update a reply's turn, with its thoughts and tool calls."""
        calls = [tools.new_call(*call) for call in step.calls()]
        thoughts = step.field("thinking").strip()
        if thoughts and not self._keeps_thoughts:
            self._condense(thoughts)  # This notes the secrets that the thoughts reveal.
            thoughts = ""
        if not (step.text.strip() or calls or thoughts):
            return
        turn = self._set_text(slot, step, Role.MODEL, step.text)
        turn.model = step.field("model") or turn.model or self._model
        turn.thoughts = (thoughts,) if thoughts else ()
        # Calls that the turn already has may be from the short log, with truncated arguments.
        for known, call in zip(turn.calls, calls, strict=False):
            _update_arguments(known, call)
        for position in range(len(turn.calls), len(calls)):
            turn.calls.append(calls[position])
            self._await_result(step.number + 1 + position, (turn, calls[position]))

    def _await_result(self, number: int, target: _TurnAndCall) -> None:
        """Let a new call wait for the step with this number, or take it if it came first."""
        self._calls_by_result_number[number] = target
        early = self.history.live_slot(number)
        if early and early in self._unmatched_results:
            self.history.set_turn(early, None)
            self.unknown.pop(early, None)
            self._pair_result(early, target, self._unmatched_results.pop(early))

    def _apply_result(self, slot: Slot, step: Step) -> None:
        """Give a result to its call, or keep it until the call is seen.

        Meanwhile an error or a result gets a turn of its own, and a step of unknown type is noted.
        """
        result = tools.result_of(step, self._condense)
        target = self._calls_by_result_slot.get(slot) or self._take_waiting_call(step.number)
        if target:
            self._pair_result(slot, target, result)
            return
        self._unmatched_results[slot] = result
        if step.kind is StepKind.ERROR:
            text = tools.without_advice(tools.without_times(step.text))
            self._set_text(slot, step, Role.ERROR, text)
        elif step.kind is StepKind.RESULT:
            # The result's call comes later, or is not in the log.
            call = ToolCall("", step.field("type").lower().replace("generic", "tool"), {})
            turn = Turn(Role.MODEL, step.time, calls=[call])
            self.history.set_turn(slot, turn)
            self._store_result((turn, call), result)
        else:
            self.unknown[slot] = step.field("type")

    def _take_waiting_call(self, number: int) -> _TurnAndCall | None:
        """Return the call that waits for the step with this number, unless it has been rewound."""
        waiting = self._calls_by_result_number.pop(number, None)
        if not waiting:
            return None
        turn, _ = waiting
        return None if turn.rewound else waiting

    def _pair_result(self, slot: Slot, target: _TurnAndCall, result: Result) -> None:
        """Record that the step in `slot` answers the call in `target`, and store its result."""
        self._calls_by_result_slot[slot] = target
        self._calls_by_result_number.pop(slot.number, None)
        self._store_result(target, result)

    def _store_result(self, target: _TurnAndCall, result: Result) -> None:
        """Copy a result to its call, keeping any output that a background task has reported."""
        turn, call = target
        if result.task:
            self._tasks[result.task] = target
        if call not in self._task_reports:
            call.result = result.text
            call.status = result.status
        call.diff = result.diff or call.diff
        call.media = result.media
        call.has_result = True
        # This is set only once there is a result, since a failed call may have none.
        call.changed_files = tools.changed_files(call)
        turn.last_call_time = max(turn.last_call_time, result.time)
        turn.revision += 1

    def _apply_messages(self, slot: Slot, step: Step) -> None:
        """Add a turn for messages from other agents, and give task reports to their calls.

        Notices are left out, because they are meant for the model. The client's own notices have
        the sender "system", and a hook's notice has no sender and so yields no message.
        """
        texts = []
        for sender, text in step.messages():
            if sender in self._tasks:
                self._apply_task_report(slot, self._tasks[sender], text)
            elif sender != "system":
                texts.append(text)
        # A message at step 0 is a subagent's task, which is shown as its prompt.
        if texts:
            role = Role.MESSAGE if step.number else Role.USER
            self._set_text(slot, step, role, "\n\n".join(texts))

    def _apply_task_report(self, slot: Slot, target: _TurnAndCall, message: str) -> None:
        """Add a background task's output to the result of the call that started the task."""
        turn, call = target
        output, is_finished = tools.task_output(message)
        reports = self._task_reports.setdefault(call, {})
        reports[slot] = self._condense(output)
        call.result = "\n".join(reports.values())
        if is_finished:
            call.status = ""
        turn.revision += 1

    def _apply_checkpoint(self, slot: Slot, step: Step) -> None:
        """Add a compression turn for a checkpoint step.

        The checkpoint that early versions always write is no compression, and only sets the title.
        """
        if not step.text.startswith(_TITLE_CHECKPOINT):
            self._set_text(slot, step, Role.COMPRESSION, step.text)
            return
        title = _TITLE.search(step.text)
        if title:
            self.conversation.summary = title[1].rstrip(" *")

    def _set_text(self, slot: Slot, step: Step, role: Role, text: str) -> Turn:
        """Set the text and media of a slot's turn, creating it if necessary, and return it."""
        turn = slot.turn
        if not turn:
            turn = Turn(role, step.time, id=self._id(slot, step))
            if role is Role.USER:
                # A rewind uses a step's number again, but with a new time.
                turn.anchor = f"{self.conversation.session} {step.number} {step.time}"
            self.history.set_turn(slot, turn)
        turn.texts = [text] if text.strip() else []
        turn.attachments = step.media
        turn.revision += 1
        return turn

    def _id(self, slot: Slot, step: Step) -> str:
        """Return a step's id, which is unique in the archive even if its number is reused."""
        return f"{self.conversation.session}{self._id_suffix} {slot.rewinds} {step.number}"


def _update_arguments(known: ToolCall, call: ToolCall) -> None:
    """Give a call the arguments of a better record. A diff that came with the result stays."""
    known.arguments = call.arguments
    known.command = call.command
    known.paths = call.paths
    if not known.diff.startswith("@@"):
        known.diff = call.diff
