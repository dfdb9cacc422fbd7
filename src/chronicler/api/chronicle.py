"""The `Chronicle` class. The command line and the MCP server each parse, call it, and print."""

import builtins
import copy
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from chronicler import clients
from chronicler.api.filters import Filters, StrPath, select
from chronicler.api.list import Listing, completions, listing, listings
from chronicler.api.search import SEARCH_LIMIT, Hit, hits
from chronicler.api.view import ArchiveView
from chronicler.errors import ChroniclerError
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.settings.config import Options, absolute

if TYPE_CHECKING:
    from chronicler.api.changes import Change
    from chronicler.api.forget import Confirm, Forgot
    from chronicler.api.join import Joined
    from chronicler.api.outline import Prompt
    from chronicler.api.projects import Project
    from chronicler.api.reading import Reading
    from chronicler.api.recall import Recall
    from chronicler.api.resume import Launch, ResumePlan
    from chronicler.api.stats import Totals
    from chronicler.api.status import StatusReport
    from chronicler.api.sync import Preview, Synced
    from chronicler.api.verify import Verified
    from chronicler.clients.base import Restored
    from chronicler.daemon.once import Progress
    from chronicler.transcript.elements import Section
    from chronicler.transcript.exchanges import Exchange
    from chronicler.transcript.messages import Message

__all__ = ["Chronicle", "ChroniclerError", "Hit", "Listing"]


