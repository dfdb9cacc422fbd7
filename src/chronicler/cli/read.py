"""The `show` and `render` commands print one conversation."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from chronicler import logs
from chronicler.cli import output, pager
from chronicler.cli.chronicle import Identifier, open_chronicle
from chronicler.cli.common import Full, command
from chronicler.errors import UsageError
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
        typer.Option(metavar="N[-M]", help="Show only these turns, as `search` numbers them."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the conversation and its messages as JSON.")
    ] = False,
    as_html: Annotated[
        bool, typer.Option("--html", help="Print a self-contained web page that you can send.")
    ] = False,
) -> None:
    """Read a conversation.

    The transcript is rendered and paged on a terminal, and is plain Markdown in a pipe.

    \b
    Examples:
      chronicler show latest --brief
      chronicler show 0c85ff30 --turns 7-12
      chronicler show checkpoint-wip --full > wip.md
      chronicler show latest --html > conversation.html
      chronicler show latest --json | jq -r '.messages[].text'
    """
    if as_json and as_html:
        raise UsageError("--json and --html cannot be combined", "Give only one of the two flags.")
    chronicle = open_chronicle(options)
    logs.configure(replace(chronicle.settings, log_level="warning"))
    if as_json:
        listing, messages = chronicle.listing_and_messages(
            identifier, full=full, brief=brief, turns=turns
        )
        output.as_json(listing.as_dict() | {"messages": [each.as_dict() for each in messages]})
        return
    read = chronicle.html if as_html else chronicle.read
    text = read(identifier, full=full, brief=brief, turns=turns)
    if sys.stdout.isatty() and not as_html:
        pager.show_transcript(text, chronicle.settings)
    else:
        sys.stdout.buffer.write(text.encode())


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
