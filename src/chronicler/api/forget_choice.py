"""Choose the conversations to forget, by their IDs or by selectors."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from chronicler.api.containing import TextFinder
from chronicler.api.filters import select
from chronicler.api.resolve_id import resolve_all
from chronicler.api.view import ArchiveView, empty
from chronicler.archive.contents import Archive
from chronicler.archive.ledger import Ledger
from chronicler.conversation import format_time
from chronicler.errors import UsageError
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.writer import Writer


class Selectors(NamedTuple):
    """A conversation is selected if it passes each of these that is not None."""

    under: str | None
    until: str | None
    containing: str | None


class Choice(NamedTuple):
    """The conversations that the user's IDs or selectors name, and what they were found with."""

    selected: list[Summary]
    """The named conversations, without their subagents."""
    summaries: list[Summary]
    """All conversations of the archive."""
    archive: Archive
    writer: Writer
    finder: TextFinder | None
    """The search for the text of `containing`, or None if no text was given."""


def choose(view: ArchiveView, identifiers: Sequence[str], selectors: Selectors) -> Choice:
    """Bring the archive's records up to date, and find what the IDs or the selectors name."""
    _check(identifiers, selectors)
    under, until, text = selectors
    zone = view.settings.local_zone
    select({"until": until}, view)  # A bad time is refused before any work is done.
    finder = TextFinder(view.root, text) if text else None
    view.require_archive()
    writer = view.catch_up()  # A file that the ledger does not know would be left behind.
    selection = select({"under": under, "until": until, "all": True}, view)
    summaries, selected = view.query_index(
        lambda db: (index.summaries(db), [] if identifiers else index.summaries(db, selection))
    )
    archive = Archive(view.root)
    archive.refresh()  # The ledger is read after the index, so that it has all that the index has.
    if identifiers:
        selected = _named(archive, identifiers, summaries, zone)
    if finder:
        selected = _containing(view, writer, archive.ledger, finder, selected)
    if until:
        ledger = archive.ledger
        selected = [each for each in selected if not _has_gone_on(ledger, each, selection.until)]
    return Choice(selected, summaries, archive, writer, finder)


def _check(identifiers: Sequence[str], selectors: Selectors) -> None:
    """Raise UsageError unless there are either IDs or selectors, and no selector is blank."""
    given = {flag: value for flag, value in selectors._asdict().items() if value is not None}
    for flag, value in given.items():
        if not value.strip():
            raise UsageError(
                f"--{flag} is empty", "Give it a value. If you used a shell variable, set it first."
            )
    if identifiers and given:
        raise UsageError(
            f"IDs cannot be combined with --{next(iter(given))}",
            "Give either IDs or selectors. Put quotes around a value that has spaces.",
        )
    if not identifiers and not given:
        raise UsageError(
            "no conversation was named",
            "Give an ID, or select conversations with --under, --until or --containing.",
        )


def _named(
    archive: Archive, identifiers: Sequence[str], summaries: Sequence[Summary], zone: tzinfo | None
) -> list[Summary]:
    """Return the conversations with these IDs. Raise ChroniclerError if any ID is bad."""
    if not summaries and not archive.tombstones.is_retired(identifiers[0]):
        raise empty(archive.root)
    return resolve_all(identifiers, summaries, archive.tombstones.is_retired, zone)


def _containing(
    view: ArchiveView,
    writer: Writer,
    ledger: Ledger,
    finder: TextFinder,
    candidates: Sequence[Summary],
) -> list[Summary]:
    """Return the candidates that have the text in a file, in a title or in the index."""
    found = set()
    with suppress(UnicodeDecodeError):  # The index holds only valid UTF-8.
        text = finder.text.decode()
        found = view.query_index(lambda db: index.names_with_text(db, text))
        found |= {raw.conversation for raw in ledger.raws.values() if text in raw.title}
    files = writer.files_of([each.name for each in candidates])
    return [each for each in candidates if each.name in found or finder.is_in_any(files[each.name])]


def _has_gone_on(ledger: Ledger, summary: Summary, until: str) -> bool:
    """Return True if a source has changed after the time `until`, and is not archived as it is."""
    for path in summary.sources:
        with suppress(OSError):
            status = os.stat(path)
            has_changed = not ledger.source(path).stamp.startswith(f"{status.st_size}:")
            if has_changed and format_time(datetime.fromtimestamp(status.st_mtime, UTC)) > until:
                return True
    return False
