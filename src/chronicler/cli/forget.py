"""The `forget` command asks for confirmation, and erases a conversation from the archive."""

import sys
from collections.abc import Sequence
from datetime import tzinfo
from functools import partial
from typing import Annotated

import typer

from chronicler.api.chronicle import Listing
from chronicler.cli import output
from chronicler.cli.chronicle import Identifier, open_chronicle
from chronicler.cli.common import command
from chronicler.errors import ChroniclerError
from chronicler.settings.config import Options
from chronicler.text import count


@command
def forget_command(
    options: Options,
    identifier: Identifier,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Erase without asking for confirmation.")
    ] = False,
) -> None:
    """Erase a conversation from the archive permanently.

    This erases its raw copies, versions, side files, subagents and transcript, and its text in the
    index. It will not be archived again. The client's own files are not changed.

    \b
    Examples:
      chronicler forget 0c85ff30
      chronicler forget checkpoint-wip --yes
    """
    chronicle = open_chronicle(options)
    confirm = partial(_confirm, zone=chronicle.settings.zone)
    if not (forgot := chronicle.forget(identifier, (lambda *_: True) if yes else confirm)):
        raise ChroniclerError(
            "nothing was erased", "To erase the conversation, answer y or add --yes."
        )
    summary = output.wording(
        terminal=f"Erased {forgot.name} from the archive.",
        pipe=f"Forgot {forgot.name}: {count(forgot.raw_files, 'raw file')} erased.",
    )
    output.say(summary)
    if not forgot.sources:
        output.say(f"{forgot.product} no longer has it.")
    for heading, lines in (
        (f"{forgot.product} still has it. It will not be archived again from:", forgot.sources),
        ("Still in the archive, with some of the same prompts:", forgot.same_prompts),
        ("Still in the archive, saved under the same tag:", forgot.same_tag),
        ("Still in the archive, as another session may have run them:", forgot.shared),
    ):
        if lines:
            output.say(heading)
        for line in lines:
            output.say(f"  {output.home_relative(line)}")


def _confirm(conversation: Listing, paths: Sequence[str], zone: tzinfo) -> bool:
    """Show what would be erased, and return True if the user answers yes."""
    output.note(f'This will permanently erase "{conversation.title}" from the archive.')
    output.note(f"Project: {conversation.project or conversation.project_key}")
    output.note(f"Updated: {output.when(conversation.updated, zone)}")
    output.note("Files that will be erased:")
    for path in paths:
        output.note(f"  {path}")
    print("Erase this conversation? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer:
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
