"""Find secrets that have no known format by their names, as in `DB_PASSWORD=…` or `Bearer …`.

Source code is full of such names, so a value counts only if it is a literal. After a name as common
as `key`, the value must also look random. Where a name is followed by no assignment,
`stated` checks whether a sentence states the secret.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chronicler.redaction import plain_names, stated
from chronicler.redaction.spans import Span
from chronicler.redaction.values import (
    BASE64_RUN,
    is_harmless,
    is_key_file,
    is_path,
    looks_random,
)

_WORDS = ("pass", "secret", "token", "key")
_HEADERS = ("bearer", "authorization")
_SOUGHT = (*_WORDS, "pw", *_HEADERS)
HINT = f"(?i){'|'.join(_SOUGHT)}"

_QUOTE = r"""\\?["'`]"""
_NAME_BACKWARDS = re.compile(r"[\w-]{0,60}")
_ASSIGNMENT = re.compile(
    r"(?i:(?<=pass)(?:word|wd|phrase))?(?P<suffix>(?<=[A-Z])(?:\d|_(?!ID\b)[A-Z\d]{1,12}+))?"
    rf"(?P<separator>(?:{_QUOTE})?(?:\[?\]|\*\*)?[ \t]*+"
    r"(?::=|=>|\?=|=(?![=~])|(?<= )<-|(?<=[A-Z]):-"
    # This alternative matches a declaration that has a type.
    r"|(?:: [\w\[\]|&'. ]{1,30}|(?<= )string) =(?!=)"
    r"|:(?![:?-])(?:\*\*(?= ))?"
    # Kubernetes lists a variable's name and its value on separate lines.
    rf"|,?\n[-+ \t]*+(?:{_QUOTE})?value(?:{_QUOTE})?:"
    r"""|(?<=[A-Z]["']),(?= ?["'])|(?<=\w)>(?=[^<>\n]*+</)|(?<=\w )(?=\S))[ \t]*+)"""
    rf"""(?:[bru@]?(?P<quote>"{{3}}|'{{3}}|{_QUOTE})(?P<quoted>[^\n]{{0,2000}}?)(?<!\\)(?P=quote)"""
    rf"""|(?:{_QUOTE})?(?P<bare>[^\s"'`<\\]++))"""
)
"""This pattern matches what follows one of `_WORDS` in an assignment, in many syntaxes.

`suffix` is any rest of the name, `separator` is the operator, and the value is `quoted` or `bare`.
"""
_CREDENTIALS = re.compile(
    rf"(?:(?<=[nN])(?:{_QUOTE})?\]?[ :=,]{{1,9}}(?:{_QUOTE})?(?i:basic|token|bearer|(?:api-?)?key)"
    r"|(?<=[rR])) ++((?:\d++\|)?[\w.~+/%-]{8,}+=*+)"
)
"""This pattern matches what follows "Authorization" or "Bearer". Group 1 is the credential."""
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|access|secret|private|auth|refresh|session|bot"
    r"|license|encryption|signing|master)[_-]?(?:key|token))$",
    re.IGNORECASE,
)
"""This pattern matches a name that always denotes a secret."""
_PRODUCTS = ("1Password", "1password", "OnePassword")
_OPTION_WITHOUT_SECRET = re.compile(
    r"--(?:(?:no|ask|prompt|skip|show)-[a-z]++"
    r"|(?:gen|generate|create|delete|edit|list|recv|export(?=-secret))-(?:secret-)?key)$"
)
"""This pattern matches an option that is a switch, or that takes the name or the ID of a key."""
_AFTER_STRING = re.compile(r"[ ),;\]}]|\+[A-Za-z_.]++\+?$|\.\w++\(")
"""This pattern matches the code that typically follows the closing quote of a string."""
_PARAMETER = re.compile(r"[@:][A-Za-z_]++$")
_DEFINES = ("ENV ", "#define ", "setenv ", "setx ")
_CODE = re.compile(r"[&*!]{0,2}[A-Za-z_]\w*+(?:[(\[]|::|->|[?!]?\.[A-Za-z_#][\w.#]*+(?:[(\[!?]|$))")
"""This pattern matches the start of an expression: a call, an index or an attribute access."""
_END_IN_CODE = re.compile(r"[,;&)}\]]")


class _Assignment(NamedTuple):
    """A name that has one of `_WORDS`, and the value that follows it."""

    word: str
    before: str
    """The line up to the name."""
    name: str
    has_suffix: bool
    """Whether the name goes on after the word."""
    separator: str
    left_side: str
    """The text from the start of the name up to the value."""
    value: str
    following: str
    """The character after the value."""
    start: int
    end: int
    """The value is between `start` and `end` in the text."""
    is_quoted: bool
    is_shell: bool


