"""Apply the setting `joined_projects`, in which the user says that folders are one project.

A join is applied whenever a question is answered. The archive stores nothing about it, so removing
it from the config file undoes it.
"""

from collections.abc import Sequence

from chronicler.archive.records import Place
from chronicler.projects import comparable, is_within, names, project_hash, repositories
from chronicler.settings import Join
from chronicler.settings.config import is_hash_or_its_start


class Joins:
    """The joins of one config file. If several apply to a folder, the first one counts."""

    def __init__(self, joins: Sequence[Join]) -> None:
        self._joins = joins

    def project_of(self, place: Place, own: str) -> str:
        """Return the project of a place, which without any join would be `own`."""
        paths = {own, place.folder, place.real} - {""}
        direct = [join for join in self._joins if any(_names(join, path) for path in paths)]
        if not direct:
            enclosing = [join for join in self._joins if _has_subfolder(join, place)]
            direct = sorted(enclosing, key=lambda join: len(join.folder), reverse=True)
        return self._end_of_chain(direct[0].project) if direct else own

    def projects_around(self, place: Place) -> set[str]:
        """Return each project to which a place, or a folder above it, is joined, however remotely.

        To exclude one of these is to exclude the place.
        """
        found: set[str] = set()
        paths = {place.folder, place.real, place.root, place.hash} - {""}
        while paths:
            path = paths.pop()
            joined = {
                each.project for each in self._joins if _names(each, path) or _encloses(each, path)
            }
            paths |= joined - found
            found |= joined
        return found

    def _end_of_chain(self, project: str) -> str:
        """Follow the joins from a project. Of a cycle, the first project in the file is the end."""
        followed: list[Join] = []
        while True:
            join = next((each for each in self._joins if _names(each, project)), None)
            if join is None:
                return project
            if join in followed:
                cycle = followed[followed.index(join) :]
                return min(cycle, key=self._joins.index).project
            followed.append(join)
            project = join.project


def _names(join: Join, project: str) -> bool:
    """Return True if a join's folder is this project. Each may be a path or the hash of one."""
    is_hash = names.is_hash(project)
    if is_hash_or_its_start(join.folder):
        return (project if is_hash else project_hash(project)).startswith(join.folder)
    if is_hash:
        return project == project_hash(join.folder)
    return comparable(project) == comparable(join.folder)


def _has_subfolder(join: Join, place: Place) -> bool:
    """Return True if a place is below a join's folder, with no repository of its own there."""
    if place.checkout and not is_within(join.folder, place.checkout):
        return False
    return _encloses(join, place.real or place.folder)


def _encloses(join: Join, path: str) -> bool:
    """Return True if a path is below a join's folder, unless that holds other projects too."""
    if not is_within(path, join.folder):
        return False
    return not repositories.is_usual_home(join.folder) and not is_within(join.project, join.folder)
