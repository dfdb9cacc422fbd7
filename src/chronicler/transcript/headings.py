"""Find the headings in a transcript's Markdown, for a front end that draws them in its own way."""

import json
import re
from collections.abc import Collection
from typing import NamedTuple

from chronicler.transcript.blocks import BlockScanner, LineKind

_HEADER = re.compile(r"\ufeff?(?:---\n(?:.*\n)*?---\n)?\s*(?:# Session: .*\n)?")
_PROJECT = re.compile(r'^project: ("(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*")$', re.MULTILINE)
_HEADING = re.compile(r"## (\w+)(?: · ([-\d]{10} [:\d]{8}))?( \(rewound\))?")


class Headed(NamedTuple):
    """One heading of a transcript, with the Markdown below it."""

    speaker: str
    """The heading's first word, such as "User", "Gemini" or "Warning"."""
    time: str
    """The time as the heading has it, in the zone of the transcript, or "" if it has none."""
    rewound: bool
    markdown: str


def parse(section: str) -> Headed:
    """Take apart a section that starts with a heading which the renderer has written."""
    line, _, markdown = section.lstrip("\n").partition("\n")
    heading = _HEADING.match(line)
    assert heading
    return Headed(heading[1], heading[2] or "", bool(heading[3]), markdown.strip("\n"))


def project(header: str) -> str | None:
    """Return the redacted path of the project from a transcript's front matter, if it has one."""
    field = _PROJECT.search(header)
    return json.loads(field[1], strict=False) if field else None


def without_header(markdown: str) -> str:
    """Remove the front matter and the title from the start of a transcript."""
    return _HEADER.sub("", markdown, count=1).strip("\n")


def split(stored: str, speakers: Collection[str]) -> list[str]:
    """Split a stored transcript into what precedes its first heading, and then its sections.

    A line of code starts no section. Nor does a heading that the user has added to the file, which
    has neither a time nor the name of one of the `speakers`.
    """
    scanner = BlockScanner()
    pieces: list[list[str]] = [[]]
    for line in stored.replace("\r\n", "\n").split("\n"):
        kind, _ = scanner.scan(line)
        heading = _HEADING.fullmatch(line) if kind is LineKind.HEADING else None
        if heading and (heading[2] or heading[1] in speakers):
            pieces.append([])
        pieces[-1].append(f"{line}\n")
    return ["".join(lines) for lines in pieces]