def find(text: str) -> Iterator[Span]:
    """Yield the span of each named secret in the text."""
    # Replacing non-ASCII characters first keeps every index valid, which `str.lower` may not.
    lowered = text.encode("ascii", "replace").lower().decode()
    for word in _SOUGHT:
        read = _read_header if word in _HEADERS else _read_name
        start = lowered.find(word)
        while start >= 0:
            spans, end = read(text, start, word)
            yield from spans
            start = lowered.find(word, end)


def _read_header(text: str, start: int, word: str) -> tuple[list[Span], int]:
    """Return any credential after the entry of `_HEADERS` at `start`, and where to search next."""
    found = _CREDENTIALS.match(text, start + len(word))
    if not found:
        return [], start + len(word)
    if not _is_credential(found[1], is_in_header=word == "authorization"):
        return [], found.end()
    return [(*found.span(1), "token")], found.end()


def _read_name(text: str, start: int, word: str) -> tuple[list[Span], int]:
    """Return the secrets that belong to the `word` at `start`, and where to search next."""
    end = start + len(word)
    kind = "password" if word in ("pass", "pw") else word
    found = _ASSIGNMENT.match(text, end) if word in _WORDS else None
    if found:
        assignment = _parse(found, word)
        if _is_secret(assignment):
            return [(assignment.start, assignment.end, kind)], assignment.end
        if found["bare"] and len(found["bare"]) > 200:
            # A long value is skipped, because searching it again would take quadratic time.
            end = found.end()
    return [(*span, kind) for span in stated.find(text, start, word)], end


def _is_credential(value: str, *, is_in_header: bool) -> bool:
    """Return True if the value after "Bearer" or "Authorization" is a real credential.

    A placeholder never is. Outside an Authorization header, the value must also have a digit or
    look random.
    """
    if is_harmless(value) or (value.endswith("_token") and value.replace("_", "").isalpha()):
        return False
    return is_in_header or looks_random(value) or any(map(str.isdigit, value))


def _parse(found: re.Match[str], word: str) -> _Assignment:
    """Describe a match of `_ASSIGNMENT`, which follows `word`."""
    text = found.string
    separator = found["separator"]
    name_end = found.start("suffix" if found["suffix"] else "separator")
    letters = _NAME_BACKWARDS.match(text[max(0, name_end - 60) : name_end][::-1])
    name = letters[0][::-1] if letters else ""
    name_start = name_end - len(name)
    is_shell = name.isupper() and separator == "="
    group = "bare" if found["bare"] else "quoted"
    value = found[group]
    if group == "bare" and not is_shell:
        value = _without_following_code(found)
    start = found.start(group)
    end = start + len(value)
    return _Assignment(
        word=word,
        before=text[max(0, name_start - 100) : name_start].rpartition("\n")[2],
        name=name,
        has_suffix=bool(found["suffix"]),
        separator=separator,
        left_side=text[name_start:start],
        value=value,
        following=text[end : end + 1],
        start=start,
        end=end,
        is_quoted=group == "quoted",
        is_shell=is_shell,
    )


def _without_following_code(found: re.Match[str]) -> str:
    """Return an unquoted value up to a comma or a bracket, unless it ends a line of YAML."""
    value = found["bare"]
    ends_line = found.string[found.end() : found.end() + 1] in ("", "\n")
    is_setting = found["separator"] == ": " and ends_line
    if is_setting and value[-1] not in ",;:)]}{" and value[0] != "&":
        return value
    return _END_IN_CODE.split(value, maxsplit=1)[0]


def _is_secret(assignment: _Assignment) -> bool:
    """Return True if the value of an assignment is a secret."""
    name = assignment.name
    value = assignment.value
    if not _is_literal(assignment) or not _suggests_secret(assignment):
        return False
    if _is_reference(name, assignment.word, value):
        return False
    return looks_random(value) or not plain_names.is_plain(name, value)


def _is_literal(assignment: _Assignment) -> bool:
    """Return False if the value is a placeholder or code, or if nothing is assigned at all."""
    value = assignment.value
    if len(value) < 3 or "${" in value or "{{" in value:
        return False
    if is_harmless(value, is_literal=assignment.is_quoted):
        return False
    is_bare = not assignment.is_quoted
    if is_bare and _is_expression(value, assignment.word, is_shell=assignment.is_shell):
        return False
    return not _assigns_nothing(assignment.before, assignment.left_side, value)


