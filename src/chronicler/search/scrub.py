"""Remove every trace of deleted rows from the index, without making a copy of it.

VACUUM would need as much free space as the index takes, and would use the system's temporary
folder. Here each table is emptied and filled again within the file. That relies on two settings of
the index: `secure_delete` zeroes each page that becomes free, and `auto_vacuum` lets it shrink.
"""

import sqlite3

from chronicler.search import identifiers, index

_PLAIN_TABLES = ("conversations", "texts", "usage")
_ROWS_PER_STEP = 256


def scrub(db: sqlite3.Connection) -> None:
    """Write all the pages of the index anew, and give the unused ones back to the disk."""
    # What can be derived from the texts goes first, which makes room for moving them.
    index.tell_each_table(db, "delete-all")
    identifiers.clear(db)
    for table in _PLAIN_TABLES:
        _rewrite(db, table)
    index.tell_each_table(db, "rebuild")
    identifiers.add(db, (text for (text,) in db.execute("SELECT text FROM texts")))
    db.executescript("PRAGMA incremental_vacuum")


def _rewrite(db: sqlite3.Connection, table: str) -> None:
    """Move a table's rows out and back, so that all of its pages are zeroed in between.

    Deleting a row is not enough. When SQLite moves a row to another page, it may leave the old
    bytes in the unused part of the first one.
    """
    db.execute(f"CREATE TABLE moving AS SELECT * FROM {table} LIMIT 0")
    _move(db, table, "moving")
    _move(db, "moving", table)
    db.execute("DROP TABLE moving")


def _move(db: sqlite3.Connection, source: str, target: str) -> None:
    """Move all rows a few at a time, so that each step reuses the pages that the last one freed."""
    first_rows = f"FROM {source} ORDER BY rowid LIMIT {_ROWS_PER_STEP}"
    while db.execute(f"INSERT INTO {target} SELECT * {first_rows}").rowcount:
        db.execute(f"DELETE FROM {source} WHERE rowid IN (SELECT rowid {first_rows})")
    db.execute(f"DELETE FROM {source}")  # This zeroes the root page, which is never freed.
