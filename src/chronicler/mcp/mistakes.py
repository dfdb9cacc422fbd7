"""Explains what is wrong with the arguments of a tool call, using the tool's JSON schema."""

from collections.abc import Collection, Mapping
from typing import Any

from chronicler.errors import UsageError

_ADDED_BY_CLIENTS = {"wait_for_previous"}
"""Gemini CLI offers the model this argument for every tool, to control the order of calls."""
_TYPES = {"string": "a string", "integer": "a whole number, 0 or more", "boolean": "true or false"}


def unknown(tool: str, given: Collection[str], schema: Mapping[str, Any]) -> UsageError | None:
    """Return the error for the first argument that the tool does not have, if there is one."""
    for name in given:
        if name not in schema["properties"] and name not in _ADDED_BY_CLIENTS:
            known = ", ".join(f"`{each}`" for each in schema["properties"])
            return UsageError(
                f"the tool `{tool}` has no argument `{name}`", f"Its arguments are {known}."
            )
    return None


def invalid(name: str, given: Collection[str], schema: Mapping[str, Any]) -> UsageError:
    """Return the error for an argument that is missing or has a wrong value."""
    wanted = schema["properties"][name]
    fault = f"must be {_TYPES[wanted['type']]}" if name in given else "is missing"
    return UsageError(f"the argument `{name}` {fault}", wanted["description"])
