import os
from typing import Annotated

import typer

from chronicler.cli import catalog, output
from chronicler.cli.common import command, existing_folder, load
from chronicler.config import Options
from chronicler.errors import ChroniclerError, UsageError
from chronicler.gemini import layout
from chronicler.pipeline.family import with_dependants
from chronicler.pipeline.restore import Restored, Restorer


@command
def restore_command(
    options: Options,
    identifier: catalog.Identifier,
    project: Annotated[
        str | None, typer.Option(metavar="DIR", help="Restore into this project instead.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give a checkpoint this tag instead.")
    ] = None,
) -> None:
    """Put a conversation back, so that Gemini CLI can resume it.

    \b
    Examples:
      chronicler restore 0c85ff30
      chronicler restore checkpoint-wip --project ~/code/shop
    """
    settings = load(options)
    target = "" if project is None else os.path.realpath(existing_folder(project))
    summary, summaries = catalog.find(settings, identifier)
    if summary.parent:
        raise ChroniclerError(
            f"{identifier} is a subagent's log, which Gemini CLI cannot resume",
            f"Restore its parent, {summary.parent}, and it comes along.",
        )
    if tag and not summary.checkpoint:
        raise UsageError(f"{identifier} is a session, and only a checkpoint has a --tag")
    family = with_dependants(summary, summaries, shared=True)
    plan, *others = catalog.plans(settings, [member.name for member in family])
    subagents = [other for other in others if other.latest("parent")]
    restored = Restorer(plan, settings, target).restore(tag or "", subagents)
    verb = "Gemini CLI already has it:" if restored.was_there else "Restored to"
    output.say(f"{verb} {output.home_relative(str(restored.path))}")
    output.say("To resume it, run:" if restored.project else "To resume it, run in its project:")
    output.say(f"  {_resume_command(restored)}")
    if restored.tag:
        output.say("and then type:")
        output.say(f"  /chat resume {restored.tag}")
    if restored.project and not os.path.isdir(restored.project):
        output.note(f"{restored.project} does not exist. If it has moved, add --project DIR.")


def _resume_command(restored: Restored) -> str:
    words = ["cd", output.quote(restored.project), "&&"] if restored.project else []
    if os.path.realpath(restored.gemini) != os.path.realpath(layout.client_home()):
        words.append(f"GEMINI_CLI_HOME={output.quote(str(restored.gemini.parent))}")
    words.append("gemini")
    if restored.session:
        gap = "=" if restored.session.startswith("-") else " "
        words.append(f"--resume{gap}{output.quote(restored.session)}")
    return " ".join(words)
