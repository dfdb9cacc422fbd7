"""The `restore` command restores a conversation and prints the command that resumes it."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated

import typer

from chronicler import logs
from chronicler.cli import output
from chronicler.cli.chronicle import Identifier, open_chronicle
from chronicler.cli.common import command, existing_folder
from chronicler.settings.config import Options


@command
def restore_command(
    options: Options,
    identifier: Identifier,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Restore the conversation into this project folder instead of its original one.",
        ),
    ] = None,
    tag: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Restore a checkpoint under this tag instead of its original tag.",
        ),
    ] = None,
) -> None:
    """Restore a conversation, so that its client can resume it.

    \b
    Examples:
      chronicler restore 0c85ff30
      chronicler restore checkpoint-wip --project ~/code/shop
    """
    chronicle = open_chronicle(options)
    logs.configure_for_warnings(chronicle.settings, options)
    target = "" if project is None else os.path.realpath(existing_folder(project))
    product, restored = chronicle.restore(identifier, project=target, tag=tag or "")
    verb = f"{product} already has it:" if restored.was_there else "Restored to"
    output.say(f"{verb} {output.home_relative(restored.path)}")
    for path in restored.moved:
        output.note(
            f"A file was renamed, because {product} would have deleted it at its next start, "
            f"together with the restored session. Its new name is {path}"
        )
    for caveat in restored.caveats:
        output.note(caveat)
    output.say("To resume it, run:" if restored.project else "To resume it, run in its project:")
    output.say(f"  {_shell_line(restored.project, restored.environment, restored.command)}")
    if restored.then_type:
        output.say("and then type:")
        output.say(f"  {restored.then_type}")
    if restored.project and not os.path.isdir(restored.project):
        output.note(
            f"The project folder {restored.project} does not exist. "
            "If the project has moved, run this command again with --project DIR."
        )


def _shell_line(folder: str, environment: Mapping[str, str], arguments: Sequence[str]) -> str:
    """Return the line for a shell that runs a command, in a folder if one is given."""
    words = []
    if folder:
        words += ["cd", output.quote(folder), "&&"]
    for name, value in environment.items():
        words.append(f"{name}={output.quote(value)}")
    words += map(output.quote, arguments)
    return " ".join(words)
