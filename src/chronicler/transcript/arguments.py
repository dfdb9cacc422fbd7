"""Convert a tool call's arguments to YAML-like `key: value` lines, and back.

The filters work on the lines, because a secret is often recognised by the key before it. The
structured forms of a transcript therefore get their arguments by splitting the filtered lines.
"""

from collections.abc import Collection, Mapping
from itertools import starmap


def as_lines(arguments: Mapping[str, str]) -> str:
    """Format arguments as `key: value` lines. A value with several lines is indented."""
    return "\n".join(starmap(_format, arguments.items()))


def parse(text: str, keys: Collection[str]) -> dict[str, str]:
    """Split the filtered result of `as_lines` into arguments. `keys` are their original names.

    If a filter has removed or changed a key, what is left of that argument joins the argument
    before it. If there is none before it, it gets the key "".
    """
    found: dict[str, list[str]] = {}
    key = ""
    for line in text.split("\n") if text else ():
        name, colon, value = line.partition(": ")
        if colon and name in keys and name not in found:
            key, line = name, value
        found.setdefault(key, []).append(line)
    return {key: _value(key, lines) for key, lines in found.items()}


def _format(key: str, value: str) -> str:
    if "\n" in value:
        return f"{key}: |\n  " + value.rstrip("\n").replace("\n", "\n  ")
    return f'{key}: "{value}"' if _is_quoted(key) else f"{key}: {value}"


def _value(key: str, lines: list[str]) -> str:
    """Return an argument's value without the indentation or the quotes that `_format` added."""
    if lines[0] == "|" and lines[1:]:
        return "\n".join(line.removeprefix("  ") for line in lines[1:])
    value = "\n".join(lines)
    return value.removeprefix('"').removesuffix('"') if _is_quoted(key) else value


def _is_quoted(key: str) -> bool:
    """Return True for a password, which is quoted so that redaction does not take it for prose."""
    return key.lower().endswith(("password", "passphrase"))
