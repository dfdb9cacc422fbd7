"""Recognise a setting that is named like a secret, but whose value is only the name of something.

`named` asks only about values that do not look random, so a real key is redacted under any name.
"""

import re

_NAME = r"[a-z][a-z0-9]*+(?:[-./][a-z0-9]++)*"
"""This pattern matches a name as Kubernetes allows it."""
_IDENTIFIER = r"[\w.:/ +{}$#-]++"
_CREDENTIAL_WORDS = (
    "api|app|access|secret|private|auth|pass|admin|master|root|client|server|session|shared|crypt"
    "|sign|licen|product|serial|activation|unlock|recovery|wifi|wlan|wpa|wep|network|vpn|db|ssh"
)
"""After a name with one of these words, even a value such as `HOME-2024` may be a secret."""

# Each row has a pattern for the end of the setting's name, in snake case, and one for its value.
_PLAIN = [
    # The key of a ticket, a record, a message, a translation or a keyboard
    (
        r"(?:issue|ticket|epic|story|task|bug|parent|project|space|board|plan|component|cache"
        r"|storage|state|query|sort|primary|foreign|partition|range|row|shard|unique|index|lookup"
        r"|group|object|blob|file|routing|binding|idempotency|dedup|lock|queue|config|setting"
        r"|settings|preference|flag|feature|tag|label|annotation|metadata|field|column|context"
        r"|translation|i18n|locale|message|theme|registry|hot|shortcut|leader|prefix|modifier)_key",
        _IDENTIFIER,
    ),
    (r"(?:jira|linear|youtrack)(?:_[a-z]+)?(?<!_api)(?<!_secret)_key", r"[A-Z]{2,10}(?:-\d{1,6})?"),
    (rf"^(?!.*(?:{_CREDENTIAL_WORDS}))\w+_key", r"[A-Z]{2,10}-\d{1,6}"),
    (r"s3_key", r"[\w./-]+\.[a-z0-9]{2,7}"),
    # The name of a Kubernetes secret, or of an entry in one
    (r"(?:pull|tls|ssl|cert|certificate|ca|ingress|registry|k8s|kubernetes)_secret", _NAME),
    (r"(?:credentials?|password)_secret", r"[a-z]++(?:-[a-z]++)+"),
    (r"existing(?:_[a-z]+){0,3}_(?:secret|key)", _NAME),
    (r"secret_key", r"(?:[a-z]++-)*(?:password|username|token)"),
    # A special token of a language model
    (r"(?:pad|bos|eos|unk|sep|cls|mask|stop)_token", r".++"),
    # A switch
    (r"(?:allow|use|require|enable|disable|skip|random|show|hide)_\w+", r"(?i:yes|no|on|off)"),
]
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|-+")
_CLOUD_STORAGE = re.compile(r"azure|account|gcs|cloud")
"""This pattern matches a word that makes a storage key a credential."""


def is_plain(name: str, value: str) -> bool:
    """Return True if the value of this setting names something, and is no secret itself."""
    snake_case = _WORD_BOUNDARY.sub("_", name).lower()
    if snake_case.endswith("storage_key") and _CLOUD_STORAGE.search(snake_case):
        return False
    return any(
        re.search(rf"(?:^|_){name_pattern}$", snake_case) and re.fullmatch(value_pattern, value)
        for name_pattern, value_pattern in _PLAIN
    )
