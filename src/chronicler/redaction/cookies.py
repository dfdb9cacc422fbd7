"""Find session cookies in headers, scripts and cookie jars. A cookie such as `theme=dark` stays."""

import re
from collections.abc import Iterator

from chronicler.redaction.spans import Span
from chronicler.redaction.values import is_placeholder, looks_random

HINT = r"ookie|OOKIE|\t(?:TRUE|FALSE)\t"
_QUOTE = r"""\\?["']"""
_LIST_START = re.compile(
    rf"(?:ookie|OOKIE)[sS]?(?:{_QUOTE})?\]?(?:\*\*)? ?[:=,](?:\*\*)?[ \t]{{0,9}}[\[{{]?\s{{0,40}}"
    rf"(?:b?{_QUOTE}|`)?(?:[\w-]{{1,40}}+; ?){{0,4}}"
)
_PAIR = re.compile(
    r"(?P<name>[\w.$%|\[\]-]{1,99}+)"
    # A pair is written as in a header, or as an entry of a dictionary.
    rf"(?:=(?:\\?\"(?=\w))?|{_QUOTE}: ?{_QUOTE})"
    r"""(?P<value>\[redacted: [^\]\n]{1,40}\]|(?:, \d\d[ -][\w :-]{1,30}|[^\s;,"'`\\<]++)*)"""
    # The next pair follows a comma, or a semicolon and any flags such as `Secure`.
    rf"(?P<more>(?:{_QUOTE})?,\s{{0,40}}(?:{_QUOTE})?(?=[\w.-]{{1,99}}+[=\\\"'])"
    r"|(?:(?!ookie|OOKIE)[^;\n]){0,300}; ?(?:[\w-]{1,40}+[;,] ?){0,4})?"
)
_JAR_LINE = re.compile(r"\t(?:TRUE|FALSE)\t\d{1,20}\t(?P<name>\S{1,99})\t(?P<value>\S+)")
_SESSION_NAME = re.compile(
    r"sess|sid(?![a-z])|auth(?!or)|token|jwt|[cx]srf|remember|login|logged|secret|identity",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(r"path|domain|expires|max-age|samesite|_ga\w*|_gid|_fbp", re.IGNORECASE)
"""This pattern matches an attribute of a cookie, or a cookie that only counts visitors."""
_PLAIN_VALUE = re.compile(r"deleted|expired|enabled|disabled|value|[a-z_]+\.[a-z_.]+|.*[({].*")
_MIN_LENGTH = 6


def find(text: str) -> list[Span]:
    """Return the span of the value of each session cookie in the text."""
    spans: list[Span] = []
    position = 0
    for header in _LIST_START.finditer(text):
        if header.end() < position:
            continue
        for pair in _pairs(text, header.end(), len(text)):
            spans += _secret(pair)
            position = pair.end()
    for line in _JAR_LINE.finditer(text):
        spans += _secret(line)
    return spans


def in_list(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the session cookies of the list `a=1; b=2` that is between `start` and `end`."""
    for pair in _pairs(text, start, end):
        yield from _secret(pair)


def _pairs(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    pair = _PAIR.match(text, start, end)
    while pair:
        yield pair
        if not pair["more"]:
            return
        pair = _PAIR.match(text, pair.end(), end)


def _secret(cookie: re.Match[str]) -> list[Span]:
    """Return the span of a cookie's value if that could log someone in, or else nothing."""
    name = cookie["name"]
    value = cookie["value"].rstrip(".)")
    if len(value) < _MIN_LENGTH or _PLAIN_NAME.fullmatch(name):
        return []
    if is_placeholder(value) or _PLAIN_VALUE.fullmatch(value[:200]):
        return []
    if not _SESSION_NAME.search(name) and not looks_random(value):
        return []
    start = cookie.start("value")
    return [(start, start + len(value), "cookie")]
