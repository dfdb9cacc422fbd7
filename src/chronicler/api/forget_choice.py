"""Choose the conversations to forget, by their IDs or by selectors."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from chronicler.api.containing import TextFinder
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
