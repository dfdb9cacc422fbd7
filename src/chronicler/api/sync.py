"""One pass over the roots."""

import os
import stat
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import folder
from chronicler.archive.records import Reason
from chronicler.daemon.once import Progress, open_pipeline, run_once
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer.run import Pipeline, Scope
from chronicler.writer.store import Archive


class Synced(NamedTuple):
    homes: list[str]
    counts: dict[str, int]
    """Of the files that were archived, unchanged, skipped and failed."""
    unreadable: list[str]
    needs_restart: bool
    """A daemon of another release is running, so only what it knows has been copied."""


class Preview(NamedTuple):
    homes: list[str]
    sources: dict[str, Reason]
    """Those that have changed, each with the reason, if any, to skip it."""
    unchanged: int


def create_archive(settings: Settings) -> None:
    folder.create(settings.archive, settings.mask)


def sync(settings: Settings, progress: Progress, scope: Scope = Scope.EVERYTHING) -> Synced:
    started = time.monotonic()
    create_archive(settings)
    pipeline = open_pipeline(settings, scope, or_copy=True)
    survey = pipeline.surveyor.sources(pipeline.discovery.search())
    for root in settings.roots:
        try:
            os.scandir(root).close()
        except OSError as error:
            survey.unreadable[root] = error
    for path, problem in survey.unreadable.items():
        remedy = "Make the folder readable, or take it out of `roots`."
        log.warning("watch.degraded", path=path, error=explain(problem), remedy=remedy)
    counts = run_once(pipeline, survey, started, progress).by_status()
    if pipeline.scope is Scope.EVERYTHING:
        pipeline.log_deletions(survey)
        pipeline.rest()
    return Synced(survey.homes, counts, list(survey.unreadable), pipeline.scope is not scope)


def gather(settings: Settings, roots: Sequence[str], progress: Progress) -> Synced:
    return sync(replace(settings, roots=tuple(roots), sandboxes=()), progress, Scope.COPY)


def preview(settings: Settings) -> Preview:
    pipeline = Pipeline(Archive(settings.archive), settings, Scope.COPY)
    survey = pipeline.surveyor.sources(pipeline.discovery.search())
    members = filter(None, map(clients.classify, survey.sources))
    coming = {member.folder for member in members if not member.owner}
    lookups = pipeline.screen.lookups()
    reasons = {
        path: pipeline.screen.reason_to_skip(path, lookups)
        if stat.S_ISREG(status.st_mode)
        else Reason.NOT_REGULAR
        for path, status in survey.sources.items()
        if not pipeline.screen.is_waiting(path) or clients.folder_of(path) in coming
    }
    return Preview(survey.homes, reasons, len(survey.unchanged))
