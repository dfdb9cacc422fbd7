import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.archive import folder
from chronicler.archive.records import Reason
from chronicler.archive.store import Archive
from chronicler.cli import output
from chronicler.cli.common import command, existing_folder, load
from chronicler.config import Options
from chronicler.daemon.instance import RESTART
from chronicler.daemon.once import Progress, open_pipeline, run_once
from chronicler.errors import explain
from chronicler.pipeline.outcome import Status
from chronicler.pipeline.run import Pipeline, Scope
from chronicler.settings import Settings
from chronicler.text import count


@command
def sync_command(
    options: Options,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be archived; write nothing.")
    ] = False,
) -> int:
    """Archive everything once.

    \b
    Examples:
      chronicler sync
      chronicler sync --root /mnt/old-laptop/home --dry-run
    """
    settings = _load(options)
    return _dry_run(settings) if dry_run else _run(settings, Scope.EVERYTHING)


@command
def gather_command(
    options: Options,
    place: Annotated[
        str | None,
        typer.Argument(metavar="[ROOT]", help="Where to search; by default the current directory."),
    ] = None,
) -> int:
    """Copy sessions into the archive, and make no transcripts.

    \b
    Examples:
      chronicler gather
      chronicler gather /mnt/backup --archive ~/chats
    """
    settings = _load(options)
    flagged = settings.roots if "roots" in options.overrides else ()
    named = () if flagged and place is None else (existing_folder(place or "."),)
    return _run(replace(settings, roots=named + flagged), Scope.COPY)


def _load(options: Options) -> Settings:
    settings = load(options)
    # On a terminal the bar and the summary stand for the routine events.
    is_routine = settings.log_level == "info" and settings.log_format == "auto"
    is_quiet = is_routine and sys.stderr.isatty() and "log_level" not in options.overrides
    logs.configure(replace(settings, log_level="warning") if is_quiet else settings)
    return settings


def _geminis(pipeline: Pipeline) -> list[str]:
    found, settings = pipeline.discovery.search(), pipeline.settings
    if not found:
        output.say(f"No .gemini directory under {', '.join(settings.roots)}; name another --root.")
    return found


def _run(settings: Settings, scope: Scope) -> int:
    started = time.monotonic()
    folder.create(settings.archive, settings.mask)
    pipeline = open_pipeline(settings, scope, or_copy=True)
    survey = pipeline.surveyor.sources(_geminis(pipeline))
    for root in settings.roots:
        try:
            os.scandir(root).close()
        except OSError as error:
            survey.unreadable[root] = error
    for path, problem in survey.unreadable.items():
        remedy = "Make the folder readable, or take it out of `roots`."
        logs.log.warning("watch.degraded", path=path, error=explain(problem), remedy=remedy)
    with _progress() as progress:
        counts = run_once(pipeline, survey, started, progress).by_status()
    if pipeline.scope is Scope.EVERYTHING:
        pipeline.log_deletions(survey)
        pipeline.rest()
    summary = ", ".join(f"{number:,} {status}" for status, number in counts.items())
    output.say(f"{summary} in {output.home_relative(settings.archive)}")
    if pipeline.scope is Scope.BESIDE_OTHER_RELEASE:
        output.note("The daemon is of another release, so the transcripts are left to it.")
        output.note(RESTART)
    if (counts[Status.SKIPPED] or counts[Status.FAILED]) and sys.stdout.isatty():
        output.say("`chronicler status` gives the reasons.")
    return 1 if counts[Status.FAILED] or survey.unreadable else 0


def _dry_run(settings: Settings) -> int:
    pipeline = Pipeline(Archive(settings.archive), settings, Scope.COPY)
    survey = pipeline.surveyor.sources(_geminis(pipeline))
    wanted = 0
    for source, status in survey.sources.items():
        is_regular = stat.S_ISREG(status.st_mode)
        reason = pipeline.intake.reason_to_skip(source) if is_regular else Reason.NOT_REGULAR
        output.say(f"would skip {source} ({reason})" if reason else f"would archive {source}")
        wanted += not reason
    output.say(
        f"{count(wanted, 'file')} to archive, {len(survey.unchanged):,} unchanged; nothing written"
    )
    return 0


@contextmanager
def _progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    # No thread of its own, as the rendering processes are forked.
    columns = ("Archiving", progress.BarColumn(), progress.DownloadColumn())
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task("", total=None), 0.0

        def advance(done: int, total: int) -> None:
            nonlocal drawn
            is_due = time.monotonic() - drawn > 0.1
            bar.update(task, completed=done, total=total, refresh=is_due)
            drawn = time.monotonic() if is_due else drawn

        yield advance
