"""Lists the words of the index, as far as that can be done quickly.

To list a word, FTS5 reads all of its occurrences, which takes about 15 ms for each megabyte. A
large full-text table is therefore asked only for the words that start in a given way.
"""

import sqlite3
from collections.abc import Collection

from chronicler.search.index import MESSAGES, TITLES, TOOL_RESULTS

_MAX_SCANNED_BYTES = 25_000_000
"""Tables are read whole for as long as their sizes add up to no more than this."""


class Vocabulary:
    """Collects indexed words for one query. The caller may not be allowed to see all of them."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._words: set[str] = set()
        self._small_tables = _small_tables(db)
        self._unread_tables = [TITLES, MESSAGES, TOOL_RESULTS]

    def including(self, starts: Collection[str]) -> set[str]:
        """Return the words with these beginnings, those of small tables, and those read before."""
        for table in self._small_tables.intersection(self._unread_tables):
            self._unread_tables.remove(table)
            self._read(table, "")
        for table in self._unread_tables:
            for start in starts:
                self._read(table, start)
        return self._words

    def _read(self, table: str, start: str) -> None:
        query = f"SELECT term FROM {table}_words WHERE term BETWEEN ? AND ?"
        self._words.update(term for (term,) in self._db.execute(query, [start, f"{start}\uffff"]))


def _small_tables(db: sqlite3.Connection) -> set[str]:
    """Return the full-text tables that together fit in `_MAX_SCANNED_BYTES`."""
    small, total = set[str](), 0
    for table in TITLES, MESSAGES, TOOL_RESULTS:
        for (size,) in db.execute(f"SELECT length(block) FROM {table}_data"):
            if (total := total + size) > _MAX_SCANNED_BYTES:
                return small
        small.add(table)
    return small
