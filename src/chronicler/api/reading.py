"""Answers `show` on a terminal: the text that a pipe gets, divided into numbered turns."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from chronicler import clients
from chronicler.api import read
from chronicler.api.list import Listing, listing
from chronicler.api.view import ArchiveView
from chronicler.transcript import headings
from chronicler.transcript.headings import Headed

_Numbered = tuple[int | None, Headed]


class Reading(NamedTuple):
    """A conversation, or some of its turns, for a person to read."""

    conversation: Listing
    """Its `project` is redacted, as in the transcript."""
    preface: str
    """The Markdown between the title and the first heading, which is usually empty."""
    sections: list[_Numbered]
    """Each section with the number that `--turns` takes. A note, such as a warning, has None."""


def reading(
    view: ArchiveView, identifier: str, turns: str | None, *, full: bool, brief: bool
) -> Reading:
    """Return a conversation's sections, or those in the range `turns`."""
    kept = None
    if turns is None:
        summary, _ = view.find(identifier)
        parts, kept = read.sections_or_kept(view, summary, full=full, brief=brief)
    else:
        summary, parts = read.sections_in_range(view, identifier, turns, full=full, brief=brief)
    speakers = ("User", clients.named(summary.client).speaker)
    sections: list[_Numbered] = []
    for number, markdown in parts[1:]:
        section = headings.parse(markdown)
        sections.append((number if section.speaker in speakers else None, section))
    if kept is None:
        _, head = parts[0]
    else:
        head, *stored = headings.split(kept, speakers)
        sections = _number_kept([headings.parse(each) for each in stored], sections, speakers)
    conversation = replace(listing(summary, view.root), project=headings.project(head))
    return Reading(conversation, headings.without_header(head), sections)


def _number_kept(
    kept: Sequence[Headed], readable: Sequence[_Numbered], speakers: Collection[str]
) -> list[_Numbered]:
    """Number the sections of a transcript whose raw files are damaged.

    `--turns` and `search` count only what is still `readable`, so a section gets its number from
    there. A lost turn gets none if a readable one follows, because that may have taken its number.
    """
    numbers: list[int | None] = [None] * len(kept)
    matcher = SequenceMatcher(None, kept, [section for _, section in readable])
    end_of_readable = 0
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        pairs = zip(range(start, end), readable[other_start:other_end], strict=False)
        for position, (number, section) in pairs:
            if (section.speaker, section.time) == (kept[position].speaker, kept[position].time):
                numbers[position] = number
                end_of_readable = position + 1
    last = max((number for number, _ in readable if number), default=0)
    for position in range(end_of_readable, len(kept)):
        if kept[position].speaker in speakers:
            last += 1
            numbers[position] = last
    return list(zip(numbers, kept, strict=True))
