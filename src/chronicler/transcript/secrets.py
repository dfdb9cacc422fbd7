"""Replace the well-known shapes of keys and passwords."""

import re

_KEY = "[A-Za-z0-9_-]"
_PEM = "(?:[A-Z0-9]+ ){0,3}PRIVATE KEY(?: BLOCK)?-----"


def _word(start: str) -> str:
    """A literal that does not end a longer word, unless that is an escape such as \\n or %3D."""
    literal = re.escape(start)
    return rf"{literal}(?:(?<![A-Za-z0-9]{literal})|(?<=\\[nrt]{literal})|(?<=%..{literal}))"


# The kind, a literal that every match holds, and the pattern. Looking for a literal is far quicker
# than trying a pattern. The group `keep`, where there is one, comes first and is no secret.
_PHRASES = [
    (
        "private key",
        "PRIVATE KEY",
        rf"-----BEGIN {_PEM}(?:(?:(?!-----)[\s\S]){{1,20000}}-----END {_PEM}"
        r"|(?:(?:\s|\\n)+[A-Za-z0-9+/=]{16,})+)",
    ),
    (
        "password",
        "://",
        r"""(?P<keep>://[^\s:/"'<>\[]{0,200}+:)(?!\d+[?#])[^\s/"<>]{1,200}(?=@[\w\[])""",
    ),
]
# Each of these holds a run of 15 key characters, which most text does not.
_TOKENS = [
    ("Google API key", "AIza", rf"AIza{_KEY}{{35,}}"),
    ("Google token", "ya29.", rf"ya29\.(?:\w\.)?{_KEY}{{20,}}(?:\.{_KEY}+)*"),
    ("Google client secret", "GOCSPX-", rf"GOCSPX-{_KEY}{{20,}}"),
    ("GitHub token", "gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("GitHub token", "github_pat_", r"github_pat_[A-Za-z0-9_]{22,}"),
    ("AWS access key", "AKIA", r"AKIA[0-9A-Z]{16}(?![0-9A-Z])"),
    ("AWS access key", "ASIA", _word("ASIA") + r"[0-9A-Z]{16}(?![0-9A-Z])"),
    *(
        ("AWS secret key", name, rf"""(?P<keep>{name}["'\s:=]{{1,9}})[A-Za-z0-9/+]{{40,}}""")
        for name in ("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey")
    ),
    ("Anthropic key", "sk-ant-", _word("sk-ant-") + rf"{_KEY}{{20,}}"),
    (
        "OpenAI key",
        "sk-",
        _word("sk-") + rf"(?:(?:proj|svcacct|admin)-{_KEY}{{20,}}|[A-Za-z0-9]{{32,}})",
    ),
    ("Slack token", "xox", r"xox[abeprs]-[0-9][A-Za-z0-9-]{9,}"),
    ("Slack token", "xapp-", r"xapp-[0-9]-[A-Za-z0-9-]{10,}"),
    ("Slack webhook", "hooks.slack", r"(?P<keep>hooks\.slack\.com/services/)\w+/\w+/\w{15,}"),
    ("JWT", "eyJ", _word("eyJ") + rf"{_KEY}{{12,2000}}+\.{_KEY}{{8,}}+\.{_KEY}*"),
]
_MARK_KEY_CHARACTERS = bytes(bool(re.fullmatch(_KEY, chr(byte))) for byte in range(256))
_RUN = b"\1" * 15


def redact(text: str) -> str:
    has_run = _RUN in text.encode().translate(_MARK_KEY_CHARACTERS)
    for kind, literal, pattern in _PHRASES + _TOKENS if has_run else _PHRASES:
        if literal[0] in text and literal in text:  # one character is found quicker still
            kept = r"\g<keep>" if "?P<keep>" in pattern else ""
            text = re.sub(pattern, f"{kept}[redacted: {kind}]", text)
    return text
