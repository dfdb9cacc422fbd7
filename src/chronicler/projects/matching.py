"""Decides whether two files came from one folder, which a client records as a path or its hash.

That tells apart conversations with one name or session ID. It is part of the stored tombstones, so
its answers must not change, and repositories have no part in it.
"""

from typing import Protocol

from chronicler.projects import project_hash


class InProject(Protocol):
    """A raw file's record or a conversation's summary. A field is "" if it is not known."""

    @property
    def project(self) -> str: ...

    @property
    def project_hash(self) -> str: ...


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
