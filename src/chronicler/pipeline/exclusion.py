"""The projects that are never archived."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from chronicler import clients
from chronicler.archive.records import Raw


def is_excluded(raw: Raw, patterns: Iterable[str]) -> bool:
    """Whether a pattern covers a file's project, known by its path or only by a hash of that."""
    project = raw.project
    for given in patterns:
        for pattern in {given, os.path.realpath(given) if os.path.isabs(given) else given}:
            if clients.of(raw.entry).hash_project(pattern) == raw.project_hash:
                return True
            below = pattern.rstrip("/") + "/"
            if project and (
                f"{project}/".startswith(below) or fnmatchcase(f"{project}/", f"{below}*")
            ):
                return True
    return False
