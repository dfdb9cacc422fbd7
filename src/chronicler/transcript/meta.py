"""Recognise a meta-session: a session whose task is to summarise other sessions.

Such a session gets no transcript. It is recognised by a marker phrase from the settings.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from chronicler.conversation import Role, Turn
from chronicler.settings import Settings
from chronicler.text import clean
from chronicler.transcript.blocks import BlockScanner, LineKind
from chronicler.transcript.spans import replace_spans

_QUOTED = re.compile(
    r""""[^"]*+"|“[^“”]*+”|„[^„“”]*+[“”]|«[^«»]*+»|‘[^‘’]*+’"""
    r"|(?<!\w)'[^']*+(?:(?<=\w)'\b[^']*+)*'(?!\w)"
)
_LETTER = re.compile(r"[^\W\d_]")
_GIVES_A_ROLE = re.compile(
    r"\b(?:you(?: are|['’]re| will be)|(?:act|acting|serve|behave|work|respond) as|^\W*(?:as|be)"
    r"|become|(?:role|persona)(?: is| of|\W*[:=]))"
    r"\W+(?:now\W+)?(?:(?:the|an?|our|my)\W+(?:[\w'’-]+\s+){0,2})?$",
    re.IGNORECASE,
)
"""This pattern matches a text that ends by assigning a role, such as "you are the "."""


class Marker(NamedTuple):
    """A marker records which phrase made a conversation a meta-session, and where it was found."""

    marker: str
    turn: int
    """The number of the turn that contains the phrase, starting at 1."""


def find_marker(turns: Sequence[Turn], settings: Settings) -> Marker | None:
    """Return the first meta-session marker in the first `meta_turns` turns, or None.

    A marker counts only if the user gives it as an instruction, typed or in an attached file. With
    the setting `meta_any_occurrence`, any mention counts, even in a reply or a tool result.
    """
    counted = (turn for turn in turns if turn.role is not Role.CANCELLATION)
    limit = min(settings.meta_turns, len(turns))
    for number, turn in enumerate(islice(counted, limit), 1):
        for text in _searched_texts(turn, settings):
            marker = _marker_in(text, settings)
            if marker is not None:
                return Marker(marker, number)
    return None


def _searched_texts(turn: Turn, settings: Settings) -> Iterator[str]:
    """Yield the texts of a turn in which a marker can count."""
    if turn.role is not Role.USER and not settings.meta_any_occurrence:
        return
    yield from turn.texts
    if settings.meta_any_occurrence:
        for call in turn.calls:
            yield call.command
            yield call.result
    yield turn.typed
    for attachment in turn.attachments:
        yield attachment.text


def _marker_in(text: str, settings: Settings) -> str | None:
    """Return the first of the settings' markers that counts in a text, or None."""
    lowered = text.lower()
    for marker in settings.meta_markers:
        if marker.lower() not in lowered:
            continue
        if settings.meta_any_occurrence or _is_instruction(text, marker):
            return marker
    return None


def _is_instruction(text: str, marker: str) -> bool:
    """Return True if the text uses the marker as an instruction, and does not merely mention it.

    The marker must be in capitals, open a line, or be assigned as a role. It does not count in
    quotation marks, code, a block quote or a question.
    """
    pattern = re.compile(rf"(?<![^\W_]){re.escape(marker)}(?![^\W_])", re.IGNORECASE)
    for line in _statements(clean(text)):
        if not pattern.search(line):
            continue
        line = _QUOTED.sub("quotation", replace_spans(line, "quotation"))
        first_letter = _LETTER.search(line)
        for found in pattern.finditer(line):
            start = found.start()
            opens_line = not first_letter or first_letter.start() >= start
            before = line[max(0, start - 200) : start]
            if found[0].isupper() or opens_line or _GIVES_A_ROLE.search(before):
                return True
    return False


def _statements(text: str) -> Iterator[str]:
    """Yield the lines of a text that are prose, leaving out code, block quotes and questions."""
    scanner = BlockScanner()
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        is_prose = (
            kind in (LineKind.TEXT, LineKind.MORE_TEXT, LineKind.HEADING)
            and ">" not in line[:start]
        )
        if is_prose and not line.rstrip(" \t*_").endswith(("?", "？")):
            yield line
