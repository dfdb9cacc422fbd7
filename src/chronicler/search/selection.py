"""Which conversations a query of the index covers, and the SQL condition that selects them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from chronicler.search import during
from chronicler.text import printable

_AFTER_ALL_TIMES = "~"  # It sorts after every digit.


class _Test(NamedTuple):
    """An SQL condition on the `conversations` table, with the values of its parameters."""

    sql: str
    values: Sequence[str | bytes]


class Selection(NamedTuple):
    """The filters of `list` and `search`. Times are ISO 8601 in UTC, so they compare as text."""

    places: frozenset[int] | None = None
    """The `places_key` of the conversations to select, as a `Catalog` gives them. None is all."""
    since: str = ""
    until: str = ""
    during: tuple[str, str] | None = None
    """The first and the last second of a period in which something must have been said."""
    everything: bool = False
    """True to include the conversations that have no transcript."""
    clients: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Paths of files or folders, in one of which the conversation must have changed something.
    A relative path matches any path that ends in it."""
    name: str = ""
    """The name of the only conversation to select, or "" for all."""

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
        if self.during:
            yield _Test(*during.condition(*self.during))
        if not self.everything:
            yield _Test("skipped = ''", [])
        if self.places is not None:
            # The keys are written out, because an old SQLite takes only 999 parameters.
            yield _Test(f"places_key IN ({', '.join(map(str, self.places))})", [])
        if self.clients:
            yield _Test(f"client IN ({_placeholders(self.clients)})", self.clients)
        if self.files:
            yield _Test("has_changed(changed, ?)", [lines(self.files)])
        if self.name:
            yield _Test("name = ?", [os.fsencode(self.name)])


EVERYTHING = Selection(everything=True)


def lines(paths: Iterable[str]) -> str:
    """Return the value of the column `changed`, which has each path on a line of its own."""
    return "".join(f"\n{printable(path)}" for path in paths) + "\n"


def _placeholders(values: Sequence[str]) -> str:
    return ", ".join("?" for _ in values)


def has_changed(changed: str, wanted: str) -> bool:
    """The SQL function that applies `Selection.files` to `changed`. Both are made by `lines`."""
    return any(text in changed for text in _signs_of(wanted))


@lru_cache(1)
def _signs_of(wanted: str) -> list[str]:
    """Return the texts which show that `changed` has one of some files, or a file in a folder."""
    texts = []
    for path in wanted.strip("\n").split("\n"):
        name = path.rstrip("/")
        texts += [f"\n{name}\n", f"\n{name}/"]
        if not os.path.isabs(path):
            texts += [f"/{name}\n", f"/{name}/"]
    return texts
