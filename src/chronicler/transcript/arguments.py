"""Filter a tool call's arguments, either as YAML-like `key: value` lines or one by one.

Redaction always works on the lines, because a secret is often recognised by the key before it.
"""

from collections.abc import Iterable, Mapping
from itertools import starmap

from chronicler.transcript.filters import Filters


def as_lines(arguments: Mapping[str, str]) -> str:
    """Format arguments as `key: value` lines. A value with several lines is indented."""
    return "\n".join(starmap(_format, arguments.items()))


def filtered(arguments: Mapping[str, str], filters: Filters) -> dict[str, str]:
    """Redact and truncate each argument on its own, so that none can get another's text.

    A value is hidden as a whole if a secret reaches into it from its name or from another argument.
    """
    shown_lines = set(filters.safe(as_lines(arguments)).split("\n"))
    pairs = []
    for key, value in arguments.items():
        name, text = filters.safe(key), filters.safe(_format(key, value))
        start = f"{name}: |\n  " if "\n" in value else f"{name}: "
        if not text.startswith(start) or not shown_lines.issuperset(text.split("\n")):
            text = "[redacted: argument]"
        elif "\n" in value:
            text = text.removeprefix(start).replace("\n  ", "\n")
        elif _is_quoted(key):
            text = text.removeprefix(start).removeprefix('"').removesuffix('"')
        else:
            text = text.removeprefix(start)
        pairs.append((name, filters.truncated(text)))
    return by_name(pairs)


def by_name(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the values by name. A name that is already taken gets a number, as in "key (2)"."""
    found: dict[str, str] = {}
    for name, value in pairs:
        unique = name
        number = 1
        while unique in found:
            number += 1
            unique = f"{name} ({number})"
        found[unique] = value
    return found


def _format(key: str, value: str) -> str:
    if "\n" in value:
        return f"{key}: |\n  " + value.rstrip("\n").replace("\n", "\n  ")
    return f'{key}: "{value}"' if _is_quoted(key) else f"{key}: {value}"


def _is_quoted(key: str) -> bool:
    """Return True for a password, which is quoted so that redaction does not take it for prose."""
    return key.lower().endswith(("password", "passphrase"))
