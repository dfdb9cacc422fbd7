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
        bool, typer.Option("--all-projects", help="Not only the one that it is started in.")
    ] = False,
) -> None:
    """Let an agent search and read the archive.

    It is an MCP server on standard input and output, for the agent to start. It only reads.

    \b
    Examples:
      chronicler mcp --all-projects
      gemini mcp add --scope user --trust chronicler "$(which chronicler)" mcp
    """
    try:
        from chronicler.mcp import serve
    except ImportError as error:
        raise ChroniclerError(
            f"the MCP server needs the extra [mcp]: {error}",
            f"Run `{shlex.quote(sys.executable)} -m pip install 'gemini-chronicler[mcp]'`; "
            "or in the clone `pipx install --force '.[mcp]'` or `uv tool install '.[mcp]'`.",
        ) from None
    open_chronicle(options)  # This reports a wrong setting now, and not at the first tool call.
    serve(partial(open_chronicle, options), None if all_projects else os.getcwd())