def _suggests_secret(assignment: _Assignment) -> bool:
    """Return True if the name, the syntax and the looks of a literal together suggest a secret."""
    name = assignment.name
    value = assignment.value
    has_secret_name = _is_secret_name(name, value, is_shell=assignment.is_shell)
    if "public" in name.lower() or (assignment.word == "pass" and not has_secret_name):
        return False
    if assignment.has_suffix:
        # The name continues after the word. `SECRET_KEY_BASE` counts, but not `PASSWORD_LENGTH`.
        return bool(_SECRET_NAME.search(name)) and looks_random(value)
    if not assignment.separator.strip() and not assignment.before.endswith(_DEFINES):
        # Only a space follows the name. `--password x` counts, but a sentence does not.
        is_option = name.startswith("--") and not value.startswith("-")
        if is_option and has_secret_name and not value.isalpha():
            return True
        return (is_option or name.isupper()) and looks_random(value)
    return looks_random(value) or (has_secret_name and _is_weak_secret(assignment))


def _is_weak_secret(assignment: _Assignment) -> bool:
    """Return True if a value that has a secret's name, but does not look random, is a secret."""
    name = assignment.name
    value = assignment.value
    if name in _PRODUCTS:
        return False
    if assignment.is_quoted:
        return not _is_label(name, assignment.word, value)
    if assignment.is_shell:
        return value != name.lower()
    if assignment.separator == ":-":
        # The value is the default of a shell variable, as in `${PASSWORD:-value}`.
        return any(map(str.isdigit, value))
    return _is_unquoted_literal(assignment)


def _is_reference(name: str, word: str, value: str) -> bool:
    """Return True if a value only tells where a secret is, or follows an option that takes none."""
    if _OPTION_WITHOUT_SECRET.match(name) or (word != "pass" and is_key_file(value)):
        return True
    # A weak API key or password may have a slash, so only other keys can be relative paths.
    may_be_file = not _SECRET_NAME.search(name) or name.lower()[:-4].endswith(
        ("private", "signing", "encryption")
    )
    return word == "key" and may_be_file and is_path(value)


def _assigns_nothing(before: str, assignment: str, value: str) -> bool:
    """Return True if a text looks like an assignment of a literal, but is something else.

    `before` is the line up to the name, and `assignment` runs from the name up to the value.
    """
    quote = assignment[-1]
    is_even = quote in "\"'`" and (before + assignment).count(quote) % 2 == 0
    if is_even and _AFTER_STRING.match(value):
        # The quote closes a string, as in input("Password: ").
        return True
    if assignment.endswith("=`") and " " in value:
        # The backticks run a shell command, whose output is assigned.
        return True
    if before.endswith(('? "', "? '")):
        # The colon may belong to a conditional, as in hidden ? "password" : "text".
        return " : " in assignment
    # The name may end a path that grep printed, as in /etc/passwd:root.
    return quote == ":" and before.endswith("/") and before[-2:-1].isalnum()


def _is_secret_name(name: str, value: str, *, is_shell: bool) -> bool:
    """Return True if the name denotes a secret so clearly that the value need not look random."""
    if name.isupper() and name.endswith("_KEY"):
        is_no_word = len(value) > 7 and any(map(str.isdigit, value))
        if is_shell or is_no_word or BASE64_RUN.search(value):
            return True
    if _SECRET_NAME.search(name):
        return True
    is_count = value.isdigit() and len(value) < 6 and not is_shell
    return name.endswith("_PASS") or (name.endswith("TOKEN") and not is_count)


def _is_label(name: str, word: str, value: str) -> bool:
    """Return True if a quoted value only refers to a secret: a message, a route or a field name."""
    lowered = value.lower()
    if word not in lowered:
        return False
    if not name.isupper():
        return value.count(" ") > 1 or value.replace(" ", "").replace("_", "").isalpha()
    last = "".join(filter(str.isalnum, lowered.rpartition("/")[2]))
    is_own_name = "_" in name and last == name.lower().replace("_", "")
    return is_own_name or (" " in value and value.endswith((".", "?")))


def _is_expression(value: str, word: str, *, is_shell: bool) -> bool:
    """Return True if an unquoted value is code, such as a function call or an SQL parameter."""
    if _PARAMETER.match(value):
        return word in value.lower() and not is_shell
    if not _CODE.match(value.rstrip(",);")):
        return False
    if "(" in value or value.endswith("["):
        return True
    if is_shell:
        return word in value.lower()
    return value.lower().endswith(word) or not looks_random(value)


def _is_unquoted_literal(assignment: _Assignment) -> bool:
    """Return True if an unquoted value looks like a literal in a configuration file.

    A variable, a type or the next word of a sentence does not.
    """
    value = assignment.value
    is_spaced = " =" in assignment.separator
    if not value.isidentifier():
        return len(value) > 3 and not value.rstrip(".:!?*").isalpha()
    if assignment.word in value.lower() and not value[-1].isdigit():
        return False
    if any(map(str.isdigit, value)):
        return not is_spaced or assignment.following != ";"
    is_one_word = value.isalpha() and value[1:].islower() and len(value) > 5
    is_setting = assignment.name.isupper() or (value.islower() and not is_spaced)
    return is_one_word and is_setting and assignment.following in ("", "\n")
