"""Tool calls, and matching each result to its call."""

import difflib
import re
from collections import deque
from collections.abc import Callable

from chronicler.conversation import Attachment, ToolCall, Turn
from chronicler.gemini.content import Json, dump, string

_PATH_ARGUMENT = re.compile(r"path|file|dir|pattern|include|url|query")
_SHELL_PREAMBLE = re.compile(r"\A(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output: )?", re.DOTALL)
_SHELL_NOISE = re.compile(
    r"Process Group PGID: .*|(?:Error|Signal|Background PIDs): \(none\)|Exit Code: 0|"
)
_UNTRUSTED = ("<untrusted_context>\n", "\n</untrusted_context>")


class Calls:
    """Every call of a conversation. The client repeats calls and results; each is kept once."""

    def __init__(self, condense: Callable[[str], str]) -> None:
        self._condense = condense
        self._by_id: dict[str, tuple[Turn, ToolCall]] = {}
        self._awaiting: deque[tuple[Turn, ToolCall]] = deque(maxlen=200)

    def owner(self, record: Json) -> Turn | None:
        """The turn that made this very call, if one did."""
        turn, call = self._by_id.get(string(record.get("id")), (None, None))
        return turn if call and _is_same(call, _new_call(record)) else None

    def add(self, turn: Turn, record: Json, position: int) -> ToolCall:
        """Record that `turn` makes a call: the one at `position` in its message."""
        identifier = string(record.get("id"))
        for call in turn.calls:
            if identifier and call.id == identifier:
                break
        else:
            call = _new_call(record)
            known = turn.calls[position] if position < len(turn.calls) else None
            if known and not (identifier and known.id) and _is_same(known, call):
                call = known
            else:
                turn.calls += (call,)
                turn.revision += 1
        if identifier:
            self._by_id[identifier] = turn, call
        else:
            self._awaiting.append((turn, call))
        if (status := string(record.get("status"))) and status != call.status:
            call.status = status
            turn.revision += 1
        display = record.get("resultDisplay")
        if isinstance(display, dict) and (diff := _file_diff(display)) and diff != call.diff:
            call.diff = diff
            turn.revision += 1
        elif display and isinstance(display, str) and not record.get("result"):
            self.offer(turn, call, display, faithful=False)
        return call

    def find(self, response: Json) -> tuple[Turn, ToolCall] | None:
        """The call that a response answers: by id, or else the oldest unanswered of its name."""
        identifier = string(response.get("id"))
        found = self._by_id.get(identifier)
        for waiting in self._awaiting:
            if waiting == found if found else waiting[1].name == response.get("name"):
                self._awaiting.remove(waiting)
                if identifier:
                    self._by_id[identifier] = waiting
                return waiting
        return found

    def stop_waiting(self) -> None:
        """A new prompt has come, so calls without an id get no answer any more."""
        self._awaiting.clear()

    def respond(
        self, turn: Turn, call: ToolCall, response: Json, media: tuple[Attachment, ...]
    ) -> None:
        body = response.get("response")
        if isinstance(body, dict) and len(body) == 1 and isinstance(body.get("output"), str):
            text = body["output"]
        elif isinstance(body, dict) and body.keys() <= {"output", "error", "content"}:
            text = "\n".join(v if isinstance(v, str) else dump(v) for v in body.values() if v)
            if body.get("error") and not call.status:
                call.status = "error"
                turn.revision += 1
        else:
            text = body if isinstance(body, str) else dump(body) if body else ""
        self.offer(turn, call, text)
        if media and not call.media:
            call.media = media
            turn.revision += 1

    def offer(self, turn: Turn, call: ToolCall, result: str, *, faithful: bool = True) -> None:
        """Make this the call's result if it is the fullest so far."""
        if call.fullness >= (True, len(result)):
            return
        masked = "<tool_output_masked>" in result[:30] or "to conserve memory" in result[-300:]
        fullness = (faithful and bool(result) and not masked, len(result))
        if fullness > call.fullness:
            call.result, call.fullness = self._condense(_unwrap(result, call)), fullness
            turn.revision += 1

    def merge(self, repeat: Turn, original: Turn) -> None:
        """Hand the calls of a re-issued turn over to the turn that it repeats."""
        for call in repeat.calls:
            twin = next((known for known in original.calls if _is_same(known, call)), call)
            if twin is call:
                original.calls += (call,)
            elif call.fullness > twin.fullness:
                twin.result, twin.fullness = call.result, call.fullness
            if call.id:
                self._by_id[call.id] = original, twin
            original.revision += 1
        repeat.calls = ()


def _is_same(first: ToolCall, second: ToolCall) -> bool:
    return (
        first.name == second.name
        and first.command == second.command
        and first.arguments == second.arguments
    )


def _new_call(record: Json) -> ToolCall:
    given = record.get("args", record.get("arguments"))
    arguments = {
        key: value if isinstance(value, str) else dump(value)
        for key, value in (given if isinstance(given, dict) else {"arguments": given}).items()
        if value is not None
    }
    name = string(record.get("name") or record.get("function_name")) or "tool"
    call = ToolCall(string(record.get("id")), name, arguments, arguments.pop("command", ""))
    if "old_string" in arguments and "new_string" in arguments:
        call.diff = _diff(arguments.pop("old_string"), arguments.pop("new_string"))
    elif name == "write_file" and "content" in arguments:
        call.diff = _diff("", arguments.pop("content"))
    call.paths = tuple(value for key, value in arguments.items() if _PATH_ARGUMENT.search(key))
    return call


def _diff(old: str, new: str) -> str:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    lines = list(difflib.unified_diff(before, after, n=len(before), lineterm=""))[3:]
    return "\n".join(lines or (f" {line}" for line in before))


def _file_diff(display: Json) -> str:
    """The hunks of the diff that the client showed."""
    diff = "\n" + string(display.get("fileDiff"))
    return diff[diff.find("\n@@") :].strip("\n") if "\n@@" in diff else ""


def _unwrap(result: str, call: ToolCall) -> str:
    """A result without the wrapping that the client adds for the model."""
    if result.startswith(_UNTRUSTED[0]) and result.endswith(_UNTRUSTED[1]):
        result = result[len(_UNTRUSTED[0]) : -len(_UNTRUSTED[1])]
    if call.command and "\nProcess Group PGID: " in result[-60:]:
        output, *trailer = _SHELL_PREAMBLE.sub("", result).rsplit("\n", 5)
        while trailer and _SHELL_NOISE.fullmatch(trailer[-1]):
            trailer.pop()
        kept = (line for line in trailer if not line or not _SHELL_NOISE.fullmatch(line))
        return "\n".join([output, *kept])
    return result
