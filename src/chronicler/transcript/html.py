"""Convert Markdown and code to HTML in which nothing that the author wrote can take effect.

Raw HTML is escaped, an image becomes a link, and only http, https and mailto links are live. The
HTML has no `style` attribute, because the page's Content-Security-Policy would block it.
"""

import re
from collections.abc import Callable, Sequence
from html import escape
from itertools import pairwise
from urllib.parse import unquote

from markdown_it.common.utils import unescapeAll
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from chronicler.transcript.backslashes import HAS_KEPT
from chronicler.transcript.dialect import TooIntricate, parser
from chronicler.transcript.highlight import Highlighter
from chronicler.transcript.verbatim import split_at_fences, split_at_literal_text

Redact = Callable[[str], str]

_BARE_URL = re.compile(r"""(https://(?:[^\s<>()\[\]"]|\([^\s<>()]*+\))+(?<![.,;:!?']))""")
_TYPED_CODE = re.compile(r"(?<!`)`([^`\n]++)`(?!`)")
_TASK_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_LIVE_SCHEMES = ("http://", "https://", "mailto:")
_MAX_NARROW_CELL = 20
"""A table cell with more characters than this gets a minimum width on a phone."""
_LIST_ITEM = re.compile(r"\s*(?:[-*]|\d+[.)]) ")
_COLUMN_GAP = re.compile(r"\S(?:\t|   )")
_DISGUISE = re.compile(r"[*~`\\]|^[> ]+", re.MULTILINE)


class Converter:
    """Converts the texts of one page."""

    def __init__(self, redact: Redact) -> None:
        self._redact = redact
        self._highlighter = Highlighter()
        self._renderer = _Renderer(self._highlighter)

    def code(self, code: str, language: str = "") -> str:
        """Return a `pre` element with the code, which is highlighted if its language is known."""
        return self._highlighter.block(code, language)

    def markdown(self, markdown: str, *, keeps_backslashes: bool = True) -> str:
        """Return the HTML for a text in CommonMark, with GitHub's tables and strikethrough.

        With `keeps_backslashes`, Windows paths and formulas are shown as they were written.
        """
        try:
            blocks = self._parse(markdown, keeps_backslashes)
        except TooIntricate:
            return self.code(_redacted_source(markdown, self._redact))
        for index, block in enumerate(blocks):
            if not block.children:
                continue
            _mark_images(block.children)
            box = _TASK_BOXES.get(block.content[:4])
            if box and blocks[index - 2].type == "list_item_open":
                first = block.children[0]
                first.content = first.content.replace(block.content[:4], box, 1)
        return self._renderer.render(blocks, parser(keeps_backslashes=False).options, {})

    def typed(self, text: str) -> str:
        """Return the HTML for a text that reads as it was typed, apart from its code."""
        parts = []
        for stretch, fence in split_at_fences(text):
            for paragraphs, is_literal in split_at_literal_text(stretch):
                parts.append(_typed_paragraphs(paragraphs, is_literal))
            parts.append(self.markdown(fence))
        return "".join(parts)

    def _parse(self, markdown: str, keeps_backslashes: bool) -> list[Token]:
        """Parse a text and redact it again, because markup can hide a secret in the source."""
        found: dict[str, object] = {}
        blocks = parser(keeps_backslashes=keeps_backslashes).parse(markdown, found)
        if HAS_KEPT in found:
            # A backslash that is kept could go on hiding a secret.
            unescaped = parser(keeps_backslashes=False).parse(markdown)
            if _redact_blocks(unescaped, self._redact):
                return unescaped
        _redact_blocks(blocks, self._redact)
        return blocks


def without_markup(markdown: str) -> str:
    """Return the words of a Markdown text as plain text, which still has to be escaped."""
    try:
        blocks = parser(keeps_backslashes=False).parse(markdown)
    except TooIntricate:
        return markdown
    return "".join(each.content for block in blocks for each in block.children or [block])


def _typed_paragraphs(text: str, is_literal: bool) -> str:
    """Return the HTML for some paragraphs. `is_literal` says that the transcript fences them."""
    escaped = escape(text, quote=False)
    if is_literal and _COLUMN_GAP.search(text):
        return f'<pre class="columns"><code>{escaped}</code></pre>\n'
    if is_literal and not all(map(_is_prose, text.split("\n\n"))):
        return f"<pre><code>{escaped}</code></pre>\n"
    words = _TYPED_CODE.sub(r"<code>\1</code>", escaped)
    return f'<p class="typed">{words}</p>\n'


def _is_prose(paragraph: str) -> bool:
    """Return True if a paragraph is one unindented line, a list, or such a line and a list."""
    first, *others = paragraph.strip("\n").split("\n")
    is_pasted = first.startswith((" ", "\t", "$ ")) and not _LIST_ITEM.match(first)
    return not is_pasted and all(map(_LIST_ITEM.match, others))


