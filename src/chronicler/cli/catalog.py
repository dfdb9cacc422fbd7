"""Read the index, rebuilding it first if it is missing, incomplete or corrupt."""

import os
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, index, lookup
from chronicler.archive.summary import Summary
from chronicler.cli import output
from chronicler.config import Options, absolute
from chronicler.errors import ChroniclerError, UsageError
from chronicler.settings import Settings
from chronicler.text import printable

_T = TypeVar("_T")

EMPTY_REMEDY = (
    "Run `chronicler sync` to fill it, or `chronicler service install` to keep it filled."
)


def require_archive(settings: Settings) -> None:
    if not folder.exists(settings.archive):
        raise ChroniclerError(f"there is no archive at {settings.archive} yet", EMPTY_REMEDY)
    folder.check_format(settings.archive)


def empty(settings: Settings) -> ChroniclerError:
    return ChroniclerError(f"the archive {settings.archive} is empty", EMPTY_REMEDY)


def consult(settings: Settings, question: Callable[[sqlite3.Connection], _T]) -> _T:
    require_archive(settings)
    is_corrupt = False
    try:
        with closing(_connect(settings.archive)) as db:
            if index.is_usable(db):
                return question(db)
    except (sqlite3.Error, ValueError, TypeError) as error:
        is_corrupt = index.outage(error) is None
    _rebuild(settings, discard=is_corrupt)
    try:
        with closing(_connect(settings.archive)) as db:
            return question(db)
    except sqlite3.Error as error:
        raise ChroniclerError(
            f"cannot read {index.location(settings.archive)}: {error}",
            "Check that the archive's disk has room and may be written to.",
        ) from None


def find(settings: Settings, identifier: str) -> tuple[Summary, list[Summary]]:
    """The conversation with this ID, and all conversations."""
    if not (summaries := consult(settings, index.summaries)):
        raise empty(settings)
    return lookup.resolve(identifier, summaries), summaries


def _connect(root: str) -> sqlite3.Connection:
    # On a full or read-only disk SQLite cannot make the files that it needs to share a database.
    private = f"{root}/{folder.PRIVATE}"
    is_writable = os.access(private, os.W_OK) and not files.is_disk_full(private)
    return index.reader(index.location(root), frozen=not is_writable)


def _rebuild(settings: Settings, *, discard: bool) -> None:
    from chronicler import logs
    from chronicler.archive.store import Archive
    from chronicler.daemon.once import run_once
    from chronicler.pipeline.run import Pipeline

    if sys.stderr.isatty():
        output.note("Bringing the index up to date…")
    logs.configure(replace(settings, log_level="error"))
    pipeline = Pipeline(Archive(settings.archive), settings)
    if discard:
        with pipeline.archive.lock():
            pipeline.archive.index.discard()
    run_once(pipeline, pipeline.survey([]), time.monotonic())


def _complete(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    with suppress(UsageError, OSError, sqlite3.Error, ValueError):
        archive, config = context.params.get("archive"), context.params.get("config")
        options = Options(
            config and Path(config), {"archive": absolute(archive)} if archive else {}
        )
        with closing(_connect(options.load().archive)) as db:
            ids = lookup.short_ids(index.sessions_like(db, ""))
            return [
                (ids[summary.name], printable(summary.title))
                for summary in lookup.newest_first(index.summaries(db))
                if ids[summary.name].startswith(incomplete)
            ]
    return []


Identifier = Annotated[
    str,
    typer.Argument(
        metavar="ID",
        help="A session id, a unique prefix of one, or a name in the archive.",
        autocompletion=_complete,
    ),
]
