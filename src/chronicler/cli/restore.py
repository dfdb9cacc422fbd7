import os
from typing import Annotated

import typer
from msgspec.structs import replace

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
        str | None, typer.Option(metavar="DIR", help="Restore into this project instead.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give a checkpoint this tag instead.")
    ] = None,
) -> None:
    """Put a conversation back, so that its client can resume it.

    \b
    Examples:
      chronicler restore 0c85ff30
      chronicler restore checkpoint-wip --project ~/code/shop
    """
    chronicle = open_chronicle(options)
    logs.configure(replace(chronicle.settings, log_level="warning"))
    target = "" if project is None else os.path.realpath(existing_folder(project))
    product, restored = chronicle.restore(identifier, project=target, tag=tag or "")
    verb = f"{product} already has it:" if restored.was_there else "Restored to"
    output.say(f"{verb} {output.home_relative(restored.path)}")
    for path in restored.moved:
        output.note(
            f"Moved aside, as {product} would have deleted it and the session with it: {path}"
        )
    for caveat in restored.caveats:
        output.note(caveat)
    output.say("To resume it, run:" if restored.project else "To resume it, run in its project:")
    words = ["cd", output.quote(restored.project), "&&"] if restored.project else []
    words += [f"{name}={output.quote(value)}" for name, value in restored.environment.items()]
    output.say(f"  {' '.join([*words, *map(output.quote, restored.command)])}")
    if restored.then_type:
        output.say("and then type:")
        output.say(f"  {restored.then_type}")
    if restored.project and not os.path.isdir(restored.project):
        output.note(f"{restored.project} does not exist. If it has moved, add --project DIR.")
