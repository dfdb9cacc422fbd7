"""Answers `show --outline`: lists a conversation's prompts, each as one line."""

from dataclasses import dataclass

from chronicler.api.read import read_structure
from chronicler.api.view import ArchiveView
from chronicler.conversation import Role
from chronicler.transcript.messages import message
from chronicler.transcript.turns import one_line


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """One line of an outline."""

    turn: int
    """The number that `--turns` takes."""
    time: str | None
    """The time in ISO 8601 with its zone, or None if the client recorded none."""
    rewound: bool
    words: str
    """The start of the prompt, on one line, filtered and redacted as in the transcript."""


def outline(
    view: ArchiveView, identifier: str, turns: int | str | None, *, full: bool
) -> list[Prompt]:
    """Return the prompts of a conversation, or those in the range `turns`."""
    _, _, sections = read_structure(view, identifier, turns, full=full, brief=True)
    messages = [message(section) for section in sections if section.role is Role.USER]
    return [
        Prompt(turn=each.turn, time=each.time, rewound=each.rewound, words=one_line(each.text))
        for each in messages
    ]
