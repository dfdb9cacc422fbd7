"""Redact secrets, such as API keys, private keys and passwords, from a text.

This module finds secrets by their well-known formats. `named` finds those that can only be
recognised by the name that they are assigned to, or that a sentence gives them.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from chronicler.redaction import named
from chronicler.text import PLAIN_ASCII, clean

_Span = tuple[int, int, str]
"""A span has the start, the end and the kind of a secret."""

_KEY_CHAR = "[A-Za-z0-9_-]"
_PEM = re.compile(r"-----(BEGIN|END) (?:[A-Z0-9]{1,20} ){0,3}PRIVATE KEY(?: BLOCK)?-----")
_MAX_PEM_LENGTH = 20_000
_PEM_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")
_MAX_PEM_GAP = 200
"""Up to this many characters may separate two lines of a private key.

That leaves room for the prefix of a diff or of grep, a line number, or PEM headers.
"""


def _at_word_start(start: str) -> str:
    """Return a pattern that matches the literal `start`, unless a letter or digit precedes it.

    An escape such as \\n or %3D may precede it, although that ends in a letter or digit.
    """
    literal = re.escape(start)
    return rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal})|(?<=%..{literal}))"


_URL_PASSWORD = re.compile(
    r"""(:\\?/\\?/[^\s:/"'<>\[]{0,200}+:)(?!\d{1,5}[?#]|\$[{(]|\$[A-Z_]{1,99}@|\{)"""
    r"""(?:[^\s/"<>]{1,200}|(?!\d{1,5}\\?/)[^\s"<>@]{1,200}+(?<![/=]))(?=@[\w\[])"""
)
# This pattern consumes a JWT's first segment even if no others follow, so no text is read twice.
_JWT = re.compile(
    _at_word_start("eyJ") + rf"{_KEY_CHAR}{{12,}}+(\.{_KEY_CHAR}{{8,}}+\.{_KEY_CHAR}*+)?"
)
# Each entry has the kind of secret, a literal that every match contains, and the pattern. The
# literal is searched for first, which is far quicker than trying the pattern. A group named `keep`
# matches text before the secret, which is not redacted. Every match must contain a run of 15 key
# characters, because `redact` skips this table for a text that has no such run.
_TOKENS = [
    ("Google API key", "AIza", rf"AIza{_KEY_CHAR}{{35,}}"),
    ("Google token", "ya29.", rf"ya29\.(?:\w\.)?{_KEY_CHAR}{{20,}}(?:\.{_KEY_CHAR}+)*"),
    ("Google token", "1//0", rf"1//0{_KEY_CHAR}{{30,}}"),
    ("Google client secret", "GOCSPX-", rf"GOCSPX-{_KEY_CHAR}{{20,}}"),
    ("GitHub token", "gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("GitHub token", "github_pat_", r"github_pat_[A-Za-z0-9_]{22,}"),
    ("GitLab token", "gl", rf"gl(?:pat|dt|rt|ptt|cbt|oas|soat|agent)-{_KEY_CHAR}{{20,}}(?:\.\w+)*"),
    ("Stripe key", "k_live_", r"[sr]k_live_[A-Za-z0-9]{16,}"),
    ("Stripe key", "k_test_", r"[sr]k_test_[A-Za-z0-9]{16,}"),
    ("Stripe key", "whsec_", r"whsec_[A-Za-z0-9+/]{24,}"),
    ("AWS access key", "AKIA", r"AKIA[0-9A-Z]{16}(?![0-9A-Z])"),
    ("AWS access key", "ASIA", _at_word_start("ASIA") + r"[0-9A-Z]{16}(?![0-9A-Z])"),
    *(
        ("AWS secret key", name, rf"""(?P<keep>{name}["'\s:=]{{1,9}})[A-Za-z0-9/+]{{40,}}""")
        for name in ("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey")
    ),
    ("Anthropic key", "sk-ant-", _at_word_start("sk-ant-") + rf"{_KEY_CHAR}{{20,}}"),
    (
        "OpenAI key",
        "sk-",
        _at_word_start("sk-")
        + rf"(?:(?:proj|svcacct|admin)-{_KEY_CHAR}{{20,}}|[A-Za-z0-9]{{32,}})",
    ),
    ("Slack token", "xox", r"xox[abeprs]-[0-9][A-Za-z0-9-]{9,}"),
    ("Slack token", "xapp-", r"xapp-[0-9]-[A-Za-z0-9-]{10,}"),
    ("Slack webhook", "hooks.slack", r"(?P<keep>hooks\.slack\.com/services/)\w+/\w+/\w{15,}"),
]
_UNUSUAL = 2
_BYTE_CLASSES = bytes(
    bool(re.fullmatch(_KEY_CHAR, chr(byte))) if byte in PLAIN_ASCII else _UNUSUAL
    for byte in range(256)
)
"""This table maps a key character to 1, other plain ASCII to 0, and the rest to `_UNUSUAL`."""
_KEY_RUN = b"\1" * 15


def redact(text: str, patterns: Sequence[re.Pattern[str]] = ()) -> str:
    """Replace each secret with `[redacted: kind]`, after removing escapes and control characters.

    The text is cleaned first because a terminal escape could hide a secret. One pass over the bytes
    shows both whether the text needs cleaning and whether it may contain a token.

    The user's `patterns` are matched before the built-in rules change the text, but are replaced
    last, so that neither kind of rule keeps the other from matching.
    """
    # A bytearray is a third quicker to translate than bytes.
    encoded = bytearray(text, "utf-8", "surrogatepass")
    classes = encoded.translate(_BYTE_CLASSES)
    if _UNUSUAL in classes and (cleaned := clean(text)) != text:
        text, encoded = cleaned, bytearray(cleaned, "utf-8")
        classes = encoded.translate(_BYTE_CLASSES)
    pending = _matches(text, patterns) if patterns else []
    if classes.find(_KEY_RUN) >= 0:
        text = _without_tokens(text, pending)
    if "@" in text and "/" in text and ("://" in text or ("\\" in text and ":\\/" in text)):
        urls = _URL_PASSWORD.finditer(text)
        text = _replace(text, [(url.end(1), url.end(), "password") for url in urls], pending)
    if named.may_be_in(encoded):
        text = _replace(text, named.find(text), pending)
    return _replace(text, pending + _matches(text, patterns)) if patterns else text


def redact_matches(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    """Replace each match of the user's own patterns with `[redacted: pattern]`."""
    return _replace(text, _matches(text, patterns))


def _matches(text: str, patterns: Iterable[re.Pattern[str]]) -> list[_Span]:
    """Return the span of each match of the user's own patterns that is not empty."""
    matches = (match for pattern in patterns for match in pattern.finditer(text) if match[0])
    return [(*match.span(), "pattern") for match in matches]


def _without_tokens(text: str, pending: list[_Span]) -> str:
    """Redact the private keys, the JWTs and the tokens in `_TOKENS`, and update `pending`."""
    if "PRIVATE KEY" in text:
        text = _replace(text, _private_keys(text), pending)
    for kind, literal, pattern in _TOKENS:
        # Searching for one character first is quicker still than searching for the literal.
        if literal[0] in text and literal in text:
            spans = [
                (match.end("keep") if match.lastgroup else match.start(), match.end(), kind)
                for match in re.finditer(pattern, text)
            ]
            text = _replace(text, spans, pending)
    if "eyJ" in text:
        spans = [(*match.span(), "JWT") for match in _JWT.finditer(text) if match[1]]
        text = _replace(text, spans, pending)
    return text


def _private_keys(text: str) -> Iterator[_Span]:
    """Yield the start, end and kind of each PEM private key, even one that lacks BEGIN or END."""
    delimiters = list(_PEM.finditer(text))
    for before, after in pairwise([None, *delimiters, None]):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        opens, closes = before and before[1] == "BEGIN", after and after[1] == "END"
        if before and after and opens and closes and end - start < _MAX_PEM_LENGTH:
            if _PEM_LINE.search(text, start, end):
                yield before.start(), after.end(), "private key"
            continue
        if before and opens and (length := _key_length(text[start:end][:_MAX_PEM_LENGTH])):
            yield before.start(), start + length, "private key"
        if after and closes and (length := _key_length(text[start:end][-_MAX_PEM_LENGTH:][::-1])):
            yield end - length, after.end(), "private key"


def _key_length(text: str) -> int:
    """Return how many characters at the start of `text` belong to the lines of a private key."""
    length = 0
    for line in _PEM_LINE.finditer(text):
        if line.start() - length > _MAX_PEM_GAP:
            break
        if len(line[0]) >= 40 or not text[length : line.start()].strip("\\\n\t -+"):
            length = line.end()
    return length


def _replace(text: str, spans: Iterable[_Span], pending: list[_Span] | None = None) -> str:
    """Replace each span with `[redacted: kind]`, merging any overlaps.

    The spans in `pending` are updated in place, so that they cover the same text in the result.
    """
    kept: list[str] = []
    done = 0
    # These lists hold where each replaced part starts and ends, in the text and in the result.
    old, new = [0], [0]
    for start, end, kind in sorted(spans):
        if start >= done:
            kept += text[done:start], f"[redacted: {kind}]"
            old += start, end
            new += (marker := new[-1] + start - done), marker + len(kept[-1])
        done = old[-1] = max(done, end)
    if pending and kept:
        pending[:] = _moved(pending, old, new)
    return "".join([*kept, text[done:]])


def _moved(spans: list[_Span], old: list[int], new: list[int]) -> Iterator[_Span]:
    """Yield each span at its place after the parts bounded by `old` became those bounded by `new`.

    A span grows to cover a marker that it overlaps, and is dropped if the marker hides all of it.
    """
    for start, end, kind in spans:
        # An odd index means that the span's first or last character was replaced.
        first, last = bisect_left(old, start + 1) - 1, bisect_left(old, end) - 1
        if first != last or first % 2 == 0:
            yield (
                new[first] if first % 2 else new[first] + start - old[first],
                new[last + 1] if last % 2 else new[last] + end - old[last],
                kind,
            )
