"""The `sync` and `gather` commands archive everything once, and print a summary."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.api.chronicle import Chronicle
from chronicler.api.sync import Synced
from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command, existing_folder
from chronicler.settings.config import Options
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
    chronicle = _open(options)
    if dry_run:
        return _dry_run(chronicle)
    with _progress() as progress:
        synced = chronicle.sync(progress)
    return _summarise(synced, chronicle.settings.roots, chronicle.settings.archive)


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
    chronicle = _open(options)
    flagged = chronicle.settings.roots if "roots" in options.overrides else ()
    roots = flagged if flagged and place is None else (existing_folder(place or "."), *flagged)
    with _progress() as progress:
        synced = chronicle.gather(roots, progress)
    return _summarise(synced, roots, chronicle.settings.archive)


def _open(options: Options) -> Chronicle:
    chronicle = open_chronicle(options)
    settings = chronicle.settings
    # On a terminal the bar and the summary stand for the routine events.
    is_routine = settings.log_level == "info" and settings.log_format == "auto"
    is_quiet = is_routine and sys.stderr.isatty() and "log_level" not in options.overrides
    logs.configure(replace(settings, log_level="warning") if is_quiet else settings)
    return chronicle


def _say_if_none(homes: Sequence[str], roots: Sequence[str]) -> None:
    if not homes:
        output.say(f"No .gemini directory under {', '.join(roots)}; name another --root.")


def _summarise(synced: Synced, roots: Sequence[str], archive: str) -> int:
    _say_if_none(synced.homes, roots)
    summary = ", ".join(f"{number:,} {status}" for status, number in synced.counts.items())
    output.say(f"{summary} in {output.home_relative(archive)}")
    if (synced.counts["skipped"] or synced.counts["failed"]) and sys.stdout.isatty():
        output.say("`chronicler status` gives the reasons.")
    return 1 if synced.counts["failed"] or synced.unreadable else 0


def _dry_run(chronicle: Chronicle) -> int:
    homes, sources, unchanged = chronicle.preview()
    _say_if_none(homes, chronicle.settings.roots)
    for source, reason in sources.items():
        output.say(f"would skip {source} ({reason})" if reason else f"would archive {source}")
    wanted = count(sum(not reason for reason in sources.values()), "file")
    output.say(f"{wanted} to archive, {unchanged:,} unchanged; nothing written")
    return 0


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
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
