"""Say which settings apply to a running process as soon as the config file gains them.

Only additions apply by themselves. So a file that is half-saved, emptied, deleted or broken can
never let anything into the archive. Every other change waits for a reload.

An editor may also save a pattern that is half typed. So a new pattern is provisional at first, and
changes only what can be rebuilt.
"""

from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import asdict, replace

from chronicler.settings import Settings


class _WithProvisionalPatterns(Settings, frozen=True, kw_only=True):
    provisional_patterns: frozenset[str]


def _all_items(in_force: tuple[object, ...], in_file: tuple[object, ...]) -> tuple[object, ...]:
    """Return the items of both lists.

    The file's order is kept, so that a command which reads the file gets equal settings.
    """
    return (*in_file, *(item for item in in_force if item not in in_file))


def _on_if_either(in_force: bool, in_file: bool) -> bool:
    return in_force or in_file


APPLY_BY_THEMSELVES: dict[str, Callable[[Any, Any], Any]] = {
    "exclude_projects": _all_items,
    "joined_projects": _all_items,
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


def with_provisional(settings: Settings, patterns: Collection[str]) -> Settings:
    """Return the settings, with some of their `redact_patterns` marked as provisional."""
    if not patterns:
        return settings
    return _WithProvisionalPatterns(**asdict(settings), provisional_patterns=frozenset(patterns))


def confirmed_patterns(settings: Settings) -> tuple[str, ...]:
    """Return the patterns that may change a text of which there is no other copy."""
    if not isinstance(settings, _WithProvisionalPatterns):
        return settings.redact_patterns
    provisional = settings.provisional_patterns
    return tuple(pattern for pattern in settings.redact_patterns if pattern not in provisional)


def differing_keys(first: Settings, second: Settings) -> list[str]:
    keys = Settings.__struct_fields__
    return [key for key in keys if getattr(first, key) != getattr(second, key)]
