"""Let a message render as Markdown without letting it reach outside its turn."""

import re

from chronicler.transcript.blocks import Kind, Scanner, looks_like_a_block

_SIMPLE_TARGET = r"""(?:[^\s`<>()\\]|\([^\s`<>()\\]*\))*(?: "[^"`<\\\n]*")?\)"""
_ACTIVE = r"<(?=[A-Za-z/!?]|[^\s<>@]{0,200}+@)|!(?=\[)|%(?<=%%)"
_HARMLESS = r"\\[!-/:-@\[-`{-~]|<https?://[^\s<>`|%\\!]*+>"
_INLINE = re.compile(rf"{_HARMLESS}|(?P<active>{_ACTIVE})")
_INLINE_WITH_CODE = re.compile(
    rf"{_HARMLESS}|(`++)[\s\S]*?(?<!`)\1(?!`)"
    # A backtick in a link's target opens no code span, so such a target must not be one.
    rf"|(?P<active>{_ACTIVE}|`++|\((?<=\]\()(?!{_SIMPLE_TARGET}))"
)
_DEFINITION_OR_HTML = re.compile(r"\[(?:[^\]\\]|\\.)*(?:\]:|\\?$)|<(?!https?://)[A-Za-z/!?]")
_TABLE_RULE = re.compile(r"[|: \t]*-[-|: \t]*")
_FIRST_MARK = re.compile("[^0-9]")
_CELL = re.compile(r"(?:[^|\n]|(?<=\\)\|)+")
_DEMOTION = 2  # below the title and the turns' headings


def contain(text: str) -> str:
    """Close fences, demote headings, and disarm HTML, images, definitions and comments."""
    scanner, lines = Scanner(), []
    paragraph: list[str] = []
    first_start, is_table = 0, False

    def end_paragraph() -> None:
        lines.append(inline("\n".join(paragraph), is_table=is_table))
        paragraph.clear()

    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        if start and ">" in (prefix := line[:start]):  # parsers count tabs in a quote differently
            line, start = prefix.expandtabs(4) + line[start:], len(prefix.expandtabs(4))
        if kind is Kind.UNDERLINE:
            if len(paragraph) == 1:
                marker = "#" * (_DEMOTION + (1 if line[start] == "=" else 2))
                paragraph[0] = f"{paragraph[0][:first_start]}{marker} {paragraph[0][first_start:]}"
                end_paragraph()
            else:
                paragraph.append(f"{line[:start]}\\{line[start:]}")
                scanner.stay_in_paragraph()
            continue
        if paragraph and kind is not Kind.MORE_TEXT:
            end_paragraph()
        if kind is Kind.TEXT or kind is Kind.MORE_TEXT:
            if not paragraph:
                first_start, is_table = start, False
            if not line[start].isalpha():
                # Parsers disagree on such lines in lists, quotes and tables. Escaped, they cannot.
                doubtful = is_table or bool(scanner.containers)
                is_rule = "|" in line and bool(_TABLE_RULE.fullmatch(line, start))
                has_head = bool(paragraph) and not scanner.stepped_out
                is_table = is_table or (is_rule and has_head)
                if _is_syntax(line[start:], doubtful) or (is_rule and not has_head):
                    line = line[:start] + _FIRST_MARK.sub(r"\\\g<0>", line[start:], 1)
            paragraph.append(line)
        elif kind is Kind.HEADING:
            title = line[start:].lstrip("#")
            level = min(6, len(line) - start - len(title) + _DEMOTION)
            lines.append(line[:start] + "#" * level + inline(title))
        elif kind is Kind.FENCE:
            lines.append(line.replace("|", " "))  # or it could be taken for the head of a table
        else:
            if kind is Kind.CODE and scanner.stepped_out and line.startswith(">", start):
                lines.append(scanner.prefix())  # some parsers would go on with the quote
            lines.append(line)
    if paragraph:
        end_paragraph()
    if scanner.fence:
        lines.append(scanner.prefix() + scanner.fence)
    return "\n".join(lines)


def inline(text: str, *, is_table: bool = False) -> str:
    """Disarm what is active in one paragraph, leaving its code spans as they are."""
    if "$$" in text and text.count("$$") % 2:  # an open formula would run on in Obsidian
        text = re.sub(r"(`++)[\s\S]*?(?<!`)\1(?!`)|\\.|\$(?<=\$\$)", _escape_dollar, text)
    if "<" not in text and "![" not in text and "%%" not in text:
        return text
    if "`" not in text:
        return _INLINE.sub(_escape, text)
    if is_table:  # a cell ends a code span
        return _CELL.sub(lambda cell: _INLINE_WITH_CODE.sub(_escape, cell[0]), text)
    return _INLINE_WITH_CODE.sub(_escape, text)


def literal(text: str) -> str:
    """One line in which nothing is Markdown."""
    return re.sub(r"[\\`*<\[\]%$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def fenced(code: str, language: str) -> str:
    fence = "```"
    if fence in code:
        fence = "`" * (max(map(len, re.findall("```+", code))) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def open_fence(text: str) -> str:
    """The line that would reopen the fence in which `text` ends; "" if it ends in none."""
    if "```" not in text and "~~~" not in text:
        return ""
    scanner, opener = Scanner(), ""
    for line in text.split("\n"):
        kind, start = scanner.scan(line)
        if kind is Kind.FENCE:
            opener = line[start:][:80]
    return opener if scanner.fence else ""


def _is_syntax(content: str, doubtful: bool) -> bool:
    return bool(_DEFINITION_OR_HTML.match(content)) or (doubtful and looks_like_a_block(content))


def _escape(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0]) if match["active"] else match[0]


def _escape_dollar(match: re.Match[str]) -> str:
    return r"\$" if match[0] == "$" else match[0]
