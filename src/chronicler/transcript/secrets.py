"""Replace the well-known shapes of keys and passwords."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from chronicler.text import PLAIN_ASCII, clean
from chronicler.transcript import named_secrets

_KEY_CHAR = "[A-Za-z0-9_-]"
_PEM = re.compile(r"-----(BEGIN|END) (?:[A-Z0-9]{1,20} ){0,3}PRIVATE KEY(?: BLOCK)?-----")
_MAX_PEM_LENGTH = 20_000
_PEM_LINE = re.compile(r"[A-Za-z0-9+/=]{16,}")
_MAX_PEM_GAP = 200  # between two lines of a key: a diff's or grep's prefix, a line number, headers


def _at_word_start(start: str) -> str:
    """A literal that does not end a longer word, unless that is an escape such as \\n or %3D."""
    literal = re.escape(start)
    return rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal})|(?<=%..{literal}))"


_URL_PASSWORD = re.compile(
    r"""(:\\?/\\?/[^\s:/"'<>\[]{0,200}+:)(?!\d{1,5}[?#]|\$[{(]|\$[A-Z_]{1,99}@|\{)"""
    r"""(?:[^\s/"<>]{1,200}|(?!\d{1,5}\\?/)[^\s"<>@]{1,200}+(?<![/=]))(?=@[\w\[])"""
)
# Takes the whole of a first segment even if no others follow, so that none is read twice.
_JWT = re.compile(
    _at_word_start("eyJ") + rf"{_KEY_CHAR}{{12,}}+(\.{_KEY_CHAR}{{8,}}+\.{_KEY_CHAR}*+)?"
)
# The kind, a literal that every match holds, and the pattern. Looking for a literal is far quicker
# than trying a pattern. The group `keep`, where there is one, comes first and is no secret.
# Each of these holds a run of 15 key characters, which most text does not.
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
_KEY_RUN = b"\1" * 15


def redact(text: str) -> str:
    """Cleans the text too, since an escape could hide a secret. One pass tells if either is due."""
    encoded = bytearray(text, "utf-8", "surrogatepass")  # a third quicker to translate than bytes
    classes = encoded.translate(_BYTE_CLASSES)
    if _UNUSUAL in classes and (cleaned := clean(text)) != text:
        text, encoded = cleaned, bytearray(cleaned, "utf-8")
        classes = encoded.translate(_BYTE_CLASSES)
    if classes.find(_KEY_RUN) >= 0:
        text = _without_tokens(text)
    if "@" in text and "/" in text and ("://" in text or ("\\" in text and ":\\/" in text)):
        text = _URL_PASSWORD.sub(r"\1[redacted: password]", text)
    if named_secrets.may_be_in(encoded):
        text = _replace(text, named_secrets.find(text))
    return text


def redact_matches(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    """For the user's own patterns. An empty match hides nothing, and is passed over."""
    matches = (match for pattern in patterns for match in pattern.finditer(text) if match[0])
    return _replace(text, [(*match.span(), "pattern") for match in matches])


def _without_tokens(text: str) -> str:
    if "PRIVATE KEY" in text:
        text = _replace(text, _private_keys(text))
    for kind, literal, pattern in _TOKENS:
        if literal[0] in text and literal in text:  # one character is found quicker still
            kept = r"\g<keep>" if "?P<keep>" in pattern else ""
            text = re.sub(pattern, f"{kept}[redacted: {kind}]", text)
    if "eyJ" in text:
        text = _JWT.sub(lambda match: "[redacted: JWT]" if match[1] else match[0], text)
    return text


def _private_keys(text: str) -> Iterator[tuple[int, int, str]]:
    """Whole blocks, and those that have lost their start or their end."""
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
    """How far the lines of a key go."""
    length = 0
    for line in _PEM_LINE.finditer(text):
        if line.start() - length > _MAX_PEM_GAP:
            break
        if len(line[0]) >= 40 or not text[length : line.start()].strip("\\\n\t -+"):
            length = line.end()
    return length


def _replace(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """Spans that overlap become one."""
    kept: list[str] = []
    done = 0
    for start, end, kind in sorted(spans):
        if start >= done:
            kept += text[done:start], f"[redacted: {kind}]"
        done = max(done, end)
    return "".join([*kept, text[done:]])
