"""The `mcp` command starts the MCP server, through which an agent reads the archive."""

from functools import partial
from typing import Annotated

import typer

from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import command
from chronicler.errors import ChroniclerError, UsageError, install_extra
from chronicler.settings.config import Options, absolute


@command
def mcp_command(
    options: Options,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="Let the agent read the project in this folder, instead of the current folder.",
        ),
    ] = None,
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
      chronicler mcp --project ~/code/shop
      chronicler mcp --all-projects
      gemini mcp add --scope user --trust chronicler "$(which chronicler)" mcp
    """
    if project is not None and all_projects:
        raise UsageError("--project and --all-projects contradict each other", "Give only one.")
    if project is not None and not project.strip():
        raise UsageError("--project is empty", "Name a folder, or leave the flag out.")
    try:
        from chronicler.mcp import serve
    except ImportError as error:
        raise ChroniclerError(
            f"the MCP server needs the optional packages of the extra [mcp] ({error})",
            install_extra("mcp"),
        ) from None
    open_chronicle(options)  # This reports a wrong setting now, and not at the first tool call.
    folder = None if all_projects else absolute(project or ".")
    serve(partial(open_chronicle, options), folder)
