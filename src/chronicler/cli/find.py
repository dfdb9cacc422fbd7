"""The `list` command prints a table of the archived conversations."""

import sys
from datetime import tzinfo
from functools import partial

from chronicler.api.chronicle import Listing
from chronicler.cli import filters, output, pager
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.settings.config import Options


@command
def list_command(
    options: Options,
    project: filters.Project = None,
    since: filters.Since = None,
    until: filters.Until = None,
    client: filters.Client = None,
    file: filters.File = None,
    limit: filters.Limit = None,
    everything: filters.Everything = False,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first.

    "deleted" marks those that their client no longer has. Subagents sit under their parent.

    \b
    Examples:
      chronicler list --project . --since 7d
      chronicler list --file src/cart.py
      chronicler list --all --json
    """
    chronicle = open_chronicle(options)
    ask = partial(chronicle.list, project=project, since=since, until=until, limit=limit)
    ask = partial(ask, client=client, file=file)
    found = ask(all=everything)
    if as_json:
        output.as_json([each.as_dict() for each in found])
    if not found:
        raise filters.nothing(chronicle, ask, "Try it with fewer filters.")
    if not as_json:
        headings = ("ID", "UPDATED", "PROJECT", "TURNS", "NOTE", "TITLE")
        rows = [_row(each, chronicle.settings.zone) for each in found]
        pager.page_if_long(
            output.table(headings, (output.CYAN, "", "", "", output.YELLOW, ""), rows)
        )


def _row(each: Listing, zone: tzinfo) -> list[str]:
    return [
        each.id,
        output.when(each.updated, zone),
        each.project_label,
        f"{each.turns:5}" if sys.stdout.isatty() else str(each.turns),
        ", ".join(filter(None, ["deleted" if each.deleted else "", each.skipped])),
        ("  " * (each.depth - 1) + "└ " if each.depth else "") + each.title,
    ]
