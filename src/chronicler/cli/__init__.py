"""This package is the command line. Each module parses its arguments, makes one call and prints.

Only the module of the command that was typed is imported. The package reaches the archive only
through `api` and `daemon`, and never opens its files itself.
"""

import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from chronicler import __version__

_MODULES = {
    "watch": "watch",
    "sync": "sync",
    "gather": "sync",
    "status": "status",
    "browse": "browse",
    "list": "list",
    "search": "search",
    "show": "read",
    "render": "read",
    "changes": "changes",
    "stats": "stats",
    "projects": "projects",
    "meaning": "meaning",
    "mcp": "mcp",
    "restore": "restore",
    "forget": "forget",
    "verify": "verify",
    "logs": "logs",
    "config": "config",
    "service": "service",
}
inherited_umask = 0o022
"""The umask that the process was started with. A client that `browse` starts gets it back."""


def _print_version(asked: bool) -> None:
    if asked:
        print(f"chronicler {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Archive Gemini CLI and Antigravity conversations as they are written.

    \b
    Examples:
      chronicler service install       archive from now on, in the background
      chronicler search cart total     find a conversation
      chronicler browse                find, read and resume on one screen
      chronicler restore 0c85ff30      hand it back to its client
    """


def _commands_to_load() -> Iterable[str]:
    """Return the command that was typed, or else all of them, for the help and for completion."""
    if len(sys.argv) > 1 and sys.argv[1] in _MODULES:
        return [sys.argv[1]]
    return _MODULES.keys()


def main() -> None:
    global inherited_umask
    inherited_umask = os.umask(0o077)  # Files are private until the settings have been read.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # An ASCII stream only means that no locale was set.
            encoding = "utf-8" if stream.encoding == "ascii" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    app = typer.Typer(
        callback=_root, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    for name in _commands_to_load():
        module = import_module(f"{__name__}.{_MODULES[name]}")
        command = getattr(module, f"{name}_command")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # Whatever is typed after `search` is a query, even `--force`.
            settings = {"ignore_unknown_options": name == "search"}
            app.command(name, context_settings=settings)(command)
    app(prog_name="chronicler")
