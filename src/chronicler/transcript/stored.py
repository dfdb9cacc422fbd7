"""Apply the user's patterns to a finished transcript, which cannot be rendered again.

Only the matches change, and the repeats of a distinctive match. The keys of the front matter and
the headings of the turns stay, and so do a user's notes, line ends and bytes that are not UTF-8.
A second pass changes nothing.
"""

import codecs
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chronicler.redaction import Secret
from chronicler.redaction.known import KnownValues

_Span = tuple[int, int]

_MARKER = "[redacted: pattern]"
_ANY_MARKER = re.compile(r"\[redacted: [A-Za-z ]{1,40}\\?\]")
_FRONT_MATTER = re.compile(r"\ufeff?---\r?\n(?:.*\n)*?---\r?\n")
_FIELD = re.compile(r"(?m)^( *(?:- )?(?:[\w-]+: +)?)([^\r\n]+)")
_OWN_NUMBER = re.compile(r"(?:started|updated|tokens): [-+:.\dTZ]+")
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
_QUOTED_VALUE = re.compile(rf"{_STRING.pattern}|\[{_STRING.pattern}(?:, {_STRING.pattern})*\]")
_CUT_TITLE = re.compile(r'(?m)^title: "(.*)…"')
_SHORTEST_CUT = 4  # A title may end in fewer characters of a secret by chance.
_OWN_TEXT = re.compile(
    r"(?m)(^# Session: |^## \w+ · [-\d]{10} [:\d]{8}(?: \(rewound\))?(?=\r?$)"
    r"|^\[TRONCAMENTO CHIRURGICO: \d+ characters removed\])"
)
"""This pattern matches what the renderer writes between the texts of a conversation."""

# Each of these matches one kind of escape. `_unescaped` says what a match stands for.
_LINE_END = r"\r(?=\n)|  (?=\r?\n)"
_LINE_ENDS = re.compile(_LINE_END)
_MARKDOWN_ESCAPES = re.compile(rf"{_LINE_END}|\\[!-/:-@\[-`{{-~]|(?<=\n)> ")
_REPLY_ESCAPES = re.compile(rf"{_LINE_END}|\\[<!%$`(:.]")
_BODY_ESCAPES = (_LINE_ENDS, _REPLY_ESCAPES, _MARKDOWN_ESCAPES)
_JSON_ESCAPES = re.compile(r'\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]')


class _Rules(NamedTuple):
    """What is to be redacted from one transcript."""

    patterns: list[re.Pattern[str]]
    known: KnownValues
    """The distinctive values that the patterns match anywhere in the transcript."""


def redact_stored(data: bytes, patterns: Sequence[str]) -> bytes:
    """Return a transcript's bytes with each match of the patterns replaced."""
    if not patterns:
        return data
    encoding = _encoding(data)
    text = data.decode(*encoding)
    compiled = [re.compile(pattern, re.MULTILINE) for pattern in patterns]
    found = _FRONT_MATTER.match(text)
    front_matter = found[0] if found else ""
    body = text[len(front_matter) :]
    pieces = _OWN_TEXT.split(body)
    secrets = {secret for piece in pieces[::2] for secret in _matched_values(piece, compiled)}
    known = KnownValues()
    known.add(Secret(secret, "pattern") for secret in secrets)
    rules = _Rules([*compiled, *_cut_secrets(front_matter, secrets)], known)
    pieces[::2] = [_redact_markdown(piece, rules) for piece in pieces[::2]]
    front_matter = _FIELD.sub(lambda field: _redact_field(field, rules), front_matter)
    return "".join([front_matter, *pieces]).encode(*encoding)


def _encoding(data: bytes) -> tuple[str, str]:
    """Return the codec and the error handler that turn a file into text and back without loss."""
    if data.startswith(codecs.BOM_UTF16_LE) and len(data) % 2 == 0:
        return "utf-16-le", "surrogatepass"
    return "utf-8", "surrogateescape"


def _matched_values(text: str, patterns: list[re.Pattern[str]]) -> Iterator[str]:
    """Yield each value that a pattern matches, under each way in which the text may be escaped."""
    for unescaped in {escapes.sub(_unescaped, text) for escapes in _BODY_ESCAPES}:
        for start, end in _pattern_matches(unescaped, patterns):
            if not _ANY_MARKER.search(unescaped, start, end):
                yield unescaped[start:end]


