"""Query the index, and rebuild it first if it is missing, incomplete or corrupt.

An index in memory stands in if that cannot be done. So `forget` still works on a full disk, and a
read-only backup can still be read.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from chronicler.api.resolve_id import resolve
from chronicler.archive import folder
from chronicler.archive.tombstones import Tombstones
from chronicler.errors import ChroniclerError
from chronicler.reader import index_access
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.transcript.render import recipe

if TYPE_CHECKING:
    from chronicler.api.stand_in import StandIn
    from chronicler.reader.render import RenderInputs
    from chronicler.writer import Writer

_T = TypeVar("_T")

EMPTY_REMEDY = (
    "Run `chronicler sync` to fill it, or `chronicler service install` to keep it filled."
)


class ArchiveView:
    """Read access to one archive. It takes no lock for as long as the index is up to date.

    The writer is imported only where it is needed, because that takes longer than a search does.
    """

    def __init__(
        self,
        settings: Settings,
        options: Options | None = None,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_wait` is called if the index has to be brought up to date before an answer."""
        self.settings = settings
        self.options = options
        """These name the config file, whose additions a writer obeys while it works or waits."""
        self.root = settings.archive
        self.meaning_problem: str | None = None
        """Why the last search could not use meaning in full, although that is enabled."""
        self._on_wait = on_wait
        self._stand_in: StandIn | None = None

    def require_archive(self) -> None:
        """Raise ChroniclerError if there is no archive, or if its format is too new."""
        if not folder.exists(self.root):
            remedy = f"{EMPTY_REMEDY} If you have moved it, set `archive` in the config file."
            raise ChroniclerError(f"there is no archive at {self.root} yet", remedy)
        folder.stored_format(self.root)

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """Open the index for reading, in whatever state it is, with the user's joins applied."""
        with index_access.connect(self.settings) as db:
            assert isinstance(db, index.Reader)
            db.joins = self.settings.joined_projects
            yield db

    def query_index(
        self, query: Callable[[sqlite3.Connection], _T], *, needs_texts: bool = False
    ) -> _T:
        """Run a function on a connection to the up-to-date index, and return its result.

        Without `needs_texts`, an index in memory will do that lacks the texts and the token usage.
        """
        self.require_archive()
        stand_in = self._stand_in
        if stand_in and stand_in.is_current and (stand_in.has_texts or not needs_texts):
            return query(stand_in.db)
        self._stand_in = None
        may_be_corrupt = False
        try:
            with self.connect() as db:
                if index.is_usable(db) and not folder.has_unfinished_forget(self.root):
                    return query(db)
        except (sqlite3.Error, ValueError, TypeError) as error:
            may_be_corrupt = index.outage(error) is None
        self._replace_index(may_be_corrupt=may_be_corrupt)
        if self._stand_in:
            return self._query_stand_in(self._stand_in, query, needs_texts)
        try:
            with self.connect() as db:
                return query(db)
        except sqlite3.Error as error:
            raise ChroniclerError(
                f"cannot read {index.location(self.root)}: {error}",
                "Check that the archive's disk has room and may be written to.",
            ) from None

    def _replace_index(self, *, may_be_corrupt: bool) -> None:
        """Bring the index up to date, or build one in memory if the archive is read-only."""
        from chronicler.api import stand_in

        if stand_in.is_read_only(self.root) and stand_in.can_trust_ledger(self.root):
            self._on_wait()
            self._stand_in = stand_in.StandIn(self.settings)
        else:
            self.catch_up(check_index=may_be_corrupt)

    def _query_stand_in(
        self, stand_in: "StandIn", query: Callable[[sqlite3.Connection], _T], needs_texts: bool
    ) -> _T:
        if needs_texts:
            stand_in.require_texts()
        return query(stand_in.db)

    def find(self, identifier: str) -> tuple[Summary, list[Summary]]:
        """Return the summary of the conversation with this ID, and the summaries of all."""
        summaries = self.query_index(index.summaries)
        tombstones = Tombstones(self.root)
        tombstones.refresh()
        is_retired = tombstones.is_retired(identifier)
        if not is_retired and not summaries:
            raise empty(self.root)
        zone = self.settings.local_zone
        return resolve(identifier, summaries, is_retired=is_retired, zone=zone), summaries

    def render_inputs(self, names: Sequence[str], *, wait: bool = False) -> "list[RenderInputs]":
        """Return the records of these conversations' files. Files the ledger lacks are adopted.

        The ledger may be one job behind the files, unless `wait` says to wait for that job.
        """
        from chronicler.archive.contents import Archive
        from chronicler.reader.render import RenderInputs

        archive = Archive(self.root)
        archive.refresh()
        if not all(name in archive.ledger.conversations for name in names):
            self.catch_up()
            archive.refresh()
        elif wait and folder.is_writable(self.root):
            self._open_writer().prepare()
            archive.refresh()
        return [RenderInputs.of(name, archive.ledger, recipe(self.settings)) for name in names]

    def catch_up(self, *, check_index: bool = False) -> "Writer":
        """Make the ledger and the index describe the files, without replacing any transcript.

        With `check_index`, the index is checked first, and is discarded if it is corrupt. If the
        disk is too full, later queries go to an index in memory.
        """
        from chronicler.api.stand_in import StandIn
        from chronicler.clients.scan import scan
        from chronicler.daemon.once import run_once
        from chronicler.writer import DiskFull

        writer = self._open_writer()
        notify_once = cache(self._on_wait)
        if check_index:
            writer.discard_index_if_corrupt()
        self._stand_in = None
        try:
            run_once(writer, scan([], self.settings), time.monotonic(), lambda *_: notify_once())
        except DiskFull:
            notify_once()
            self._stand_in = StandIn(self.settings)
        return writer

    def _open_writer(self) -> "Writer":
        from chronicler.daemon.once import open_writer
        from chronicler.writer import Scope

        return open_writer(self.settings, Scope.ADD, self.options)


def empty(root: str) -> ChroniclerError:
    """Return the error for an archive that holds no conversation."""
    return ChroniclerError(f"the archive {root} is empty", EMPTY_REMEDY)
