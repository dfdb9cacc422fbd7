"""Parse the records of an Antigravity log.

Antigravity calls each record a step. A step is a prompt, a reply, a tool's result or a system
event. The client writes every step to a full log, and to a short log in which long texts are cut.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from chronicler.clients.antigravity.layout import LogKind
from chronicler.clients.lines import JsonLinesReader
from chronicler.conversation import Attachment, Usage, token_counts

Json = dict[str, Any]


class StepKind(Enum):
    """A kind says how chronicler treats a step. Many of the client's step types share one kind."""

    PROMPT = auto()
    REPLY = auto()
    RESULT = auto()
    """The step is the result of a tool call."""
    ERROR = auto()
    """The step is the result of a failed call, or the client's error about a reply."""
    MESSAGE = auto()
    """The step holds messages from another agent, a background task or the client itself."""
    CHECKPOINT = auto()
    """The step holds the summary with which the client compresses the history."""
    SILENT = auto()
    """The step is a marker or a reminder to the model, which the transcript leaves out."""
    UNKNOWN = auto()
    """The step's type is unknown. It is treated as a result if a tool call is waiting for it."""


_KINDS = {
    "USER_INPUT": StepKind.PROMPT,
    "PLANNER_RESPONSE": StepKind.REPLY,
    "ERROR_MESSAGE": StepKind.ERROR,
    "SYSTEM_MESSAGE": StepKind.MESSAGE,
    "CHECKPOINT": StepKind.CHECKPOINT,
    "CONVERSATION_HISTORY": StepKind.SILENT,
    "EPHEMERAL_MESSAGE": StepKind.SILENT,
}
_RESULT_TYPES = {
    *("GENERIC", "RUN_COMMAND", "VIEW_FILE", "CODE_ACTION", "LIST_DIRECTORY", "GREP_SEARCH"),
    *("SEARCH_WEB", "INVOKE_SUBAGENT", "READ_URL_CONTENT", "ASK_QUESTION", "GENERATE_IMAGE"),
    "MCP_TOOL",
}
_CUT = "<truncated "  # The notice that replaces the middle of a long text starts like this.
_OPENING = 200  # This many characters are compared to recognise a text that was cut.
_REQUEST_START, _REQUEST_END = "<USER_REQUEST>", "</USER_REQUEST>"
_MODEL_SELECTION = re.compile(
    r"`Model Selection` from [^\n]{1,200}? to ([^\n]{1,200}?)\.(?: No need|\s*$|\n)"
)
_MESSAGE_HEADER = re.compile(
    r"^\[Message\] timestamp=\S* sender=(\S+) priority=\S* content=", re.MULTILINE
)


class StepReader(JsonLinesReader):
    """Reads the records of an Antigravity log."""

    record_start = re.compile(r'\{\s*"step_index"\s*:')

    def is_fragment(self, value: Json) -> bool:
        return "step_index" not in value


