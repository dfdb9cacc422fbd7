"""Find secrets that have no known format by their names, as in `DB_PASSWORD=…` or `Bearer …`.

Source code is full of such names, so a value counts only if it is a literal. After a name as common
as `key`, the value must also look random.
"""

import ctypes
import re
from collections.abc import Iterator

_WORDS = ("pass", "secret", "token", "key")
_HEADERS = ("bearer", "authorization")
# Most of the time of redaction goes into searching for these words. This table ignores case and
# treats a few letters as equal, so that three searches are enough: "key" also finds "token",
# "secret" finds "bearer", and "pass" finds "basic".
_FOLD = bytes(range(256)).lower().translate(bytes.maketrans(b"nbpict", b"ysssar"))
_KEY, _SECRET, _PASS = (word.translate(_FOLD) for word in (b"key", b"secret", b"pass"))
# The C library's strstr is twice as quick as `bytes.find` for such short words.
_strstr = ctypes.PyDLL(None).strstr
_strstr.restype = ctypes.c_void_p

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
_NOT_A_SECRET = re.compile(
    r"\$[A-Za-z_{(]|\$\d$|[{<\[(]|%(?:\w++%|s$|\()|\.\.\.|…|[*x]{3,}+$|\\"
    # These alternatives match paths, URLs and the names of key files.
    r"|~/|\.{1,2}/|/[a-z]+/|https?:|[\w.-]++/[\w./-]*\.[a-z]{2,4}$|[\w-]++\.(?:pem|key)$"
    # These alternatives match version ranges, validation rules and type names.
    r"|[~^]\d++\.\d|required\||(?:Uint8|Base64|Ed25519)[A-Z][a-z]"
    r"|(?i:your[-_ ]|(?:true|false|none|null|nil|undefined|str|string|number|boolean|bytes|object"
    r"|unknown|required|optional)$)|[A-Z]++_[A-Z_]++$"
)
"""This pattern matches a value that is a variable, a placeholder or otherwise not a secret."""
# This pattern matches a quoted value that begins like a variable or a placeholder, but is neither.
_NOT_A_PLACEHOLDER = re.compile(r"\$[a-z]\w*+[!#%^*]|[{<\[(][^\s}>\])]++$")
_AFTER_STRING = re.compile(r"[ ),;\]}]|\+[A-Za-z_.]++\+?$|\.\w++\(")
"""This pattern matches the code that typically follows the closing quote of a string."""
_PARAMETER = re.compile(r"[@:][A-Za-z_]++$")
_DEFINES = ("ENV ", "#define ", "setenv ", "setx ")
_CODE = re.compile(r"[&*!]{0,2}[A-Za-z_]\w*+(?:[(\[]|::|->|[?!]?\.[A-Za-z_#][\w.#]*+(?:[(\[!?]|$))")
"""This pattern matches the start of an expression: a call, an index or an attribute access."""
_END_IN_CODE = re.compile(r"[,;&)}\]]")
_CHARACTER_CLASS_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{12}")


def may_be_in(encoded: bytearray) -> bool:
    """Return False if the UTF-8 text certainly has no named secret, so that `find` can be skipped.

    The text must have been cleaned, because the search stops at a NUL byte.
    """
    folded = bytes(encoded.translate(_FOLD))
    return bool(_strstr(folded, _KEY) or _strstr(folded, _SECRET) or _strstr(folded, _PASS))


def find(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the kind of each named secret in the text."""
    # Replacing non-ASCII characters first keeps every index valid, which `str.lower` may not.
    lowered = text.encode("ascii", "replace").lower().decode()
    for word in (*_WORDS, *_HEADERS):
        position = 0
        while (start := lowered.find(word, position)) >= 0:
            position = start + len(word)
            if word in _HEADERS:
                if found := _CREDENTIALS.match(text, position):
                    position = found.end()
                    if _is_credential(found[1], is_in_header=word == "authorization"):
                        yield *found.span(1), "token"
            elif found := _ASSIGNMENT.match(text, position):
                if span := _secret_span(found, word):
                    yield *span, "password" if word == "pass" else word
                    position = span[1]
                elif found["bare"] and len(found["bare"]) > 200:
                    # A long value is skipped, because searching it again would take quadratic time.
                    position = found.end()


def _is_credential(value: str, *, is_in_header: bool) -> bool:
    """Return True if the value after "Bearer" or "Authorization" is a real credential.

    A placeholder never is. Outside an Authorization header, the value must also have a digit or
    look random.
    """
    if _NOT_A_SECRET.match(value) or (
        value.endswith("_token") and value.replace("_", "").isalpha()
    ):
        return False
    return is_in_header or _looks_random(value) or any(map(str.isdigit, value))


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
    is_placeholder = _NOT_A_SECRET.match(value) and not (
        group == "quoted" and _NOT_A_PLACEHOLDER.match(value)
    )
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
        is_secret = bool(_SECRET_NAME.search(name)) and _looks_random(value)
    elif not separator.strip() and not before.endswith(_DEFINES):
        # Only a space follows the name. `--password x` counts, but a sentence does not.
        is_option = name.startswith("--") and not value.startswith("-")
        is_secret = (is_option and has_secret_name and not value.isalpha()) or (
            (is_option or name.isupper()) and _looks_random(value)
        )
    elif _looks_random(value):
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
    return (start, end) if is_secret else None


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
        if is_shell or is_no_word or _BASE64_RUN.search(value):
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
    return value.lower().endswith(word) or not _looks_random(value)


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


def _looks_random(value: str) -> bool:
    """Return True if a value looks generated: long, with scattered digits or changes of case."""
    sample = value[:200]
    if len(sample) < 16 or " " in sample or not _BASE64_RUN.search(sample):
        return False
    runs = _CHARACTER_CLASS_RUN.findall(sample)
    return sum(map(str.isdigit, runs)) > 1 or len(runs) > 0.4 * len(sample)
