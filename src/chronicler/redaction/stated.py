"""Find a secret that a sentence states, as in "the password is …" or "use … as the password".

Most such sentences only describe a password, so the value must be quoted or unlike a word. Every
pattern here reads a limited number of characters, which keeps the time linear.
"""

import re
from collections.abc import Callable, Iterator

from chronicler.redaction.values import CHARACTER_CLASS_RUN, is_harmless, looks_random

_NOUN = r"(?i:(?:pass(?:word|wd|code| ?phrase)?|pwd?|secret|token|key)(?P<plural>s)?)\b[*`\"']{0,2}"
_SPACE = r"(?:\s|\\[nt]){1,9}"
_OWNER_WORD = r"\S{1,60}(?![^\s:,'\u2019\\])(?<![.,;:!?])"
_OWNER = rf"(?: (?:for|of|to|on|in|at|i|we|you|they|that)(?: {_OWNER_WORD}){{1,7}}?)"
"""This pattern matches words that say which password is meant, such as "for the database"."""
_ASIDE = r"(?:, [a-z ]{1,20},)"
_VERB = (
    r"(?:['\u2019]s| is| are| was| were| remains| becomes| defaults to"
    r"| (?:will|should|would|must|might|used to) be"
    r"|(?: is| was| has been| will be| got)?(?: now)? (?:(?:re)?set|changed|updated) to)"
    r"(?: (?:now|still|just|simply|actually|currently|always|probably|also)){0,2}"
).replace(" ", _SPACE)
_VALUE = (
    r"(?:\((?=\S{1,200}\)))?(?:\*{1,2}(?=\S{1,200}\*))?"
    r"""(?:(?:(?P<quote>\\?["'`])|[“\u2018])"""
    r"""(?P<quoted>[^\n]{1,200}?)(?(quote)(?P=quote)|[”\u2019])(?!\w)"""
    r"""|(?P<bare>(?:(?!\\[nrt"]|</|&quot;)[^\s"`—]){1,200}))"""
)
_GAP = rf"(?::?\*\*)?(?: - ?|:?{_SPACE}(?:```\w{{0,9}}\n)?)"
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
_NOUN_AND_VALUE = re.compile(rf"{_NOUN} {_VALUE}")
_LOGIN = re.compile(r"\b(?:here(?:['\u2019]s| is) \w+|user(?:name)?:?) (?:\S+ )?$", re.IGNORECASE)
"""This pattern matches words that lead up to a password, as in "user admin password …"."""
_NEXT_VALUE = re.compile(rf"[*,]{{0,3}} (?:and |or |(?<=, )){_VALUE}")
_MAX_LISTED = 10
_ATTRIBUTE = re.compile(
    r"(?:\b(?:the|an?|its) (?:\w+ ){1,3}(?=for )|\w (?=of |for (?:the|an?) ))"
    r"(?<!value )(?<!default )(?<!text )(?:of|for) (?:(?:the|an?|my|our|your) )?"
    r"(?:(?!(?:the|my|our|your|and|but|so|with|using|use|try) )[\w'-]+ ){0,2}$",
    re.IGNORECASE,
)
"""This pattern matches words that make something else the subject, such as "the type of the"."""
_VALUE_FIRST = re.compile(
    rf"(?<!\S){_VALUE}\*{{0,2}} (?:is|was|as) (?:the|my|our|your) (?:\w+ )?$", re.IGNORECASE
)
_NOUN_LAST = re.compile(rf"{_NOUN}(?=[.,;!)\n]|$| (?:for|and|to|on|when)\b)")
_PASSWORD = re.compile(r"(?:pass(?:word|wd|code| ?phrase)|\bpw)s?\b", re.IGNORECASE)
_SHORT_FOR_PASSWORD = re.compile(r"(?<![^\W_])(?:pass|pwd)\b", re.IGNORECASE)
"""This pattern matches a word for a password that also has other meanings."""
_PRODUCT = re.compile(r"(?:(?<=\b1)|(?<=\b[Oo]ne))password\b", re.IGNORECASE)
"""This pattern matches the end of "1Password"."""
_POSSESSIVE = re.compile(r"\w++['\u2019]s ")
_NEXT_NOUN = re.compile(r" (?!(?:and|but|so|or|if|for|on|now|again|by|i|too|btw)\b)[a-z]")
_SECRET_KIND = re.compile(
    r"(?:api|access|secret|private|auth|license|encryption)[ _-]?$", re.IGNORECASE
)
"""This pattern matches a word that makes the "key" after it a secret."""
_CLOSING = ".,;:?)]*'”\u2019"
_NOT_A_PASSWORD = re.compile(
    # These alternatives match code: an option, a call, an index and the end of a string.
    r"--?[a-z-]++$|[\w.]++(?!.[!?@#$%^&*]++[)\]])(?:\(.*\)|\[.*\])\W*+$"
    r"|[\s,)]|\+[\w.]++\+$|[a-z_]*+\.[a-z_.]++$"
    # These alternatives match a format, an amount, an encoding and an email address.
    r"|%[a-z]\W*+$|[A-Z]<.*>\W*+$|(?:v?\d++\.\d[\d.]*+|\d++(?:st|nd|rd|th|x|%|\+|-\d{1,3}))\W*+$"
    r"|\d++-?(?:bit|byte|char|digit|word|day)[a-z-]*+\W*+$"
    r"|[\w-]+-(?:encoded|encrypted|hashed|protected|based|derived|generated|only|safe|compliant"
    r"|compatible|backed|managed|specific|factor)\b|[>=]++\d++$"
    r"|[\w.+-]++@[\w.-]+\.(?:com|org|net|[a-z]{2})\W*+$"
    # These alternatives match a technical term that has a digit, and the start of a bold phrase.
    r"|(?:(?:base|utf|ucs|latin|rot|iso)-?\d\d?(?:-?[lb]e|url|mb4)?|(?:cp|windows)-?125\d"
    r"|(?:nist|fips|rfc|cve|iso)-\d[\d-]*+[a-z]?|(?:oauth|fido|soc|ntlm|tls|saml)v?\d(?:\.\d)?"
    r"|e2ee?|2fa|i18n|1password|auth0)(?:['\u2019]?(?:e?d|s)|-[a-z]++)?[.,;:!?)*]*+$|\*\*[a-z]++$"
    # These alternatives match the name of a variable, a message and a password's state.
    r"|[a-z_ :]+[_ ](?:pass\D*+|pwd?)$|pass[a-z]++[_ :]\D*+$"
    r"|(?:empty|blank|wrong|(?:in)?(?:correct|valid)|weak|strong|expired|missing|hidden|hashed"
    r"|encrypted|redacted|locked|disabled|(?:un|not )?set|too \w++)\W*+$",
    re.IGNORECASE,
)
_SYMBOL = re.compile(r"[!@#$%^&*+=~?]\w")
_DOLLAR_AS_LETTER = re.compile(
    r"\$(?!(?i:.*(?:pass|pw|secret|token|key)|arg|va[rl]|param|input))(?=.*[a-z])[A-Za-z]++\d[^_]*+$"
)
"""This pattern matches a value such as `$ecret123`, which is unlike the name of a variable."""
_MIXED = re.compile(
    r"(?=.*[A-Za-z])(?=[\w!@#$%^&*+=?.~-]{8,}+(?:[(\[]\W++)?$)"
    r"(?:(?=.*\d).*[!@#$%^&*]|.*[a-z][@$]++[a-z]|(?!0x)[A-Za-z]*+\d++[A-Za-z]++\d[^\W_]*+$)"
)
"""This pattern matches a value that mixes letters with symbols or with several numbers."""
_WORD_AND_NUMBER = re.compile(r"[A-Za-z]{4,}+\d++!*+$")
_DASHED_WORDS = re.compile(r"[a-z]{3,}+(?:-[a-z]{3,}+){3,}$", re.IGNORECASE)
_UNIT = re.compile(r" (?:bit|byte|char|digit|octet|second|day|time)")


