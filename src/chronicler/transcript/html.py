"""Convert Markdown and code to HTML in which nothing that the author wrote can take effect.

Raw HTML is escaped, an image becomes a link, and only http, https and mailto links are live. The
HTML has no `style` attribute, because the page's Content-Security-Policy would block it.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from html import escape
from itertools import groupby, pairwise
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

from chronicler.transcript.tables import whole_table
from chronicler.transcript.verbatim import split_at_fences

Redact = Callable[[str], str]

_BARE_URL = re.compile(r"""(https://(?:[^\s<>()\[\]"]|\([^\s<>()]*+\))+(?<![.,;:!?']))""")
_TYPED_CODE = re.compile(r"(?<!`)`([^`\n]++)`(?!`)")
_TASK_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_LIVE_SCHEMES = ("http://", "https://", "mailto:")
_MAX_HIGHLIGHTED = 20_000
"""Longer code is not highlighted, because some lexers take quadratic time."""
_MAX_NARROW_CELL = 20
"""A table cell with more characters than this gets a minimum width on a phone."""
_TOKEN_CLASSES = {
    token.Comment: "comment",
    token.Keyword: "keyword",
    token.Operator.Word: "keyword",
    token.String: "string",
    token.Number: "constant",
    token.Name.Attribute: "constant",
    token.Name.Builtin: "constant",
    token.Name.Variable: "constant",
    token.Name.Class: "name",
    token.Name.Decorator: "name",
    token.Name.Function: "name",
    token.Name.Tag: "name",
}
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "comment"}


def from_markdown(markdown: str, redact: Redact) -> str:
    """Return the HTML for a text in CommonMark, with GitHub's tables and strikethrough.

    The parsed text goes through `redact`, because escapes, entities or emphasis can hide a secret
    from the redaction of the source.
    """
    blocks = _parser().parse(markdown)
    for index, block in enumerate(blocks):
        if not block.children:
            block.content = block.content and redact(block.content)
            continue
        block.children = _redacted(block.children, redact)
        _mark_images(block.children)
        first, box = block.children[0], _TASK_BOXES.get(block.content[:4])
        if box and blocks[index - 2].type == "list_item_open":
            first.content = first.content.replace(block.content[:4], box, 1)
    return str(_parser().renderer.render(blocks, _parser().options, {}))


def from_typed(text: str, redact: Redact) -> str:
    """Return the HTML for a text that reads as it was typed, apart from its code."""
    parts = []
    for typed, fence in split_at_fences(text):
        if typed.strip():
            words = _TYPED_CODE.sub(r"<code>\1</code>", escape(typed.strip("\n"), quote=False))
            parts.append(f'<p class="typed">{words}</p>\n')
        parts.append(from_markdown(fence, redact))
    return "".join(parts)


def from_code(code: str, language: str = "") -> str:
    """Return a `pre` element with the code, which is highlighted if its language is known."""
    if language in ("diff", "patch"):
        lines = (_span(_DIFF_CLASSES.get(line[:1], "same"), line) for line in code.splitlines(True))
        return f'<pre class="diff"><code>{"".join(lines)}</code></pre>\n'
    return f"<pre><code>{_highlighted(code, language)}</code></pre>\n"


def without_markup(markdown: str) -> str:
    """Return the words of a Markdown text as plain text, which still has to be escaped."""
    blocks = _parser().parse(markdown)
    return "".join(each.content for block in blocks for each in block.children or [block])


def _redacted(tokens: list[Token], redact: Redact) -> list[Token]:
    """Redact the links and the words of one paragraph, heading or table cell.

    If a secret spans several tokens, the words are returned as one token, without their markup.
    """
    for each in tokens:
        each.attrs = {name: _redacted_url(str(url), redact) for name, url in each.attrs.items()}
        if each.type == "text":
            each.content = _BARE_URL.sub(lambda url: _redacted_url(url[0], redact), each.content)
    words = _words(tokens)
    if (shown := redact(words)) == words:
        return tokens
    for each in tokens:
        each.content = redact(each.content)
    return tokens if _words(tokens) == shown else [Token("text", "", 0, content=shown)]


