"""Escape the inline Markdown of a paragraph that could hide text or load something."""

import re

from chronicler.transcript.spans import CodeSpans

_SIMPLE_TARGET = re.compile(
    r"""[^\s`<>()\\]*+(?:\([^\s`<>()\\]*+\)[^\s`<>()\\]*+)*(?: "[^"`<\\\n]*+")?\)"""
)
"""This pattern matches the rest of a link's target, if that has no backtick or other markup."""
# This pattern finds the inline marks that may need escaping. Each alternative starts with a
# literal, so that the search can skip ahead.
_INLINE = re.compile(
    # Escapes and autolinks are harmless, and are matched only so that they are skipped.
    r"\\[!-/:-@\[-`{-~]|<https?://[^\s<>`|%\\!]*+>"
    r"|<(?=[A-Za-z/!?]|[^\s<>@]*+@)|!(?=\[)|%(?<=%%)|\$(?<=\$\$)"
    r"|``*+|\((?<=\]\()|:(?=//)|\.(?<=www\.)"
)
_URL_END = re.compile(r"[ \t\n<`]")
_CELL = re.compile(r"[^|\n]++(?:(?<=\\)\|[^|\n]*+)*")


def escape_inline(text: str, *, is_table: bool = False) -> str:
    """Escape the HTML, images, `%%` and unpaired `$$` in one paragraph, except in code spans."""
    # In Obsidian, an unpaired "$$" starts a formula that runs on past the paragraph.
    open_formula = "$" in text and text.count("$$") % 2 == 1
    if "<" not in text and "![" not in text and "%%" not in text and not open_formula:
        return text
    # A code span cannot extend past its table cell, so each cell is escaped on its own.
    if is_table:
        return _CELL.sub(lambda cell: _escape_active_markup(cell[0], open_formula), text)
    return _escape_active_markup(text, open_formula)


def _escape_active_markup(text: str, open_formula: bool) -> str:
    """Put a backslash before each mark that could start HTML, an image or a `%%` comment.

    Code spans are skipped. Unmatched backticks are escaped, as are links and URLs that would change
    where a code span starts. `$$` is escaped only if `open_formula` is set.
    """
    spans = CodeSpans(text) if "`" in text else None
    kept: list[str] = []
    copied = 0  # The text before this index is in `kept`.
    position = 0
    url_end = 0
    while found := _INLINE.search(text, position):
        mark = found[0]
        position = found.end()
        if spans and mark[0] == "`":
            span_end = spans.end(found)
            if span_end:
                position = span_end
                continue
            is_active = True
        elif mark == "(":
            # A backtick in a link's target opens no code span, so such a link is escaped.
            is_active = bool(spans) and not _SIMPLE_TARGET.match(text, position)
        elif mark in ":.":
            # On GitHub, a bare URL swallows a following backtick, or the backslash of "\<".
            if url_end < position:
                url_end = _end_of_url(text, position)
            is_active = text.startswith(("<", "`"), url_end)
        elif mark == "$":
            is_active = open_formula
        else:
            # A longer match is an escape or an autolink.
            is_active = len(mark) == 1
        if is_active:
            kept.append(text[copied : found.start()])
            kept.append("\\" + "\\".join(mark))
            copied = position
    kept.append(text[copied:])
    return "".join(kept)


def _end_of_url(text: str, position: int) -> int:
    """Return the index at which the bare URL around `position` ends."""
    end = _URL_END.search(text, position)
    return end.start() if end else len(text)
