"""What an agent may recall: only what has a transcript, filtered as the settings now say."""

import sqlite3
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TypeVar

from chronicler.archive import index
from chronicler.archive.index import Selection
from chronicler.archive.summary import Summary
from chronicler.chronicle import finding, lookup, reading, searching
from chronicler.chronicle.catalog import Catalog
from chronicler.chronicle.finding import Listing
from chronicler.chronicle.searching import Hit
from chronicler.chronicle.selection import select
from chronicler.conversation import TITLE, TOOL, iso
from chronicler.errors import ChroniclerError
from chronicler.transcript.filters import Filters

_L = TypeVar("_L", bound=Listing)
_PATIENCE = timedelta(minutes=15)  # for which a silent conversation is taken to be running


class Recall:
    def __init__(self, catalog: Catalog, project: str | None) -> None:
        """It sees only that project; with None, all."""
        self._catalog, self._project = catalog, project
        self._filters = Filters(catalog.settings)

    def listings(self, *, since: str, until: str, file: str) -> list[Listing]:
        return [*map(self._safe, finding.listings(self._catalog, self._select(since, until, file)))]

    def hits(
        self, query: str, limit: int, *, within: str, since: str, until: str, file: str
    ) -> list[Hit]:
        """As `search --any` gives them, but for the prompts that are being answered."""
        selection = self._select(since, until, file)
        if within:
            selection = selection._replace(name=self._find(within).name)

        def ask(db: sqlite3.Connection) -> list[Hit]:
            search = searching.Search(db, self._catalog.root, query, selection)
            return list(islice(search.closest(self._being_answered(db), self._screen), limit))

        return [*map(self._safe, self._catalog.consult(ask))]

    def turns(self, identifier: str, *, brief: bool) -> tuple[Listing, list[tuple[int, str]]]:
        """A conversation, and the Markdown of each section after the number of its turn."""
        summary = self._find(identifier)
        listing = self._safe(finding.listing(summary, self._catalog.root))
        return listing, reading.sections(self._catalog, summary, brief=brief)[1:]

    def _select(self, since: str = "", until: str = "", file: str = "") -> Selection:
        return select(self._catalog.settings.zone, self._project, since, until, file=file)

    def _find(self, identifier: str) -> Summary:
        """Among those that it sees, so that not even an error tells of the others."""
        summaries = self._catalog.consult(lambda db: index.summaries(db, self._select()))
        try:
            return lookup.resolve(identifier, summaries, is_retired=False)
        except ChroniclerError:
            raise ChroniclerError(
                f"{identifier!r} is not the ID of one conversation here",
                "Use an ID that `search` or `list` gave.",
            ) from None

    def _being_answered(self, db: sqlite3.Connection) -> set[int]:
        """The passages of each prompt in hand, of the reply so far, and of a title made from it.

        A client does not tell which session is asking: it is the latest, or one nearly as recent.
        """
        recently, passages = iso(datetime.now(UTC) - _PATIENCE), set()
        for place, (number, summary) in enumerate(index.newest_first(db, self._select())):
            if place and summary.updated < recently:
                break
            if summary.unanswered and not summary.is_deleted:
                passages |= {
                    rowid
                    for rowid, turn, role in index.outline(db, number)
                    if role == TITLE or (role != TOOL and turn >= summary.unanswered)
                }
        return passages

    def _screen(self, role: str, text: str) -> str:
        text = self._filters.safe(text)
        if role == TOOL:
            return text
        return self._filters.without_noise(text, keep_fences=role == "model")

    def _safe(self, listing: _L) -> _L:
        """The index may be older than a pattern in `redact_patterns`."""
        safe = self._filters.safe
        changed = [*map(safe, listing.changed)]
        return replace(
            listing,
            title=safe(listing.title),
            project_label=safe(listing.project_label),
            changed=changed,
        )