def _redacted_source(markdown: str, redact: Redact) -> str:
    """Redact Markdown that is shown unparsed. Its markup is removed only if it hides a secret."""
    revealed = unquote(_DISGUISE.sub("", unescapeAll(markdown)))
    shown = redact(revealed)
    return markdown if shown == revealed else shown


def _redact_blocks(blocks: list[Token], redact: Redact) -> bool:
    """Redact a parsed text in place. Return True if that has changed it."""
    before = _texts(blocks)
    for block in blocks:
        if block.children:
            block.children = _redacted(block.children, redact)
        elif block.content:
            block.content = redact(block.content)
    return _texts(blocks) != before


def _texts(blocks: list[Token]) -> list[tuple[object, ...]]:
    """Return the content and the attributes of each token in a parsed text."""
    tokens = (each for block in blocks for each in block.children or [block])
    return [(each.content, *each.attrs.values()) for each in tokens]


def _redacted(tokens: list[Token], redact: Redact) -> list[Token]:
    """Redact the links and the words of one paragraph, heading or table cell.

    If a secret spans several tokens, the words are returned as one token, without their markup.
    """
    for each in tokens:
        each.attrs = {name: _redacted_url(str(url), redact) for name, url in each.attrs.items()}
        if each.type == "text":
            each.content = _BARE_URL.sub(lambda url: _redacted_url(url[0], redact), each.content)
    words = _words(tokens)
    shown = redact(words)
    if shown == words:
        return tokens
    for each in tokens:
        each.content = redact(each.content)
    return tokens if _words(tokens) == shown else [Token("text", "", 0, content=shown)]


def _redacted_url(url: str, redact: Redact) -> str:
    """Redact a URL. Its percent escapes are decoded only if they hide a secret."""
    url = redact(url)
    decoded = unquote(url)
    redacted = redact(decoded)
    return url if redacted == decoded else redacted


def _words(tokens: list[Token]) -> str:
    return "".join("\n" if each.type.endswith("break") else each.content for each in tokens)


def _mark_images(tokens: list[Token]) -> None:
    """Mark each link that stands for an image, and remove the "!" before it."""
    for before, link in pairwise(tokens):
        is_link = link.type == "link_open" and link.markup != "autolink"
        if is_link and before.type == "text" and before.content.endswith("!"):
            before.content = before.content.removesuffix("!")
            link.meta["is_image"] = True


class _Renderer(RendererHTML):
    """Renders markdown-it's tokens. Each method handles the type of token that it is named for."""

    def __init__(self, highlighter: Highlighter) -> None:
        super().__init__()
        self._highlighter = highlighter

    def fence(self, tokens: Sequence[Token], idx: int, options: object, env: object) -> str:
        """Render a code block. An opening line that has more than a language is shown above it."""
        info = tokens[idx].info
        words = info.lower().split()
        language = words[0] if words else ""
        code = self._highlighter.block(tokens[idx].content.removesuffix("\n"), language)
        return f'<p class="info">{escape(info)}</p>\n{code}' if words[1:] else code

    def text(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Render words. A bare https URL becomes a link, unless it is inside other markup."""
        if tokens[idx].level:
            return escape(tokens[idx].content, quote=False)
        pieces = enumerate(map(escape, _BARE_URL.split(tokens[idx].content)))
        return "".join(f'<a href="{each}">{each}</a>' if n % 2 else each for n, each in pieces)

    def link_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Open a link. One with another scheme, such as `file:`, only has its target as a tip.

        An image gets a label, and a link without text shows its target.
        """
        link = tokens[idx]
        is_empty = tokens[idx + 1].type == "link_close"
        target = escape(str(link.attrs["href"]))
        tip = escape(str(link.attrs.get("title", "")))
        label = target if is_empty else ""
        if link.meta.get("is_image"):
            label = "Image" if is_empty else "Image: "
        if target.lower().startswith(_LIVE_SCHEMES) and "[redacted: " not in target:
            title = f' title="{tip}"' if tip else ""
            return f'<a href="{target}"{title}>{label}'
        title = f"{target} {tip}" if tip else target
        return f'<a title="{title}">{label}'

    def table_open(self, *_: object) -> str:
        """Open a table, inside a box that scrolls sideways on a narrow screen."""
        return '<div class="table"><table>\n'

    def table_close(self, *_: object) -> str:
        return "</table></div>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Open a table cell. Its classes give its alignment, and keep a long text wide."""
        cell = tokens[idx]
        classes = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        if len(tokens[idx + 1].content) > _MAX_NARROW_CELL:
            classes = f"{classes} long".strip()
        return f'<{cell.tag} class="{classes}">' if classes else f"<{cell.tag}>"

    th_open = td_open
