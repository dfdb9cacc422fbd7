"""A view of the archive whose queries stop as soon as the caller no longer wants their answer."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from chronicler.api.view import ArchiveView
from chronicler.errors import ChroniclerError

if TYPE_CHECKING:
    from chronicler.reader.render import RenderInputs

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
                self._stop_if_cancelled()  # `query_index` would take this error for a broken index.
                raise

    def render_inputs(self, names: Sequence[str], *, wait: bool = False) -> "list[RenderInputs]":
        """Stop before the ledger is read and before rendering, as neither can be interrupted."""
        self._stop_if_cancelled()
        inputs = super().render_inputs(names, wait=wait)
        self._stop_if_cancelled()
        return inputs

    def _stop_if_cancelled(self) -> None:
        if self._is_cancelled():
            raise ChroniclerError("the query was cancelled")
