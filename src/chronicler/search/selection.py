"""Which conversations a query of the index covers, and the SQL condition that selects them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from chronicler.projects import matching
from chronicler.text import printable

_T = TypeVar("_T")
_AFTER_ALL_TIMES = "~"  # It sorts after every digit.


class _Test(NamedTuple):
    """An SQL condition on the `conversations` table, with the values of its parameters."""

    sql: str
    values: Sequence[str | bytes]


class Selection(NamedTuple):
    """The filters of `list` and `search`. Times are ISO 8601 in UTC, so they compare as text."""

    projects: tuple[str, ...] = ()
    """Paths, hashes or printed labels, one of which the project must have. Empty matches all."""
    since: str = ""
    until: str = ""
    everything: bool = False
    """True to include the conversations that have no transcript."""
    clients: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Paths of files or folders, in one of which the conversation must have changed something.
    A relative path matches any path that ends in it."""
    name: str = ""
    """The name of the only conversation to select, or "" for all."""
    under: tuple[tuple[str, str], ...] = ()
    """The project must be in or below one of these folders. Each is a path and the path's hash."""
    excluded: tuple[str, ...] = ()
    """The projects with these paths are left out."""

    @property
    def condition(self) -> str:
        """The SQL condition on the `conversations` table. Its parameters are in `values`."""
        return " AND ".join(f"({test.sql})" for test in self._tests())

    @property
    def values(self) -> list[str | bytes]:
        return [value for test in self._tests() for value in test.values]

    def _tests(self) -> Iterator[_Test]:
        """Yield one test for each filter. A conversation must pass all of them."""
        yield _Test("updated BETWEEN ? AND ?", [self.since, self.until or _AFTER_ALL_TIMES])
        if not self.everything:
            yield _Test("skipped = ''", [])
        if self.projects:
            yield _any_of(_is_project, self.projects)
        if self.under:
            yield _any_of(_is_under, self.under)
        if self.excluded:
            yield _Test(f"project NOT IN ({_placeholders(self.excluded)})", self.excluded)
        if self.clients:
            yield _Test(f"client IN ({_placeholders(self.clients)})", self.clients)
        if self.files:
            yield _any_of(_has_changed, self.files)
        if self.name:
            yield _Test("name = ?", [os.fsencode(self.name)])


EVERYTHING = Selection(everything=True)


def lines(paths: Iterable[str]) -> str:
    """Return the value of the column `changed`, which has each path on a line of its own."""
    return "".join(f"\n{printable(path)}" for path in paths) + "\n"


def _placeholders(values: Sequence[str]) -> str:
    return ", ".join("?" for _ in values)


def _any_of(test_for: Callable[[_T], _Test], choices: Iterable[_T]) -> _Test:
    """Return a test that passes if the test for any of the choices does."""
    tests = [test_for(choice) for choice in choices]
    sql = " OR ".join(f"({test.sql})" for test in tests)
    return _Test(sql, [value for test in tests for value in test.values])


def _is_project(key: str) -> _Test:
    """Test whether a path, a hash or a printed label is that of the conversation's project."""
    return _Test(matching.HAS_KEY_SQL, [printable(key)])


def _is_under(folder: tuple[str, str]) -> _Test:
    """Test whether the project is in or below a folder, as recorded or with its links resolved."""
    path, path_hash = folder
    start = printable(path.rstrip("/")) + "/"
    sql = """instr(nullif(project, '') || '/', ?) = 1
        OR instr(real_path(project) || '/', ?) = 1
        OR (project = '' AND project_hash = ?)"""
    return _Test(sql, [start, start, path_hash])


def _has_changed(path: str) -> _Test:
    """Test whether the column `changed` has this file, or a file in this folder."""
    name = printable(path.rstrip("/"))
    texts = [f"\n{name}\n", f"\n{name}/"]
    if not os.path.isabs(path):
        texts += [f"/{name}\n", f"/{name}/"]
    return _Test(" OR ".join("instr(changed, ?)" for _ in texts), texts)
