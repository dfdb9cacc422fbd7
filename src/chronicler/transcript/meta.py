"""Recognise a meta-session: one whose work is to digest other sessions."""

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


class Marker(NamedTuple):
    marker: str
    turn: int
    """Counted from 1."""


def find_marker(turns: Sequence[Turn], settings: Settings) -> Marker | None:
    counted = (turn for turn in turns if turn.role is not Role.CANCELLATION)
    for number, turn in enumerate(islice(counted, min(settings.meta_turns, len(turns))), 1):
        if settings.meta_any_occurrence:
            texts = [*turn.texts, *(text for c in turn.calls for text in (c.command, c.result))]
        elif turn.role is Role.USER:
            texts = list(turn.texts)
        else:
            continue
        for text in (*texts, turn.typed, *(attachment.text for attachment in turn.attachments)):
            lowered = text.lower()
            for marker in settings.meta_markers:
                if marker.lower() in lowered and (
                    settings.meta_any_occurrence or _is_instruction(text, marker)
                ):
                    return Marker(marker, number)
    return None


def _is_instruction(text: str, marker: str) -> bool:
    pattern = re.compile(rf"(?<![^\W_]){re.escape(marker)}(?![^\W_])", re.IGNORECASE)
    for line in _statements(clean(text)):
        if not pattern.search(line):
            continue
        line = _QUOTED.sub("quotation", replace_spans(line, "quotation"))
        first_letter = _LETTER.search(line)
        for found in pattern.finditer(line):
            if (
                found[0].isupper()
                or not (first_letter and first_letter.start() < found.start())
                or _GIVES_A_ROLE.search(line[max(0, found.start() - 200) : found.start()])
            ):
                return True
    return False


def _statements(text: str) -> Iterator[str]:
    """The lines that are neither code, block quotes nor questions."""
    scanner = BlockScanner()
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        is_prose = (
            kind in (LineKind.TEXT, LineKind.MORE_TEXT, LineKind.HEADING)
            and ">" not in line[:start]
        )
        if is_prose and not line.rstrip(" \t*_").endswith(("?", "？")):
            yield line