def _redacted_url(url: str, redact: Redact) -> str:
    """Redact a URL. Its percent escapes are decoded only if they hide a secret."""
    decoded = unquote(url := redact(url))
    return url if (shown := redact(decoded)) == decoded else shown


def _words(tokens: list[Token]) -> str:
    return "".join("\n" if each.type.endswith("break") else each.content for each in tokens)


def _mark_images(tokens: list[Token]) -> None:
    """Mark each link that stands for an image, and remove the "!" before it."""
    for before, link in pairwise(tokens):
        is_link = link.type == "link_open" and link.markup != "autolink"
        if is_link and before.type == "text" and before.content.endswith("!"):
            before.content, link.meta["is_image"] = before.content[:-1], True


def _highlighted(code: str, language: str) -> str:
    if language in _languages() and len(code) <= _MAX_HIGHLIGHTED:
        # Some lexers need the last line to end in a line break.
        tokens = list(_lexer(language).get_tokens(f"{code}\n"))
        # A few lexers rewrite their input, and the page must show the code as it was written.
        if "".join(text for _, text in tokens) == f"{code}\n":
            runs = groupby(tokens, lambda pair: _token_class(pair[0]))
            return "".join(_span(name, "".join(text for _, text in run)) for name, run in runs)
    return escape(code, quote=False)


def _span(css_class: str, text: str) -> str:
    text = escape(text, quote=False)
    return f'<span class="{css_class}">{text}</span>' if css_class else text


@cache
def _token_class(token_type: tuple[str, ...]) -> str:
    """Return the CSS class for a type of Pygments token, or "" if it gets no colour."""
    return next((name for kind, name in _TOKEN_CLASSES.items() if token_type in kind), "")


@cache
def _languages() -> frozenset[str]:
    """Return the names of Pygments' own lexers. Looking for any other would load its plugins."""
    return frozenset(name for _, names, _, _ in get_all_lexers(plugins=False) for name in names)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


class _Renderer(RendererHTML):
    """Renders markdown-it's tokens. Each method handles the type of token that it is named for."""

    def fence(self, tokens: Sequence[Token], idx: int, options: object, env: object) -> str:
        """Render a code block. An opening line that has more than a language is shown above it."""
        info = tokens[idx].info
        words = info.lower().split()
        code = from_code(tokens[idx].content.removesuffix("\n"), words[0] if words else "")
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
        link, is_empty = tokens[idx], tokens[idx + 1].type == "link_close"
        target, tip = escape(str(link.attrs["href"])), escape(str(link.attrs.get("title", "")))
        label = target if is_empty else ""
        if link.meta.get("is_image"):
            label = "Image" if is_empty else "Image: "
        if target.lower().startswith(_LIVE_SCHEMES) and "[redacted: " not in target:
            title = tip and f' title="{tip}"'
            return f'<a href="{target}"{title}>{label}'
        return f'<a title="{target}{tip and " "}{tip}">{label}'

    def table_open(self, *_: object) -> str:
        """Open a table, inside a box that scrolls sideways on a narrow screen."""
        return '<div class="table"><table>\n'

    def table_close(self, *_: object) -> str:
        return "</table></div>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Open a table cell. Its classes give its alignment, and keep a long text wide."""
        cell, is_long = tokens[idx], len(tokens[idx + 1].content) > _MAX_NARROW_CELL
        alignment = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        classes = f"{alignment}{' long' * is_long}".strip()
        return f'<{cell.tag} class="{classes}">' if classes else f"<{cell.tag}>"

    th_open = td_open


class _Parser(MarkdownIt):
    """Parses Markdown, and leaves it to `_Renderer.link_open` to decide which links are live."""

    def validateLink(self, url: str) -> bool:
        return True


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)
    parser.block.ruler.at("table", whole_table, {"alt": ["paragraph", "reference"]})
    return parser.disable("image")
