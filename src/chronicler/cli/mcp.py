"""The `mcp` command starts the MCP server, through which an agent reads the archive."""

import os
import shlex
import sys
from functools import partial
from typing import Annotated

import typer

from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.errors import ChroniclerError
from chronicler.settings.config import Options


@command
def mcp_command(
    options: Options,
    all_projects: Annotated[
        bool,
        typer.Option(
            "--all-projects",
            help="Let the agent read all projects, and not only the one in the current folder.",
        ),
    ] = False,
) -> None:
    """Let an agent search and read the archive.

    This command is an MCP server on standard input and output, which the agent starts itself. The
    agent cannot change or erase conversations through it.

    \b
    Examples:
      chronicler mcp --all-projects
      gemini mcp add --scope user --trust chronicler "$(which chronicler)" mcp
    """
    try:
        from chronicler.mcp import serve
    except ImportError as error:
        raise ChroniclerError(
            f"the MCP server needs the optional packages of the extra [mcp] ({error})",
            f"Run `{shlex.quote(sys.executable)} -m pip install 'gemini-chronicler[mcp]'`. "
            "If you installed from a clone, run this there instead: "
            "`pipx install --force '.[mcp]'` or `uv tool install '.[mcp]'`.",
        ) from None
    open_chronicle(options)  # This reports a wrong setting now, and not at the first tool call.
    serve(partial(open_chronicle, options), None if all_projects else os.getcwd())
