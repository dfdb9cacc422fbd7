"""Let Rich draw a transcript's Markdown on a terminal, and lose none of its text.

Left to itself, Rich drops the backslashes of Windows paths and formulas, joins the lines of a
paragraph, cuts long words in a table short, and gives Pygments any time that it takes.
"""

from typing import ClassVar

from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, TableElement
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chronicler.text import clean
from chronicler.transcript.dialect import TooIntricate, parser
from chronicler.transcript.highlight import Highlighter

_DEEPEST_NESTING = 16
"""Rich indents each level of a list or a quote, and drops the text that has no room left."""
_NARROWEST_COLUMN = 6
_CODE_STYLES = {
    "comment": "dim",
    "keyword": "blue",
    "string": "yellow",
    "constant": "cyan",
    "name": "magenta",
    "added": "green",
    "removed": "red",
}
_highlighter = Highlighter()


class _Code(CodeBlock):
    """A code block that is coloured as on the HTML page, within the same allowance of time."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        language = self.lexer_name.lower()
        code = Text(overflow="fold", tab_size=4)
        for css_class, text in _highlighter.runs(self.text.plain.rstrip(), language):
            code.append(text, _CODE_STYLES.get(css_class))
        code.rstrip()
        yield Padding(code, 1)


class _Table(TableElement):
    """A table whose cells wrap. With too many columns for the width, each row is one paragraph."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            if len(table.columns) * _NARROWEST_COLUMN > options.max_width:
                yield from self._rows_as_text()
                continue
            for column in table.columns:
                column.overflow = "fold"
            yield table

    def _rows_as_text(self) -> RenderResult:
        rows = [self.header.row] if self.header and self.header.row else []
        if self.body:
            rows += self.body.rows
        for row in rows:
            yield Text(" │ ").join(cell.content for cell in row.cells)


class TerminalMarkdown(Markdown):
    """Markdown that is parsed as it is for the HTML page."""

    elements: ClassVar = Markdown.elements | {
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, markdown: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _parse(clean(markdown))


def _parse(markdown: str) -> list[Token]:
    """Return the tokens for Rich. A text that is too intricate becomes one code block."""
    as_written = [Token("code_block", "code", 0, content=markdown)]
    try:
        blocks = parser(keeps_backslashes=True).parse(markdown)
    except TooIntricate:
        return as_written
    if any(block.level > _DEEPEST_NESTING for block in blocks):
        return as_written
    for block in blocks:
        for token in block.children or []:
            # An entity, such as `&#x202e;`, may have become a control character just now.
            token.content = clean(token.content)
            if token.type == "softbreak":
                token.type = "hardbreak"
    return blocks
