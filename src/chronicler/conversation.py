"""The data model of a conversation, independent of any client's files and of Markdown.

A client's reader fills these classes, and the transcript renderer and the search index read them.
Classes with an instance for each message are msgspec Structs, which are several times as quick to
create as dataclasses or named tuples.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

SUCCEEDED = ("", "success")
"""A tool call counts as successful if its status is one of these."""


class Role(StrEnum):
    """A role says who produced a turn, or which event the turn marks."""

    USER = "user"
    MODEL = "model"
    MESSAGE = "message"
    """The turn comes from another agent or a program, as a subagent's report does."""
    WARNING = "warning"
    ERROR = "error"
    COMPRESSION = "compression"
    """The turn marks where the client replaced the model's history with a summary."""
    CANCELLATION = "cancellation"
    """The turn marks where the user stopped a request."""


class Attachment(NamedTuple):
    """An attachment is a file or a piece of media that was sent with a message or a tool result.

    For media such as images, `name` describes the media and `text` is empty.
    """

    name: str
    text: str = ""


class Todo(NamedTuple):
    """A to-do is one item of the task list that the model keeps with a tool."""

    text: str
    status: str


class Answer(NamedTuple):
    """An answer is what the user typed into a tool's dialog, with the question's topic."""

    topic: str
    text: str


class ShellRun(NamedTuple):
    """A shell run is a command that the user ran from the client's prompt, with its output."""

    command: str
    output: str


class ToolCall(Struct, eq=False):
    """A tool call is one use of a tool by the model, with its arguments and its result."""

    id: str
    name: str
    arguments: dict[str, str]
    """The arguments as text, except those that `command`, `diff` and `todos` already show."""
    command: str = ""
    """The command line, if the tool runs one."""
    diff: str = ""
    """The edit as a diff, if the tool writes or edits a file."""
    todos: tuple[Todo, ...] = ()
    paths: tuple[str, ...] = ()
    """The values of the arguments that name a path, a pattern, a URL or a query."""
    changed_files: tuple[str, ...] = ()
    """The files that the call writes or edits if it succeeds.

    Each path is absolute, or relative to the project folder.
    """
    status: str = ""
    """One of `SUCCEEDED`, or a word for another state, such as "error" or "cancelled"."""
    result: str = ""
    """The tool's output, without the text that the client wraps around it for the model.

    The output has passed through the reader's `condense` function. That function recognises the
    answers of chronicler's own MCP server by how they begin, whatever the tool is called.
    """
    media: tuple[Attachment, ...] = ()
    """The images, sound or video that the tool returned."""
    answers: tuple[Answer, ...] = ()
    """The text that the user typed, if the tool opened a dialog."""
    report: str = ""
    """A subagent's final answer, if this call hands it in. `arguments` has it too."""
    is_shell: bool = False
    """True if this is the client's own shell tool. Other tools may have a `command` too."""
    has_result: bool = False
    """True once the tool has responded, even if its output is empty."""


class Turn(Struct, eq=False):
    """A turn is one prompt, one reply with its tool calls, or one event such as an error."""

    role: Role
    time: str = ""
    """The timestamp as the client wrote it, or "" if the client wrote none."""
    texts: list[str] = field(default_factory=list)
    """The turn's texts: each part of a prompt, and each wording of a rewritten message."""
    typed: str = ""
    """The text that the user typed, if the client sent a different text to the model."""
    shell_runs: dict[str, ShellRun] = field(default_factory=dict)
    """Maps each entry of `texts` that reports a user's shell command to the parsed report."""
    thoughts: tuple[str, ...] = ()
    attachments: list[Attachment] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    last_call_time: str = ""
    """The latest timestamp of the turn's tool calls, or "" if none has one."""
    model: str = ""
    rewound: bool = False
    """True if a rewind dropped this turn from the client's history."""
    rewind_number: int = 0
    """A number that rises with each rewind, and that the turns dropped by one rewind share."""
    id: str = ""
    """The key under which the usage statistics count a prompt once.

    Every copy of the prompt has the same id, and no other message in the archive has it. A prompt
    without an id is not counted.
    """
    anchor: str = ""
    """What identifies a prompt within its session, or "" if the client recorded nothing that does.

    It is the same whichever of the client's files the prompt is read from, and holds none of the
    prompt's text. The key of an exchange is made from it.
    """
    revision: int = 0
    """A counter that rises whenever the turn changes, so that its rendering can be cached."""

    @property
    def text(self) -> str:
        """The turn's text as one string: `typed` if that is set, otherwise all of `texts`."""
        return self.typed or "\n\n".join(self.texts)


class Usage(Struct, frozen=True):
    """A usage record holds the token counts of one request to a model."""

    time: str
    model: str
    input: int = 0
    cached: int = 0
    """The number of input tokens that came from the cache. `input` includes them."""
    output: int = 0
    thoughts: int = 0
    """The number of tokens that the model spent on thinking. `output` excludes them."""
    tool: int = 0
    total: int = 0


class Conversation(Struct):
    """A conversation holds everything that a reader has found in one conversation's files."""

    session: str = ""
    """The client's id for the session, or "" if the files have none."""
    project_hash: str = ""
    summary: str = ""
    """The short description that the client wrote, which serves as the title."""
    started: str = ""
    updated: str = ""
    """The time when the client last touched the file, which may be long after the last turn."""
    turns: list[Turn] = field(default_factory=list)
    usage: dict[str, Usage] = field(default_factory=dict)
    """The token counts of every request, including rewound ones.

    As with `Turn.id`, the key is the same in every copy of a request, so it is counted once.
    """
    recovered_turns: int = 0
    """This many turns at the start come from the client's database, because no log has them."""
    is_subagent: bool = False
    """True if the records show that a subagent wrote them. They do not name its parent."""


Passage = tuple[int, str, str, bool, str]
"""A passage is one text for the search index, as a tuple of five fields.

The fields are the number of the text's turn (0 if unknown), its role, its timestamp, whether it was
rewound, and the text itself.
"""
TITLE, TOOL = "title", "tool"
"""Besides the values of `Role`, a passage can have these roles: the title, and tool output."""
RECALL_MARKER = "[chronicler: a record of earlier conversations]"
"""chronicler's MCP server begins each of its answers with this line."""


def token_counts(values: Iterable[object]) -> list[int]:
    """Return the values as token counts, with 0 for any that is not a plausible count.

    A value that is not an integer from 0 to ten billion comes from a damaged file, and could
    overflow a sum.
    """
    return [n if type(n) is int and 0 <= n < 10**10 else 0 for n in values]


def kind(*, is_checkpoint: bool, is_subagent: bool) -> str:
    """Return the kind of a conversation as users see it: "checkpoint", "subagent" or "session"."""
    if is_checkpoint:
        return "checkpoint"
    return "subagent" if is_subagent else "session"


def parse_time(time: str) -> datetime | None:
    """Parse an ISO 8601 time, or return None if it is invalid. A time without a zone is UTC."""
    try:
        parsed = datetime.fromisoformat(time)
    except ValueError:
        return None
    # Converting a time in the first or last year to another zone could overflow.
    if not 1 < parsed.year < 9999:
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def format_time(time: datetime, zone: tzinfo = UTC, timespec: str = "seconds") -> str:
    """Format a time as ISO 8601 in the given zone, writing "Z" for the offset of UTC."""
    return time.astimezone(zone).isoformat(timespec=timespec).replace("+00:00", "Z")
