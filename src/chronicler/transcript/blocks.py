"""Follow the block structure of CommonMark, a line at a time.

A full parser is ten times too slow for a first import, and all we need to know is which lines are
code, which are headings and where paragraphs end. A property test holds this to a real parser.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

_QUOTE = 0  # among the containers; any other number is the width of a list item's marker
_MAX_DEPTH = 8  # parsers give up on deep nesting, some of them on the rest of the document too

_ITEM = re.compile(r"([-+*]|[0-9]{1,9}[.)])( +|$)")
_RULE = re.compile(r"([-*_])(?: *\1){2,} *$")
_UNDERLINE = re.compile(r"(?:=+|-+) *$")
_HEADING = re.compile(r"#{1,6}(?: |$)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_BULLETS = ("- ", "* ")
_MAY_BE_SYNTAX = frozenset(" \t>-+*_=#`~0123456789")


class LineKind(Enum):
    OTHER = auto()  # blank, or a rule
    TEXT = auto()  # opens a paragraph
    MORE_TEXT = auto()
    HEADING = auto()
    UNDERLINE = auto()
    FENCE = auto()  # opens one
    CODE = auto()


# An enum's members are slow to look up, and these are needed for every line.
_OTHER, _TEXT, _MORE_TEXT, _CODE = LineKind.OTHER, LineKind.TEXT, LineKind.MORE_TEXT, LineKind.CODE


class BlockScanner:
    def __init__(self) -> None:
        self.containers: list[int] = []
        self.fence = ""
        """The marker of the open fence."""
        self.left_container = False
        """Whether the last line lacked the prefix of a container that was open."""
        self._in_paragraph = False
        self._item_is_empty = False

    def prefix(self) -> str:
        """What a line must start with to stay inside the open containers."""
        return "".join(" " * width or "> " for width in self.containers)

    def scan(self, line: str) -> tuple[LineKind, int]:
        """What kind of line this is, and the index at which its own content starts."""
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
                self.fence, self._in_paragraph = fence[0], False
                return LineKind.FENCE, 0
        elif line[:1].isalpha():
            self.left_container, self.fence = True, ""
            if not self._in_paragraph:
                self.containers.clear()
            return self._paragraph_line(), 0
        if line[:2] in _BULLETS and line[2:3].isalpha() and (self.containers or not self.fence):
            self.left_container, self.fence = bool(self.containers), ""
            self.containers, self._in_paragraph, self._item_is_empty = [2], True, False
            return _TEXT, 2
        if "\t" not in line:
            return self._scan(line)
        kind, column = self._scan(line.expandtabs(4))
        index = width = 0
        while width < column:
            width += 4 - width % 4 if line[index] == "\t" else 1
            index += 1
        return kind, index

    def read_fence(self, lines: Iterator[str]) -> list[str]:
        """The rest of a fence that is in no container; quicker than to scan each line."""
        code, fence = [], self.fence
        for line in lines:
            code.append(line)
            if fence in line:
                self.scan(line)
                if not self.fence:
                    break
        return code

    def _scan(self, line: str) -> tuple[LineKind, int]:
        position, matched = self._continue_containers(line)
        inside = matched == len(self.containers)
        self.left_container = not inside
        self._item_is_empty = False
        if self.fence and inside:
            rest = line[position:].strip(" ")
            closes = rest.startswith(self.fence) and not rest.strip(self.fence[0])
            if closes and _skip_spaces(line, position) - position < 4:
                self.fence = ""
            return _CODE, position
        self.fence = ""
        while True:
            start = _skip_spaces(line, position)
            if start == len(line):
                return self._start_leaf(_OTHER, matched), start
            if start - position >= 4:
                kind = _MORE_TEXT if self._in_paragraph else self._start_leaf(_CODE, matched)
                return kind, start
            if line[start] not in _MAY_BE_SYNTAX:
                break
            interrupts = self._in_paragraph and inside
            if interrupts and _UNDERLINE.match(line, start):
                return self._start_leaf(LineKind.UNDERLINE, matched), start
            if _RULE.match(line, start):
                return self._start_leaf(_OTHER, matched), start
            opened = matched < _MAX_DEPTH and _opened_container(line, position, start, interrupts)
            if not opened:
                break
            self._start_leaf(_OTHER, matched)
            width, position = opened
            self.containers.append(width)
            self._item_is_empty = width != _QUOTE and not line[position:].strip(" ")
            matched += 1
        if line[start] == "#" and _HEADING.match(line, start):
            return self._start_leaf(LineKind.HEADING, matched), start
        if line[start] in "`~" and (fence := _FENCE.match(line, start)):
            self.fence = fence[0]
            return self._start_leaf(LineKind.FENCE, matched), start
        if not self._in_paragraph:
            del self.containers[matched:]
        return self._paragraph_line(), start

    def _continue_containers(self, line: str) -> tuple[int, int]:
        position = 0
        for matched, width in enumerate(self.containers):
            start = _skip_spaces(line, position)
            if width == _QUOTE:
                if start - position > 3 or not line.startswith(">", start):
                    return position, matched
                position = start + 1 + line.startswith(" ", start + 1)
            elif start == len(line):
                if self._item_is_empty and matched == len(self.containers) - 1:
                    return position, matched
            elif start - position >= width:
                position += width
            else:
                return position, matched
        return position, len(self.containers)

    def _start_leaf(self, kind: LineKind, matched: int) -> LineKind:
        del self.containers[matched:]
        self._in_paragraph = False
        return kind

    def _paragraph_line(self) -> LineKind:
        kind = _MORE_TEXT if self._in_paragraph else _TEXT
        self._in_paragraph = True
        return kind

    def stay_in_paragraph(self) -> None:
        """The last line, an underline, was escaped."""
        self._in_paragraph = True


def looks_like_a_block(content: str) -> bool:
    spaced = content.replace("\t", " ")
    return spaced.startswith(">") or any(
        pattern.match(spaced) for pattern in (_ITEM, _RULE, _UNDERLINE, _HEADING, _FENCE)
    )


def _opened_container(
    line: str, position: int, start: int, interrupts: bool
) -> tuple[int, int] | None:
    """The container that opens at `start`, and where its content begins."""
    if line[start] == ">":
        return _QUOTE, start + 1 + line.startswith(" ", start + 1)
    item = _ITEM.match(line, start)
    if not item:
        return None
    is_empty = item.end() == len(line)
    if interrupts and (is_empty or (item[1][0].isdigit() and int(item[1][:-1]) != 1)):
        return None
    content = item.end(1) + 1 if is_empty or len(item[2]) > 4 else item.end()
    return content - position, min(content, len(line))


def _skip_spaces(line: str, position: int) -> int:
    return len(line) - len(line[position:].lstrip(" "))
