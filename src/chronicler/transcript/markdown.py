"""Escape and fence text so that it renders as Markdown without affecting other turns."""

import re
from collections.abc import Iterator

from chronicler.transcript.blocks import BlockScanner, LineKind, looks_like_a_block
from chronicler.transcript.inline import escape_inline

_NOT_LITERAL = re.compile(r"[\\`*<\[\]%$~&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|\.(?<=www\.)")
_DEFINITION_OR_HTML = re.compile(
    r"(?:\[[ xX]\]\s++)?\[[^\]\\]*+(?:\\.[^\]\\]*+)*(?:\]:|\\?$)|<(?!https?://)[A-Za-z/!?]"
)
_TABLE_RULE = re.compile(r"[|: \t]*-[-|: \t]*")
_FIRST_MARK = re.compile("[^0-9]")
_LONGEST_FENCE = 250
"""Runs of fence characters are broken at this length, as GitHub counts only up to 255."""
_DEMOTION = 2
"""A message's headings move down this many levels, below the title and the turn headings."""
# These aliases exist because an enum's members are slow to look up, and every line needs them.
_TEXT = LineKind.TEXT
_MORE_TEXT = LineKind.MORE_TEXT
_UNDERLINE = LineKind.UNDERLINE


def contain(text: str) -> str:
    """Rewrite a message's Markdown so that it cannot affect the rest of the transcript.

    Open code fences are closed and headings are demoted. HTML, images, link definitions, Obsidian's
    `%%` comments and an unpaired `$$` are escaped. Code is not escaped.
    """
    lines = _break_runs(text).split("\n")
    return "\n".join(_Rewriter().rewrite(iter(lines)))


class _Rewriter:
    """Rewrites the lines of one message for `contain`."""

    def __init__(self) -> None:
        self._scanner = BlockScanner()
        self._output: list[str] = []
        self._paragraph: list[str] = []
        """The lines of the open paragraph. They are escaped together when it ends."""
        self._paragraph_start = 0
        """The index at which the content of the paragraph's first line starts."""
        self._is_table = False
        """True once the open paragraph has had the rule below a table's header."""

    def rewrite(self, lines: Iterator[str]) -> list[str]:
        """Return the rewritten lines, with a closing line for a code fence that was left open."""
        scanner = self._scanner
        for line in lines:
            kind, start = scanner.scan(line)
            # Tabs in a block quote's prefix are expanded, because parsers count them differently.
            if start and ">" in line[:start]:
                prefix = line[:start].expandtabs(4)
                line = prefix + line[start:]
                start = len(prefix)
            if kind is _UNDERLINE:
                self._add_underline(line, start)
                continue
            if self._paragraph and kind is not _MORE_TEXT:
                self._end_paragraph()
            if kind is _TEXT or kind is _MORE_TEXT:
                if not self._paragraph:
                    self._paragraph_start = start
                if not line[start].isalpha():
                    line = self._escape_block_mark(line, start)
                self._paragraph.append(line)
            elif not line:
                self._output.append(line)
            else:
                self._add_block_line(kind, line, start, lines)
        if self._paragraph:
            self._end_paragraph()
        if scanner.fence:
            self._output.append(scanner.prefix() + scanner.fence)
        return self._output

    def _end_paragraph(self) -> None:
        self._output.append(escape_inline("\n".join(self._paragraph), is_table=self._is_table))
        self._paragraph.clear()
        self._is_table = False

    def _add_underline(self, line: str, start: int) -> None:
        """Turn a paragraph of one line into a demoted heading, or else escape its underline."""
        if len(self._paragraph) != 1:
            self._paragraph.append(f"{line[:start]}\\{line[start:]}")
            self._scanner.stay_in_paragraph()
            return
        level = 1 if line[start] == "=" else 2
        marker = "#" * (level + _DEMOTION)
        prefix = self._paragraph[0][: self._paragraph_start]
        title = self._paragraph[0][self._paragraph_start :]
        self._paragraph[0] = f"{prefix}{marker} {title}"
        self._end_paragraph()

    def _escape_block_mark(self, line: str, start: int) -> str:
        """Return a paragraph's line, escaped if some parser could take it for another block.

        This also notes when the line makes the paragraph a table.
        """
        # In lists, quotes and tables, parsers disagree about a line that looks like the start of a
        # block. Escaping the line makes it plain text for all of them.
        is_ambiguous = self._is_table or bool(self._scanner.containers)
        must_escape = _needs_escaping(line[start:], is_ambiguous)
        if "|" in line and _TABLE_RULE.fullmatch(line, start):
            has_header = bool(self._paragraph) and not self._scanner.left_container
            if has_header:
                self._is_table = True
            else:
                must_escape = True
        if not must_escape:
            return line
        return line[:start] + _FIRST_MARK.sub(r"\\\g<0>", line[start:], 1)

    def _add_block_line(self, kind: LineKind, line: str, start: int, rest: Iterator[str]) -> None:
        """Add a line that is outside any paragraph. A code fence takes its code from `rest`."""
        scanner = self._scanner
        if kind is LineKind.HEADING:
            self._output.append(line[:start] + _demoted(line[start:]))
        elif kind is LineKind.FENCE:
            # With a "|" in it, the opening line could be taken for the header of a table.
            self._output.append(line.replace("|", " "))
            if not scanner.containers:
                self._output += scanner.read_fence(rest)
        else:
            if kind is LineKind.CODE and scanner.left_container and line.startswith(">", start):
                # Without a blank line here, some parsers would continue the block quote.
                self._output.append(scanner.prefix())
            self._output.append(line)


