"""A view of the archive whose queries stop as soon as the caller no longer wants their answer."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chronicler.api.view import ArchiveView
from chronicler.errors import ChroniclerError

_STEPS_BETWEEN_CHECKS = 50_000
"""SQLite runs about this many instructions in a millisecond."""


class CancellableView(ArchiveView):
    def __init__(self, view: ArchiveView, is_cancelled: Callable[[], bool]) -> None:
        super().__init__(view.settings, view.options)
        self._is_cancelled = is_cancelled

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        with super().connect() as db:
            db.set_progress_handler(self._is_cancelled, _STEPS_BETWEEN_CHECKS)
            try:
                yield db
            except sqlite3.Error:
                if self._is_cancelled():  # `query_index` would take the error for a broken index.
                    raise ChroniclerError("the query was cancelled") from None
                raise
