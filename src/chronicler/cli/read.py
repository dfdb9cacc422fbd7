import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.cli import pager
from chronicler.cli.chronicle import Identifier, open_chronicle
from chronicler.cli.common import Full, command
from chronicler.settings.config import Options


@command
def show_command(
    options: Options,
    identifier: Identifier,
    full: Full = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Show each tool call as one line.")
    ] = False,
    turns: Annotated[
        str | None,
        typer.Option(metavar="N[-M]", help="Show only these turns. `search` prints the numbers."),
    ] = None,
) -> None:
    """Read a conversation.

    It is rendered and paged on a terminal, and plain Markdown in a pipe.

    \b
    Examples:
      chronicler show latest --brief
      chronicler show 0c85ff30 --turns 7-12
      chronicler show checkpoint-wip --full > wip.md
    """
    chronicle = open_chronicle(options)
    logs.configure(replace(chronicle.settings, log_level="warning"))
    markdown = chronicle.read(identifier, full=full, brief=brief, turns=turns)
    if sys.stdout.isatty():
        pager.show_transcript(markdown)
    else:
        sys.stdout.buffer.write(markdown.encode())


@command
def render_command(
    options: Options,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Give the path of a session or a checkpoint.")
    ],
    full: Full = False,
) -> None:
    """Print the transcript of one file.

    \b
    Examples:
      chronicler render ~/.gemini/tmp/shop/checkpoint-wip.json
      chronicler render session.jsonl --full | less
    """
    chronicle = open_chronicle(options)
    logs.configure(chronicle.settings)
    sys.stdout.buffer.write(chronicle.render(file, full=full).encode())