def find(text: str, start: int, word: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that is stated around `word`, which is at `start`.

    `word` is "pass", "pw", "secret", "token" or "key". The less clearly a sentence states a
    password, the more its value must look like one.
    """
    before_start = max(0, start - 100)
    if not word.startswith("p"):
        found = _FORMS[0][1].match(text, start)
        if found and (word != "key" or _SECRET_KIND.search(text, before_start, start)):
            yield from _secret_spans(found, _is_strong)
        return
    if _PRODUCT.match(text, start):
        # "1Password is …" describes the product, unless the value can only be a password.
        found = _FORMS[0][1].match(text, start)
        if found:
            yield from _secret_spans(found, _is_strong)
    elif _PASSWORD.match(text, start):
        yield from _stated_passwords(text, start, is_clear=True)
    elif _SHORT_FOR_PASSWORD.match(text, start):
        yield from _stated_passwords(text, start, is_clear=False)


def _stated_passwords(text: str, start: int, *, is_clear: bool) -> Iterator[tuple[int, int]]:
    """Yield the passwords around the noun at `start`. `is_clear` says that it has one meaning."""
    before_start = max(0, start - 100)
    # The words before the noun are read last, because searching them is slow.
    for before, sentence in _FORMS:
        found = sentence.match(text, start)
        if found and _secret_span(found) and before.search(text, before_start, start):
            is_subject = is_clear and not _is_about_something_else(found)
            yield from _secret_spans(found, None if is_subject else _is_like_a_password)
    found = _NOUN_AND_VALUE.match(text, start)
    if is_clear and found and _secret_span(found):
        is_login = _LOGIN.search(text, before_start, start)
        yield from _secret_spans(found, _is_like_a_password if is_login else _is_mixed)
    if text[start - 1 : start] == " " and _NOUN_LAST.match(text, start):
        found = _VALUE_FIRST.search(text, before_start, start)
        if found:
            yield from _secret_spans(found, None if is_clear else _is_like_a_password)


def _is_about_something_else(found: re.Match[str]) -> bool:
    """Return True for "the type of the password is …" and "the password's `hint` field"."""
    text = found.string
    start = found.start()
    if _POSSESSIVE.match(text, start) and _NEXT_NOUN.match(text, found.end()):
        return True
    return bool(_ATTRIBUTE.search(text, max(0, start - 100), start))


def _secret_spans(
    found: re.Match[str], test: Callable[[str], bool] | None
) -> Iterator[tuple[int, int]]:
    """Yield the span of a matched value, and of those listed after it if the noun is plural.

    The list ends at the first value that cannot be a secret or that fails `test`.
    """
    for _ in range(_MAX_LISTED if found.groupdict().get("plural") else 1):
        span = _secret_span(found)
        if not span or (test and not test(found.string[slice(*span)])):
            return
        yield span
        following = _NEXT_VALUE.match(found.string, found.end())
        if not following:
            return
        found = following


def _secret_span(found: re.Match[str]) -> tuple[int, int] | None:
    """Return the start and end of the value in a match of `_VALUE`, if it may be a secret."""
    group = "bare" if found["bare"] else "quoted"
    value = found["quoted"] or found["bare"].rstrip(_CLOSING)
    for opening, closing in ("()", "[]"):
        if value.count(opening) > value.count(closing) and found[group].startswith(value + closing):
            value += closing
    start = found.start(group)
    end = start + len(value)
    is_literal = group == "quoted" or value.startswith("$")
    if (
        len(value) < 4
        or _NOT_A_PASSWORD.match(found[group])
        or (is_harmless(value, is_literal=is_literal) and not _DOLLAR_AS_LETTER.match(value))
        or (value.isdigit() and _UNIT.match(found.string, end))
    ):
        return None
    return (start, end) if group == "quoted" or _is_unlike_a_word(value) else None


def _is_mixed(value: str) -> bool:
    """Return True if a value mixes letters with symbols or with several numbers."""
    return bool(_MIXED.match(value))


def _is_strong(value: str) -> bool:
    """Return True if a value is mixed or looks random."""
    return _is_mixed(value) or looks_random(value)


def _is_like_a_password(value: str) -> bool:
    """Return True if a value is strong, or is a word and a number such as "hunter2"."""
    return _is_strong(value) or bool(_WORD_AND_NUMBER.match(value))


def _is_unlike_a_word(value: str) -> bool:
    """Return True if a value has a digit, a symbol, many changes of case or four dashed words."""
    if any(map(str.isdigit, value)) or _SYMBOL.search(value) or _DASHED_WORDS.match(value):
        return True
    return value.isalpha() and len(CHARACTER_CLASS_RUN.findall(value)) > max(4, len(value) / 2)
