"""Open an archive's index for reading, so that no text comes out which the settings redact."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from chronicler.archive import folder
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.transcript.filters import redactor_for
from chronicler.transcript.render import redaction_key

ERRORS = (sqlite3.Error, ValueError, TypeError)
"""Reading a damaged index raises one of these. The last two come from decoding a garbled row."""


@contextmanager
def connect(settings: Settings, *, quietly: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the index, in whatever state it is.

    If the index predates the redaction settings, its texts are redacted as they are read. With
    `quietly`, no file is created, at the risk of an SQLite error if a writer starts meanwhile.
    """
    path = index.location(settings.archive)
    is_unused = quietly and not os.path.exists(f"{path}-wal")
    # On a read-only or full disk, SQLite cannot create the files by which it shares a database.
    frozen = is_unused or not folder.is_writable(settings.archive)
    with closing(index.reader(path, frozen=frozen)) as db:
        if index.stored_redaction(db) != redaction_key(settings):
            db.redactor_for = partial(redactor_for, settings)
        yield db
