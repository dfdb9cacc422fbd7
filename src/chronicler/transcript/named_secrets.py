"""Find secrets of no known shape by what they are called: `DB_PASSWORD=…`, `Bearer …`.

Code is full of such names, so a value counts only if it is a literal. After a name as common as
`key`, it must look random too.
"""

import ctypes
import re
from collections.abc import Iterator

_WORDS = ("pass", "secret", "token", "key")
_HEADERS = ("bearer", "authorization")
# Searching is what redaction costs. With case ignored and a few letters taken as alike, "key" also
# finds "token", "secret" finds "bearer", and "pass" finds "basic".
_FOLD = bytes(range(256)).lower().translate(bytes.maketrans(b"nbpict", b"ysssar"))
_KEY, _SECRET, _PASS = (word.translate(_FOLD) for word in (b"key", b"secret", b"pass"))
_strstr = ctypes.PyDLL(None).strstr  # twice as quick as `find` for such short words
_strstr.restype = ctypes.c_void_p

_QUOTE = r"""\\?["'`]"""
_NAME_BACKWARDS = re.compile(r"[\w-]{0,60}")
_ASSIGNMENT = re.compile(
    r"(?i:(?<=pass)(?:word|wd|phrase))?(?P<suffix>(?<=[A-Z])(?:\d|_(?!ID\b)[A-Z\d]{1,12}+))?"
    rf"(?P<separator>(?:{_QUOTE})?(?:\[?\]|\*\*)?[ \t]*+"
    r"(?::=|=>|\?=|=(?![=~])|(?<= )<-|(?<=[A-Z]):-"
    r"|(?:: [\w\[\]|&'. ]{1,30}|(?<= )string) =(?!=)"  # with a type
    r"|:(?![:?-])(?:\*\*(?= ))?"
    rf"|,?\n[-+ \t]*+(?:{_QUOTE})?value(?:{_QUOTE})?:"  # as Kubernetes lists variables
    r"""|(?<=[A-Z]["']),(?= ?["'])|(?<=\w)>(?=[^<>\n]*+</)|(?<=\w )(?=\S))[ \t]*+)"""
    rf"""(?:[bru@]?(?P<quote>"{{3}}|'{{3}}|{_QUOTE})(?P<quoted>[^\n]{{0,2000}}?)(?<!\\)(?P=quote)"""
    rf"""|(?:{_QUOTE})?(?P<bare>[^\s"'`<\\]++))"""
)
_CREDENTIALS = re.compile(
    rf"(?:(?<=[nN])(?:{_QUOTE})?\]?[ :=,]{{1,9}}(?:{_QUOTE})?(?i:basic|token|bearer|(?:api-?)?key)"
    r"|(?<=[rR])) ++((?:\d++\|)?[\w.~+/%-]{8,}+=*+)"
)
_SECRET_NAME = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|access|secret|private|auth|refresh|session|bot"
    r"|license|encryption|signing|master)[_-]?(?:key|token))$",
    re.IGNORECASE,
)
_PLAIN_KEY = re.compile(r"(?:STORAGE|CACHE|STATE|QUERY|SORT|PRIMARY|FOREIGN|PARTITION)_KEY$")
_NOT_A_SECRET = re.compile(
    r"\$[A-Za-z_{(]|\$\d$|[{<\[(]|%(?:\w++%|s$|\()|\.\.\.|…|[*x]{3,}+$|\\"
    r"|~/|\.{1,2}/|/[a-z]+/|https?:|[\w.-]++/[\w./-]*\.[a-z]{2,4}$|[\w-]++\.(?:pem|key)$"  # places
    r"|[~^]\d++\.\d|required\||(?:Uint8|Base64|Ed25519)[A-Z][a-z]"  # versions, rules and types
    r"|(?i:your[-_ ]|(?:true|false|none|null|nil|undefined|str|string|number|boolean|bytes|object"
    r"|unknown|required|optional)$)|[A-Z]++_[A-Z_]++$"
)
# In quotes, a value may begin like a variable or a placeholder and be neither.
_NOT_A_PLACEHOLDER = re.compile(r"\$[a-z]\w*+[!#%^*]|[{<\[(][^\s}>\])]++$")
_AFTER_STRING = re.compile(r"[ ),;\]}]|\+[A-Za-z_.]++\+?$|\.\w++\(")
_PARAMETER = re.compile(r"[@:][A-Za-z_]++$")
_DEFINES = ("ENV ", "#define ", "setenv ", "setx ")
_CODE = re.compile(r"[&*!]{0,2}[A-Za-z_]\w*+(?:[(\[]|::|->|[?!]?\.[A-Za-z_#][\w.#]*+(?:[(\[!?]|$))")
_END_IN_CODE = re.compile(r"[,;&)}\]]")
_CHARACTER_CLASS_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{12}")


