"""Archive everything under the roots once, or say what that would do."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from chronicler.archive.records import Reason
from chronicler.clients import encrypted
from chronicler.clients.database import copies_within_if_writable
from chronicler.clients.scan import Scan, scan
from chronicler.daemon.once import Progress, open_writer, run_once
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.writer import Scope, Writer
from chronicler.writer import create_archive as create_folders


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
    create_folders(settings.archive, settings.mask)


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
    writer = Writer(settings, Scope.COPY)
    with copies_within_if_writable(settings.archive):
        found = _search_and_scan(writer)
        reasons, unchanged = writer.preview(found)
    return Preview(found.homes, reasons, unchanged)


def _search_and_scan(writer: Writer) -> Scan:
    writer.read_ledger()
    return scan(writer.search_roots(), writer.settings)
