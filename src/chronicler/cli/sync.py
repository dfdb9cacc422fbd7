"""The `sync` and `gather` commands archive everything once, and print a summary."""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.api.chronicle import Chronicle
from chronicler.api.sync import Synced
from chronicler.cli import output, progress
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command, existing_folder
from chronicler.cli.output import Row
from chronicler.errors import explain_skip
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.text import count


@command
def sync_command(
    options: Options,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be archived, and write nothing.")
    ] = False,
) -> int:
    """Archive all new and changed conversations, and then exit.

    chronicler searches the roots for .gemini directories, copies their conversations into the
    archive, and writes a Markdown transcript of each.

    \b
    Examples:
      chronicler sync
      chronicler sync --root /mnt/old-laptop/home --dry-run
    """
    chronicle = _open(options)
    if dry_run:
        return _dry_run(chronicle)
    with progress.ProgressBar().shown() as bar:
        synced = chronicle.sync(bar.update)
    with progress.EmbeddingBar().shown("") as embedding_bar:
        chronicle.embed_new_text(embedding_bar.update)
    return _summarise(synced, options, chronicle.settings, "sync")


@command
def gather_command(
    options: Options,
    place: Annotated[
        str | None,
        typer.Argument(
            metavar="[ROOT]", help="Search this folder. The default is the current one."
        ),
    ] = None,
) -> int:
    """Copy conversations into the archive, without transcripts.

    The next `sync`, `watch` or `list` writes the transcripts.

    \b
    Examples:
      chronicler gather
      chronicler gather /mnt/backup --archive ~/chats
    """
    chronicle = _open(options)
    roots = chronicle.settings.roots if "roots" in options.overrides else ()
    if place is not None or not roots:
        roots = (existing_folder(place or "."), *roots)
    with progress.ProgressBar().shown() as bar:
        synced = chronicle.gather(roots, bar.update)
    searched = replace(chronicle.settings, roots=roots, sandboxes=())
    return _summarise(synced, options, searched, "gather")


def _open(options: Options) -> Chronicle:
    """Open the archive, and log only warnings and errors if the progress bar replaces the rest."""
    chronicle = open_chronicle(options)
    settings = chronicle.settings
    is_quiet = progress.replaces_log_lines(options, settings)
    logs.configure(replace(settings, log_level="warning") if is_quiet else settings)
    return chronicle


def _summarise(synced: Synced, options: Options, settings: Settings, name: str) -> int:
    """Print the result of the command called `name`, and return its exit status."""
    output.print_rows(_summary_rows(synced, options, settings, name), sys.stdout)
    return 1 if synced.counts["failed"] or synced.unreadable else 0


def _summary_rows(synced: Synced, options: Options, settings: Settings, name: str) -> Iterator[Row]:
    yield from progress.place_rows(settings, synced.homes)
    yield from progress.result_rows(options, synced.counts, name)
    yield from progress.encrypted_rows(synced.encrypted)
    if any(synced.counts.values()):
        yield Row("Next", "To see your conversations, run:")
        yield progress.command_row("Next", options, "list")
    if name == "sync" and synced.counts["archived"] and not synced.counts["unchanged"]:
        roots = settings.roots if "roots" in options.overrides else ()
        yield Row("Next", "To keep archiving them in the background, run:")
        yield progress.command_row("Next", options, "service install", roots)


def _dry_run(chronicle: Chronicle) -> int:
    folders, sources, unchanged = chronicle.preview()
    for source, reason in sources.items():
        path = output.home_relative(source)
        output.say(explain_skip(path, reason) if reason else f"{path} would be archived.")
    wanted = count(sum(not reason for reason in sources.values()), "file")
    rows = [
        *progress.place_rows(chronicle.settings, folders),
        Row("Result", f"A sync would archive {wanted} and leave {unchanged:,} unchanged."),
        Row("Result", "This dry run has written nothing."),
    ]
    output.print_rows(rows, sys.stdout)
    return 0
