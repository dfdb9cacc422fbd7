"""The `config` command prints the settings, or writes them to a new config file."""

from typing import Annotated

import typer

from chronicler.cli import output
from chronicler.cli.common import command, load
from chronicler.settings import toml_file
from chronicler.settings.config import Options
from chronicler.text import encodable


@command
def config_command(
    options: Options,
    init: Annotated[
        bool, typer.Option("--init", help="Write the settings to a new config file.")
    ] = False,
) -> None:
    """Print the current settings as TOML, with an explanation of each.

    \b
    Examples:
      chronicler config
      chronicler config --init --archive ~/chats
    """
    settings = load(options, missing_ok=init)
    if init:
        toml_file.create(options.path, settings)
        output.say(f"Wrote {output.home_relative(str(options.path))}")
    else:
        output.say(f"# {options.path}{'' if options.path.exists() else ' (`--init` writes it)'}")
        print(f"\n{encodable(toml_file.as_toml(settings))}", end="")
