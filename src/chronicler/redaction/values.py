"""Judge a value by its looks: whether it is harmless, such as a placeholder, or looks random."""

import re

from chronicler.redaction.spans import MARKER_START

_NOT_A_SECRET = re.compile(
    r"\$[A-Za-z_{(]|\$\d$|[{<\[(]|%(?:\w++%|s$|\()|\.\.\.|…|[*x]{3,}+$|\\"
    # These alternatives match paths, URLs and the names of key files.
    r"|~/|\.{1,2}/|/[a-z]+/|https?:|[\w.-]++/[\w./-]*\.[a-z]{2,4}$|[\w-]++\.(?:pem|key)$"
    r"|[A-Za-z]:[\\/]|/(?:Users|Volumes|Library)/"
    # These alternatives match version ranges, validation rules and type names.
    r"|[~^]\d++\.\d|required\||(?:Uint8|Base64|Ed25519)[A-Z][a-z]"
    r"|(?i:your[-_ ]|(?:true|false|none|null|nil|undefined|str|string|number|boolean|bytes|object"
    r"|unknown|required|optional)$)|[A-Z]++_[A-Z_]++$"
)
"""This pattern matches a value that is a variable, a placeholder or otherwise not a secret."""
# This pattern matches a quoted value that begins like a variable or a placeholder, but is neither.
_NOT_A_PLACEHOLDER = re.compile(r"\$[a-z]\w*+[!#%^*]|[{<\[(][^\s}>\])]++$")
_ALGORITHM = (
    r"(?:(?:open)?ssh|rsa|ds[as]|ec(?:dsa|dhe?)?|eddsa|(?:ed|x|curve)(?:25519|448)|aes|3des|hmac"
    r"|ml-(?:kem|dsa)|sha|md5|scram|x?chacha20|[bs]crypt|argon2(?:id|i|d)?|pbkdf2|pkcs#?(?:1|8|12)|x\.?509"
    r"|(?:[hrep]s|(?:nist|sec)?p-?|prime)(?:256|384|512|521)(?:[krv]1)?)"
)
_SIZE = "(?:[123]|128|192|224|256|384|512|521|768|1024|2048|3072|4096)"
_MODE = r"(?:gcm|cbc|ctr|oaep|pss|poly1305|sk|bit|cert-v01|openssh\.com)"
_ALGORITHM_NAME = re.compile(
    rf"(?i:(?:sk-)?{_ALGORITHM}{_SIZE}?"
    rf"(?:[-_/@, ](?:{_ALGORITHM}{_SIZE}?|{_SIZE}|{_MODE})){{0,12}})"
    r"(?:[.,;:)*]*+$| AAAA)"
)
"""This pattern matches the name of an algorithm or a key type, or a public SSH key."""
_KEY_FILE = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519)[\w.-]*+$|id=[\w.-]++(?:,(?:src|source|env)=|$)"
    r"|[\w.-]+\.(?:pem|key|pub|sec|gpg|asc|p8|p12|pfx|ppk|jks|der|crt|json|txt)$"
)
"""This pattern matches the name of a file that holds a key, or Docker's reference to one."""
_PATH_SEPARATOR = re.compile(r"[/\\._ -]")
_WORDS_AND_NUMBER = re.compile(r"(?:[a-z]*+(?:[A-Z][a-z]{2,}+)*|[A-Z]++)\d*+")
_VARIABLE = re.compile(r"""\\?\$(?:env:)?\w++[.,]?(?:\\n\$\w++)?""")
_PLACEHOLDER = re.compile(
    # These alternatives match a substitution, a template's field and a masked value.
    r".*(?:\$[{(]|\{\{).*|[$#]?\{[\w.\[\]'\"]*+\}|<.*>|\[[\w :.-]++\]|%\w++%|%[sv]|%\(\w++\)s"
    r"|[*xX•.…?_-]++|[A-Z]++_[A-Z_]++|(?:~|\.\.?)/.*"
    # This alternative matches the code between two strings, as in "-p " + password + " host".
    r"| ?\+.*\+ ?| [.,%] .*"
    # These alternatives match the words that documentation puts in place of a password.
    r"|(?i:your[-_ ]?[a-z_ -]*+|pass(?:word|wd|phrase)?|pwd?|token|true|false|none|null)"
    # This alternative matches the next word of a sentence about an option.
    r"|option|flag|switch|argument|parameter|and|or|is|are|to|for|with|in|on|the|as|if|when|will"
)
CHARACTER_CLASS_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{12}")


def is_harmless(value: str, *, is_literal: bool = False) -> bool:
    """Return True if a value is a variable, a placeholder, a path or the name of an algorithm.

    With `is_literal`, a value that only begins like a variable or a placeholder is not harmless.
    """
    if _NOT_A_SECRET.match(value):
        return not (is_literal and _NOT_A_PLACEHOLDER.match(value))
    is_absolute_path = value.startswith("/") and is_path(value[1:])
    return is_absolute_path or bool(_ALGORITHM_NAME.match(value))


def is_placeholder(value: str, *, is_literal: bool = False) -> bool:
    """Return True if a value that stands where only a secret can stand is not one after all.

    This is stricter than `is_harmless`, since a password may look like code. `is_literal` says
    that the value is in single quotes, where `$ecret1` is no variable.
    """
    if not value or value.startswith(MARKER_START.rstrip()) or _PLACEHOLDER.fullmatch(value):
        return True
    if _VARIABLE.fullmatch(value):
        is_like_a_password = any(map(str.isdigit, value)) and any(map(str.islower, value))
        return not (is_literal and is_like_a_password)
    return value.startswith("/") and is_path(value[1:])


def is_path(value: str) -> bool:
    """Return True if a value has a slash and consists of words, which a base64 key does not."""
    has_slash = "/" in value or "\\" in value
    return has_slash and all(map(_WORDS_AND_NUMBER.fullmatch, _PATH_SEPARATOR.split(value)))


def is_key_file(value: str) -> bool:
    """Return True if a value is a usual name for a file that holds a key."""
    return len(value) < 100 and bool(_KEY_FILE.match(value))


def looks_random(value: str) -> bool:
    """Return True if a value looks generated: long, with scattered digits or changes of case."""
    sample = value[:200]
    if len(sample) < 16 or " " in sample or not BASE64_RUN.search(sample):
        return False
    runs = CHARACTER_CLASS_RUN.findall(sample)
    return sum(map(str.isdigit, runs)) > 1 or len(runs) > 0.4 * len(sample)
