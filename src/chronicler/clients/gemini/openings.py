"""How the texts begin that the client puts into the user's mouth, or the model's."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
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
    kind: Kind
    start: str
    later: str = ""
    """Comes further on, which tells the client's text from a prompt that only begins like it."""
    is_current: bool = True
    """Whether Gemini CLI 0.72.0 still writes it."""
    proof: str = ""
    """A pattern that a notice holds. Without it the text was typed, but identifies no session."""


MEDIA_ACKNOWLEDGEMENT = "Binary content received. Proceeding with analysis."
END_OF_FILES = "--- End of content ---"
_LAST_CHANCE = "You have one final chance"

OPENINGS = (
    Opening(Kind.CONTEXT, "<session_context>", "</session_context>"),
    Opening(Kind.CONTEXT, "<loaded_context>", "</loaded_context>"),
    Opening(Kind.CONTEXT, "<hook_context>", "</hook_context>"),
    Opening(Kind.NOTICE, "This is the Gemini CLI. We are setting up", proof="up the context"),
    Opening(Kind.NOTICE, "Okay, just setting up the context", "Today is", is_current=False),
    Opening(Kind.NOTICE, "- **Workspace Directories:**", "- **Directory Structure:**"),
    Opening(Kind.NOTICE, "I'm currently working in the ", "Here is the folder structure", False),
    Opening(Kind.NOTICE, "--- Newly Discovered Project Context ---", "--- End Project Context"),
    Opening(Kind.NOTICE, "Here is the user's editor context", proof="JSON"),
    Opening(Kind.NOTICE, "Here is a summary of changes in the user's editor context", proof="JSON"),
    Opening(Kind.NOTICE, "<system_note>", "The user has explicitly selected"),
    Opening(Kind.NOTICE, "User has manually exited Plan Mode.", "Switching to ", proof=r"\)\.$"),
    Opening(Kind.NOTICE, "System: Potential loop detected", proof=r"detected\."),
    Opening(Kind.NOTICE, "[System: You ", proof=r"\]$"),
    Opening(Kind.NOTICE, "You have exceeded the time limit.", _LAST_CHANCE),
    Opening(Kind.NOTICE, "You have exceeded the maximum number of turns.", _LAST_CHANCE),
    Opening(Kind.NOTICE, "You have stopped calling tools without finishing.", _LAST_CHANCE),
    Opening(Kind.NOTICE, "Background execution update:", "<background_output>"),
    Opening(Kind.NUDGE, "Please continue."),
    Opening(Kind.NUDGE, "System: Please continue.", is_current=False),
    Opening(Kind.NUDGE, "[Continuing from previous AI thoughts...]"),
    Opening(Kind.NUDGE, END_OF_FILES),
    Opening(Kind.SUMMARY, "<state_snapshot>", "</state_snapshot>"),
    Opening(Kind.SUMMARY, "<scratchpad>", "</state_snapshot>"),
    Opening(Kind.SUMMARY, "<intent_summary>", "</intent_summary>"),
    Opening(Kind.SUMMARY, "### [System Note: Conversation History Truncated]"),
    Opening(Kind.STEERING, "User steering update:", "</user_input>"),
    Opening(Kind.STEERING, "User hints:", "</user_input>"),
    Opening(
        Kind.SHELL, "I ran the following shell command:", "This produced the following result:"
    ),
    Opening(Kind.FILES, "--- Content from referenced files ---"),
    Opening(Kind.FILES, "--- Content from referenced context ---"),
    Opening(Kind.ACKNOWLEDGEMENT, "Got it. Thanks for the context!", is_current=False),
    Opening(Kind.ACKNOWLEDGEMENT, "Got it. Thanks for the additional context!"),
    Opening(Kind.ACKNOWLEDGEMENT, "[The previous response was interrupted before it completed.]"),
    Opening(Kind.ACKNOWLEDGEMENT, "[Continuing from previous AI thoughts...]"),
    Opening(Kind.ACKNOWLEDGEMENT, "[Tool execution completed.]"),
    Opening(Kind.ACKNOWLEDGEMENT, MEDIA_ACKNOWLEDGEMENT),
    Opening(Kind.CANCELLATION, "Request cancelled."),
    Opening(Kind.CANCELLATION, "User cancelled the request.", is_current=False),
)
_STARTS = {kind: tuple(each.start for each in OPENINGS if each.kind is kind) for kind in Kind}
_ANY_START = tuple(each.start for each in OPENINGS)


def starts(kind: Kind) -> tuple[str, ...]:
    return _STARTS[kind]


def find(text: str) -> Opening | None:
    """The first opening in the table that fits the text."""
    if not text.startswith(_ANY_START):
        return None
    fitting = (each for each in OPENINGS if text.startswith(each.start) and each.later in text)
    return next(fitting, None)
