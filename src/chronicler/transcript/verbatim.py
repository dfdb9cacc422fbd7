"""Markdown for text that is not Markdown: rendered or searched, it reads as it was typed.

Nothing is escaped, for `grep` would then miss it. What rendering would change goes into a fence.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from chronicler.transcript import markdown
from chronicler.transcript.blocks import looks_like_a_block
from chronicler.transcript.spans import replace_spans

_SPAN_PLACEHOLDER = "\0"  # stands for a code span
_FENCE_OPENER = re.compile(r"( {0,3})(`{3,}+(?=[^`]*+$)|~{3,}+)(.*)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}")
_TABLE_RULE = re.compile(r"[|: ]*+-[-|: ]*+")
# Each is tried only if the text has its first character.
_MARKUP = [
    (pattern.removeprefix("\\")[0], re.compile(pattern))
    for pattern in (
        r"\\(?:[!-/:-@\[-`{-~\0]|\s*+\n|\Z)",
        r"<(?:[A-Za-z/!?]|[^\s<>@]*+@)",
        r"&#?\w{1,32};",
        r"\][(:]",
        r"\[(?:(?<=!\[)|[\[^])",
        r":(?<!\w:)[a-z0-9_+-]{1,40}:",  # GitHub draws an emoji
        r"\$\$",
        "%%",
        "\t",
        "   ",
    )
]
# Emphasis, striking out and formulas take a mark that can open, and a later one that can close.
_PAIRED_MARKUP = [
    *((m, re.compile(rf"\{m}(?=[^\s{m}])"), re.compile(rf"\{m}(?<=[^\s{m}].)")) for m in "*~$"),
    ("_", re.compile(r"_(?<!\w_)_*+(?=\S)"), re.compile(r"_(?<=\S_)(?!\w)")),
]


def verbatim(text: str) -> str:
    blocks = []
    for is_code, group in groupby(_blocks(text), key=lambda block: block[0] is None):
        if is_code:  # one fence for all, so that a pasted program stays in one piece
            code = "\n".join(line for _, lines in group for line in lines)
            blocks.append(markdown.fenced(code.rstrip(), "text"))
        else:
            blocks += (rendered for rendered, _ in group if rendered)
    return "\n\n".join(blocks)


def line(text: str) -> str:
    """For a place that has no room for a fence, such as a heading."""
    text = " ".join(text.split())
    return text if _is_plain([text]) else markdown.escape_line(text)


def _blocks(text: str) -> Iterator[tuple[str | None, list[str]]]:
    """The lines of each paragraph or fence, after its Markdown, or None if it needs a fence."""
    paragraph: list[str] = []
    lines = iter(text.split("\n"))
    for current in lines:
        opener = _FENCE_OPENER.match(current)
        is_blank = not current.strip()
        if paragraph and (opener or not (is_blank or paragraph[-1].strip())):
            yield _paragraph(paragraph), paragraph
            paragraph = []
        if opener:
            yield _fence(opener, lines)
        elif paragraph or not is_blank:
            paragraph.append(current)
    if paragraph:
        yield _paragraph(paragraph), paragraph


def _paragraph(lines: list[str]) -> str | None:
    lines = [stripped for each in lines if (stripped := each.rstrip())]
    for each in lines:
        if not each[0].isalpha() and (
            each[0].isspace() or looks_like_a_block(each) or _TABLE_RULE.fullmatch(each)
        ):
            return None
    return "  \n".join(lines) if _is_plain(lines) else None  # two spaces keep a line break


def _fence(opener: re.Match[str], lines: Iterator[str]) -> tuple[str | None, list[str]]:
    """Read the user's own fence to its end."""
    indent, marker, language = opener[1], opener[2], opener[3].strip()
    code, closer = [], []
    for each in lines:
        bare = each.strip()
        if bare.startswith(marker) and not bare.strip(marker[0]) and each.find(marker) < 4:
            closer.append(each)
            break
        code.append(each)
    if not _LANGUAGE.fullmatch(language) or not code:  # words on the first line would be hidden
        return None, [opener[0], *code, *closer]
    return markdown.fenced("\n".join(each.removeprefix(indent) for each in code), language), code


def _is_plain(lines: list[str]) -> bool:
    """Whether rendering finds nothing in these lines but code spans."""
    text = "\n".join([replace_spans(each, _SPAN_PLACEHOLDER) for each in lines])
    if "`" in text and (_SPAN_PLACEHOLDER in text or text.count("`") > 1):
        return False
    if _SPAN_PLACEHOLDER in text and (
        "://" in text or "www." in text
    ):  # a bare URL takes in a backtick
        for word in text.replace("\n", " ").split(" "):
            before = word.rpartition(_SPAN_PLACEHOLDER)[0]
            if "://" in before or "www." in before:
                return False
    for first, pattern in _MARKUP:
        if first in text and pattern.search(text):
            return False
    for mark, opens, closes in _PAIRED_MARKUP:
        opener = mark in text and opens.search(text)
        if opener and closes.search(text, opener.end()):
            return False
    return True
