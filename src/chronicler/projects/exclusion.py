"""Match places against the `exclude_projects` setting, ignoring case where the disk does."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from chronicler.archive.records import Place
from chronicler.projects import comparable, is_local, mounts, project_hash, repositories
from chronicler.projects.joins import Joins
from chronicler.settings import Settings
from chronicler.settings.config import is_windows_path


class Exclusions:
    """The excluded projects. It remembers what the disk has said, so keep one for one job only."""

    def __init__(self, settings: Settings) -> None:
        self._given = settings.exclude_projects
        self._joins = Joins(settings.joined_projects)
        self._answers: dict[Place, bool] = {}

    def __bool__(self) -> bool:
        return bool(self._given)

    def covers(self, place: Place) -> bool:
        """Return True if a pattern matches a place's folder, its root or a folder above either."""
        if not self:
            return False
        if place not in self._answers:
            self._answers[place] = self._covers(place)
        return self._answers[place]

    def names_hash(self, hashed: str) -> bool:
        """Return True if a hash is that of a path in the setting."""
        return hashed in self._hashes

    @cached_property
    def working_trees(self) -> list[Place]:
        """The working trees that are at an excluded folder, or directly below one."""
        return [place for pattern in self._given for place in repositories.matching(pattern)]

    def _covers(self, place: Place) -> bool:
        if place.hash and self.names_hash(place.hash):
            return True
        paths = {place.folder, place.real, place.root} - {""}
        paths |= self._joins.projects_around(place)
        if any(map(self._covers_path, paths)):
            return True
        return self._may_own_worktree(place) or self._owns_git_dir(place)

    def _owns_git_dir(self, place: Place) -> bool:
        """Return True if a worktree's root is the separate git directory of an excluded one."""
        if place.root in ("", place.checkout):
            return False
        if repositories.place_of(place.root).checkout == place.root:
            return False
        return any(place.root == each.git_dir for each in self.working_trees)

    def _covers_path(self, path: str) -> bool:
        return any(
            _matches(pattern, path) or _matches_in_another_case(pattern, path)
            for pattern in self._patterns
        )

    def _may_own_worktree(self, place: Place) -> bool:
        """Return True if only a project's name is known, and an excluded folder has that name."""
        name = repositories.name_in_worktrees(place.root)
        if not name:
            return False
        for pattern in self._patterns:
            last = os.path.basename(pattern.rstrip("/"))
            if last.strip("*") and fnmatchcase(name, last):
                return True
            folder = pattern.rstrip("/").removesuffix("/*")
            inside = f"{folder}/{name}"
            if repositories.place_of(inside).root == inside and self._covers_path(inside):
                return True
        return False

    @cached_property
    def _patterns(self) -> set[str]:
        return {*self._given, *map(mounts.real_path, self._given)}

    @cached_property
    def _hashes(self) -> set[str]:
        paths = set(self._patterns)
        for pattern in filter(is_local, self._patterns):
            with suppress(mounts.Hung):
                paths.add(mounts.ask(_as_stored, pattern))
        return set(map(project_hash, paths))


def _matches(pattern: str, project: str) -> bool:
    if is_windows_path(project):
        pattern = pattern.lower().replace("\\", "/")
    folder = pattern.rstrip("/") + "/"
    path = f"{comparable(project)}/"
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
    try:
        return all(
            mounts.ask(_ignores_case, each) for each in folders or [os.path.dirname(project)]
        )
    except mounts.Hung:
        return True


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
