"""Redact secrets, such as API keys, private keys and passwords, from a text.

This module finds secrets by their well-known formats. `named` finds those that can only be
recognised by the name that they are assigned to, or that a sentence gives them.
"""

import re
from collections.abc import Iterable, Sequence

from chronicler.redaction import named, private_keys
from chronicler.redaction.spans import Draft, Secret, marker, pattern_spans
from chronicler.text import PLAIN_ASCII, clean

__all__ = ["Secret", "marker", "redact", "redact_matches"]

_KEY_CHAR = "[A-Za-z0-9_-]"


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


def redact(
    text: str, patterns: Sequence[re.Pattern[str]] = (), found: list[Secret] | None = None
) -> str:
    """Replace each secret, and each match of `patterns`, with `[redacted: kind]`.

    Escapes and control characters are removed first, because they could hide a secret. Each value
    that is replaced is appended to `found`.
    """
    encoded = bytearray(text, "utf-8", "surrogatepass")
    classes = encoded.translate(_BYTE_CLASSES)
    if _UNUSUAL in classes and (cleaned := clean(text)) != text:
        text, encoded = cleaned, bytearray(cleaned, "utf-8")
        classes = encoded.translate(_BYTE_CLASSES)
    draft = Draft(text, patterns, found)
    if classes.find(_KEY_RUN) >= 0:
        _hide_tokens(draft)
    if "@" in text and "/" in text and ("://" in text or ("\\" in text and ":\\/" in text)):
        urls = _URL_PASSWORD.finditer(draft.text)
        draft.hide((url.end(1), url.end(), "password") for url in urls)
    if named.may_be_in(encoded):
        draft.hide(named.find(draft.text))
    return draft.finish(pattern_spans(draft.text, patterns))


def redact_matches(
    text: str, patterns: Iterable[re.Pattern[str]], found: list[Secret] | None = None
) -> str:
    """Replace only the matches of `patterns`, with `[redacted: pattern]`, as `redact` does."""
    return Draft(text, patterns, found).finish()


def _hide_tokens(draft: Draft) -> None:
    draft.hide(private_keys.find(draft.text))
    for kind, literal, pattern in _TOKENS:
        if literal[0] in draft.text and literal in draft.text:
            draft.hide(
                (match.end("keep") if match.lastgroup else match.start(), match.end(), kind)
                for match in re.finditer(pattern, draft.text)
            )
    if "eyJ" in draft.text:
        draft.hide((*match.span(), "JWT") for match in _JWT.finditer(draft.text) if match[1])
