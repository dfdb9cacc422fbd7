"""Find a secret that a sentence states, as in "the password is …" or "use … as the password".

Most such sentences only describe a password, so the value must be quoted or unlike a word. Every
pattern here reads a limited number of characters, which keeps the time linear.
"""

import re
from collections.abc import Iterator

from chronicler.transcript.secret_values import CHARACTER_CLASS_RUN, is_harmless, looks_random

_NOUN = r"(?i:pass(?:word|wd|code| ?phrase)|secret|token|key)\b[*`\"']{0,2}"
_OWNER = r"(?: (?:for|of|to|on|in|at|i|we|you|they|that)(?: [^\s]{1,60}(?<![.,;:!?])){1,7}?)"
"""This pattern matches words that say which password is meant, such as "for the database"."""
_ASIDE = r"(?:, [a-z ]{1,20},)"
_VERB = (
    r"(?:['\u2019]s| is| was| remains| becomes| (?:will|should|would|must|might|used to) be"
    r"| defaults to"
    r"|(?: is| was| has been| will be| got)?(?: now)? (?:(?:re)?set|changed|updated) to)"
    r"(?: (?:now|still|just|simply|actually|currently|always|probably|also)){0,2}"
)
_VALUE = (
    r"(?:\((?=\S{1,200}\)))?(?:\*{1,2}(?=\S{1,200}\*))?"
    r"""(?:(?:(?P<quote>\\?["'`])|[“\u2018])"""
    r"""(?P<quoted>[^\n]{1,200}?)(?(quote)(?P=quote)|[”\u2019])(?!\w)"""
    r"""|(?P<bare>(?:(?!\\[nrt"]|</|&quot;)[^\s"`—]){1,200}))"""
)
_GAP = r"(?::?\*\*)?(?: -? ?|\n|:\s{1,9}(?:```\w{0,9}\n)?)"
_CHANGE = r"\b(?:(?:re)?set|chang|updat|rotat)\w{0,4} (?:\S+ ){0,4}"
_FORMS = [
    (re.compile(rf"(?:{before})$", re.IGNORECASE), re.compile(rf"{_NOUN}(?i:{after}){_VALUE}"))
    for before, after in [
        ("", rf"{_OWNER}?(?: here| now| again|{_ASIDE})?{_VERB}{_ASIDE}?{_GAP}"),
        ("", rf"{_OWNER}: "),
        (r"\b(?:with|and|using|use|try) (?:the )?|, ", " "),
        (_CHANGE, rf"{_OWNER}? from "),
        (_CHANGE, rf"{_OWNER}?(?: from \S{{1,200}})? to "),
    ]
]
"""Each form has a pattern for the text before the noun, and one from the noun to the value."""
_VALUE_FIRST = re.compile(
    rf"(?<!\S){_VALUE}\*{{0,2}} (?:is|was|as) (?:the|my|our|your) (?:\w+ )?$", re.IGNORECASE
)
_NOUN_LAST = re.compile(rf"{_NOUN}(?=[.,;!)\n]|$| (?:for|and|to|on|when)\b)")
_PASSWORD = re.compile(r"pass(?:word|wd|code| ?phrase)\b", re.IGNORECASE)
_SECRET_KIND = re.compile(
    r"(?:api|access|secret|private|auth|license|encryption)[ _-]?$", re.IGNORECASE
)
"""This pattern matches a word that makes the "key" after it a secret."""
_CLOSING = ".,;:?)]*'”\u2019"
_NOT_A_PASSWORD = re.compile(
    # These alternatives match code: an option, a call, an index and the end of a string.
    r"--?[a-z-]++$|[\w.]++(?:\(.*\)|\[.*\])\W*+$|[\s,)]|\+[\w.]++\+$|[a-z_]*+\.[a-z_.]++$"
    # These alternatives match a format, an amount, an encoding and an email address.
    r"|%[a-z]\W*+$|[A-Z]<.*>\W*+$|(?:v?\d++\.\d[\d.]*+|\d++(?:st|nd|rd|th|x|%|\+|-\d{1,3}))\W*+$"
    r"|\d++-?(?:bit|byte|char|digit|word|day)[a-z-]*+\W*+$|(?:base|utf|latin|rot|iso)-?\d\d?\W*+$"
    r"|[\w-]+-(?:encoded|encrypted|hashed|protected|based|derived)\b|[>=]++\d++$"
    r"|[\w.+-]++@[\w.-]+\.(?:com|org|net|[a-z]{2})\W*+$"
    # These alternatives match the name of a variable, a message and a password's state.
    r"|[a-z_ :]+[_ ](?:pass\D*+|pwd?)$|pass[a-z]++[_ :]\D*+$"
    r"|(?:empty|blank|wrong|(?:in)?(?:correct|valid)|weak|strong|expired|missing|hidden|hashed"
    r"|encrypted|redacted|locked|disabled|(?:un|not )?set|too \w++)\W*+$",
    re.IGNORECASE,
)
_SYMBOL = re.compile(r"[!@#$%^&*+=~?]\w")
_DASHED_WORDS = re.compile(r"[a-z]{3,}+(?:-[a-z]{3,}+){3,}$", re.IGNORECASE)
_UNIT = re.compile(r" (?:bit|byte|char|digit|octet|second|day|time)")


def find(text: str, start: int, word: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that is stated around `word`, which is at `start`.

    `word` is "pass", "secret", "token" or "key". Except after "pass", a value must look random.
    """
    before_start = max(0, start - 100)
    if word != "pass":
        if (
            (found := _FORMS[0][1].match(text, start))
            and (word != "key" or _SECRET_KIND.search(text, before_start, start))
            and (span := _secret_span(found))
            and looks_random(text[slice(*span)])
        ):
            yield span
    elif _PASSWORD.match(text, start):
        for before, sentence in _FORMS:
            found = sentence.match(text, start)
            if found and (span := _secret_span(found)) and before.search(text, before_start, start):
                yield span
        if text[start - 1 : start] == " " and _NOUN_LAST.match(text, start):
            found = _VALUE_FIRST.search(text, before_start, start)
            if found and (span := _secret_span(found)):
                yield span


def _secret_span(found: re.Match[str]) -> tuple[int, int] | None:
    """Return the start and end of the value in a match of `_VALUE`, if it may be a secret."""
    group = "bare" if found["bare"] else "quoted"
    value = found["quoted"] or found["bare"].rstrip(_CLOSING)
    start, end = found.start(group), found.start(group) + len(value)
    if (
        len(value) < 4
        or _NOT_A_PASSWORD.match(found[group])
        or is_harmless(value, is_literal=group == "quoted" or value.startswith("$"))
        or (value.isdigit() and _UNIT.match(found.string, end))
    ):
        return None
    return (start, end) if group == "quoted" or _is_unlike_a_word(value) else None


def _is_unlike_a_word(value: str) -> bool:
    """Return True if a value has a digit, a symbol, many changes of case or four dashed words."""
    if any(map(str.isdigit, value)) or _SYMBOL.search(value) or _DASHED_WORDS.match(value):
        return True
    return value.isalpha() and len(CHARACTER_CLASS_RUN.findall(value)) > max(4, len(value) / 2)
