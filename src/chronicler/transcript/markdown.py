"""Let a message render as Markdown without letting it reach outside its turn."""

import re

from chronicler.transcript.blocks import BlockScanner, LineKind, looks_like_a_block
from chronicler.transcript.spans import CodeSpans

_SIMPLE_TARGET = re.compile(
    r"""[^\s`<>()\\]*+(?:\([^\s`<>()\\]*+\)[^\s`<>()\\]*+)*(?: "[^"`<\\\n]*+")?\)"""
)
# Each alternative starts with a literal, so that the search can skip ahead.
_INLINE = re.compile(
    r"\\[!-/:-@\[-`{-~]|<https?://[^\s<>`|%\\!]*+>"  # harmless
    r"|<(?=[A-Za-z/!?]|[^\s<>@]*+@)|!(?=\[)|%(?<=%%)|\$(?<=\$\$)"
    r"|``*+|\((?<=\]\()|:(?=//)|\.(?<=www\.)"
)
_URL_REST = re.compile(r"[^ \t\n<`]*+")
_NOT_LITERAL = re.compile(r"[\\`*<\[\]%$~&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|\.(?<=www\.)")
_DEFINITION_OR_HTML = re.compile(
    r"(?:\[[ xX]\]\s++)?\[[^\]\\]*+(?:\\.[^\]\\]*+)*(?:\]:|\\?$)|<(?!https?://)[A-Za-z/!?]"
)
_TABLE_RULE = re.compile(r"[|: \t]*-[-|: \t]*")
_FIRST_MARK = re.compile("[^0-9]")
_CELL = re.compile(r"[^|\n]++(?:(?<=\\)\|[^|\n]*+)*")
_LONGEST_FENCE = 250  # GitHub's parser counts no further than 255
_DEMOTION = 2  # below the title and the turns' headings
# An enum's members are slow to look up, and these are needed for every line.
_TEXT, _MORE_TEXT, _UNDERLINE = LineKind.TEXT, LineKind.MORE_TEXT, LineKind.UNDERLINE


def contain(text: str) -> str:
    """Close fences, demote headings, and disarm HTML, images, definitions and comments."""
    scanner, lines = BlockScanner(), []
    paragraph: list[str] = []
    first_start, is_table = 0, False

    def end_paragraph() -> None:
        lines.append(_escape_inline("\n".join(paragraph), is_table=is_table))
        paragraph.clear()

    remaining = iter(_break_runs(text).split("\n"))
    for line in remaining:
        kind, start = scanner.scan(line)
        if start and ">" in (prefix := line[:start]):  # parsers count tabs in a quote differently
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
                # Parsers disagree on such lines in lists, quotes and tables. Escaped, they cannot.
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
            lines.append(line[:start] + "#" * level + _escape_inline(title))
        elif kind is LineKind.FENCE:
            lines.append(line.replace("|", " "))  # or it could be taken for the head of a table
            if not scanner.containers:
                lines += scanner.read_fence(remaining)
        else:
            if kind is LineKind.CODE and scanner.left_container and line.startswith(">", start):
                lines.append(scanner.prefix())  # some parsers would go on with the quote
            lines.append(line)
    if paragraph:
        end_paragraph()
    if scanner.fence:
        lines.append(scanner.prefix() + scanner.fence)
    return "\n".join(lines)


def escape_line(text: str) -> str:
    """One line in which nothing is Markdown."""
    return _NOT_LITERAL.sub(lambda mark: f"\\{mark[0]}", " ".join(text.split()))


def code_span(line: str) -> str:
    """For a short line. The delimiter is the shortest run of backticks that is not in it."""
    if "`" not in line:
        return f"`{line}`"
    runs, marker = set(re.findall("`+", line)), "`"
    while marker in runs:
        marker += "`"
    return f"{marker} {line} {marker}"


def fenced(code: str, language: str) -> str:
    fence = "```"
    if "`" in code and fence in code:  # one character is found many times as quickly
        code = _break_runs(code)
        fence = "`" * (max(map(len, re.findall("```+", code))) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def open_fence(text: str) -> str:
    """The line that would reopen the fence in which `text` ends; "" if it ends in none."""
    if "```" not in text and "~~~" not in text:
        return ""
    scanner, opener = BlockScanner(), ""
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        if kind is LineKind.FENCE:
            opener = line[start:][:80]
    return opener if scanner.fence else ""


def _needs_escaping(content: str, is_ambiguous: bool) -> bool:
    return bool(_DEFINITION_OR_HTML.match(content)) or (
        is_ambiguous and looks_like_a_block(content)
    )


def _break_runs(text: str) -> str:
    """Put an invisible joiner into runs that no fence could outdo."""
    for mark in "`~":
        if mark in text:
            text = text.replace(mark * _LONGEST_FENCE, mark * _LONGEST_FENCE + "\u2060")
    return text


def _escape_inline(text: str, *, is_table: bool = False) -> str:
    """Disarm what is active in one paragraph, leaving its code spans as they are."""
    open_formula = "$" in text and text.count("$$") % 2 == 1  # would run on in Obsidian
    if "<" not in text and "![" not in text and "%%" not in text and not open_formula:
        return text
    if is_table:  # a cell ends a code span
        return _CELL.sub(lambda cell: _escape_active_markup(cell[0], open_formula), text)
    return _escape_active_markup(text, open_formula)


def _escape_active_markup(text: str, open_formula: bool) -> str:
    spans = CodeSpans(text) if "`" in text else None
    kept: list[str] = []
    done = position = url_end = 0
    while found := _INLINE.search(text, position):
        mark, position = found[0], found.end()
        if spans and mark[0] == "`":
            end = spans.end(found)
            is_active, position = not end, end or position
        elif mark == "(":  # a backtick in a link's target opens no code span
            is_active = bool(spans) and not _SIMPLE_TARGET.match(text, position)
        elif mark in ":.":  # on GitHub a bare URL takes in a backtick, or the backslash of "\<"
            if url_end < position and (rest := _URL_REST.match(text, position)):
                url_end = rest.end()
            is_active = text.startswith(("<", "`"), url_end)
        else:
            is_active = open_formula if mark == "$" else len(mark) == 1
        if is_active:
            kept += text[done : found.start()], "\\" + "\\".join(mark)
            done = position
    return "".join([*kept, text[done:]])
