"""Turn the sections of a transcript into the messages that `show --json` prints."""

from dataclasses import asdict, dataclass
from typing import Any

from chronicler.conversation import format_time
from chronicler.transcript.arguments import by_name
from chronicler.transcript.elements import Call, Section, Text


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A tool call is one use of a tool by the model, filtered as in the transcript."""

    name: str
    arguments: dict[str, str]
    """The arguments as text. A shell command is under "command", an edit under "diff", and a to-do
    list under "todos". A call that is shown in brief has only its one line, under "summary"."""
    status: str
    """The word "success", or the client's word for another state, such as "error"."""
    result: str | None
    """The tool's output, or None if there is none or the call is shown in brief."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message is what a transcript has under one heading: a prompt, an answer or a notice."""

    turn: int
    """The number that `--turns` takes. A notice shares the number of the turn before it."""
    role: str
    """One of "user", "model", "message", "warning", "error", "compression" and "cancellation"."""
    time: str | None
    """The time in ISO 8601 with its zone, or None if the client recorded none."""
    rewound: bool
    """True if a rewind dropped the message from the client's history."""
    text: str
    """The words as they were written, without the escapes and fences that Markdown needs."""
    tool_calls: list[ToolCall]

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `show --json` prints them."""
        return asdict(self)


def message(section: Section) -> Message:
    """Return the message for one section of a transcript."""
    time = section.time
    elements = section.elements
    return Message(
        turn=section.turn,
        role=section.role.value,
        time=format_time(time, time.tzinfo) if time and time.tzinfo else None,
        rewound=section.rewound,
        text="\n\n".join(each.plain for each in elements if isinstance(each, Text)),
        tool_calls=[_tool_call(each) for each in elements if isinstance(each, Call)],
    )


def _tool_call(call: Call) -> ToolCall:
    parts = {
        "summary": call.summary,
        "command": call.command,
        "diff": call.diff,
        "todos": call.todos,
    }
    result = "\n\n".join(filter(None, (call.result, *(note.plain for note in call.media))))
    return ToolCall(
        name=call.name,
        arguments=by_name([*call.arguments.items(), *(part for part in parts.items() if part[1])]),
        status=call.status,
        result=result or None,
    )
