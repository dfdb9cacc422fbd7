"""Read the index, rebuilding it first if it is missing, incomplete or corrupt."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from chronicler import files
from chronicler.api.resolve_id import resolve
from chronicler.archive import folder
from chronicler.archive.tombstones import Tombstones
from chronicler.errors import ChroniclerError
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.settings import Settings
from chronicler.writer import erasure

if TYPE_CHECKING:
    from chronicler.writer.draft import RenderInputs
    from chronicler.writer.store import Archive

_T = TypeVar("_T")

EMPTY_REMEDY = (
    "Run `chronicler sync` to fill it, or `chronicler service install` to keep it filled."
)


class _Outdated(Exception):
    """The index is the previous release's, and that cannot answer."""


class ArchiveView:
    """The pipeline is imported only where it is needed, as that takes longer than a search."""

    def __init__(self, settings: Settings, on_wait: Callable[[], None] = lambda: None) -> None:
        self.settings = settings
        self.root = settings.archive
        self._on_wait = on_wait

    def require_archive(self) -> None:
        if not folder.exists(self.root):
            raise ChroniclerError(f"there is no archive at {self.root} yet", EMPTY_REMEDY)
        folder.stored_format(self.root)

    def connect(self) -> closing[sqlite3.Connection]:
        return closing(index.reader(index.location(self.root), frozen=not self._is_writable()))

    def consult(self, question: Callable[[sqlite3.Connection], _T]) -> _T:
        self.require_archive()
        is_corrupt = False
        try:
            with self.connect() as db:
                is_whole = index.is_usable(db) and not erasure.is_abandoned(self.root)
                if index.version(db) != index.VERSION and self._is_writable():
                    is_whole = False  # it has no tool results, turn numbers or tokens
                if is_whole or self._is_left_to_another_release():
                    return question(db)
        except _Outdated:
            pass  # to catch up is to replace it, or to say that its daemon must be restarted
        except (sqlite3.Error, ValueError, TypeError) as error:
            is_corrupt = index.outage(error) is None
        self.catch_up(discard=is_corrupt)
        try:
            with self.connect() as db:
                return question(db)
        except sqlite3.Error as error:
            raise ChroniclerError(
                f"cannot read {index.location(self.root)}: {error}",
                "Check that the archive's disk has room and may be written to.",
            ) from None

    def find(self, identifier: str, *, strict: bool = False) -> tuple[Summary, list[Summary]]:
        """The conversation with this ID, and all conversations."""
        summaries, forgotten = self.consult(index.summaries), Tombstones(self.root)
        forgotten.refresh()
        if not (is_retired := forgotten.is_retired(identifier)) and not summaries:
            raise empty(self.root)
        return resolve(identifier, summaries, is_retired=is_retired, strict=strict), summaries

    def plans(self, names: Sequence[str]) -> "list[RenderInputs]":
        """The files of these conversations. If the ledger has lost them, they are adopted first."""
        from chronicler.transcript.render import recipe
        from chronicler.writer.draft import RenderInputs
        from chronicler.writer.store import Archive

        archive = Archive(self.root)
        archive.refresh()
        if not all(name in archive.ledger.conversations for name in names):
            self.catch_up()
        with archive.lock():
            return [RenderInputs.of(name, archive.ledger, recipe(self.settings)) for name in names]

    def catch_up(self, *, discard: bool = False) -> "Archive":
        """Make the ledger and the index describe the files. It replaces no transcript."""
        from chronicler.daemon.once import open_pipeline, run_once
        from chronicler.writer.run import Scope

        notices = [self._on_wait]
        umask = os.umask(self.settings.mask)  # a program that calls us has one of its own
        try:
            pipeline = open_pipeline(self.settings, Scope.ADD)
            if discard:
                with pipeline.archive.index.lock():
                    pipeline.archive.index.discard()
            survey = pipeline.surveyor.sources([])
            run_once(pipeline, survey, time.monotonic(), lambda *_: notices and notices.pop()())
        finally:
            os.umask(umask)
        return pipeline.archive

    def _is_writable(self) -> bool:
        """If not, SQLite cannot even make the files by which it shares a database."""
        private = f"{self.root}/{folder.PRIVATE}"
        return os.access(private, os.W_OK) and not files.is_disk_full(private)

    def _is_left_to_another_release(self) -> bool:
        from chronicler.daemon.instance import daemon_report, is_of_another_release

        return is_of_another_release(daemon_report(self.root))


def require_this_version(db: sqlite3.Connection) -> None:
    """For what the previous release's index cannot tell."""
    if index.version(db) != index.VERSION:
        raise _Outdated


def empty(root: str) -> ChroniclerError:
    return ChroniclerError(f"the archive {root} is empty", EMPTY_REMEDY)
