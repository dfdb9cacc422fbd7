"""Give projects short names that tell them apart."""

import re
from collections import Counter
from collections.abc import Collection

SHORT_HASH = 8
UNKNOWN = "-"
"""The name of the project of a conversation that has neither a folder nor a hash."""
_HASH = re.compile(r"[0-9a-f]{64}")
_START_OF_NAME = re.compile(r"(?<=[/\\])[^/\\]")


def is_hash(project: str) -> bool:
    return bool(_HASH.fullmatch(project))


def possible(project: str) -> list[str]:
    """Return all that a project may be called, from the shortest name to its whole path or hash."""
    if not project:
        return [UNKNOWN]
    if is_hash(project):
        return [project[:SHORT_HASH], project]
    starts = [match.start() for match in _START_OF_NAME.finditer(project)]
    return [*(project[start:] for start in reversed(starts)), project]


def distinct(projects: Collection[str]) -> dict[str, str]:
    """Return the shortest name for each project that no other of them could have."""
    choices = {project: possible(project) for project in projects}
    users = Counter(name for names in choices.values() for name in names)
    return {
        project: next((name for name in names if users[name] == 1), names[-1])
        for project, names in choices.items()
    }
