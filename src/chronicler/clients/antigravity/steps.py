"""The records of a log, each of which is a step."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from chronicler.clients.lines import JsonLinesReader
from chronicler.conversation import Attachment, Usage, token_counts

Json = dict[str, Any]


class Kind(Enum):
    PROMPT = auto()
    REPLY = auto()
    RESULT = auto()
    ERROR = auto()
    """The result of a call, or the client's complaint about a reply."""
    MESSAGE = auto()
    CHECKPOINT = auto()
    SILENT = auto()
    """A marker, or a reminder to the model."""
    UNKNOWN = auto()
    """A result, if a call turns out to wait for it."""


_KINDS = {
    "USER_INPUT": Kind.PROMPT,
    "PLANNER_RESPONSE": Kind.REPLY,
    "ERROR_MESSAGE": Kind.ERROR,
    "SYSTEM_MESSAGE": Kind.MESSAGE,
    "CHECKPOINT": Kind.CHECKPOINT,
    "CONVERSATION_HISTORY": Kind.SILENT,
    "EPHEMERAL_MESSAGE": Kind.SILENT,
}
_RESULT_TYPES = {
    *("GENERIC", "RUN_COMMAND", "VIEW_FILE", "CODE_ACTION", "LIST_DIRECTORY", "GREP_SEARCH"),
    *("SEARCH_WEB", "INVOKE_SUBAGENT", "READ_URL_CONTENT", "ASK_QUESTION", "GENERATE_IMAGE"),
    "MCP_TOOL",
}
_REQUEST_START, _REQUEST_END = "<USER_REQUEST>", "</USER_REQUEST>"
_MODEL_SELECTION = re.compile(
    r"`Model Selection` from [^\n]{1,200}? to ([^\n]{1,200}?)\.(?: No need|\s*$|\n)"
)
_MESSAGE_HEADER = re.compile(
    r"^\[Message\] timestamp=\S* sender=(\S+) priority=\S* content=", re.MULTILINE
)


class StepReader(JsonLinesReader):
    record_start = re.compile(r'\{\s*"step_index"\s*:')

    def is_fragment(self, value: Json) -> bool:
        return "step_index" not in value


class Step(NamedTuple):
    number: int
    """Its `step_index`. A rewind uses it again."""
    kind: Kind
    time: str
    text: str
    record: Json
    is_short: bool
    """It is from the short log, which cuts long texts."""

    @classmethod
    def of(cls, record: object, *, is_short: bool = False) -> "Step | None":
        if not isinstance(record, dict) or type(number := record.get("step_index")) is not int:
            return None
        name = string(record.get("type"))
        is_result = name in _RESULT_TYPES and record.get("source") == "MODEL"
        kind = Kind.RESULT if is_result else _KINDS.get(name, Kind.UNKNOWN)
        text, error = string(record.get("content")), string(record.get("error"))
        if error and not text and kind is Kind.REPLY and not record.get("tool_calls"):
            kind = Kind.ERROR
        if error.strip() not in text:
            is_plain = not text and kind is not Kind.REPLY
            text = error if is_plain else f"{text.rstrip()}\n\nError: {error}".lstrip()
        return cls(number, kind, string(record.get("created_at")), text, record, is_short)

    def field(self, key: str) -> str:
        return string(self.record.get(key))

    @property
    def media(self) -> list[Attachment]:
        kinds = (string(each.get("mime_type")) for each in objects(self.record.get("media")))
        return [Attachment(kind or "media") for kind in kinds]

    def usage(self, model: str) -> Usage:
        """The log has the cached tokens beside the input, and the thoughts within the output."""
        kinds = "input_tokens", "cache_read_tokens", "output_tokens"
        fresh, cached, output = token_counts(map(self.record.get, kinds))
        return Usage(
            self.time, model, fresh + cached, cached, output, total=fresh + cached + output
        )

    def calls(self) -> Iterator[tuple[str, Json]]:
        """The name and the arguments of each."""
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
        """What was typed, and the model that was chosen with it, if one was.

        Tags that are typed are not escaped. Comments on a plan come before the request.
        """
        request, is_closed, after = self.text.rpartition(_REQUEST_END)
        if not is_closed:
            request, _, after = after.partition("\n<ADDITIONAL_METADATA>")
        before, _, typed = request.partition(_REQUEST_START)
        parts = before.strip("\n"), typed.removeprefix("\n").removesuffix("\n")
        chosen = _MODEL_SELECTION.search(after)
        return "\n\n".join(filter(str.strip, parts)), chosen[1] if chosen else ""

    def messages(self) -> list[tuple[str, str]]:
        """The sender and the text of each."""
        pieces = _MESSAGE_HEADER.split(self.text)
        return [
            (sender, text.rsplit("</SYSTEM_MESSAGE>", 1)[0].strip("\n"))
            for sender, text in zip(pieces[1::2], pieces[2::2], strict=True)
        ]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _decode_argument(value: object) -> object:
    """The short log encodes each argument twice, and may then cut it anywhere."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    kept, newline, notice = value.partition("\n")  # JSON has none of its own
    for end in range(len(kept), max(0, len(kept) - 6), -1) if kept.startswith('"') else ():
        with suppress(ValueError):  # unless it was cut within an escape
            return json.loads(f'{kept[:end]}"') + newline + notice
    return value
