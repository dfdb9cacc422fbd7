"""Group the places of an archive's conversations into projects, and select among them.

A project is given by the path of its root, by a hash if no path is known, or by "" if nothing is.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import PurePath

from chronicler import codec
from chronicler.archive.records import Place
from chronicler.errors import UsageError
from chronicler.files import short_hash
from chronicler.projects import (
    comparable,
    is_local,
    is_within,
    mounts,
    names,
    project_hash,
    repositories,
)
from chronicler.projects.joins import Joins
from chronicler.settings import Join
from chronicler.settings.config import is_windows_path, project_path
from chronicler.text import printable


def key_of(places: Sequence[Place]) -> int:
    """Return the number that the index stores for a conversation that ran in these places."""
    return int(short_hash(codec.dumps(places).hex(), 15), 16)


def spellings(given: str) -> set[str]:
    """Return the absolute path that a user means, both as given and with its links resolved."""
    if "\0" in given:
        raise UsageError(
            "a path cannot contain a NUL character", "Remove that character from the path."
        )
    return {project_path(given), mounts.real_path(project_path(given))}


def is_written_as_path(given: str) -> bool:
    """Return True if what a user has typed can only be a path."""
    return given.startswith(("/", "~", "./", "../")) or is_windows_path(given)


class Catalog:
    """The projects of one archive at one moment."""

    def __init__(self, places: Mapping[int, Sequence[Place]], joins: Sequence[Join] = ()) -> None:
        """`places` has the places of the conversations, by their `key_of`."""
        self._by_key = places
        self._joins = Joins(joins)
        self._places = {place for own in places.values() for place in own}
        self._main_checkouts = {each.root for each in self._places if each.root == each.checkout}
        self._by_git_dir = {each.git_dir: each.root for each in self._places if each.git_dir}
        self._projects: dict[Place, str] = {}

    def with_joins(self, joins: Sequence[Join]) -> "Catalog":
        """Return the catalog that the archive would have with other joins."""
        return Catalog(self._by_key, joins)

    def project_of(self, place: Place) -> str:
        """Return the project that a place belongs to."""
        if place not in self._projects:
            self._projects[place] = self._joins.project_of(place, self._repository_of(place))
        return self._projects[place]

    def latest_project(self, key: int) -> str:
        """Return the project in which the conversations with this key ran last."""
        return self.project_of(self._by_key[key][-1])

    def name_of(self, project: str) -> str:
        """Return the name that `list` prints for a project. No other project has it."""
        return self._names.get(project) or names.possible(project)[0]

    def printed_as(self, name: str) -> set[str]:
        """Return the project for which `list` prints this name, if there is one."""
        return {each for each, own in self._names.items() if name in _forms(own)}

    def find(self, given: str) -> set[str]:
        """Return the projects that a user means by a name, a hash or the path of any folder.

        A name that several projects could have raises UsageError.
        """
        if self._is_path(given):
            return self._at(given)
        return self.printed_as(given) or self._called(given)

    def keys_where(self, test: Callable[[Place], bool]) -> set[int]:
        """Return the keys of the conversations that ran in a place which passes a test."""
        passing = set(filter(test, self._places))
        return {key for key, places in self._by_key.items() if not passing.isdisjoint(places)}

    def keys(self) -> set[int]:
        return set(self._by_key)

    def keys_in_project(self, given: str) -> set[int]:
        """Return the keys of the conversations in the projects that `find` gives.

        A folder's own conversations are included even if it has changed repository since they ran.
        """
        projects = self.find(given)
        keys = self.keys_where(lambda place: self.project_of(place) in projects)
        if not self._is_path(given):
            return keys
        own = self._recorded_at(spellings(given))
        checkout = repositories.place_of(project_path(given)).checkout

        def is_not_linked_yet(place: Place) -> bool:
            return not place.checkout and is_within(self.project_of(place), checkout)

        return keys | self.keys_where(lambda place: place in own or is_not_linked_yet(place))

    def keys_under(self, given: str) -> set[int]:
        """Return the keys of the conversations whose folder or root is in or below a folder."""
        folders = spellings(given)
        hashes = set(map(project_hash, folders))
        real_path = cache(mounts.real_path)

        def is_under(place: Place) -> bool:
            project = self.project_of(place)
            paths = [place.folder, place.real, place.root, project]
            # A folder that has been moved since may have left a symbolic link behind.
            paths += [real_path(place.real or place.folder), real_path(project)]
            is_inside = any(is_within(path, folder) for path in paths for folder in folders)
            return is_inside or place.hash in hashes

        return self.keys_where(is_under)

    def same_files(self, given: str) -> set[str]:
        """Return the paths that a file or folder has in all working trees of its repository."""
        paths = spellings(given)
        real = mounts.real_path(project_path(given))
        for own in self._checkouts_with(real):
            relative = real.removeprefix(own.checkout)
            project = self.project_of(own)
            others = [place for place in self._places if self.project_of(place) == project]
            tops = {project, *(place.checkout for place in others if place.checkout)}
            paths |= {top + relative for top in tops}
        # A client that was started through a symbolic link has that link in its paths.
        for place in (each for each in self._places if each.real):
            inside = [path for path in paths if is_within(path, place.real)]
            paths |= {place.folder + path.removeprefix(place.real) for path in inside}
            if any(is_within(place.real, path) for path in paths):
                paths.add(place.folder)
        return paths

    @cached_property
    def _names(self) -> dict[str, str]:
        return names.distinct({self.project_of(place) for place in self._places})

    def _repository_of(self, place: Place) -> str:
        """Return a place's own project, unless other conversations show its repository."""
        if repositories.name_in_worktrees(place.root):
            return repositories.owner_of_worktrees(place.root, self._places)
        if place.checkout or not is_local(place.folder):
            return self._by_git_dir.get(place.root, place.project)
        # The folder may have become part of a repository since it was looked up.
        folder = PurePath(place.project)
        above = map(str, (folder, *folder.parents))
        return next((each for each in above if each in self._main_checkouts), place.project)

    def _is_path(self, given: str) -> bool:
        """Return True if what a user has typed means a folder. A printed name comes first."""
        paths = spellings(given)
        if is_written_as_path(given):
            return True
        if self.printed_as(given):
            return False
        return _is_folder(project_path(given)) or bool(self._recorded_at(paths))

    def _at(self, given: str) -> set[str]:
        """Return the project of a folder. If the disk cannot say, the archive knows."""
        path = project_path(given)
        try:
            place, exists = repositories.find(path)
        except mounts.Hung:
            place = repositories.from_path(path)
            exists = False
        recorded = self._recorded_at(spellings(given))
        if recorded and not exists:
            return set(map(self.project_of, recorded))
        if not exists:
            places = {*self._recorded_checkouts_with(place.real or path)} or {place}
        elif place.checkout and not place.root:  # Its `.git` is garbled.
            places = {place, *recorded}
        else:
            places = {place}
        projects = set(map(self.project_of, places))
        hashes = [project_hash(each) for each in projects if not names.is_hash(each)]
        return projects | {self.project_of(Place(hash=each)) for each in hashes}

    def _recorded_at(self, paths: Collection[str]) -> set[Place]:
        """Return the places that have one of these paths as their folder, checkout or project."""
        hashes = set(map(project_hash, paths))
        wanted = set(map(comparable, paths))
        found = set()
        for place in self._places:
            own = {place.folder, place.real, place.checkout, place.root, self.project_of(place)}
            if place.hash in hashes or not wanted.isdisjoint(map(comparable, own)):
                found.add(place)
        return found

    def _called(self, name: str) -> set[str]:
        """Return the project whose path, or the path of one of whose folders, ends in a name."""
        projects = {each for each in self._names if name in names.possible(each)} or {
            self.project_of(place)
            for place in self._places
            if name in names.possible(place.folder or place.hash)
        }
        if len(projects) > 1:
            choices = ", ".join(sorted(map(self.name_of, projects)))
            raise UsageError(
                f"{len(projects)} projects go by the name {name!r}",
                f"Give a path, or one of these names: {choices}.",
            )
        return projects

    def _checkouts_with(self, path: str) -> list[Place]:
        """Return the innermost working tree that has a path, or those that had it."""
        now = repositories.place_of(path)
        found = [now] if now.checkout and is_within(path, now.checkout) else []
        return _innermost([*found, *self._recorded_checkouts_with(path)])

    def _recorded_checkouts_with(self, path: str) -> list[Place]:
        return _innermost([place for place in self._places if is_within(path, place.checkout)])


def _innermost(places: Sequence[Place]) -> list[Place]:
    """Return those of some places in nested working trees that are in the innermost one."""
    longest = max((len(place.checkout) for place in places), default=0)
    return [place for place in places if len(place.checkout) == longest]


def _forms(name: str) -> tuple[str, str]:
    """Return a name as it is stored, and as a terminal shows it."""
    return name, printable(name)


def _is_folder(path: str) -> bool:
    try:
        return mounts.ask(os.path.isdir, path)
    except mounts.Hung:
        return True