def may_be_in(encoded: bytearray) -> bool:
    """For clean text, which has no NUL."""
    folded = bytes(encoded.translate(_FOLD))
    return bool(_strstr(folded, _KEY) or _strstr(folded, _SECRET) or _strstr(folded, _PASS))


def find(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each."""
    lowered = text.encode("ascii", "replace").lower().decode()  # keeps every position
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
                elif found["bare"] and len(found["bare"]) > 200:  # too long to read again
                    position = found.end()


def _is_credential(value: str, *, is_in_header: bool) -> bool:
    if _NOT_A_SECRET.match(value) or (
        value.endswith("_token") and value.replace("_", "").isalpha()
    ):
        return False
    return is_in_header or _looks_random(value) or any(map(str.isdigit, value))


def _secret_span(found: re.Match[str], word: str) -> tuple[int, int] | None:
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
    elif found["suffix"]:  # `SECRET_KEY_BASE`, but not `PASSWORD_LENGTH`
        is_secret = bool(_SECRET_NAME.search(name)) and _looks_random(value)
    elif not separator.strip() and not before.endswith(_DEFINES):  # `--password x`, but no sentence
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
    elif separator == ":-":  # a default in the shell
        is_secret = any(map(str.isdigit, value))
    else:
        is_secret = _is_unquoted_literal(name, word, separator, value, text[end : end + 1])
    return (start, end) if is_secret else None


def _assigns_nothing(before: str, assignment: str, value: str) -> bool:
    """Given the line up to the name, what follows up to the value, and the value."""
    quote = assignment[-1]
    is_even = quote in "\"'`" and (before + assignment).count(quote) % 2 == 0
    if is_even and _AFTER_STRING.match(value):
        return True  # the quote ends a string: input("Password: ")
    if assignment.endswith("=`") and " " in value:
        return True  # a command's output
    if before.endswith(('? "', "? '")):
        return " : " in assignment  # hidden ? "password" : "text"
    return quote == ":" and before.endswith("/") and before[-2:-1].isalnum()  # grep names a file


def _is_secret_name(name: str, value: str, *, is_shell: bool) -> bool:
    """Whether the name is that of a secret, even if the value does not look random."""
    if name.isupper() and name.endswith("_KEY") and not _PLAIN_KEY.search(name):
        is_no_word = len(value) > 7 and any(map(str.isdigit, value))
        if is_shell or is_no_word or _BASE64_RUN.search(value):
            return True
    if _SECRET_NAME.search(name):
        return True
    is_count = value.isdigit() and len(value) < 6 and not is_shell
    return name.endswith("_PASS") or (name.endswith("TOKEN") and not is_count)


def _is_label(name: str, word: str, value: str) -> bool:
    """Whether a string speaks of the secret: a message, a route, or the name of a field."""
    lowered = value.lower()
    if word not in lowered:
        return False
    if not name.isupper():
        return value.count(" ") > 1 or value.replace(" ", "").replace("_", "").isalpha()
    last = "".join(filter(str.isalnum, lowered.rpartition("/")[2]))
    is_own_name = "_" in name and last == name.lower().replace("_", "")
    return is_own_name or (" " in value and value.endswith((".", "?")))


def _is_expression(value: str, word: str, *, is_shell: bool) -> bool:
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
    """As a config file has it, and not a variable, a type or the next word of a sentence."""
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
    sample = value[:200]
    if len(sample) < 16 or " " in sample or not _BASE64_RUN.search(sample):
        return False
    runs = _CHARACTER_CLASS_RUN.findall(sample)
    return sum(map(str.isdigit, runs)) > 1 or len(runs) > 0.4 * len(sample)
