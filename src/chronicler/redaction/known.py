"""Hide a value wherever it recurs, once a rule has recognised it as a secret in one place."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from chronicler.redaction.spans import Draft, Secret, Span, marker
from chronicler.redaction.values import is_harmless, is_path, looks_random

_MIN_LENGTH = 6
_MIN_DIGITS = 8
"""A number with fewer digits is likely to recur by chance."""
_MIN_PHRASE_LENGTH = 16
_MIN_PART_LENGTH = 4
_MAX_SEPARATE_SEARCHES = 100
"""With more beginnings than this to look for, one pass over the text is quicker."""
_COMMON_WORDS = frozenset(
    """
    abc access admin administrator api app auth bar base bearer cert change changeit changeme
    client config cookie credentials creds data database db default demo dev development docker
    dummy elastic env example fake foo foobar github grafana guest here id jwt key keycloak letmein
    local localhost login mariadb master me minio minioadmin mock mongo mongodb my mypassword
    mysecret mysql name new node oauth old oracle pass passwd password postgres postgresql private
    prod production pwd python qwerty rabbitmq redis registry root sample secret secrets server
    service session staging string test testing tls token ubuntu user username utf value
    """.split()  # noqa: SIM905
)
"""Default passwords, placeholders and the names of secrets are made of these words."""
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_NUMBER = re.compile(r"\d+")
_NAME = re.compile(r"[\w .:/-]+")
_EXPRESSION = re.compile(r"[A-Za-z_][A-Za-z_.]*(?:\(\)?|\(.*\)|\[.*\])[,;]?")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|q[b-df-hj-kmnp-tv-z]|[jvz][jqxz]{2}")
_PERCENT_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_UNICODE_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&"}
"""Some JSON encoders also escape the characters that are special in HTML."""


class KnownValues:
    """Collects the distinctive secrets of one conversation, and hides them in any text.

    Values and texts are compared without their backslashes. That finds a value however Markdown, a
    shell or nested JSON has escaped its punctuation.
    """

    def __init__(self) -> None:
        self.revision = 0
        """This number rises whenever `hide` may give another result than before."""
        self._seen: set[Secret] = set()
        self._kinds: dict[str, str] = {}  # The kind of secret, by each spelling of each value.
        self._lengths: dict[str, set[int]] = {}  # The spellings' lengths, by their beginnings.

    def __eq__(self, other: object) -> bool:
        """Two collections are equal if they hide the same values."""
        return isinstance(other, KnownValues) and self._kinds == other._kinds

    def add(self, secrets: Iterable[Secret]) -> None:
        """Remember those of the secrets that are distinctive."""
        for secret in secrets:
            if secret in self._seen:
                continue
            self._seen.add(secret)
            for value in filter(is_distinctive, _readings(secret.value)):
                for spelling in _spellings(value):
                    self._add_spelling(spelling.replace("\\", ""), secret.kind)

    def hide(self, text: str) -> str:
        """Replace each known value in a text with `[redacted: kind]`."""
        spans = self.find(text)
        if not spans:
            return text
        draft = Draft(text, (), None)
        draft.hide(spans)
        return draft.text

    def find(self, text: str) -> list[Span]:
        """Return the span of each known value in a text."""
        if not self._kinds:
            return []
        spans = list(self._find(text.replace("\\", "")))
        return _with_backslashes(spans, text) if spans else []

    def hide_halves(self, before: str, after: str) -> tuple[str, str]:
        """Hide the parts of known values that remain on the two sides of a cut in a text."""
        for spelling, kind in self._kinds.items():
            for length in range(len(spelling) - 1, _MIN_PART_LENGTH - 1, -1):
                if before.endswith(spelling[:length]):
                    before = before[:-length] + marker(kind)
                if after.startswith(spelling[-length:]):
                    after = marker(kind) + after[length:]
        return before, after

    def _add_spelling(self, spelling: str, kind: str) -> None:
        if len(spelling) < _MIN_LENGTH:
            return
        # The first kind in the alphabet wins, so that the order of reading does not matter.
        if spelling in self._kinds and self._kinds[spelling] <= kind:
            return
        self._kinds[spelling] = kind
        self._lengths.setdefault(spelling[:_MIN_LENGTH], set()).add(len(spelling))
        self.revision += 1

    def _find(self, text: str) -> Iterator[Span]:
        for start in self._possible_starts(text):
            for length in self._lengths[text[start : start + _MIN_LENGTH]]:
                end = start + length
                kind = self._kinds.get(text[start:end])
                if kind and end <= len(text) and not _is_in_longer_number(text, start, end):
                    yield start, end, kind

    def _possible_starts(self, text: str) -> Iterator[int]:
        """Yield each position at which the text has the beginning of a known value."""
        if len(self._lengths) > _MAX_SEPARATE_SEARCHES:
            for start in range(len(text)):
                if text[start : start + _MIN_LENGTH] in self._lengths:
                    yield start
            return
        for beginning in self._lengths:
            start = text.find(beginning)
            while start >= 0:
                yield start
                start = text.find(beginning, start + 1)


def is_distinctive(value: str) -> bool:
    """Return True if a value is so unusual that any other occurrence must be the same secret.

    Words, default passwords, short numbers, paths and the names in code are not.
    """
    if len(value) < _MIN_LENGTH or len(set(value)) < 4:
        return False
    if looks_random(value) and not is_path(value):
        return True
    if is_harmless(value, is_literal=True) or _EXPRESSION.fullmatch(value):
        return False
    words = [word.lower() for word in _WORD.findall(value)]
    numbers = _NUMBER.findall(value)
    if not words:
        digits = "".join(numbers)
        return len(digits) >= _MIN_DIGITS and not _is_counting(digits)
    if not _NAME.fullmatch(value):
        return True  # It has a symbol, as no word or name does.
    if not numbers:
        return _is_unusual_wording(value, words)
    is_common = not _COMMON_WORDS.isdisjoint(words) and all(map(_is_filler, words))
    return not (is_common and all(len(each) <= 2 or _is_counting(each) for each in numbers))


def _is_unusual_wording(value: str, words: list[str]) -> bool:
    """Return True if a value without digits or symbols is a passphrase or random letters."""
    if "." in value or "/" in value:
        return False
    if any(map(_UNPRONOUNCEABLE.search, words)):
        return True
    if value.isalpha() and len(words) >= max(4, len(value) / 3):
        return True  # Its case changes too often for a name in camel case.
    if len(value) < _MIN_PHRASE_LENGTH:
        return False
    unusual = [word for word in words if not _is_filler(word)]
    return len(unusual) >= 3 or any(len(word) >= _MIN_PHRASE_LENGTH for word in words)


def _is_filler(word: str) -> bool:
    return len(word) <= 2 or word in _COMMON_WORDS


def _is_counting(digits: str) -> bool:
    return digits in "01234567890"


def _is_in_longer_number(text: str, start: int, end: int) -> bool:
    if not text[start:end].isdigit():
        return False
    return text[start - 1 : start].isdigit() or text[end : end + 1].isdigit()


def _readings(value: str) -> set[str]:
    """Return what a hidden text may stand for: itself, itself decoded, and the lines of a key."""
    lines = filter(looks_random, value.split("\n"))
    decoded = re.sub(r"\\u(00[2-7][0-9a-fA-F])", lambda match: chr(int(match[1], 16)), value)
    return {value, unquote(value), html.unescape(value), decoded, *lines}


def _spellings(value: str) -> set[str]:
    """Return a value as it is written in plain text, JSON, HTML and URLs."""
    if value.isascii() and value.isalnum():
        return {value}
    in_json = json.dumps(value)[1:-1]
    in_urls = {quote(value), quote(value, ""), quote(value, "!*'()"), quote_plus(value)}
    return {
        value,
        in_json,
        in_json.translate(_UNICODE_ESCAPES),
        html.escape(value),
        html.escape(value, quote=False),
        *in_urls,
        *(_PERCENT_ESCAPE.sub(lambda match: match[0].lower(), each) for each in in_urls),
    }


def _with_backslashes(spans: list[Span], text: str) -> list[Span]:
    """Convert spans of the text without its backslashes into spans of the text itself."""
    removed_at = [match.start() - count for count, match in enumerate(re.finditer(r"\\", text))]
    return [
        (start + bisect_right(removed_at, start), end + bisect_right(removed_at, end - 1), kind)
        for start, end, kind in spans
    ]
