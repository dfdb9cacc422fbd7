"""Which conversations a query of the index covers, and the SQL condition that selects them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chronicler.text import printable

_PROJECT_PATHS = "nullif(project, '')", "real_path(project)"
"""These SQL expressions give a project's path as recorded and with its links resolved, or NULL."""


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
        return " AND ".join(f"({' OR '.join(tests)})" for tests, _ in self._filters())

    @property
    def values(self) -> list[object]:
        return [value for _, values in self._filters() for value in values]

    def _filters(self) -> Iterator[tuple[list[str], Sequence[object]]]:
        """Yield each filter as SQL tests, one of which must hold, and their parameters."""
        yield ["updated BETWEEN ? AND ?"], [self.since, self.until or "~"]
        if not self.everything:
            yield ["skipped = ''"], []
        if self.projects:
            known = "coalesce(nullif(project, ''), project_hash)", "substr(project_hash, 1, 8)"
            tests = [f"{each} = ?" for each in (*known, "project_label") for _ in self.projects]
            yield tests, [*map(printable, self.projects * 3)]
        if self.under:
            tests = [f"instr({path} || '/', ?) = 1" for path in _PROJECT_PATHS]
            tests.append("project = '' AND project_hash = ?")
            starts = [(printable(path.rstrip("/")) + "/", hashed) for path, hashed in self.under]
            values = [value for start, hashed in starts for value in (start, start, hashed)]
            yield tests * len(self.under), values
        if self.excluded:
            yield [f"project NOT IN ({', '.join('?' * len(self.excluded))})"], self.excluded
        if self.clients:
            yield ["client = ?"] * len(self.clients), self.clients
        if self.files:
            parts = [part for path in self.files for part in _within_lines(path)]
            yield ["instr(changed, ?)"] * len(parts), parts
        if self.name:
            yield ["name = ?"], [os.fsencode(self.name)]


EVERYTHING = Selection(everything=True)


def lines(paths: Iterable[str]) -> str:
    """Return the value of the column `changed`, which has each path on a line of its own."""
    return "".join(f"\n{printable(path)}" for path in paths) + "\n"


def _within_lines(path: str) -> list[str]:
    starts = "\n" if os.path.isabs(path) else "\n/"
    return [start + printable(path.rstrip("/")) + end for start in starts for end in "\n/"]
