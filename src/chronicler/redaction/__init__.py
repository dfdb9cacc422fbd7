"""Redact secrets, such as API keys, private keys and passwords, from a text.

Each module finds one group of secrets, and `redact` runs them in this order:

| Module | It recognises a secret by | To teach it more |
|---|---|---|
| `private_keys` | the lines of a PEM block | |
| `tokens` | a documented shape | add a row to `TOKENS` |
| `commands` | the command that it is an argument of | add a row to `command_table.COMMANDS` |
| `places` | the URL, connection string, SQL, call or file around it | add a row to a table |
| `cookies` | a cookie's name or a random value | |
| `named` | the name that it is assigned to | add an exception to `plain_names` |
| `stated` | the sentence around it; `named` calls it | |

Most texts have no secret, so a rule runs only on a text that has one of its `hints`.
`known` finds the values that were redacted elsewhere in a conversation; `redact` does not call it.
"""

import re
from collections.abc import Iterable, Sequence

from chronicler.redaction import commands, cookies, named, places, private_keys, tokens
from chronicler.redaction.hints import Hints
from chronicler.redaction.spans import Draft, Secret, marker, pattern_spans
from chronicler.text import PLAIN_ASCII, clean

__all__ = ["Secret", "marker", "redact", "redact_matches"]

_OTHER = 0
_KEY_CHARACTER = 1
_UNUSUAL = 2


def _byte_class(byte: int) -> int:
    if byte not in PLAIN_ASCII:
        return _UNUSUAL
    return _KEY_CHARACTER if chr(byte).isalnum() or chr(byte) in "_-%" else _OTHER


_BYTE_CLASSES = bytes(map(_byte_class, range(256)))
"""One pass with this table shows whether a text needs cleaning and whether it may have a token."""
_KEY_RUN = bytes([_KEY_CHARACTER] * tokens.MIN_RUN)
_HINTS = Hints([tokens.HINT_WITHOUT_RUN, commands.HINT, *places.HINTS, cookies.HINT, named.HINT])


def redact(
    text: str, patterns: Sequence[re.Pattern[str]] = (), found: list[Secret] | None = None
) -> str:
    """Replace each secret, and each match of `patterns`, with `[redacted: kind]`.

    Escapes and control characters are removed first, because they could hide a secret. Each value
    that is replaced is appended to `found`.
    """
    encoded = text.encode("utf-8", "surrogatepass")
    classes = encoded.translate(_BYTE_CLASSES)
    if _UNUSUAL in classes:
        cleaned = clean(text)
        if cleaned != text:
            return redact(cleaned, patterns, found)
    hints = _HINTS.found_in(encoded)
    may_have_token = _KEY_RUN in classes or tokens.HINT_WITHOUT_RUN in hints
    if not (hints or may_have_token or patterns):
        return text
    draft = Draft(text, patterns, found)
    if may_have_token:
        draft.hide(private_keys.find(draft.text))
        draft.hide(tokens.find(draft.text))
    if commands.HINT in hints:
        draft.hide(commands.find(draft.text))
    draft.hide(places.find(draft.text, hints))
    if cookies.HINT in hints:
        draft.hide(cookies.find(draft.text))
    if named.HINT in hints:
        draft.hide(named.find(draft.text))
    if not patterns:
        return draft.text
    return draft.finish(pattern_spans(draft.text, patterns))


def redact_matches(
    text: str, patterns: Iterable[re.Pattern[str]], found: list[Secret] | None = None
) -> str:
    """Replace only the matches of `patterns`, with `[redacted: pattern]`, as `redact` does."""
    return Draft(text, patterns, found).finish()
