"""Follow the block structure of a CommonMark text, one line at a time.

A full parser is ten times too slow for a first import. The callers only need to know which lines
are code, which are headings, and where paragraphs end. Property tests check the resulting
transcripts with real parsers.

The terms are CommonMark's: a container is a block quote or a list item, and a leaf is a block that
holds no other blocks.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

_QUOTE = 0
"""This value stands for a block quote in `BlockScanner.containers`."""
_MAX_DEPTH = 8
"""Deeper containers are not opened.

Parsers give up on deep nesting, and some then give up on the rest of the document too.
"""

_ITEM = re.compile(r"([-+*]|[0-9]{1,9}[.)])( +|$)")
_RULE = re.compile(r"([-*_])(?: *\1){2,} *$")
_UNDERLINE = re.compile(r"(?:=+|-+) *$")
_HEADING = re.compile(r"#{1,6}(?: |$)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_BULLETS = ("- ", "* ")
_MAY_BE_SYNTAX = frozenset(" \t>-+*_=#`~0123456789")
"""A line that starts with any other character is taken as paragraph text, outside a fence."""


class LineKind(Enum):
    """A line kind says what part a line plays in the block structure of a Markdown text."""

    OTHER = auto()
    """The line is blank, or is a horizontal rule."""
    TEXT = auto()
    """The line opens a paragraph."""
    MORE_TEXT = auto()
    """The line continues a paragraph."""
    HEADING = auto()
    UNDERLINE = auto()
    """The line is a row of `=` or `-` that turns the paragraph above it into a heading."""
    FENCE = auto()
    """The line opens a fenced code block."""
    CODE = auto()
    """The line is indented code, is inside a fenced code block, or closes one."""


# These aliases exist because an enum's members are slow to look up, and every line needs them.
_OTHER = LineKind.OTHER
_TEXT = LineKind.TEXT
_MORE_TEXT = LineKind.MORE_TEXT
_CODE = LineKind.CODE


class BlockScanner:
    """Classifies the lines of one Markdown text, which must be passed to `scan` in order."""

    def __init__(self) -> None:
        self.containers: list[int] = []
        """The open containers, outermost first: `_QUOTE`, or the indentation of a list item."""
        self.fence = ""
        """The backticks or tildes that opened the current code fence, or "" outside a fence."""
        self.left_container = False
        """True if the last line lacked the prefix of a container that was open."""
        self._in_paragraph = False
        self._item_is_empty = False

    def prefix(self) -> str:
        """Return the prefix that a line must start with to stay inside the open containers."""
        return "".join(" " * width or "> " for width in self.containers)

    def scan(self, line: str) -> tuple[LineKind, int]:
        """Classify the next line. Return its kind, and the index at which its own content starts.

        The content starts after the markers of any block quotes and list items.
        """
        # The most common lines are handled here, for speed. `_scan` gives the same answers.
        if not self.containers:
            self.left_container = False
            if self.fence:
                if self.fence not in line:
                    return _CODE, 0
                if line == self.fence:
                    self.fence = ""
                    return _CODE, 0
            elif not line:
                self._in_paragraph = False
                return _OTHER, 0
            elif line[0] not in _MAY_BE_SYNTAX:
                return self._paragraph_line(), 0
            elif fence := _FENCE.match(line):
                self.fence = fence[0]
                self._in_paragraph = False
                return LineKind.FENCE, 0
        elif line[:1].isalpha():
            return self._unprefixed_text(), 0
        if line[:2] in _BULLETS and line[2:3].isalpha() and (self.containers or not self.fence):
            self._start_outermost_bullet()
            return _TEXT, 2
        if "\t" not in line:
            return self._scan(line)
        kind, column = self._scan(line.expandtabs(4))
        return kind, _index_of_column(line, column)

    def read_fence(self, lines: Iterator[str]) -> list[str]:
        """Consume and return the remaining lines of the open code fence, with its closing line.

        The fence must not be inside a container. This is quicker than calling `scan` for each line.
        """
        code = []
        fence = self.fence
        for line in lines:
            code.append(line)
            if fence in line:
                self.scan(line)
                if not self.fence:
                    break
        return code

    def _unprefixed_text(self) -> LineKind:
        """Classify a line of text that has none of the prefixes of the open containers."""
        self.left_container = True
        self.fence = ""
        if not self._in_paragraph:
            self.containers.clear()
        return self._paragraph_line()

    def _start_outermost_bullet(self) -> None:
        """Close all open blocks, and open a list item such as "- text" with its paragraph."""
        self.left_container = bool(self.containers)
        self.fence = ""
        self.containers = [2]
        self._in_paragraph = True
        self._item_is_empty = False

    def _scan(self, line: str) -> tuple[LineKind, int]:
        """Classify any line whose tabs have been expanded. Returns the same as `scan`."""
        position, matched = self._continue_containers(line)
        self.left_container = matched < len(self.containers)
        self._item_is_empty = False
        if self.fence and not self.left_container:
            if _closes_fence(line, position, self.fence):
                self.fence = ""
            return _CODE, position
        self.fence = ""
        return self._scan_content(line, position, matched)

    def _scan_content(self, line: str, position: int, matched: int) -> tuple[LineKind, int]:
        """Open the containers that start at `position`, and classify the rest of the line.

        `matched` is the number of containers whose prefixes come before `position`.
        """
        start = _skip_spaces(line, position)
        if start == len(line):
            return self._start_leaf(_OTHER, matched), start
        if start - position >= 4:
            kind = _MORE_TEXT if self._in_paragraph else self._start_leaf(_CODE, matched)
            return kind, start
        if line[start] not in _MAY_BE_SYNTAX:
            return self._classify_leaf(line, start, matched), start
        interrupts = self._in_paragraph and not self.left_container
        if interrupts and _UNDERLINE.match(line, start):
            return self._start_leaf(LineKind.UNDERLINE, matched), start
        if _RULE.match(line, start):
            return self._start_leaf(_OTHER, matched), start
        opened = _opened_container(line, position, start, interrupts)
        if not opened or matched >= _MAX_DEPTH:
            return self._classify_leaf(line, start, matched), start
        width, content_start = opened
        self._start_leaf(_OTHER, matched)
        self.containers.append(width)
        self._item_is_empty = width != _QUOTE and not line[content_start:].strip(" ")
        return self._scan_content(line, content_start, matched + 1)

    def _classify_leaf(self, line: str, start: int, matched: int) -> LineKind:
        """Classify the content at `start` as a heading, the start of a code fence, or text."""
        if line[start] == "#" and _HEADING.match(line, start):
            return self._start_leaf(LineKind.HEADING, matched)
        if line[start] in "`~":
            fence = _FENCE.match(line, start)
            if fence:
                self.fence = fence[0]
                return self._start_leaf(LineKind.FENCE, matched)
        if not self._in_paragraph:
            del self.containers[matched:]
        return self._paragraph_line()

    def _continue_containers(self, line: str) -> tuple[int, int]:
        """Match a line against the prefixes of the open containers.

        Returns the index after the matching prefixes, and the number of containers that matched.
        """
        position = 0
        for matched, width in enumerate(self.containers):
            start = _skip_spaces(line, position)
            if width == _QUOTE:
                if start - position > 3 or not line.startswith(">", start):
                    return position, matched
                position = _after_quote_marker(line, start)
            elif start == len(line):
                if self._item_is_empty and matched == len(self.containers) - 1:
                    return position, matched
            elif start - position >= width:
                position += width
            else:
                return position, matched
        return position, len(self.containers)

    def _start_leaf(self, kind: LineKind, matched: int) -> LineKind:
        """End the paragraph, close all but the first `matched` containers, and return `kind`."""
        del self.containers[matched:]
        self._in_paragraph = False
        return kind

    def _paragraph_line(self) -> LineKind:
        """Open or continue a paragraph, and return TEXT or MORE_TEXT accordingly."""
        kind = _MORE_TEXT if self._in_paragraph else _TEXT
        self._in_paragraph = True
        return kind

    def stay_in_paragraph(self) -> None:
        """Keep the paragraph open, because the caller escaped the underline that would end it."""
        self._in_paragraph = True


def looks_like_a_block(content: str) -> bool:
    """Return True if a line begins like a quote, list item, rule, underline, heading or fence."""
    spaced = content.replace("\t", " ")
    return spaced.startswith(">") or any(
        pattern.match(spaced) for pattern in (_ITEM, _RULE, _UNDERLINE, _HEADING, _FENCE)
    )


def _opened_container(
    line: str, position: int, start: int, interrupts: bool
) -> tuple[int, int] | None:
    """Detect a block quote or a list item whose marker is at `start`, or return None.

    Returns the value for `BlockScanner.containers`, and the index at which the content begins.
    `position` is where the enclosing container's content begins. `interrupts` says that a paragraph
    is open, which an empty item or one numbered other than 1 cannot interrupt.
    """
    if line[start] == ">":
        return _QUOTE, _after_quote_marker(line, start)
    item = _ITEM.match(line, start)
    if not item:
        return None
    is_empty = item.end() == len(line)
    if interrupts and (is_empty or _is_number_other_than_one(item[1])):
        return None
    # With more than four spaces after the marker, the content is indented code.
    content = item.end(1) + 1 if is_empty or len(item[2]) > 4 else item.end()
    return content - position, min(content, len(line))


def _is_number_other_than_one(marker: str) -> bool:
    """Return True for a list item's marker such as "2.", and False for "1." or a bullet."""
    return marker[0].isdigit() and int(marker[:-1]) != 1


def _after_quote_marker(line: str, marker: int) -> int:
    """Return the index after the `>` at index `marker`, and after one space that may follow it."""
    return marker + 2 if line.startswith(" ", marker + 1) else marker + 1


def _closes_fence(line: str, position: int, fence: str) -> bool:
    """Return True if the line, from `position` on, closes the code block that `fence` opened."""
    rest = line[position:].strip(" ")
    if not rest.startswith(fence) or rest.strip(fence[0]):
        return False
    return _skip_spaces(line, position) - position < 4


def _index_of_column(line: str, column: int) -> int:
    """Convert an index in `line.expandtabs(4)` to the index in `line` itself."""
    index = 0
    width = 0
    while width < column:
        if line[index] == "\t":
            width += 4 - width % 4
        else:
            width += 1
        index += 1
    return index


def _skip_spaces(line: str, position: int) -> int:
    return len(line) - len(line[position:].lstrip(" "))
