"""Turn plain text, such as a prompt, into Markdown that reads exactly as it was typed.

Characters are not escaped, because `grep` would then miss the text. Instead, a paragraph that a
Markdown renderer would change is put in a code fence.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from chronicler.transcript import markdown
from chronicler.transcript.blocks import looks_like_a_block
from chronicler.transcript.spans import replace_spans

_SPAN_PLACEHOLDER = "\0"
"""This character replaces each code span while a paragraph is checked for other markup."""
_FENCE_OPENER = re.compile(r"( {0,3})(`{3,}+(?=[^`]*+$)|~{3,}+)(.*)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}")
_TABLE_RULE = re.compile(r"[|: ]*+-[-|: ]*+")
# These patterns match text that a renderer would change. Each is paired with its first character,
# and is tried only if the text has that character.
_MARKUP = [
    (pattern.removeprefix("\\")[0], re.compile(pattern))
    for pattern in (
        r"\\(?:[!-/:-@\[-`{-~\0]|\s*+\n|\Z)",
        r"<(?:[A-Za-z/!?]|[^\s<>@]*+@)",
        r"&#?\w{1,32};",
        r"\][(:]",
        r"\[(?:(?<=!\[)|[\[^])",
        # GitHub turns a name between colons into an emoji.
        r":(?<!\w:)[a-z0-9_+-]{1,40}:",
        r"\$\$",
        "%%",
        "\t",
        "   ",
    )
]
# Emphasis, strikethrough and formulas need an opening mark and a later closing mark. Each entry has
# the mark, a pattern for where it can open, and a pattern for where it can close.
_PAIRED_MARKUP = [
    ("*", re.compile(r"\*(?=[^\s*])"), re.compile(r"\*(?<=[^\s*].)")),
    ("~", re.compile(r"~(?=[^\s~])"), re.compile(r"~(?<=[^\s~].)")),
    ("$", re.compile(r"\$(?=[^\s$])"), re.compile(r"\$(?<=[^\s$].)")),
    ("_", re.compile(r"_(?<!\w_)_*+(?=\S)"), re.compile(r"_(?<=\S_)(?!\w)")),
]


def verbatim(text: str) -> str:
    """Return Markdown that renders with the same characters and line breaks as the plain text.

    Code spans and code fences that the user typed are still rendered as code.
    """
    blocks = []
    for is_code, group in groupby(_blocks(text), key=lambda block: block[0] is None):
        # Consecutive paragraphs share one fence, so that a pasted program stays in one piece.
        if is_code:
            code = "\n".join(line for _, lines in group for line in lines)
            blocks.append(markdown.fenced(code.rstrip(), "text"))
        else:
            blocks += (rendered for rendered, _ in group if rendered)
    return "\n\n".join(blocks)


def line(text: str) -> str:
    """Collapse a text to one line of Markdown, escaping it if a renderer would change it.

    This is for places where a code fence is not possible, such as a heading.
    """
    text = " ".join(text.split())
    return text if _is_plain([text]) else markdown.escape_line(text)


def split_at_fences(text: str) -> Iterator[tuple[str, str]]:
    """Yield each stretch of a plain text, with the Markdown of the code fence after it, or ""."""
    typed: list[str] = []
    lines = iter(text.split("\n"))
    for current in lines:
        opener = _FENCE_OPENER.match(current)
        if not opener:
            typed.append(current)
            continue
        fence, source = _fence(opener, lines)
        if fence:
            yield "\n".join(typed), fence
            typed = []
        else:
            typed += source
    yield "\n".join(typed), ""


def split_at_literal_text(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each run of paragraphs in a text without fences, and whether `verbatim` fences it."""
    for is_literal, group in groupby(_blocks(text), key=lambda block: block[0] is None):
        yield "\n".join(line for _, lines in group for line in lines).rstrip(), is_literal


def _blocks(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """Split a text into paragraphs and code fences, and yield `(markdown, lines)` for each.

    `markdown` is None if the caller has to put the original `lines` in a code fence.
    """
    paragraph: list[str] = []
    lines = iter(text.split("\n"))
    for current in lines:
        opener = _FENCE_OPENER.match(current)
        is_blank = not current.strip()
        # A paragraph keeps the blank lines after it, and so ends only where the next block starts.
        follows_blank_line = bool(paragraph) and not paragraph[-1].strip()
        if paragraph and (opener or (follows_blank_line and not is_blank)):
            yield _paragraph(paragraph), paragraph
            paragraph = []
        if opener:
            yield _fence(opener, lines)
        elif paragraph or not is_blank:
            paragraph.append(current)
    if paragraph:
        yield _paragraph(paragraph), paragraph


def _paragraph(lines: list[str]) -> str | None:
    """Return a paragraph as Markdown, or None if a renderer would change its text."""
    lines = [each.rstrip() for each in lines if each.strip()]
    if any(map(_starts_with_markup, lines)) or not _is_plain(lines):
        return None
    # Two spaces at the end of a line make Markdown keep the line break.
    return "  \n".join(lines)


def _starts_with_markup(text: str) -> bool:
    """Return True if a line is indented, starts like a Markdown block, or is a table's rule."""
    if text[0].isalpha():
        return False
    return text[0].isspace() or looks_like_a_block(text) or bool(_TABLE_RULE.fullmatch(text))


def _fence(opener: re.Match[str], lines: Iterator[str]) -> tuple[str | None, list[str]]:
    """Read the rest of a code fence that the user typed, and return its Markdown and its lines.

    If the fence is empty or its language is invalid, the Markdown is None, and the lines include
    the fence's markers.
    """
    indent, marker, info = opener.groups()
    language = info.strip()
    code = []
    closer = []
    for each in lines:
        bare = each.strip()
        if bare.startswith(marker) and not bare.strip(marker[0]) and each.find(marker) < 4:
            closer.append(each)
            break
        code.append(each)
    # A renderer would hide words on the opening line, and would show nothing of an empty fence.
    if not _LANGUAGE.fullmatch(language) or not code:
        return None, [opener[0], *code, *closer]
    unindented = "\n".join(each.removeprefix(indent) for each in code)
    return markdown.fenced(unindented, language), code


def _is_plain(lines: list[str]) -> bool:
    """Return True if the lines have no inline Markdown other than code spans."""
    text = "\n".join([replace_spans(each, _SPAN_PLACEHOLDER) for each in lines])
    if "`" in text and (_SPAN_PLACEHOLDER in text or text.count("`") > 1):
        return False
    if _SPAN_PLACEHOLDER in text and _has_url_before_span(text):
        return False
    for first, pattern in _MARKUP:
        if first in text and pattern.search(text):
            return False
    return not _has_paired_markup(text)


def _has_url_before_span(text: str) -> bool:
    """Return True if a bare URL runs into a code span, whose backtick the URL would swallow."""
    if "://" not in text and "www." not in text:
        return False
    for word in text.replace("\n", " ").split(" "):
        before = word.rpartition(_SPAN_PLACEHOLDER)[0]
        if "://" in before or "www." in before:
            return True
    return False


def _has_paired_markup(text: str) -> bool:
    """Return True if a mark of `_PAIRED_MARKUP` opens in the text, and closes later."""
    for mark, opens, closes in _PAIRED_MARKUP:
        if mark not in text:
            continue
        opener = opens.search(text)
        if opener and closes.search(text, opener.end()):
            return True
    return False
