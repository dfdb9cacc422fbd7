"""Say which settings apply to a running process as soon as the config file gains them.

Only additions apply by themselves. So a file that is half-saved, emptied, deleted or broken can
never let anything into the archive. Every other change waits for a reload.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from chronicler.settings import Settings


def _all_items(in_force: tuple[object, ...], in_file: tuple[object, ...]) -> tuple[object, ...]:
    """Return the items of both lists.

    The file's order is kept, so that a command which reads the file gets equal settings.
    """
    return (*in_file, *(item for item in in_force if item not in in_file))


def _on_if_either(in_force: bool, in_file: bool) -> bool:
    return in_force or in_file


APPLY_BY_THEMSELVES: dict[str, Callable[[Any, Any], Any]] = {
    "exclude_projects": _all_items,
    "redact": _on_if_either,
    "redact_patterns": _all_items,
}
"""The settings that need no reload. Each function joins the value in force with the file's."""


def with_additions(in_force: Settings, in_file: Settings) -> Settings:
    """Return the settings in force, with all that the config file adds to them."""
    joined = {
        key: join(getattr(in_force, key), getattr(in_file, key))
        for key, join in APPLY_BY_THEMSELVES.items()
    }
    return replace(in_force, **joined)


def differing_keys(first: Settings, second: Settings) -> list[str]:
    return [key for key in first.__struct_fields__ if getattr(first, key) != getattr(second, key)]
