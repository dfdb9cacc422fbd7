"""How the texts begin that the client puts into the user's mouth, or the model's."""

from enum import Enum, auto
from typing import NamedTuple


class TextKind(Enum):
    NOTICE = auto()  # all of the part is the client's
    NUDGE = auto()  # a notice that is the opening and no more
    CONTEXT = auto()  # a block, to which an old or headless client joins the prompt
    SUMMARY = auto()  # stands for the history that was compressed
    STEERING = auto()  # wraps what the user typed while the model worked
    SHELL = auto()  # reports a `!` command
    FILES = auto()  # the contents of @files follow
    ACKNOWLEDGEMENT = auto()  # a whole reply
    CANCELLATION = auto()  # a whole message of the client's own


class Opening(NamedTuple):
    kind: TextKind
    start: str
    followed_by: str = ""
    """Comes further on, which tells the client's text from a prompt that only begins like it."""
    is_current: bool = True
    """Whether Gemini CLI 0.72.0 still writes it."""
    confirmation: str = ""
    """A pattern that a notice holds. Without it the text was typed, but identifies no session."""


MEDIA_ACKNOWLEDGEMENT = "Binary content received. Proceeding with analysis."
END_OF_FILES = "--- End of content ---"
_LAST_CHANCE = "You have one final chance"

OPENINGS = (
    Opening(TextKind.CONTEXT, "<session_context>", "</session_context>"),
    Opening(TextKind.CONTEXT, "<loaded_context>", "</loaded_context>"),
    Opening(TextKind.CONTEXT, "<hook_context>", "</hook_context>"),
    Opening(
        TextKind.NOTICE, "This is the Gemini CLI. We are setting up", confirmation="up the context"
    ),
    Opening(TextKind.NOTICE, "Okay, just setting up the context", "Today is", is_current=False),
    Opening(TextKind.NOTICE, "- **Workspace Directories:**", "- **Directory Structure:**"),
    Opening(
        TextKind.NOTICE, "I'm currently working in the ", "Here is the folder structure", False
    ),
    Opening(TextKind.NOTICE, "--- Newly Discovered Project Context ---", "--- End Project Context"),
    Opening(TextKind.NOTICE, "Here is the user's editor context", confirmation="JSON"),
    Opening(
        TextKind.NOTICE,
        "Here is a summary of changes in the user's editor context",
        confirmation="JSON",
    ),
    Opening(TextKind.NOTICE, "<system_note>", "The user has explicitly selected"),
    Opening(
        TextKind.NOTICE,
        "User has manually exited Plan Mode.",
        "Switching to ",
        confirmation=r"\)\.$",
    ),
    Opening(TextKind.NOTICE, "System: Potential loop detected", confirmation=r"detected\."),
    Opening(TextKind.NOTICE, "[System: You ", confirmation=r"\]$"),
    Opening(TextKind.NOTICE, "You have exceeded the time limit.", _LAST_CHANCE),
    Opening(TextKind.NOTICE, "You have exceeded the maximum number of turns.", _LAST_CHANCE),
    Opening(TextKind.NOTICE, "You have stopped calling tools without finishing.", _LAST_CHANCE),
    Opening(TextKind.NOTICE, "Background execution update:", "<background_output>"),
    Opening(TextKind.NUDGE, "Please continue."),
    Opening(TextKind.NUDGE, "System: Please continue.", is_current=False),
    Opening(TextKind.NUDGE, "[Continuing from previous AI thoughts...]"),
    Opening(TextKind.NUDGE, END_OF_FILES),
    Opening(TextKind.SUMMARY, "<state_snapshot>", "</state_snapshot>"),
    Opening(TextKind.SUMMARY, "<scratchpad>", "</state_snapshot>"),
    Opening(TextKind.SUMMARY, "<intent_summary>", "</intent_summary>"),
    Opening(TextKind.SUMMARY, "### [System Note: Conversation History Truncated]"),
    Opening(TextKind.STEERING, "User steering update:", "</user_input>"),
    Opening(TextKind.STEERING, "User hints:", "</user_input>"),
    Opening(
        TextKind.SHELL, "I ran the following shell command:", "This produced the following result:"
    ),
    Opening(TextKind.FILES, "--- Content from referenced files ---"),
    Opening(TextKind.FILES, "--- Content from referenced context ---"),
    Opening(TextKind.ACKNOWLEDGEMENT, "Got it. Thanks for the context!", is_current=False),
    Opening(TextKind.ACKNOWLEDGEMENT, "Got it. Thanks for the additional context!"),
    Opening(
        TextKind.ACKNOWLEDGEMENT, "[The previous response was interrupted before it completed.]"
    ),
    Opening(TextKind.ACKNOWLEDGEMENT, "[Continuing from previous AI thoughts...]"),
    Opening(TextKind.ACKNOWLEDGEMENT, "[Tool execution completed.]"),
    Opening(TextKind.ACKNOWLEDGEMENT, MEDIA_ACKNOWLEDGEMENT),
    Opening(TextKind.CANCELLATION, "Request cancelled."),
    Opening(TextKind.CANCELLATION, "User cancelled the request.", is_current=False),
)
_STARTS = {kind: tuple(each.start for each in OPENINGS if each.kind is kind) for kind in TextKind}
_ANY_START = tuple(each.start for each in OPENINGS)


def starts(kind: TextKind) -> tuple[str, ...]:
    return _STARTS[kind]


def find(text: str) -> Opening | None:
    """The first opening in the table that fits the text."""
    if not text.startswith(_ANY_START):
        return None
    fitting = (
        each for each in OPENINGS if text.startswith(each.start) and each.followed_by in text
    )
    return next(fitting, None)
