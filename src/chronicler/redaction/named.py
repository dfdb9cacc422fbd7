"""Find secrets that have no known format by their names, as in `DB_PASSWORD=…` or `Bearer …`.

Source code is full of such names, so a value counts only if it is a literal. After a name as common
as `key`, the value must also look random. Where a name is followed by no assignment,
`stated` checks whether a sentence states the secret.
"""

import re
from collections.abc import Iterator

from chronicler.redaction import stated
from chronicler.redaction.values import (
    BASE64_RUN,
    is_harmless,
    is_key_file,
    is_path,
    looks_random,
)

_WORDS = ("pass", "secret", "token", "key")
_HEADERS = ("bearer", "authorization")
# Most of the time of redaction goes into searching for these words. This table ignores case and
# treats a few letters as equal, so that four searches are enough: "key" also finds "token",
# "secret" finds "bearer", and "pass" finds "basic".
_FOLD = bytes(range(256)).lower().translate(bytes.maketrans(b"nbpict", b"ysssar"))
_KEY, _SECRET, _PASS, _PW = (word.translate(_FOLD) for word in (b"key", b"secret", b"pass", b"pw"))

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
_PLAIN_KEY = re.compile(r"(?:STORAGE|CACHE|STATE|QUERY|SORT|PRIMARY|FOREIGN|PARTITION)_KEY$")
"""This pattern matches a name that ends in `_KEY` but does not denote a secret."""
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


def may_be_in(encoded: bytearray) -> bool:
    """Return False if the UTF-8 text certainly has no named secret, so `find` can be skipped."""
    folded = encoded.translate(_FOLD)
    if _KEY in folded or _SECRET in folded or _PASS in folded:
        return True
    # The folded "pw" also finds common words such as "answer", so a hit is checked.
    return _PW in folded and b"pw" in encoded.lower()


def find(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the kind of each named secret in the text."""
    # Replacing non-ASCII characters first keeps every index valid, which `str.lower` may not.
    lowered = text.encode("ascii", "replace").lower().decode()
    for word in (*_WORDS, "pw", *_HEADERS):
        position = 0
        while (start := lowered.find(word, position)) >= 0:
            position = start + len(word)
            if word in _HEADERS:
                if found := _CREDENTIALS.match(text, position):
                    position = found.end()
                    if _is_credential(found[1], is_in_header=word == "authorization"):
                        yield *found.span(1), "token"
                continue
            kind = "password" if word in ("pass", "pw") else word
            found = _ASSIGNMENT.match(text, position) if word in _WORDS else None
            if found and (span := _secret_span(found, word)):
                yield *span, kind
                position = span[1]
                continue
            for span in stated.find(text, start, word):
                yield *span, kind
            if found and found["bare"] and len(found["bare"]) > 200:
                # A long value is skipped, because searching it again would take quadratic time.
                position = found.end()


def _is_credential(value: str, *, is_in_header: bool) -> bool:
    """Return True if the value after "Bearer" or "Authorization" is a real credential.

    A placeholder never is. Outside an Authorization header, the value must also have a digit or
    look random.
    """
    if is_harmless(value) or (value.endswith("_token") and value.replace("_", "").isalpha()):
        return False
    return is_in_header or looks_random(value) or any(map(str.isdigit, value))


def _secret_span(found: re.Match[str], word: str) -> tuple[int, int] | None:
    """Return the start and end of an assignment's value if it is a secret, and None otherwise.

    `found` is a match of `_ASSIGNMENT`, and `word` is the entry of `_WORDS` that precedes it.
    """
    text, separator = found.string, found["separator"]
    group = "bare" if found["bare"] else "quoted"
    value, start = found[group], found.start(group)
    name_end = found.start("suffix" if found["suffix"] else "separator")
    letters = _NAME_BACKWARDS.match(text[max(0, name_end - 60) : name_end][::-1])
    name = letters[0][::-1] if letters else ""
    is_shell = name.isupper() and separator == "="
    if group == "bare" and not is_shell:
        ends_setting = separator == ": " and text[found.end() : found.end() + 1] in ("", "\n")
        if not ends_setting or value[-1] in ",;:)]}{" or value[0] == "&":
            value = _END_IN_CODE.split(value, maxsplit=1)[0]
    is_placeholder = is_harmless(value, is_literal=group == "quoted")
    if len(value) < 3 or is_placeholder or "${" in value or "{{" in value:
        return None
    if group == "bare" and _is_expression(value, word, is_shell=is_shell):
        return None
    name_start, end = name_end - len(name), start + len(value)
    before = text[max(0, name_start - 100) : name_start].rpartition("\n")[2]
    if _assigns_nothing(before, text[name_start:start], value):
        return None
    has_secret_name = _is_secret_name(name, value, is_shell=is_shell)
    if "public" in name.lower() or (word == "pass" and not has_secret_name):
        is_secret = False
    elif found["suffix"]:
        # The name continues after the word. `SECRET_KEY_BASE` counts, but not `PASSWORD_LENGTH`.
        is_secret = bool(_SECRET_NAME.search(name)) and looks_random(value)
    elif not separator.strip() and not before.endswith(_DEFINES):
        # Only a space follows the name. `--password x` counts, but a sentence does not.
        is_option = name.startswith("--") and not value.startswith("-")
        is_secret = (is_option and has_secret_name and not value.isalpha()) or (
            (is_option or name.isupper()) and looks_random(value)
        )
    elif looks_random(value):
        is_secret = True
    elif not has_secret_name:
        is_secret = False
    elif group == "quoted":
        is_secret = not _is_label(name, word, value)
    elif is_shell:
        is_secret = value != name.lower()
    elif separator == ":-":
        # The value is the default of a shell variable, as in `${PASSWORD:-value}`.
        is_secret = any(map(str.isdigit, value))
    else:
        is_secret = _is_unquoted_literal(name, word, separator, value, text[end : end + 1])
    return (start, end) if is_secret and not _is_reference(name, word, value) else None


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
    if name.isupper() and name.endswith("_KEY") and not _PLAIN_KEY.search(name):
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


def _is_unquoted_literal(name: str, word: str, separator: str, value: str, following: str) -> bool:
    """Return True if an unquoted value looks like a literal in a configuration file.

    A variable, a type or the next word of a sentence does not. `following` is the character after
    the value.
    """
    if not value.isidentifier():
        return len(value) > 3 and not value.rstrip(".:!?*").isalpha()
    if word in value.lower() and not value[-1].isdigit():
        return False
    if any(map(str.isdigit, value)):
        return " =" not in separator or following != ";"
    is_one_word = value.isalpha() and value[1:].islower() and len(value) > 5
    is_setting = name.isupper() or (value.islower() and " =" not in separator)
    return is_one_word and is_setting and following in ("", "\n")
