"""Write an exchange as a note: a plain text of limited length that makes sense alone."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

MAX_LENGTH = 6000
_MAX_FACT_LENGTH = 300
_QUOTE_LENGTH = 400
_ITEM_LENGTH = 160
"""When a list has to be cut, each of its items is first shortened to this many characters."""
_LONGEST_WORD = 40
"""A cut moves by up to this many characters so that it does not split a word."""
_MARKER_ROOM = 40
_TITLE_LINE = re.compile(r"^(?=[^\S\n]*TITLE:)", re.MULTILINE)


class Prose(NamedTuple):
    """A part of a note that has running text under a label."""

    label: str
    text: str
    weight: int = 1
    """The part's share of the room, relative to the other parts that are too long."""

    @property
    def whole(self) -> str:
        """The text, in which a line that could pass for the note's title is quoted."""
        return _TITLE_LINE.sub("> ", self.text)

    def within(self, room: int) -> str:
        """Return the start and the end of the text, which have the request or the conclusion."""
        text = self.whole
        half = (room - _MARKER_ROOM) // 2
        start = _start_of(text, half)
        end = _end_of(text, half)
        removed = len(text) - len(start) - len(end)
        return f"{start}…\n[{removed:,} characters cut]\n…{end}"


class Items(NamedTuple):
    """A part of a note that has a list under a label. A repeated item is listed once."""

    label: str
    items: Sequence[str]
    weight: int = 1

    @property
    def whole(self) -> str:
        text = "\n".join(f"- {item}" for item in dict.fromkeys(self.items))
        return _TITLE_LINE.sub("> ", text)

    def within(self, room: int) -> str:
        """Return one short line for each item, leaving out the middle of the list if need be."""
        lines = [f"- {_line(item, _ITEM_LENGTH)}" for item in dict.fromkeys(self.items)]
        if len("\n".join(lines)) <= room - _MARKER_ROOM:
            return "\n".join([*lines, "[long items cut]"])
        half = (room - _MARKER_ROOM) // 2
        first = lines[: _number_that_fit(lines, half)]
        last = lines[len(lines) - _number_that_fit(lines[::-1], half) :]
        removed = len(lines) - len(first) - len(last)
        return "\n".join([*first, f"[{removed:,} more cut]", *last])


def note(title: str, facts: Mapping[str, str], parts: Sequence[Prose | Items]) -> str:
    """Return the title line, a line for each fact, and the parts. Empty ones are left out.

    If the parts are too long, the short ones stay whole and the others share the remaining room.
    """
    lines = [
        f"{name}: {_line(value, _MAX_FACT_LENGTH)}"
        for name, value in {"TITLE": title, **facts}.items()
        if value
    ]
    heading = "\n".join(lines)
    parts = [part for part in parts if part.whole]
    labels = [f"\n\n{part.label}:\n" for part in parts]
    texts = _fitted(parts, MAX_LENGTH - len(heading) - sum(map(len, labels)))
    return heading + "".join(label + text for label, text in zip(labels, texts, strict=True))


def quoted_end(text: str) -> str:
    """Return the end of a text as a quotation."""
    if len(text) > _QUOTE_LENGTH:
        text = "…" + _end_of(text, _QUOTE_LENGTH)
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _fitted(parts: Sequence[Prose | Items], room: int) -> list[str]:
    """Return the text of each part, cut so that all of them fit in `room` characters."""
    texts = [part.whole for part in parts]
    weights = sum(part.weight for part in parts)
    shortest_first = sorted(range(len(parts)), key=lambda i: len(texts[i]) / parts[i].weight)
    for index in shortest_first:
        part = parts[index]
        share = room * part.weight // weights
        if len(texts[index]) > share:
            texts[index] = part.within(share)
        room -= len(texts[index])
        weights -= part.weight
    return texts


def _line(text: str, length: int) -> str:
    """Return a text as one line, without its middle if it is longer than `length`."""
    line = " ".join(text.split())
    if len(line) <= length:
        return line
    half = length // 2
    return f"{line[:half]}…{line[-half:]}"


def _start_of(text: str, length: int) -> str:
    """Return up to `length` characters from the start of a text, ending with a whole word."""
    start = text[:length]
    last_word = start.split()[-1:]
    if last_word and len(last_word[0]) < _LONGEST_WORD:
        return start.removesuffix(last_word[0])
    return start


def _end_of(text: str, length: int) -> str:
    """Return up to `length` characters from the end of a text, starting with a whole word."""
    return _start_of(text[-length:][::-1], length)[::-1]


def _number_that_fit(lines: Sequence[str], room: int) -> int:
    for number, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return number
    return len(lines)
