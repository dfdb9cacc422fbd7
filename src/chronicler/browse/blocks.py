"""Splits a conversation into small blocks, and renders one block at a time as terminal lines.

Only the blocks on the screen are ever rendered, so the size of a conversation hardly matters.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import ClassVar, NamedTuple

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading
from rich.padding import Padding
from rich.text import Text
from rich.theme import Theme

from chronicler.browse import labels
from chronicler.conversation import Role
from chronicler.text import clean
from chronicler.transcript.elements import Call, Element, Section
from chronicler.transcript.terminal import TerminalMarkdown

_LONGEST_MARKDOWN = 20_000
"""A longer text is shown as it was written, in pieces, because parsing it would stall the keys."""
_PIECE = re.compile(r"(?s)(.{1,4000})(?:\n|\Z)|(.{4000})")
"""This pattern cuts a long text into pieces, at the end of a line where it can."""
_DIFF_STYLES = {"+": "green", "-": "red"}
# Rich's own styles for these assume a dark background.
_STYLES = {
    "markdown.code": "cyan",
    "markdown.block_quote": "italic",
    "markdown.item.bullet": "bold",
    "markdown.item.number": "bold",
    "markdown.hr": "dim",
    "markdown.link": "underline",
}
_console = Console(theme=Theme(_STYLES), markup=False, emoji=False, highlight=False)


class Block(NamedTuple):
    """A block is a heading, a text or a tool call: the unit in which a pager renders."""

    content: str | Text
    """A string is Markdown."""
    turn: int = 0
    starts_prompt: bool = False
    is_spaced: bool = False
    """True if an empty line follows."""

    @property
    def source(self) -> str:
        return str(self.content)


def of_sections(sections: Iterable[Section], zone: tzinfo | None) -> list[Block]:
    """Return the blocks of a conversation, or of some of its turns."""
    blocks = []
    for section in sections:
        is_prompt = section.role is Role.USER
        blocks.append(Block(_heading(section, zone), section.turn, starts_prompt=is_prompt))
        following = [*section.elements[1:], None]
        for element, after in zip(section.elements, following, strict=False):
            *pieces, last = _contents(element)
            blocks += [Block(piece, section.turn) for piece in pieces]
            is_tight = _is_one_line_call(element) and _is_one_line_call(after)
            blocks.append(Block(last, section.turn, is_spaced=not is_tight))
    return blocks


def _heading(section: Section, zone: tzinfo | None) -> Text:
    colour = "green" if section.role is Role.USER else "blue"
    details = [f"turn {section.turn}"]
    if section.time:
        details.append(labels.when(section.time.isoformat(), zone))
    if section.rewound:
        details.append("rewound")
    return labels.line(
        (f"▌{section.speaker}", f"bold {colour}"), (f"  {' · '.join(details)}", "dim")
    )


def _is_one_line_call(element: Element | None) -> bool:
    return isinstance(element, Call) and "\n" not in element.markdown


def _contents(element: Element) -> list[str | Text]:
    if isinstance(element, Call):
        written = element.markdown
    elif element.is_typed:
        return list(_as_written(element.plain))
    else:
        written = element.plain
    if len(element.markdown) > _LONGEST_MARKDOWN:
        return list(_as_written(written))
    return [element.markdown]


def _as_written(text: str) -> Iterator[Text]:
    for piece in _PIECE.finditer(text or " "):
        yield Text(clean(piece[1] or piece[2]), overflow="fold")


def marks_for(words: Iterable[str]) -> re.Pattern[str] | None:
    """Return the pattern that finds the words which a search matched, or None for no words."""
    longest_first = sorted(set(words), key=len, reverse=True)
    if not longest_first:
        return None
    return re.compile("|".join(map(_whole_word, longest_first)), re.IGNORECASE)


def _whole_word(word: str) -> str:
    pattern = r"\s+".join(map(re.escape, word.split()))
    if word.isascii() and word[0].isalnum() and word[-1].isalnum():
        return rf"(?<![a-z0-9]){pattern}(?![a-z0-9])"
    return pattern


class _PlainCode(CodeBlock):
    """Code without syntax highlighting, whose themes each suit only one kind of background."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Text(overflow="fold")
        for line in self.text.plain.rstrip().splitlines(keepends=True):
            style = _DIFF_STYLES.get(line[0], "") if self.lexer_name == "diff" else "cyan"
            code.append(line, style)
        yield Padding(code, (0, 0, 0, 2))


class _PlainHeading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain, "bold")


class _Markdown(TerminalMarkdown):
    elements: ClassVar = TerminalMarkdown.elements | {
        "fence": _PlainCode,
        "code_block": _PlainCode,
        "heading_open": _PlainHeading,
    }


def render(block: Block, width: int, marks: re.Pattern[str] | None) -> list[Text]:
    """Return a block's lines at this width, of which there is at least one."""
    renderable: RenderableType = block.content
    if isinstance(renderable, str):
        renderable = _Markdown(renderable)
    options = _console.options.update(width=max(1, width), no_wrap=None)
    lines = []
    for segments in _console.render_lines(renderable, options, pad=False):
        line = Text.assemble(*((text, style or "") for text, style, _ in segments))
        if marks:
            line.highlight_regex(marks, labels.MATCH)
        lines.append(line)
    if block.is_spaced or not lines:
        lines.append(Text())
    return lines
