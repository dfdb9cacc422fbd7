"""Convert Markdown and code to HTML in which nothing that the author wrote can take effect.

Raw HTML is escaped, an image becomes a link, and only http, https and mailto links are live. The
HTML has no `style` attribute, because the page's Content-Security-Policy would block it.
"""

from collections.abc import Sequence
from functools import cache
from html import escape
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

_LIVE_SCHEMES = ("http://", "https://", "mailto:")
_MAX_HIGHLIGHTED = 20_000
"""Longer code is not highlighted, because some lexers take quadratic time."""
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


def from_markdown(markdown: str) -> str:
    """Return the HTML for a text in CommonMark, with GitHub's tables and strikethrough."""
    return str(_parser().render(markdown))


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
        words = tokens[idx].info.lower().split()
        return from_code(tokens[idx].content.removesuffix("\n"), words[0] if words else "")

    def link_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Open a link. One with another scheme, such as `file:`, only has its target as a tip."""
        target = str(tokens[idx].attrs["href"])
        attribute = "href" if target.lower().startswith(_LIVE_SCHEMES) else "title"
        return f'<a {attribute}="{escape(target)}">'

    def table_open(self, *_: object) -> str:
        """Open a table, inside a box that scrolls sideways on a narrow screen."""
        return '<div class="table"><table>\n'

    def table_close(self, *_: object) -> str:
        return "</table></div>\n"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: object) -> str:
        """Open a table cell, with its alignment as a class."""
        cell = tokens[idx]
        alignment = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        return f'<{cell.tag} class="{alignment}">' if alignment else f"<{cell.tag}>"

    th_open = td_open


class _Parser(MarkdownIt):
    """Parses Markdown, and leaves it to `_Renderer.link_open` to decide which links are live."""

    def validateLink(self, url: str) -> bool:
        return True


@cache
def _parser() -> MarkdownIt:
    return _Parser("js-default", {"html": False}, renderer_cls=_Renderer).disable("image")
