"""The `projects` command lists the projects, and `projects join` makes several of them one."""

import sys
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated

import typer

from chronicler.api.filters import Filters
from chronicler.api.projects import Folder, Project
from chronicler.cli import output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.filters import no_match, with_filters
from chronicler.errors import UsageError
from chronicler.settings.config import Options

projects_command = typer.Typer(rich_markup_mode=None, subcommand_metavar="[join ...]")

_NOTES = {False: "", True: " (gone)", None: " (no answer)"}
"""What follows a folder's path, for each value of `Folder.gone`."""


@projects_command.callback(invoke_without_command=True)
@command
@with_filters()
def _list(
    options: Options, context: typer.Context, *, filters: Filters, as_json: AsJson = False
) -> None:
    """List the projects with their folders, or join them.

    The note "gone" means that this machine does not have the folder.

    \b
    Examples:
      chronicler projects
      chronicler projects --since 30d --json
      chronicler projects join ~/ferry ~/old/ferry
    """
    if context.invoked_subcommand:
        if any(context.params.values()):
            raise UsageError("`join` does not see a flag before it", "Put the flag after `join`.")
        return
    chronicle = open_chronicle(options)
    ask = partial(chronicle.projects, **filters)
    found = ask()
    if as_json:
        output.as_json([each.as_dict() for each in found])
    if not found:
        raise no_match(chronicle, ask, "Try again with fewer filters.")
    if not as_json:
        lines = _table if sys.stdout.isatty() else _piped
        pager.page_if_long(lines(found, output.zone(chronicle.settings)))


@projects_command.command()
@command
def join(
    options: Options,
    project: Annotated[
        str,
        typer.Argument(metavar="PROJECT", help="Give its folder, or the name that `list` prints."),
    ],
    others: Annotated[
        list[str],
        typer.Argument(
            metavar="OTHER...",
            help="Give a path, which need not exist here, a name that `list` prints, or a hash.",
        ),
    ],
) -> None:
    """Say that other folders are the same project as PROJECT.

    Use it for a folder that was renamed, a second clone, or a path on another machine. Each join is
    a line in the config file. To undo it, delete that line.

    \b
    Examples:
      chronicler projects join . ~/old/ferry
      chronicler projects join ferry 'C:\\work\\ferry' 7e379503
    """
    chronicle = open_chronicle(options, missing_ok=True)
    results = chronicle.join_projects(project, others)
    for each in results:
        folder = output.home_relative(each.folder)
        root = output.home_relative(each.project)
        if not each.is_new:
            output.say(f"{folder} and {root} are one project already.")
        elif each.has_conversations:
            output.say(f"Joined {folder} to {root}.")
        else:
            output.say(f"Joined {folder}, which has no conversation in the archive, to {root}.")
    if any(each.is_new for each in results):
        config = output.home_relative(str(options.path))
        output.say(f"To undo a join, delete its line from `joined_projects` in {config}")


def _table(found: Sequence[Project], zone: tzinfo | None) -> Iterator[str]:
    """Return the lines for a terminal, where each further folder has a line of its own."""
    from rich.filesize import decimal

    rows = []
    for each in found:
        first, *more = [_noted(folder) for folder in each.folders] or [""]
        used = output.when(each.updated, zone)
        rows.append([each.project_key, str(each.conversations), used, decimal(each.bytes), first])
        rows += [["", "", "", "", folder] for folder in more]
    headings = ["PROJECT", "CONVERSATIONS", "LAST USED", "SIZE", "FOLDERS"]
    return output.table(headings, [output.CYAN, "", "", "", ""], rows, numbers=[1, 3])


def _piped(found: Sequence[Project], zone: tzinfo | None) -> Iterator[str]:
    """Return a line for each project, which has four fields and then one for each folder."""
    rows = []
    for each in found:
        used = output.when(each.updated, zone, with_zone=False)
        fields = [each.project_key, str(each.conversations), used, str(each.bytes)]
        rows.append([*fields, *map(_noted, each.folders)])
    return output.table([], [], rows)


def _noted(folder: Folder) -> str:
    return output.home_relative(folder.path) + _NOTES[folder.gone]
