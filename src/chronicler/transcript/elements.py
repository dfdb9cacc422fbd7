"""Define the pieces that a transcript is made of, after redaction and the other filters.

The Markdown transcript, the messages of `show --json` and the page of `show --html` are all made
from these elements, so none of the three can show a text that the filters removed.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from chronicler.conversation import Role


class Text(Struct, gc=False):
    """A text element is a prompt, a reply, or a note such as the name of an attachment."""

    markdown: str
    """The text as the transcript has it, where it is fenced or escaped to stay in its turn."""
    plain: str
    """The text as its author wrote it. For a note that chronicler adds, this is the Markdown."""
    is_note: bool = False
    """True if chronicler composed the text, as it does for an attachment or a shell command."""
    is_typed: bool = False
    """True if `plain` is not Markdown, and has to read as it was typed."""


class Call(Struct, gc=False):
    """A call element is one tool call. A field that the transcript leaves out is empty."""

    markdown: str
    name: str
    status: str
    """The word "success", or the client's word for another state, such as "error"."""
    summary: str = ""
    """The line that stands for all of the following fields if the call is shown in brief."""
    command: str = ""
    argument_lines: str = ""
    """The arguments as `key: value` lines."""
    diff: str = ""
    todos: str = ""
    """The to-do list as a Markdown checklist."""
    result: str = ""
    media: Sequence[Text] = ()
    """A note for each image, sound or video that the tool returned."""
    arguments: Mapping[str, str] = {}
    """The arguments by name, each filtered on its own. Only a `structured` renderer sets them."""
    raw_paths: Collection[str] = ()
    """The unfiltered values that name a path or a query. They are never shown."""


Element = Text | Call


class Section(Struct):
    """A section holds the elements under one heading of a transcript."""

    turn: int
    """The number that `--turns` takes. A notice shares the number of the turn before it."""
    role: Role
    speaker: str
    """The word in the heading, such as "User" or "Gemini"."""
    time: datetime | None
    """The time in the configured zone, or None if the client recorded none."""
    rewound: bool
    elements: list[Element]
