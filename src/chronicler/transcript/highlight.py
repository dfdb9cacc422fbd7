"""Colour code with Pygments, in a time that is linear in the length of the code.

A lexer is a set of regular expressions, and on some inputs one match takes seconds or never ends.
No limit on the input rules that out for every lexer, so the lexers get an allowance of CPU time.
"""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from itertools import groupby

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

_MAX_CHARACTERS = 20_000
_SECONDS_PER_CHARACTER = 20e-6
"""Each character adds this much to the allowance. Ordinary code needs about a tenth of it."""
_MAX_ALLOWANCE = 0.5
"""A conversation starts with this many seconds, which cover the loading of one lexer by another."""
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
_DIFF_LANGUAGES = ("diff", "patch")

_Tokens = list[tuple[tuple[str, ...], str]]
_Runs = list[tuple[str, str]]


class _OutOfTime(BaseException):
    """Interrupts a lexer. It is no `Exception`, because some lexers catch those."""


class Highlighter:
    """Colours the code blocks of one conversation. They share one allowance of time."""

    def __init__(self) -> None:
        self._allowance = _MAX_ALLOWANCE

    def block(self, code: str, language: str = "") -> str:
        """Return a `pre` element with the code, which is coloured if its language is known."""
        spans = "".join(_span(css_class, text) for css_class, text in self.runs(code, language))
        if language in _DIFF_LANGUAGES:
            return f'<pre class="diff"><code>{spans}</code></pre>\n'
        return f"<pre><code>{spans}</code></pre>\n"

    def runs(self, code: str, language: str) -> _Runs:
        """Split code into runs of one colour. Each is a CSS class, which may be "", and a text."""
        if language in _DIFF_LANGUAGES:
            return _diff_runs(code)
        lines = f"{code}\n"  # Some lexers need the last line to end in a line break.
        tokens = self._tokens(lines, language)
        # A few lexers rewrite their input, and the code must be shown as it was written.
        if "".join(text for _, text in tokens) != lines:
            return [("", code)]
        groups = groupby(tokens, lambda pair: _token_class(pair[0]))
        return [(css_class, "".join(text for _, text in group)) for css_class, group in groups]

    def _tokens(self, code: str, language: str) -> _Tokens:
        """Return the tokens of the code, or [] if it cannot be lexed within the allowance."""
        if language not in _languages() or len(code) > _MAX_CHARACTERS:
            return []
        earned = len(code) * _SECONDS_PER_CHARACTER
        self._allowance = min(self._allowance + earned, _MAX_ALLOWANCE)
        if self._allowance <= 0:
            return []
        lexer = _lexer(language)
        start = time.thread_time()
        try:
            with _cpu_limit(self._allowance):
                return list(lexer.get_tokens(code))
        except _OutOfTime:
            return []
        finally:
            self._allowance -= time.thread_time() - start


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Raise `_OutOfTime` in the block once it has used this much CPU time.

    Outside the main thread, it is raised at once.
    """
    is_running = True

    def interrupt(*_: object) -> None:
        if is_running:
            raise _OutOfTime

    try:
        previous_handler = signal.signal(signal.SIGVTALRM, interrupt)
    except ValueError:
        # Only a signal can interrupt a match, and Python handles signals in the main thread alone.
        raise _OutOfTime from None
    previous_timer = signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        is_running = False
        signal.setitimer(signal.ITIMER_VIRTUAL, *previous_timer)
        signal.signal(signal.SIGVTALRM, previous_handler)


def _diff_runs(code: str) -> _Runs:
    lines = code.splitlines(keepends=True)
    return [(_DIFF_CLASSES.get(line[0], "same"), line) for line in lines]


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
