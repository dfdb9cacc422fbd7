"""Match projects against the `exclude_projects` setting."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase

from chronicler.archive.records import RawRecord
from chronicler.clients.base import project_hash


def is_excluded(raw: RawRecord, patterns: Collection[str]) -> bool:
    """Return True if a pattern covers a file's project, which may be known only by its hash."""
    is_by_hash = any(project_hash(pattern) == raw.project_hash for pattern in _resolved(patterns))
    return is_by_hash or covers(patterns, raw.project)


def covers(patterns: Collection[str], project: str) -> bool:
    """Return True if a pattern matches the project's path or the path of a folder above it."""
    folders = (pattern.rstrip("/") + "/" for pattern in _resolved(patterns))
    path = f"{project}/"
    return bool(project) and any(path.startswith(f) or fnmatchcase(path, f"{f}*") for f in folders)


def _resolved(patterns: Collection[str]) -> set[str]:
    return {*patterns, *(os.path.realpath(given) for given in patterns if os.path.isabs(given))}