def _cut_secrets(front_matter: str, secrets: set[str]) -> Iterator[re.Pattern[str]]:
    """Yield a pattern for the start of each secret in the middle of which the title was cut."""
    cut = _CUT_TITLE.search(front_matter)
    if not cut:
        return
    title = _JSON_ESCAPES.sub(_unescaped, cut[1])
    for secret in secrets:
        for length in range(min(len(secret), len(title)), _SHORTEST_CUT - 1, -1):
            if title.endswith(secret[:length]):
                yield re.compile(f"{re.escape(secret[:length])}(?=…)")
                break


def _redact_field(field: re.Match[str], rules: _Rules) -> str:
    """Redact the value on one line of the front matter, so that the line stays valid YAML."""
    key, value = field.groups()
    if _OWN_NUMBER.fullmatch(field[0]) or value.lstrip("\ufeff") == "---":
        return field[0]
    if _QUOTED_VALUE.fullmatch(value):
        return key + _STRING.sub(lambda string: _redact_string(string[1], rules), value)
    # The user or an editor has written this line. A bare value cannot hold the marker's colon.
    redacted = _replace(value, list(_matches(value, rules)))
    is_bare = bool(key.strip()) and not value.startswith("'")
    if is_bare and redacted != value:
        redacted = json.dumps(redacted, ensure_ascii=False)
    return key + redacted


def _redact_string(escaped: str, rules: _Rules) -> str:
    spans = _escaped_matches(escaped, rules, _JSON_ESCAPES)
    return f'"{_replace(escaped, spans)}"'


def _redact_markdown(text: str, rules: _Rules) -> str:
    """Redact a text under each way in which the renderer may have escaped it.

    Code has no escapes, a reply has them before a few marks, and a title may have them before any.
    """
    spans = []
    for escapes in _BODY_ESCAPES:
        spans += _escaped_matches(text, rules, escapes)
    return _replace(text, spans)


def _unescaped(escape: re.Match[str]) -> str:
    """Return the character that an escape stands for, or "" if it is only layout."""
    if escape.re is _JSON_ESCAPES:
        return str(json.loads(f'"{escape[0]}"'))
    return escape[0][1] if escape[0].startswith("\\") else ""


def _escaped_matches(text: str, rules: _Rules, escapes: re.Pattern[str]) -> list[_Span]:
    """Match the rules against the unescaped text, and return their spans in `text`."""
    spans = list(_matches(escapes.sub(_unescaped, text), rules))
    if not spans:
        return []
    ends = []  # Where each escape ends in the unescaped text.
    removed = [0]  # How many characters the escapes have removed, before the first and after each.
    for escape in escapes.finditer(text):
        removed.append(removed[-1] + len(escape[0]) - len(_unescaped(escape)))
        ends.append(escape.end() - removed[-1])

    def place_of(index: int) -> int:
        return index + removed[bisect_right(ends, index)]

    def end_of(index: int) -> int:
        escape = escapes.match(text, place_of(index))
        return escape.end() if escape else place_of(index) + 1

    return [(place_of(start), end_of(end - 1)) for start, end in spans]


def _matches(text: str, rules: _Rules) -> Iterator[_Span]:
    yield from _pattern_matches(text, rules.patterns)
    for start, end, _ in rules.known.find(text):
        yield start, end


def _pattern_matches(text: str, patterns: list[re.Pattern[str]]) -> Iterator[_Span]:
    """Yield the span of each match, unless the match is only there because of an earlier marker."""
    markers = [marker.span() for marker in _ANY_MARKER.finditer(text)]

    def marker_around(index: int) -> _Span | None:
        before = bisect_left(markers, (index + 1, 0)) - 1
        return markers[before] if before >= 0 and index < markers[before][1] else None

    for pattern in patterns:
        for match in pattern.finditer(text):
            start, end = match.span()
            first = marker_around(start)
            if first:
                start = first[1]
                if not pattern.search(text[start:end]):
                    continue
            if start >= end:
                continue
            # A marker that the match overlaps is replaced whole.
            last = marker_around(end - 1)
            if first:
                start = first[0]
            if last:
                end = last[1]
            yield start, end


def _replace(text: str, spans: list[_Span]) -> str:
    """Replace each span with the marker, merging any overlaps."""
    kept: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            kept += text[done:start], _MARKER
        done = max(done, end)
    return "".join([*kept, text[done:]])
