"""What a user can ask of an archive. Front ends parse, make one call here, and print."""

import builtins
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from chronicler.archive import index
from chronicler.chronicle import finding
from chronicler.chronicle.catalog import Catalog
from chronicler.chronicle.finding import Hit, Listing
from chronicler.chronicle.selection import When, select
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings
from chronicler.settings.config import Options, absolute

if TYPE_CHECKING:
    from chronicler.chronicle.forgetting import Forgot
    from chronicler.chronicle.status import Status
    from chronicler.chronicle.syncing import Preview, Synced
    from chronicler.chronicle.verifying import Verified
    from chronicler.clients.base import Restored
    from chronicler.daemon.once import Progress

__all__ = ["Chronicle", "ChroniclerError", "Hit", "Listing"]

StrPath = str | os.PathLike[str]


class Chronicle:
    """An archive. It prints nothing, configures no logging, and holds nothing open between calls.

    `list`, `search` and `read` are the public API; the other methods serve the command line. What
    only those need is imported in them, so that a search starts quickly.
    """

    def __init__(self, archive: StrPath | None = None, *, config: StrPath | None = None) -> None:
        """Whichever is not given is found as the command finds it."""
        overrides = {} if archive is None else {"archive": absolute(os.fspath(archive))}
        self._catalog = Catalog(Options(None if config is None else Path(config), overrides).load())

    @classmethod
    def _of(cls, settings: Settings, on_wait: Callable[[], None]) -> "Chronicle":
        """`on_wait` is called when the index has to be brought up to date first."""
        chronicle = cls.__new__(cls)
        chronicle._catalog = Catalog(settings, on_wait)
        return chronicle

    @property
    def settings(self) -> Settings:
        return self._catalog.settings

    def list(
        self,
        *,
        project: StrPath | None = None,
        since: When | None = None,
        until: When | None = None,
        limit: int | None = None,
        all: bool = False,
    ) -> builtins.list[Listing]:
        """Conversations, newest first, subagents after their parent."""
        selection = select(self.settings.zone, project, since, until, everything=all)
        return finding.listings(self._catalog, selection, limit)

    def search(
        self,
        query: str,
        *,
        project: StrPath | None = None,
        since: When | None = None,
        until: When | None = None,
        limit: int | None = 20,
        all: bool = False,
    ) -> builtins.list[Hit]:
        """The best turn of each conversation that matches, best first."""
        selection = select(self.settings.zone, project, since, until, everything=all)
        return finding.hits(self._catalog, query, selection, limit)

    def read(self, id: str, *, full: bool = False, brief: bool = False) -> str:
        """A conversation's transcript, as Markdown."""
        from chronicler.chronicle.reading import read

        return read(self._catalog, id, full=full, brief=brief)

    def render(self, file: StrPath, *, full: bool = False) -> str:
        """The transcript of one file, in an archive or not."""
        from chronicler.chronicle.rendering import render

        return render(self.settings, os.fspath(file), full=full)

    def is_empty(self) -> bool:
        return self._catalog.consult(index.is_empty)

    def completions(self, start: str) -> builtins.list[Listing]:
        """Those whose ID starts so, as far as the index tells without any waiting."""
        return finding.completions(self._catalog, start)

    def status(self) -> "Status":
        from chronicler.chronicle.status import status

        return status(self._catalog)

    def sync(self, progress: "Progress") -> "Synced":
        from chronicler.chronicle.syncing import sync

        return sync(self.settings, progress)

    def gather(self, roots: Sequence[str], progress: "Progress") -> "Synced":
        from chronicler.chronicle.syncing import gather

        return gather(self.settings, roots, progress)

    def preview(self) -> "Preview":
        """What `sync` would copy."""
        from chronicler.chronicle.syncing import preview

        return preview(self.settings)

    def restore(self, id: str, *, project: str = "", tag: str = "") -> "tuple[str, Restored]":
        """Hand a conversation back. Returns also what its client is called."""
        from chronicler.chronicle.restoring import restore

        return restore(self._catalog, id, project=project, tag=tag)

    def forget(self, id: str, confirm: Callable[[Listing, Sequence[str]], bool]) -> "Forgot | None":
        """`confirm` is shown the conversation and the files that would go. None if it declines."""
        from chronicler.chronicle.forgetting import forget

        return forget(self._catalog, id, confirm)

    def verify(self, *, repair: bool = False) -> "Verified":
        from chronicler.chronicle.verifying import verify

        return verify(self._catalog, repair=repair)