class Chronicle:
    """One archive. It prints nothing, configures no logging, and holds nothing open between calls.

    `list`, `search`, `read`, `messages`, `exchanges`, `changes`, `stats` and `projects` are the
    public API; the other methods serve the front ends. Whatever a search does not need is imported
    where it is used, so that a search starts quickly.
    """

    def __init__(self, archive: StrPath | None = None, *, config: StrPath | None = None) -> None:
        """Open an archive. A missing argument gets the value that the command line would use."""
        overrides = {} if archive is None else {"archive": absolute(os.fspath(archive))}
        self._options = Options(None if config is None else Path(config), overrides)
        self._view = ArchiveView(self._options.load(), self._options)

    @classmethod
    def _of(cls, settings: Settings, options: Options, on_wait: Callable[[], None]) -> "Chronicle":
        """Open the archive in these settings. `on_wait` is called before the index is rebuilt."""
        chronicle = cls.__new__(cls)
        chronicle._options = options
        chronicle._view = ArchiveView(settings, options, on_wait)
        return chronicle

    @property
    def settings(self) -> Settings:
        return self._view.settings

    @property
    def meaning_problem(self) -> str | None:
        """Why the last search could not use meaning in full, although that is enabled."""
        return self._view.meaning_problem

    def list(
        self,
        *,
        sort: str = "updated",
        **filters: Unpack[Filters],
    ) -> builtins.list[Listing]:
        """Return the conversations, newest first, with subagents after their parent.

        With `sort="size"`, the largest conversation comes first, whether or not it is a subagent.
        """
        selection = select(filters, self._view)
        return listings(self._view, selection, filters.get("limit"), sort)

    def search(
        self,
        query: str,
        *,
        any: bool = False,
        within: str | None = None,
        meaning: bool = True,
        **filters: Unpack[Filters],
    ) -> builtins.list[Hit]:
        """Return each matching conversation's best turn, or all matching turns `within` one.

        With `any`, it also searches by meaning if that is enabled, unless `meaning` is False.
        """
        selection = select(filters, self._view)
        if within is not None:
            selection = selection._replace(name=self._view.find(within)[0].name)
        limit = filters.get("limit", SEARCH_LIMIT)
        return hits(self._view, query, selection, limit, closest=any, by_meaning=meaning)

    def read(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> str:
        """Return a conversation's transcript as Markdown."""
        from chronicler.api.read import read, read_turns

        if turns is None:
            return read(self._view, id, full=full, brief=brief)
        return read_turns(self._view, id, str(turns), full=full, brief=brief)

    def messages(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> "builtins.list[Message]":
        """Return one message for each heading of a conversation's transcript."""
        return self.listing_and_messages(id, full=full, brief=brief, turns=turns)[1]

    def exchanges(
        self, id: str, *, full: bool = False, turns: int | str | None = None
    ) -> "builtins.list[Exchange]":
        """Return each prompt with all that the agent did in answer, and a note made of the two."""
        from chronicler.api.exchanges import read_exchanges

        return read_exchanges(self._view, id, turns, full=full)

    def changes(
        self,
        known: Mapping[str, str | None],
        *,
        quiet_for: str | timedelta | None = None,
        **filters: Unpack[Filters],
    ) -> "builtins.list[Change]":
        """Return what was removed, added or updated, given the `known` revision of each ID.

        `quiet_for`, such as "30m", holds back the conversations in which something was said more
        recently than that. Nothing is stored, and `known` is not modified.
        """
        from chronicler.api.changes import changes

        selection = select(filters, self._view)
        return changes(self._view, known, selection, quiet_for, filters.get("limit"))

    def stats(
        self,
        by: str = "day",
        *,
        cost: bool = False,
        **filters: Unpack[Filters],
    ) -> "builtins.list[Totals]":
        """Add up tokens, prompts and conversations. Periods come in order, others largest first.

        With `cost`, each row also has `cost` in US dollars, `unpriced` and `unpriced_models`.
        """
        from chronicler.api.stats import totals

        selection = select(filters, self._view)
        return totals(self._view, by, selection, filters.get("limit"), with_cost=cost)

    def projects(self, **filters: Unpack[Filters]) -> "builtins.list[Project]":
        """Return the projects of the selected conversations, with the last used first."""
        from chronicler.api.projects import projects

        return projects(self._view, select(filters, self._view), filters.get("limit"))

    def join_projects(self, project: str, others: Sequence[str]) -> "builtins.list[Joined]":
        """Write to the config file that the `others` are part of a project."""
        from chronicler.api.join import join

        return join(self._view, self._options, project, others)

    def listing_and_messages(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> "tuple[Listing, builtins.list[Message]]":
        """Return a conversation's listing and its messages, which `show --json` prints together."""
        from chronicler.api.read import read_structure
        from chronicler.transcript.messages import message

        summary, _, sections = read_structure(self._view, id, turns, full=full, brief=brief)
        return listing(summary, self._view.root), [message(section) for section in sections]

    def reading(
        self, id: str, *, full: bool = False, brief: bool = False, turns: str | None = None
    ) -> "Reading":
        """Return the text that `read` does, divided into numbered turns."""
        from chronicler.api.reading import reading

        return reading(self._view, id, turns, full=full, brief=brief)

    def outline(
        self, id: str, *, full: bool = False, turns: int | str | None = None
    ) -> "builtins.list[Prompt]":
        """Return the turn number, the time and the first words of each prompt."""
        from chronicler.api.outline import outline

        return outline(self._view, id, turns, full=full)

    def sections(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> "builtins.list[Section]":
        """Return the texts and tool calls under each heading, in the order in which they came."""
        from chronicler.api.read import read_structure

        _, _, sections = read_structure(self._view, id, turns, full=full, brief=brief)
        return sections

    def html(
        self, id: str, *, full: bool = False, brief: bool = False, turns: int | str | None = None
    ) -> str:
        """Return a conversation as one self-contained HTML page."""
        from chronicler.api.read import read_structure
        from chronicler.transcript.page import page

        summary, transcript, sections = read_structure(
            self._view, id, turns, full=full, brief=brief
        )
        product = clients.named(summary.client).product
        return page(transcript, sections, product, self.settings.zone)

    def recall(self, project: str | None, started: datetime) -> "Recall":
        """Return an agent's view of the archive, limited to one project unless that is None."""
        from chronicler.api.recall import Recall

        return Recall(self._view, project, started)

    def render(self, file: StrPath, *, full: bool = False) -> str:
        """Return the transcript of one file, which need not be in an archive."""
        from chronicler.api.render import render

        return render(self.settings, os.fspath(file), full=full)

    def cancellable(self, is_cancelled: Callable[[], bool]) -> "Chronicle":
        """Return a copy whose queries of the index raise ChroniclerError once `is_cancelled()`."""
        from chronicler.api.cancellable import CancellableView

        chronicle = copy.copy(self)
        chronicle._view = CancellableView(self._view, is_cancelled)
        return chronicle

    def is_empty(self) -> bool:
        return self._view.query_index(index.is_empty)

    def completions(self, start: str) -> builtins.list[Listing]:
        """Return the conversations whose ID starts with `start`, for the shell's completion."""
        return completions(self._view, start)

    def status(self) -> "StatusReport":
        from chronicler.api.status import status

        return status(self._view)

    def sync(self, progress: "Progress") -> "Synced":
        from chronicler.api.sync import sync

        return sync(self.settings, self._options, progress)

    def embed_new_text(self, progress: "Progress") -> None:
        """Have another process embed what is new, if search by meaning is enabled."""
        from chronicler.daemon.embedding_process import embed_and_wait

        embed_and_wait(self.settings, self._options, progress)

    def enable_meaning(
        self, model: str | None, say: Callable[[str], None], progress: "Progress"
    ) -> None:
        from chronicler.api.meaning import enable

        enable(self._view, model, say, progress)

    def disable_meaning(self) -> bool:
        from chronicler.api.meaning import disable

        return disable(self._view)

    def meaning(self) -> "dict[str, Any] | None":
        """Return the model and how much it has embedded, or None if there is no model."""
        from chronicler.api.meaning import report

        return report(self._view)

    def gather(self, roots: Sequence[str], progress: "Progress") -> "Synced":
        from chronicler.api.sync import gather

        return gather(self.settings, self._options, roots, progress)

    def preview(self) -> "Preview":
        """Return what `sync` would copy, without writing anything."""
        from chronicler.api.sync import preview

        return preview(self.settings)

    def restore(self, id: str, *, project: str = "", tag: str = "") -> "tuple[str, Restored]":
        """Write a conversation back to its client. Return the client's name and the result."""
        from chronicler.api.restore import restore

        return restore(self._view, id, project=project, tag=tag)

    def plan_resume(self, id: str) -> "ResumePlan":
        """Check that a conversation's client and folder are there, without writing anything."""
        from chronicler.api.resume import plan

        return plan(self._view, id)

    def prepare_resume(self, plan: "ResumePlan") -> "Launch":
        """Restore the planned conversation if need be, and return how to start its client."""
        from chronicler.api.resume import prepare

        return prepare(self._view, plan)

    def forget(
        self,
        ids: str | Sequence[str],
        confirm: "Confirm",
        *,
        under: str | None = None,
        until: str | None = None,
        containing: str | None = None,
        is_dry_run: bool = False,
    ) -> "Forgot | None":
        """Erase the named or selected conversations if `confirm` agrees, or else return None."""
        from chronicler.api.forget import Selectors, forget

        ids = [ids] if isinstance(ids, str) else ids
        return forget(
            self._view, ids, Selectors(under, until, containing), confirm, is_dry_run=is_dry_run
        )

    def verify(self, *, repair: bool = False) -> "Verified":
        from chronicler.api.verify import verify

        return verify(self._view, repair=repair)
