"""What was said, in a form that knows nothing of the client's files or of Markdown.

What there is one of for each message is a Struct, which is several times as quick to make as a
dataclass or a named tuple.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

SUCCEEDED = ("", "success")


class Role(StrEnum):
    USER = "user"
    MODEL = "model"
    MESSAGE = "message"
    """From another agent: a subagent's report, or a task for one."""
    WARNING = "warning"
    ERROR = "error"
    COMPRESSION = "compression"
    CANCELLATION = "cancellation"


class Attachment(NamedTuple):
    """Something sent along with a prompt or a result. Media have no text."""

    name: str
    text: str = ""


class Todo(NamedTuple):
    text: str
    status: str


class Answer(NamedTuple):
    """What the user typed into a dialog that a tool opened."""

    topic: str
    text: str


class ShellRun(NamedTuple):
    """A command that the user ran."""

    command: str
    output: str


class ToolCall(Struct, eq=False):
    id: str
    name: str
    arguments: dict[str, str]
    """Those that `command`, `diff` and `todos` do not already show."""
    command: str = ""
    diff: str = ""
    todos: tuple[Todo, ...] = ()
    paths: tuple[str, ...] = ()
    changed_files: tuple[str, ...] = ()
    """The files that it writes or edits if it succeeds: absolute, or relative to the project."""
    status: str = ""
    """One of `SUCCEEDED`, or a word for how else it stands."""
    result: str = ""
    """What the tool returned, without the client's wrapping, as the reader's `condense` function
    left it. That knows our own MCP server's answers by how they begin, whatever the call's name."""
    media: tuple[Attachment, ...] = ()
    answers: tuple[Answer, ...] = ()


class Turn(Struct, eq=False):
    role: Role
    time: str = ""
    texts: list[str] = field(default_factory=list)
    """Each part of a prompt, and each wording of a message that was rewritten."""
    typed: str = ""
    """What the user typed, where the client sent something else."""
    shell_runs: dict[str, ShellRun] = field(default_factory=dict)
    """For each of the texts that only reports a command."""
    thoughts: tuple[str, ...] = ()
    attachments: list[Attachment] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    last_call_time: str = ""
    model: str = ""
    rewound: bool = False
    id: str = ""
    """Of a prompt: the same in each copy of it, and no other message's in the whole archive.
    Without one it is not counted."""
    revision: int = 0
    """Rises at each change, so that a rendering of the turn can be reused."""

    @property
    def text(self) -> str:
        return self.typed or "\n\n".join(self.texts)


class Usage(Struct, frozen=True):
    """The tokens of one request to a model."""

    time: str
    model: str
    input: int = 0
    cached: int = 0
    """Part of `input`."""
    output: int = 0
    thoughts: int = 0
    """Not part of `output`."""
    tool: int = 0
    total: int = 0


class Conversation(Struct):
    session: str = ""
    project_hash: str = ""
    summary: str = ""
    started: str = ""
    updated: str = ""
    """When the client last touched the file, which may be long after anything was said."""
    turns: list[Turn] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    """Of every request, also a rewound one, by an id like `Turn.id`."""


Passage = tuple[int, str, str, bool, str]
"""A text as search sees it: the number of its turn, or 0 if that is not known; its role; its time;
whether it was rewound; and the text."""
TITLE, TOOL = "title", "tool"
"""The roles of the passages that nobody said."""
RECALLED = "[chronicler: a record of earlier conversations]"
"""Begins each answer of our MCP server."""


def token_counts(values: Iterable[object]) -> list[int]:
    """Anything else is damage, and could overflow a sum."""
    return [n if type(n) is int and 0 <= n < 10**10 else 0 for n in values]


def kind(*, is_checkpoint: bool, parent: str) -> str:
    return "checkpoint" if is_checkpoint else "subagent" if parent else "session"


def moment(time: str) -> datetime | None:
    """Parse an ISO 8601 time, taken as UTC if it names no zone; None if it is not one."""
    try:
        parsed = datetime.fromisoformat(time)
    except ValueError:
        return None
    if not 1 < parsed.year < 9999:  # a change of zone would overflow
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def iso(time: datetime, zone: tzinfo = UTC, timespec: str = "seconds") -> str:
    return time.astimezone(zone).isoformat(timespec=timespec).replace("+00:00", "Z")
