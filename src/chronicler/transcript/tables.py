"""Parse Markdown tables without dropping the text of a row that has too many cells."""

import re

from markdown_it.rules_block import StateBlock, table

_CODE_SPAN = re.compile(r"`++[^`]*+`++")
_PIPE = re.compile(r"(?<!\\)\|")
_OUTER_PIPES = re.compile(r"^\||(?<!\\)\|$")


def whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Run markdown-it's rule for tables, and then split each row that has too many cells again.

    In such a row, a pipe in a code span is text, and the last cell takes whatever is left over.
    """
    first = len(state.tokens)
    found = table(state, start, end, silent)
    rows: dict[int, list[int]] = {}
    for index, token in enumerate(state.tokens[first:], first):
        if token.type == "inline" and token.map:
            rows.setdefault(token.map[0], []).append(index)
    for line, cells in rows.items():
        row = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
        row = _OUTER_PIPES.sub("", row.strip())
        if len(_PIPE.findall(row)) >= len(cells):
            for index, text in zip(cells, _split_row(row, len(cells)), strict=True):
                state.tokens[index].content = text
    return found


def _split_row(row: str, columns: int) -> list[str]:
    """Split a row without its outer pipes into the texts of exactly `columns` cells."""
    row = _CODE_SPAN.sub(lambda span: _PIPE.sub(r"\\|", span[0]), row)
    # The added pipes make empty cells, in case too few are left.
    texts = _PIPE.split(row + "|" * columns)
    last = "|".join(texts[columns - 1 :]).rstrip("|")
    return [text.replace("\\|", "|").strip() for text in [*texts[: columns - 1], last]]