def _demoted(heading: str) -> str:
    """Move a `#` heading down by `_DEMOTION` levels, and escape its title."""
    title = heading.lstrip("#")
    level = len(heading) - len(title)
    return "#" * min(6, level + _DEMOTION) + escape_inline(title)


def escape_line(text: str) -> str:
    """Collapse a text to one line, and escape every character that is inline Markdown."""
    return _NOT_LITERAL.sub(lambda mark: f"\\{mark[0]}", " ".join(text.split()))


def code_span(line: str) -> str:
    """Wrap a short line in backticks as inline code.

    The delimiter is the shortest run of backticks that does not occur in the line.
    """
    if "`" not in line:
        return f"`{line}`"
    runs = set(re.findall("`+", line))
    marker = "`"
    while marker in runs:
        marker += "`"
    return f"{marker} {line} {marker}"


def fenced(code: str, language: str) -> str:
    """Wrap code in a fence that is longer than any run of backticks in the code."""
    fence = "```"
    # Searching for one backtick first is many times as quick as searching for three.
    if "`" in code and fence in code:
        code = _break_runs(code)
        fence = "`" * (max(map(len, re.findall("```+", code))) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def open_fence(text: str) -> str:
    """Return the opening line of the code fence that is still open at the end of `text`, or ""."""
    if "```" not in text and "~~~" not in text:
        return ""
    scanner = BlockScanner()
    opener = ""
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        if kind is LineKind.FENCE:
            opener = line[start:][:80]
    return opener if scanner.fence else ""


def _needs_escaping(content: str, is_ambiguous: bool) -> bool:
    """Return True if a paragraph's line could be parsed as a link definition or an HTML block.

    With `is_ambiguous`, a line that looks like the start of any other block counts too.
    """
    if _DEFINITION_OR_HTML.match(content):
        return True
    return is_ambiguous and looks_like_a_block(content)


def _break_runs(text: str) -> str:
    """Insert an invisible character into very long runs of backticks or tildes.

    No fence could otherwise be longer than such a run, since fences have a maximum length.
    """
    for mark in "`~":
        if mark in text:
            text = text.replace(mark * _LONGEST_FENCE, mark * _LONGEST_FENCE + "\u2060")
    return text
