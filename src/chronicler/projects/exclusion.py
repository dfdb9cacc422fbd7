"""Match projects against the `exclude_projects` setting, ignoring case where the disk does."""

import os
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase

from chronicler.archive.records import RawRecord
from chronicler.projects import project_hash


def is_excluded(raw: RawRecord, patterns: Collection[str]) -> bool:
    """Return True if a pattern covers a file's project, which may be known only by its hash."""
    paths = _resolved(patterns)
    if raw.project_hash and not raw.project:
        paths |= set(map(_as_stored, paths))
    return raw.project_hash in map(project_hash, paths) or covers(patterns, raw.project)


def covers(patterns: Collection[str], project: str) -> bool:
    """Return True if a pattern matches the project's path or the path of a folder above it."""
    return bool(project) and any(
        _matches(pattern, project) or _matches_in_another_case(pattern, project)
        for pattern in _resolved(patterns)
    )


def _resolved(patterns: Collection[str]) -> set[str]:
    return {*patterns, *(os.path.realpath(given) for given in patterns if os.path.isabs(given))}


def _matches(pattern: str, project: str) -> bool:
    folder = pattern.rstrip("/") + "/"
    path = f"{project}/"
    return path.startswith(folder) or fnmatchcase(path, f"{folder}*")


def _matches_in_another_case(pattern: str, project: str) -> bool:
    """Return True if only case keeps a pattern from matching, and the file system ignores it.

    A path may cross several file systems, so the folder of each name that differs is asked. If a
    wildcard hides which name that is, the folder that holds the project is asked.
    """
    if not _matches(pattern.casefold(), project.casefold()):
        return False
    names = project.split("/")
    folders = [
        "/".join(names[:depth]) or "/"
        for depth, (given, name) in enumerate(zip(pattern.split("/"), names, strict=False))
        if given != name and given.casefold() == name.casefold()
    ]
    return all(map(_ignores_case, folders or [os.path.dirname(project)]))


def _ignores_case(folder: str) -> bool:
    """Return True if a folder finds its entries under a spelling that it does not list.

    The folder above answers for one that has gone, cannot be read or has no name to try.
    """
    with suppress(OSError, ValueError):
        names = set(os.listdir(folder))
        others = {name.swapcase() for name in names if name.isascii()} - names
        if others:
            return any(os.path.lexists(os.path.join(folder, name)) for name in others)
    above = os.path.dirname(folder)
    return above != folder and _ignores_case(above)


def _as_stored(path: str) -> str:
    """Return a path with each name that exists in the case in which the file system stores it."""
    folder, name = os.path.split(path)
    if not name:
        return path
    folder = _as_stored(folder)
    if all(os.path.lexists(os.path.join(folder, each)) for each in (name, name.swapcase())):
        with suppress(OSError):
            names = os.listdir(folder)
            if name not in names:
                name = next((each for each in names if each.casefold() == name.casefold()), name)
    return os.path.join(folder, name)
