"""Decides whether two projects are the same, and what a project is called.

A client records a project as a folder's path, as the hash of that path, or as both. Two questions
are asked of those:

- Which project does a user see? That decides `--project`, `stats --by project` and the label.
- Did two files come from one folder? That tells apart conversations with one name or session ID,
  and is part of the stored tombstones, so its answers must not change.
"""

import os
from collections.abc import Collection
from typing import Protocol

from chronicler.projects import project_hash

_SHORT_HASH = 8

GROUP_SQL = f"coalesce(nullif(project, ''), substr(project_hash, 1, {_SHORT_HASH}))"
"""An expression on the index's conversations that has one value for each project."""
HAS_KEY_SQL = f"""? IN (
    coalesce(nullif(project, ''), project_hash),
    substr(project_hash, 1, {_SHORT_HASH}),
    project_label
)"""
"""A condition on the index's conversations, whose parameter is one of the `search_keys`."""


class InProject(Protocol):
    """A raw file's record or a conversation's summary. A field is "" if it is not known."""

    @property
    def project(self) -> str: ...

    @property
    def project_hash(self) -> str: ...


def label(item: InProject) -> str:
    """Return the short name of a project, as `list` prints it."""
    if item.project:
        return os.path.basename(item.project) or item.project
    return item.project_hash[:_SHORT_HASH] or "-"


def search_keys(given: str, paths: Collection[str]) -> tuple[str, ...]:
    """Return each value by which the index may know the project that a user has named.

    `given` is what the user typed, which may be a label. `paths` are the folders that it may mean.
    """
    return tuple({given, *paths, *map(project_hash, paths)})


def is_same_folder(first: InProject, second: InProject) -> bool:
    """Return True if the paths or the hashes show that both are from one folder."""
    return any(_comparisons(first, second))


def is_other_folder(first: InProject, second: InProject) -> bool:
    """Return True if all that is known of both shows that they are from different folders."""
    comparisons = _comparisons(first, second)
    return bool(comparisons) and not any(comparisons)


def _comparisons(first: InProject, second: InProject) -> list[bool]:
    """Return whether the paths are equal and whether the hashes are, where both sides have one."""
    pairs = [(first.project, second.project), (first.project_hash, second.project_hash)]
    return [one == other for one, other in pairs if one and other]


def folder_keys(item: InProject, client_folder: str) -> set[str]:
    """Return all that identifies a file's project folder. Files from one folder share a key.

    `client_folder` is where the client keeps that project's files, or "". Tombstones hold the keys.
    """
    keys = {item.project_hash, client_folder}
    if item.project:
        keys.add(project_hash(item.project))
    return keys - {""}
