r"""Rules for markdown-it that keep Windows paths and TeX formulas as they were written.

Models write both without escaping them. CommonMark would drop the backslash in `C:\work\.cache`
and in `\{x\}`, and take the underscores of `\__init__.py` for emphasis.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

HAS_KEPT = "has_kept_backslashes"
"""The rules set this key in the parser's `env` when they take a text out of CommonMark's hands."""

_MOST_FORMULA_LINES = 40
_LONGEST_PATH = 260
"""A backslash belongs to a path only if the path shows itself within this many characters."""
_PATH_REST = re.compile(r"(?:\\\*(?!\*)|\\\[[\w.]+\]|[^\s`*\[\]|~]|~(?!~))+(?<!_)")
_PATH_START = re.compile(
    r"(?:(?<![A-Za-z0-9])[A-Za-z]:|%\w+%|\$env:\w+|(?<![\w.\\])\.\.?|(?<![\w~\\])~)\Z", re.ASCII
)
_SIGN_OF_A_PATH = re.compile(
    r"""
    (?<!\\)\\[^\W_]         # A backslash before a letter or a digit is no escape,
    | \w\\\.[^\W\d]         # and the dot of a hidden file needs none.
    | ^\\\\[\w.?$-]+\\(?!\\)  # This is the start of a network path.
    """,
    re.VERBOSE,
)
_FOLDER_WITH_SPACES = re.compile(r"(?<!\\)\\[^\W_][\w.()-]*(?: [\w.()&-]+){1,3}\Z")
_INLINE_FORMULA = re.compile(
    r"""
    \$\$ [^$`]+ \$\$
    | \$ (?![\s$]) (?: \\[^\n] | (?!\*\*)[^$`\n\\] ){1,500} (?<!\s) \$ (?![A-Za-z0-9])
    | \\\( (?: \\[^(`] | [^\\`] )+? \\\)
    | \\\[ (?: \\[^\[`] | [^\\`] )+? \\\]
    """,
    re.VERBOSE,
)
_SIGN_OF_TEX = re.compile(r"^\s|[=^{+]|\\[A-Za-z]|(?<!\\)_")
_BLOCK_OPENER = re.compile(r"\$\$|\\\[|\\begin\{([A-Za-z]+\*?)\}")
_ADDED_ESCAPE = re.compile(r"(?<!\\)\\(?=<|!\[)|(?<=\$)\\(?=\$$)|^\\(?=[-=+*>])", re.MULTILINE)
"""`markdown.contain` puts these backslashes in. They mean nothing in a formula."""


def keep_backslashes(parser: MarkdownIt) -> None:
    """Add the rules to a parser."""
    parser.inline.ruler.before("escape", "formula", _inline_formula)
    parser.inline.ruler.before("escape", "path", _path)
    parser.block.ruler.after("fence", "formula", _block_formula, {"alt": ["paragraph"]})


def _path(state: StateInline, silent: bool) -> bool:
    """At a backslash in a Windows path, take the rest of the word as text."""
    if state.src[state.pos] != "\\":
        return False
    rest = _PATH_REST.match(state.src, state.pos, min(state.posMax, state.pos + _LONGEST_PATH))
    before = state.src[max(0, state.pos - _LONGEST_PATH) : state.pos]
    if not rest or not _is_in_a_path(before, rest[0]):
        return False
    return _take(state, rest[0], rest.end(), silent)


def _is_in_a_path(before: str, rest: str) -> bool:
    """Return True if `rest`, which starts with a backslash, is part of an unescaped path."""
    if rest.startswith("\\\\"):
        # In the middle of a word, two backslashes show that the author has escaped the path.
        follows_word = before[-1:].isascii() and (before[-1:].isalnum() or before.endswith("\\"))
        if follows_word or _PATH_START.search(before[-40:]):
            return False
        return bool(_SIGN_OF_A_PATH.match(rest))
    if _PATH_START.search(before[-40:]):
        return True
    return bool(_SIGN_OF_A_PATH.search(before[-1:] + rest) or _FOLDER_WITH_SPACES.search(before))


def _inline_formula(state: StateInline, silent: bool) -> bool:
    r"""Take a formula between `$`, `$$`, `\(` and `\)`, or `\[` and `\]` as text."""
    formula = _INLINE_FORMULA.match(state.src, state.pos, state.posMax)
    if not formula:
        return False
    # Brackets are also escaped for their own sake, as in a citation.
    if formula[0].startswith("\\[") and not _SIGN_OF_TEX.search(formula[0][2:-2]):
        return False
    return _take(state, _ADDED_ESCAPE.sub("", formula[0]), formula.end(), silent)


def _take(state: StateInline, text: str, end: int, silent: bool) -> bool:
    if not silent:
        state.push("text", "", 0).content = text
    state.env[HAS_KEPT] = True
    state.pos = end
    return True


def _block_formula(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take a formula whose delimiters have lines of their own as a code block."""
    opener = _BLOCK_OPENER.fullmatch(_line(state, start))
    if not opener:
        return False
    closer = f"\\end{{{opener[1]}}}" if opener[1] else opener[0].replace("[", "]")
    last = _closing_line(state, start, end, closer)
    if last is None:
        return False
    if not silent:
        formula = state.getLines(start, last + 1, state.sCount[start], False)
        state.push("code_block", "code", 0).content = _ADDED_ESCAPE.sub("", formula)
        state.env[HAS_KEPT] = True
        state.line = last + 1
    return True


def _closing_line(state: StateBlock, start: int, end: int, closer: str) -> int | None:
    """Return the number of the line that closes a formula, or None if its paragraph has none."""
    opener = _line(state, start)
    for number in range(start + 1, min(end, start + _MOST_FORMULA_LINES)):
        line = _line(state, number)
        if line == closer:
            return number
        if line in ("", opener) or state.sCount[number] < state.blkIndent:
            return None
    return None


def _line(state: StateBlock, number: int) -> str:
    """Return a line without its indentation. Only its start is read, which a delimiter fits in."""
    first = state.bMarks[number] + state.tShift[number]
    line = state.src[first : min(state.eMarks[number], first + 40)]
    return _ADDED_ESCAPE.sub("", line).rstrip()