class Step(NamedTuple):
    """A step is one record of an Antigravity log, with its main fields extracted."""

    number: int
    """The record's `step_index`. After a rewind, the client uses the same numbers again."""
    kind: StepKind
    time: str
    text: str
    """The record's content, followed by its error message if it has one."""
    record: Json
    log: LogKind = LogKind.FULL
    """The kind of log that the step comes from."""

    @classmethod
    def of(cls, record: object, log: LogKind = LogKind.FULL) -> "Step | None":
        """Build a Step from a log record, or return None if the record has no step number."""
        if not isinstance(record, dict):
            return None
        number = record.get("step_index")
        if type(number) is not int:
            return None
        name = string(record.get("type"))
        is_result = name in _RESULT_TYPES and record.get("source") == "MODEL"
        kind = StepKind.RESULT if is_result else _KINDS.get(name, StepKind.UNKNOWN)
        text = string(record.get("content"))
        error = string(record.get("error"))
        if error and not text and kind is StepKind.REPLY and not record.get("tool_calls"):
            kind = StepKind.ERROR
        if error.strip() not in text:
            is_plain = not text and kind is not StepKind.REPLY
            text = error if is_plain else f"{text.rstrip()}\n\nError: {error}".lstrip()
        return cls(number, kind, string(record.get("created_at")), text, record, log)

    @property
    def is_short(self) -> bool:
        """True if the step comes from a log that cuts long texts."""
        return self.log is not LogKind.FULL

    @property
    def opening(self) -> str:
        """The start of the step's text, up to where a log may have cut it."""
        start = self.text[: 2 * _OPENING].partition(_CUT)[0]
        return start[:_OPENING].rstrip("\n\N{REPLACEMENT CHARACTER}")

    def field(self, key: str) -> str:
        """Return a string field of the record, or "" if it is missing or not a string."""
        return string(self.record.get(key))

    @property
    def media(self) -> list[Attachment]:
        """The step's media, each as an attachment named after its MIME type."""
        kinds = (string(each.get("mime_type")) for each in objects(self.record.get("media")))
        return [Attachment(kind or "media") for kind in kinds]

    def usage(self, model: str) -> Usage:
        """Return the step's token counts, attributed to the given model."""
        kinds = "input_tokens", "cache_read_tokens", "output_tokens"
        return usage_of(self.time, model, map(self.record.get, kinds))

    def calls(self) -> Iterator[tuple[str, Json]]:
        """Yield the tool name and the arguments of each tool call that the step makes."""
        listed = self.record.get("tool_calls")
        for call in listed if isinstance(listed, list) else ():
            name, arguments = (
                (call.get("name"), call.get("args")) if type(call) is dict else ("", {})
            )
            arguments = arguments if isinstance(arguments, dict) else {"arguments": arguments}
            if self.is_short:
                arguments = {key: _decode_argument(value) for key, value in arguments.items()}
            yield string(name) or "tool", arguments

    def prompt(self) -> tuple[str, str]:
        """Return what the user typed in a prompt step, and the model newly selected with it or "".

        The client does not escape tags that the user types, so the request ends at the last closing
        tag. The user's comments on a plan come before the request, and are included.
        """
        request, is_closed, after = self.text.rpartition(_REQUEST_END)
        if not is_closed:
            request, _, after = after.partition("\n<ADDITIONAL_METADATA>")
        before, _, typed = request.partition(_REQUEST_START)
        parts = before.strip("\n"), typed.removeprefix("\n").removesuffix("\n")
        chosen = _MODEL_SELECTION.search(after)
        return "\n\n".join(filter(str.strip, parts)), chosen[1] if chosen else ""

    def messages(self) -> list[tuple[str, str]]:
        """Return the sender and the text of each message in a `SYSTEM_MESSAGE` step."""
        pieces = _MESSAGE_HEADER.split(self.text)
        return [
            (sender, text.rsplit("</SYSTEM_MESSAGE>", 1)[0].strip("\n"))
            for sender, text in zip(pieces[1::2], pieces[2::2], strict=True)
        ]


def usage_of(time: str, model: str, counts: Iterable[object]) -> Usage:
    """Return the usage for Antigravity's counts of uncached input, cached input and output.

    The client counts thoughts as part of the output, and its logs cannot separate them.
    """
    uncached, cached, output = token_counts(counts)
    whole_input = uncached + cached
    return Usage(time, model, whole_input, cached, output, total=whole_input + output)


def as_request(typed: str) -> str:
    """Wrap a prompt as the log does, so that `Step.prompt` returns it unchanged."""
    return f"{_REQUEST_START}\n{typed}\n{_REQUEST_END}"


def string(value: object) -> str:
    """Return the value if it is a string, and "" otherwise."""
    return value if isinstance(value, str) else ""


def objects(value: object) -> list[Json]:
    """Return the JSON objects in a list, or [] if the value is not a list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _decode_argument(value: object) -> object:
    """Decode a tool argument from the short log, which stores each one as a string of JSON.

    The client may cut that string anywhere and append a notice. The part that is left is then
    decoded, and the notice is kept. A value that cannot be decoded is returned unchanged.
    """
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # The encoded JSON has no line break, so the first one starts the truncation notice.
    kept, newline, notice = value.partition("\n")
    for end in range(len(kept), max(0, len(kept) - 6), -1) if kept.startswith('"') else ():
        # If the cut fell inside an escape, this fails and a shorter prefix is tried.
        with suppress(ValueError):
            return json.loads(f'{kept[:end]}"') + newline + notice
    return value
