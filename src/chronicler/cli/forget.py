import os
import sys
from typing import Annotated

import typer

from chronicler.archive import search
from chronicler.archive.summary import Summary
from chronicler.cli import catalog, output
from chronicler.cli.common import command, load
from chronicler.config import Options
from chronicler.errors import ChroniclerError
from chronicler.pipeline.family import with_dependants
from chronicler.pipeline.forget import forget
from chronicler.settings import Settings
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
    catalog.require_archive(settings)
    archive = catalog.catch_up(settings)  # so that no file of it is unknown, and so left behind
    summary, summaries = catalog.find(settings, identifier, strict=True)
    family = with_dependants(summary, summaries, shared=False)
    names = [member.name for member in family]
    sharing = catalog.consult(settings, lambda db: search.sharing_prompts(db, names))
    if not yes:
        _confirm(summary, [path for member in family for path in member.files], settings)
    entries = {raw.entry for name in names for raw in archive.ledger.conversations[name]}
    same_tag = {raw.conversation for entry in entries for raw in archive.ledger.entries[entry]}
    output.say(f"Forgot {summary.name}: {count(forget(archive, family), 'raw file')} erased.")
    live = [path for member in family for path in member.sources if os.path.exists(path)]
    if live:
        _say_all("Gemini CLI still has it. It will not be archived again from:", live)
    else:
        output.say("Gemini CLI no longer has it.")
    _say_all("Still in the archive, with some of the same prompts:", sorted(sharing - {*names}))
    _say_all(
        "Still in the archive, saved under the same tag:", sorted(same_tag - sharing - {*names})
    )
    shared = {member.name for member in with_dependants(summary, summaries, shared=True)}
    _say_all(
        "Still in the archive, as another session may have run them:", sorted(shared - {*names})
    )


def _confirm(summary: Summary, paths: list[str], settings: Settings) -> None:
    output.note(f'This erases "{summary.title}" for good.')
    output.note(f"Project: {summary.project or summary.project_hash[:8] or 'unknown'}")
    output.note(f"Updated: {output.when(summary.updated, settings.zone)}")
    output.note("Files:")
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
