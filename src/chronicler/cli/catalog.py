"""Read the index, rebuilding it first if it is missing, incomplete or corrupt."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from msgspec.structs import replace

from chronicler import files
from chronicler.archive import erasure, folder, index, lookup
from chronicler.archive.forgotten import Forgotten
from chronicler.archive.summary import Summary
from chronicler.cli import output
from chronicler.config import Options, absolute
from chronicler.errors import ChroniclerError, UsageError
from chronicler.settings import Settings
from chronicler.text import printable

if TYPE_CHECKING:
    from chronicler.archive.store import Archive
    from chronicler.pipeline.draft import Plan

_T = TypeVar("_T")

EMPTY_REMEDY = (
    "Run `chronicler sync` to fill it, or `chronicler service install` to keep it filled."
)


def require_archive(settings: Settings) -> None:
    if not folder.exists(settings.archive):
        raise ChroniclerError(f"there is no archive at {settings.archive} yet", EMPTY_REMEDY)
    folder.stored_format(settings.archive)


def empty(settings: Settings) -> ChroniclerError:
    return ChroniclerError(f"the archive {settings.archive} is empty", EMPTY_REMEDY)


def consult(settings: Settings, question: Callable[[sqlite3.Connection], _T]) -> _T:
    require_archive(settings)
    is_corrupt = False
    try:
        with closing(_connect(settings.archive)) as db:
            is_whole = index.is_usable(db) and not erasure.is_abandoned(settings.archive)
            if is_whole or _is_left_to_another_release(settings):
                return question(db)
    except (sqlite3.Error, ValueError, TypeError) as error:
        is_corrupt = index.outage(error) is None
    catch_up(settings, discard=is_corrupt)
    try:
        with closing(_connect(settings.archive)) as db:
            return question(db)
    except sqlite3.Error as error:
        raise ChroniclerError(
            f"cannot read {index.location(settings.archive)}: {error}",
            "Check that the archive's disk has room and may be written to.",
        ) from None


def find(
    settings: Settings, identifier: str, *, strict: bool = False
) -> tuple[Summary, list[Summary]]:
    """The conversation with this ID, and all conversations."""
    summaries, forgotten = consult(settings, index.summaries), Forgotten(settings.archive)
    forgotten.refresh()
    if not (is_retired := forgotten.is_retired(identifier)) and not summaries:
        raise empty(settings)
    return lookup.resolve(identifier, summaries, is_retired=is_retired, strict=strict), summaries


def plans(settings: Settings, names: Sequence[str]) -> "list[Plan]":
    """The files of these conversations. If the ledger has lost them, they are adopted first."""
    from chronicler.archive.store import Archive
    from chronicler.pipeline.draft import Plan
    from chronicler.transcript.render import recipe

    archive = Archive(settings.archive)
    archive.refresh()
    if not all(name in archive.ledger.conversations for name in names):
        catch_up(settings)
    with archive.lock():
        return [Plan.of(name, archive.ledger, recipe(settings)) for name in names]


def catch_up(settings: Settings, *, discard: bool = False) -> "Archive":
    """Make the ledger and the index describe the files. No transcript is replaced or removed."""
    from chronicler import logs
    from chronicler.daemon.once import open_pipeline, run_once
    from chronicler.pipeline.run import Scope

    logs.configure(replace(settings, log_level="error"))
    pipeline = open_pipeline(settings, Scope.ADD)
    if discard:
        with pipeline.archive.index.lock():
            pipeline.archive.index.discard()
    is_silent = not sys.stderr.isatty()

    def progress(done: int, total: int) -> None:
        nonlocal is_silent
        if not is_silent:
            output.note("Bringing the index up to date…")
        is_silent = True

    run_once(pipeline, pipeline.surveyor.sources([]), time.monotonic(), progress)
    return pipeline.archive


def _connect(root: str) -> sqlite3.Connection:
    # On a full or read-only disk SQLite cannot make the files that it needs to share a database.
    private = f"{root}/{folder.PRIVATE}"
    is_writable = os.access(private, os.W_OK) and not files.is_disk_full(private)
    return index.reader(index.location(root), frozen=not is_writable)


def _is_left_to_another_release(settings: Settings) -> bool:
    from chronicler.daemon.instance import daemon_report, is_of_another_release

    return is_of_another_release(daemon_report(settings.archive))


def _complete(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    with suppress(UsageError, OSError, sqlite3.Error, ValueError):
        archive, config = context.params.get("archive"), context.params.get("config")
        options = Options(
            config and Path(config), {"archive": absolute(archive)} if archive else {}
        )
        with closing(_connect(options.load().archive)) as db:
            return [
                (summary.id, printable(summary.title))
                for summary in lookup.newest_first(index.summaries(db))
                if summary.id.startswith(incomplete)
            ]
    return []


Identifier = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="As `list` prints it; or a session id, a prefix of one, a name or a tag.",
        autocompletion=_complete,
    ),
]
