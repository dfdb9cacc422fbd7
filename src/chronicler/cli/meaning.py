"""The `meaning` commands turn search by meaning on and off."""

from typing import Annotated

import typer

from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.cli.progress import EmbeddingBar
from chronicler.meaning.choice import DEFAULT_MODEL
from chronicler.settings.config import Options
from chronicler.text import count

_INTERRUPTED = 130

meaning_command = typer.Typer(
    help="""Let `search --any` also find conversations by their meaning.

    \b
    Examples:
      chronicler meaning enable
      chronicler meaning disable
    """,
    no_args_is_help=True,
    rich_markup_mode=None,
)


@meaning_command.command()
@command
def enable(
    options: Options,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR",
            help="Use this ONNX model from Hugging Face, or the one in this folder. "
            f"The default is the archive's present model, or else {DEFAULT_MODEL}.",
        ),
    ] = None,
) -> int:
    """Download a small embedding model, and embed the archive with it.

    The model runs on this machine, and nothing from the archive is sent anywhere. You can stop
    with Ctrl-C, and run this command again to continue. From then on, the daemon and `sync` embed
    new text.

    \b
    Examples:
      chronicler meaning enable
      chronicler meaning enable --model ~/models/multilingual
    """
    chronicle = open_chronicle(options)
    try:
        with EmbeddingBar().shown("") as bar:
            chronicle.enable_meaning(model, output.note, bar.update)
    except KeyboardInterrupt:
        output.note("Stopped. What was embedded is kept. Run this command again to continue.")
        return _INTERRUPTED
    report = chronicle.meaning()
    if report is None:
        output.say("Another command has turned search by meaning off meanwhile.")
        return 1
    conversations = count(report["embedded"], "conversation")
    output.say(f"Search by meaning is on, with {conversations} embedded by {report['model']}.")
    output.say("To use it, run `chronicler search --any` with a description of what you remember.")
    return 0


@meaning_command.command()
@command
def disable(options: Options) -> None:
    """Delete the vectors, and search only by words again. The downloaded model is kept.

    \b
    Example:
      chronicler meaning disable
    """
    if open_chronicle(options).disable_meaning():
        output.say("Search by meaning is off, and its vectors are deleted.")
    else:
        output.say("Search by meaning is not enabled.")
