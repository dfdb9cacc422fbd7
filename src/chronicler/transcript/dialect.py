"""Configure markdown-it for the Markdown that models write, and keep its time linear."""

import unicodedata
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline, emphasis, link, strikethrough

from chronicler.transcript.backslashes import keep_backslashes
from chronicler.transcript.tables import whole_table

_MAX_BRACKET_DEPTH = 4
"""markdown-it reads a paragraph once for each level of brackets, and would allow 100 levels."""
_MAX_BLOCK_DEPTH = 90
"""markdown-it drops the text of blocks that are nested 100 deep."""
_WORK_PER_CHARACTER = 3
_FREE_WORK = 200


class TooIntricate(Exception):
    """Parsing a text would take more work than its length justifies, or would lose some of it."""


class _Parser(MarkdownIt):
    """Parses Markdown, and leaves it to the renderer to decide which links are live."""

    def validateLink(self, url: str) -> bool:
        return True


@cache
def parser(*, keeps_backslashes: bool) -> MarkdownIt:
    """Return a parser for CommonMark with tables and strikethrough. It may raise `TooIntricate`."""
    result = _Parser("js-default", {"html": False, "breaks": True})
    # A transcript escapes link definitions, so that they cannot reach into other turns.
    result.disable(["image", "reference"])
    result.block.ruler.at("table", whole_table, {"alt": ["paragraph"]})
    everywhere = ["paragraph", "blockquote", "list"]
    result.block.ruler.before("table", "limit", _limit_work, {"alt": everywhere})
    result.inline.ruler.at("link", _shallow_link)
    result.inline.ruler.at("emphasis", _emphasis)
    result.inline.ruler.at("strikethrough", _strikethrough)
    if keeps_backslashes:
        keep_backslashes(result)
    return result


def _limit_work(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Count the lines that the parser passes and the tokens that it makes. This matches nothing.

    Both can be quadratic: a block quote reads ahead to the next blank line, and a table fills up
    its short rows with empty cells.
    """
    passed = state.env.get("lines_passed", 0) + abs(line - state.env.get("last_line", 0))
    state.env.update(lines_passed=passed, last_line=line)
    allowed = _FREE_WORK + _WORK_PER_CHARACTER * len(state.src)
    if passed + len(state.tokens) > allowed or state.level > _MAX_BLOCK_DEPTH:
        raise TooIntricate
    return False


def _shallow_link(state: StateInline, silent: bool) -> bool:
    """Run the rule for links, but end the search for a label's end in deeply nested brackets."""
    if silent and state.level > _MAX_BRACKET_DEPTH and state.src[state.pos] == "[":
        state.pos = state.posMax
        return True
    return link(state, silent)


def _emphasis(state: StateInline, silent: bool) -> bool:
    start = state.pos
    known = len(state.delimiters)
    is_found = emphasis.tokenize(state, silent)
    if is_found and state.src[start] == "*":
        _allow_beside_cjk(state, start, known)
    return is_found


def _strikethrough(state: StateInline, silent: bool) -> bool:
    start = state.pos
    known = len(state.delimiters)
    is_found = strikethrough.tokenize(state, silent)
    if is_found:
        _allow_beside_cjk(state, start, known)
    return is_found


def _allow_beside_cjk(state: StateInline, start: int, known: int) -> None:
    """Let the marks just read, which follow `known` others, open and close beside CJK text.

    CommonMark wants a space outside a mark that has punctuation inside it. Chinese and Japanese
    have no spaces, and Korean has none before a particle.
    """
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if not (_is_cjk(before) or _is_cjk(after)):
        return
    for mark in state.delimiters[known:]:
        mark.open = not after.isspace()
        mark.close = not before.isspace()


def _is_cjk(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F", "H")
