"""The projects that are never archived."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase

from chronicler import clients
from chronicler.archive.records import RawRecord


def is_excluded(raw: RawRecord, patterns: Collection[str]) -> bool:
    """Whether a pattern covers a file's project, known by its path or only by a hash of that."""
    hash_project = clients.of(raw.entry).hash_project
    is_by_hash = any(hash_project(pattern) == raw.project_hash for pattern in _resolved(patterns))
    return is_by_hash or covers(patterns, raw.project)


def covers(patterns: Collection[str], project: str) -> bool:
    folders = (pattern.rstrip("/") + "/" for pattern in _resolved(patterns))
    path = f"{project}/"
    return bool(project) and any(path.startswith(f) or fnmatchcase(path, f"{f}*") for f in folders)


def _resolved(patterns: Collection[str]) -> set[str]:
    return {*patterns, *(os.path.realpath(given) for given in patterns if os.path.isabs(given))}
