"""A table of the texts that Gemini CLI writes itself but records as the user's or the model's.

Each text is recognised by how it begins, which is called its opening.
"""

from enum import Enum, auto
from typing import NamedTuple


class TextKind(Enum):
    """A text kind says what a text that the client wrote is for."""

    NOTICE = auto()
    """The whole part is information from the client to the model."""
    NUDGE = auto()
    """The part is a fixed phrase, and counts as the client's only if nothing follows it."""
    CONTEXT = auto()
    """The text is a block of context, to which an old or headless client appends the prompt."""
    SUMMARY = auto()
    """The text is the summary that replaces a compressed history."""
    STEERING = auto()
    """The text wraps what the user typed while the model was working."""
    SHELL = auto()
    """The text reports a shell command that the user ran with `!`."""
    FILES = auto()
    """The text is followed by the contents of the files that the prompt names with `@`."""
    ACKNOWLEDGEMENT = auto()
    """The text is a whole reply that the client made up for the model."""
    CANCELLATION = auto()
    """The text is a whole `info` message saying that the user stopped a request."""


class Opening(NamedTuple):
    """An opening describes how to recognise one text that the client writes itself."""

    kind: TextKind
    start: str
    followed_by: str = ""
    """A string that must also occur in the text, which rules out a prompt that begins alike."""
    is_current: bool = True
    """True if Gemini CLI 0.72.0 still writes this text."""
    confirmation: str = ""
    """A regular expression that a real notice matches.

    A text that has the opening but does not match is kept as a prompt. Its message is not used to
    identify a session, in case the client wrote it after all.
    """


MEDIA_ACKNOWLEDGEMENT = "Binary content received. Proceeding with analysis."
END_OF_FILES = "--- End of content ---"
SUBAGENT_TASKS = (
    "Your task is to do a deep investigation of the codebase to find all relevant files, code ",
    "Your task is to answer the following question about Gemini CLI:\n<question>",
)
"""The client starts the first prompt of each of its built-in subagents with one of these."""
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
    """Return the strings with which the client's texts of this kind begin."""
    return _STARTS[kind]


def find(text: str) -> Opening | None:
    """Return the first entry of `OPENINGS` that fits the text, or None if no entry does."""
    if not text.startswith(_ANY_START):
        return None
    fitting = (
        each for each in OPENINGS if text.startswith(each.start) and each.followed_by in text
    )
    return next(fitting, None)
