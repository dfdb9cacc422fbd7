import os
import sys
from typing import Annotated

import typer

from chronicler.archive import lookup, search
from chronicler.archive.store import Archive
from chronicler.cli import catalog, output
from chronicler.cli.common import command, load
from chronicler.config import Options
from chronicler.errors import ChroniclerError
from chronicler.pipeline.forget import forget
from chronicler.text import count


@command
def forget_command(
    options: Options,
    identifier: catalog.Identifier,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a conversation from the archive, for good.

    Its versions, subagent logs, transcript and index text go too, and it is not archived again.

    \b
    Examples:
      chronicler forget 0c85ff30
      chronicler forget checkpoint-wip --yes
    """
    settings = load(options)
    summary, summaries = catalog.find(settings, identifier)
    family = lookup.with_dependants(summary, summaries)
    names = [member.name for member in family]
    sharing = catalog.consult(
        settings, lambda db: {other for name in names for other in search.sharing_prompts(db, name)}
    )
    if not yes:
        _confirm(summary.title, [path for member in family for path in member.files])
    archive = Archive(settings.archive)
    with archive.lock():
        entries = {raw.entry for name in names for raw in archive.ledger.conversations[name]}
        same_tag = {raw.conversation for entry in entries for raw in archive.ledger.entries[entry]}
    output.say(f"Forgot {summary.name}: {count(forget(archive, names), 'raw file')} erased.")
    live = [path for member in family for path in member.sources if os.path.exists(path)]
    if live:
        _say_all("Gemini CLI still has it. It will not be archived again from:", live)
    else:
        output.say("Gemini CLI no longer has it.")
    _say_all("Still in the archive, with some of the same prompts:", sorted(sharing - {*names}))
    _say_all(
        "Still in the archive, saved under the same tag:", sorted(same_tag - sharing - {*names})
    )


def _confirm(title: str, paths: list[str]) -> None:
    output.note(f'This erases "{title}" for good:')
    for path in paths:
        output.note(f"  {path}")
    print("Erase it? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise ChroniclerError("nothing was erased", "To erase it, answer y, or add --yes.")


def _say_all(heading: str, lines: list[str]) -> None:
    if lines:
        output.say(heading)
    for line in lines:
        output.say(f"  {output.home_relative(line)}")
