"""Archive everything under the roots once, or say what that would do."""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import folder
from chronicler.archive.records import Reason
from chronicler.clients import database, encrypted
from chronicler.clients.scan import Scan, scan
from chronicler.clients.sources import SideFile
from chronicler.daemon.once import Progress, open_writer, run_once
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.reader import raw_files
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.writer import store
from chronicler.writer.run import Scope, Writer


class Synced(NamedTuple):
    """This result says what one `sync` or `gather` has found and done."""

    homes: list[str]
    """The .gemini directories that were found."""
    counts: dict[str, int]
    """The numbers of files that were archived, unchanged, skipped and failed."""
    unreadable: list[str]
    """The folders that could not be read."""
    encrypted: int
    """The number of conversations that were left out because their client has encrypted them."""


class Preview(NamedTuple):
    """A preview says what a `sync` would do, as `--dry-run` prints it."""

    homes: list[str]
    sources: dict[str, Reason]
    """The sources that are new or changed, each with the reason to skip it, if there is one."""
    unchanged: int


def create_archive(settings: Settings) -> None:
    store.create_archive(settings.archive, settings.mask)


def sync(
    settings: Settings, options: Options, progress: Progress, scope: Scope = Scope.EVERYTHING
) -> Synced:
    """Copy the sources that are new or changed, and bring their transcripts up to date."""
    started, writer = time.monotonic(), open_writer(settings, scope, options)
    create_archive(settings)
    found = _search_and_scan(writer)
    for root in settings.roots:
        try:
            os.scandir(root).close()
        except OSError as error:
            found.unreadable[root] = error
    for path, problem in found.unreadable.items():
        remedy = "Make the folder readable, or take it out of `roots`."
        log.warning("watch.degraded", path=path, error=explain(problem), remedy=remedy)
    left_out = encrypted.report(found.homes, settings)
    counts = run_once(writer, found, started, progress).by_status()
    return Synced(found.homes, counts, list(found.unreadable), left_out)


def gather(
    settings: Settings, options: Options, roots: Sequence[str], progress: Progress
) -> Synced:
    """Copy the sources under these roots into the archive, and make no transcripts."""
    return sync(replace(settings, roots=tuple(roots), sandboxes=()), options, progress, Scope.COPY)


def preview(settings: Settings) -> Preview:
    """Find out what `sync` would copy, without writing anything."""
    with database.copies_within_if_writable(settings.archive):
        return _preview(settings)


def _preview(settings: Settings) -> Preview:
    writer = Writer(settings, Scope.COPY)
    found, rules = _search_and_scan(writer), writer.skip_rules()
    present = raw_files.archived_files(settings.archive) if folder.exists(settings.archive) else {}
    changed, unchanged = writer.planner.changed_sources(found, present)
    sources = list(map(clients.source_at, changed))
    with_sessions = {source.folder for source in sources if not isinstance(source, SideFile)}
    reasons = {
        source.path: rules.reason_to_skip(source)
        if stat.S_ISREG(found.sources[source.path].st_mode)
        else Reason.NOT_REGULAR
        for source in sources
        # A side file is copied only if its session is archived, or may be by the same `sync`.
        if not isinstance(source, SideFile) or source.folder in with_sessions or rules.owner(source)
    }
    return Preview(found.homes, reasons, unchanged)


def _search_and_scan(writer: Writer) -> Scan:
    with suppress(OSError):  # The first job will meet the error too, and report it.
        writer.store.refresh()
    homes = writer.discovery.search(list(writer.store.ledger.raws.values()))
    return scan(homes, writer.settings)
