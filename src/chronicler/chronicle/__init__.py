"""What a user can ask of an archive. Front ends parse, make one call here, and print."""

import builtins
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from chronicler.archive import index
from chronicler.chronicle import finding, searching
from chronicler.chronicle.catalog import Catalog
from chronicler.chronicle.finding import Listing
from chronicler.chronicle.searching import Hit
from chronicler.chronicle.selection import StrPath, When, select
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings
from chronicler.settings.config import Options, absolute

if TYPE_CHECKING:
    from chronicler.chronicle.forgetting import Forgot
    from chronicler.chronicle.recall import Recall
    from chronicler.chronicle.stats import Totals
    from chronicler.chronicle.status import Status
    from chronicler.chronicle.syncing import Preview, Synced
    from chronicler.chronicle.verifying import Verified
    from chronicler.clients.base import Restored
    from chronicler.daemon.once import Progress

__all__ = ["Chronicle", "ChroniclerError", "Hit", "Listing"]


class Chronicle:
    """An archive. It prints nothing, configures no logging, and holds nothing open between calls.

    `list`, `search`, `read` and `stats` are the public API; the other methods serve the front ends.
    What a search does not need is imported where it is used, so that one starts quickly.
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
        client: str | None = None,
        file: StrPath | None = None,
        limit: int | None = None,
        all: bool = False,
    ) -> builtins.list[Listing]:
        """Conversations, newest first, subagents after their parent."""
        selection = select(self.settings.zone, project, since, until, client, file, everything=all)
        return finding.listings(self._catalog, selection, limit)

    def search(
        self,
        query: str,
        *,
        any: bool = False,
        within: str | None = None,
        project: StrPath | None = None,
        since: When | None = None,
        until: When | None = None,
        client: str | None = None,
        file: StrPath | None = None,
        limit: int | None = 20,
        all: bool = False,
    ) -> builtins.list[Hit]:
        """The best turn of each conversation that matches, best first; or all `within` one."""
        selection = select(self.settings.zone, project, since, until, client, file, everything=all)
        if within is not None:
            selection = selection._replace(name=self._catalog.find(within)[0].name)
        return searching.hits(self._catalog, query, selection, limit, closest=any)

    def read(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> str:
        """A conversation's transcript, as Markdown."""
        from chronicler.chronicle.reading import read, read_turns

        if turns is None:
            return read(self._catalog, id, full=full, brief=brief)
        return read_turns(self._catalog, id, str(turns), full=full, brief=brief)

    def stats(
        self,
        by: str = "day",
        *,
        project: StrPath | None = None,
        since: When | None = None,
        until: When | None = None,
        client: str | None = None,
        file: StrPath | None = None,
        limit: int | None = None,
        all: bool = False,
    ) -> "builtins.list[Totals]":
        """Tokens, prompts and conversations: periods in order, anything else largest first."""
        from chronicler.chronicle.stats import totals

        selection = select(self.settings.zone, project, since, until, client, file, everything=all)
        return totals(self._catalog, by, selection, limit)

    def recall(self, project: str | None, started: datetime) -> "Recall":
        """The archive as an agent may see it: one project, or with None all."""
        from chronicler.chronicle.recall import Recall

        return Recall(self._catalog, project, started)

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
