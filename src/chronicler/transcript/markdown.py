"""Escape and fence text so that it renders as Markdown without affecting other turns."""

import re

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
_TEXT, _MORE_TEXT, _UNDERLINE = LineKind.TEXT, LineKind.MORE_TEXT, LineKind.UNDERLINE


def contain(text: str) -> str:
    """Rewrite a message's Markdown so that it cannot affect the rest of the transcript.

    Open code fences are closed and headings are demoted. HTML, images, link definitions, Obsidian's
    `%%` comments and an unpaired `$$` are escaped. Code is not escaped.
    """
    scanner, lines = BlockScanner(), []
    paragraph: list[str] = []
    first_start, is_table = 0, False

    def end_paragraph() -> None:
        lines.append(escape_inline("\n".join(paragraph), is_table=is_table))
        paragraph.clear()

    remaining = iter(_break_runs(text).split("\n"))
    for line in remaining:
        kind, start = scanner.scan(line)
        # Tabs in a block quote's prefix are expanded, because parsers count them differently.
        if start and ">" in (prefix := line[:start]):
            line, start = prefix.expandtabs(4) + line[start:], len(prefix.expandtabs(4))
        if kind is _UNDERLINE:
            if len(paragraph) == 1:
                marker = "#" * (_DEMOTION + (1 if line[start] == "=" else 2))
                paragraph[0] = f"{paragraph[0][:first_start]}{marker} {paragraph[0][first_start:]}"
                end_paragraph()
            else:
                paragraph.append(f"{line[:start]}\\{line[start:]}")
                scanner.stay_in_paragraph()
            continue
        if paragraph and kind is not _MORE_TEXT:
            end_paragraph()
        if kind is _TEXT or kind is _MORE_TEXT:
            if not paragraph:
                first_start, is_table = start, False
            if not line[start].isalpha():
                # In lists, quotes and tables, parsers disagree about a line that looks like the
                # start of a block. Escaping the line makes it plain text for all of them.
                is_ambiguous = is_table or bool(scanner.containers)
                is_rule = "|" in line and bool(_TABLE_RULE.fullmatch(line, start))
                has_head = bool(paragraph) and not scanner.left_container
                is_table = is_table or (is_rule and has_head)
                if _needs_escaping(line[start:], is_ambiguous) or (is_rule and not has_head):
                    line = line[:start] + _FIRST_MARK.sub(r"\\\g<0>", line[start:], 1)
            paragraph.append(line)
        elif not line:
            lines.append(line)
        elif kind is LineKind.HEADING:
            title = line[start:].lstrip("#")
            level = min(6, len(line) - start - len(title) + _DEMOTION)
            lines.append(line[:start] + "#" * level + escape_inline(title))
        elif kind is LineKind.FENCE:
            # With a "|" in it, the opening line could be taken for the header of a table.
            lines.append(line.replace("|", " "))
            if not scanner.containers:
                lines += scanner.read_fence(remaining)
        else:
            if kind is LineKind.CODE and scanner.left_container and line.startswith(">", start):
                # Without a blank line here, some parsers would continue the block quote.
                lines.append(scanner.prefix())
            lines.append(line)
    if paragraph:
        end_paragraph()
    if scanner.fence:
        lines.append(scanner.prefix() + scanner.fence)
    return "\n".join(lines)


def escape_line(text: str) -> str:
    """Collapse a text to one line, and escape every character that is inline Markdown."""
    return _NOT_LITERAL.sub(lambda mark: f"\\{mark[0]}", " ".join(text.split()))


def code_span(line: str) -> str:
    """Wrap a short line in backticks as inline code.

    The delimiter is the shortest run of backticks that does not occur in the line.
    """
    if "`" not in line:
        return f"`{line}`"
    runs, marker = set(re.findall("`+", line)), "`"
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
    scanner, opener = BlockScanner(), ""
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        if kind is LineKind.FENCE:
            opener = line[start:][:80]
    return opener if scanner.fence else ""


def _needs_escaping(content: str, is_ambiguous: bool) -> bool:
    """Return True if a paragraph's line could be parsed as a link definition or an HTML block.

    With `is_ambiguous`, a line that looks like the start of any other block counts too.
    """
    return bool(_DEFINITION_OR_HTML.match(content)) or (
        is_ambiguous and looks_like_a_block(content)
    )


def _break_runs(text: str) -> str:
    """Insert an invisible character into very long runs of backticks or tildes.

    No fence could otherwise be longer than such a run, since fences have a maximum length.
    """
    for mark in "`~":
        if mark in text:
            text = text.replace(mark * _LONGEST_FENCE, mark * _LONGEST_FENCE + "\u2060")
    return text
