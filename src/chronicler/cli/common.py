"""Give every command the common flags, and print its errors without a traceback."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Concatenate, ParamSpec

import typer

from chronicler.cli import output
from chronicler.errors import ChroniclerError, UsageError, as_problem
from chronicler.settings import LogFormat, LogLevel, Settings
from chronicler.settings.config import Options, absolute

_P = ParamSpec("_P")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Full = Annotated[
    bool,
    typer.Option(
        "--full",
        help="Show everything, including thoughts, attachments and text that is normally "
        "shortened or filtered out. Secrets stay redacted.",
    ),
]


def _options(
    root: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIR",
            help="Search this folder for .gemini directories, instead of the configured roots. "
            "You can repeat this flag.",
        ),
    ] = None,
    archive: Annotated[
        str | None, typer.Option(metavar="DIR", help="Use the archive in this folder.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the settings from this config file.")
    ] = None,
    log_format: Annotated[
        LogFormat | None, typer.Option(help="Write the log in this format.")
    ] = None,
    log_level: Annotated[
        LogLevel | None, typer.Option(help="Log only events of this level or above.")
    ] = None,
) -> Options:
    """Collect the common flags. `command` adds these parameters to every command."""
    if archive == "":
        raise UsageError("--archive is empty", "Name a folder, or leave the flag out.")
    overrides = {
        "roots": tuple(map(existing_folder, root or ())),
        "archive": archive and absolute(archive),
        "log_format": log_format,
        "log_level": log_level,
    }
    return Options(config, {key: value for key, value in overrides.items() if value})


def existing_folder(path: str) -> str:
    """Return a path as an absolute one. Raise UsageError unless it names a folder."""
    if not path or not os.path.isdir(absolute(path)):
        raise UsageError(
            f"{path or repr(path)} is not a folder", "Give the path of a folder that exists."
        )
    return absolute(path)


def load(options: Options, *, missing_ok: bool = False) -> Settings:
    """Load the settings, and apply their umask to this process."""
    settings = options.load(missing_ok=missing_ok)
    os.umask(settings.mask)
    return settings


def command(function: Callable[Concatenate[Options, _P], int | None]) -> Callable[..., None]:
    """Turn a function into a command that accepts --root, --archive and the other common flags.

    The function gets those flags as its first argument, and may return an exit status.
    """
    common = inspect.signature(_options).parameters
    own = list(inspect.signature(function).parameters.values())[1:]

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
        try:
            flags = {name: kwargs.pop(name) for name in common}
            status = function(_options(**flags), *args, **kwargs)  # type: ignore[arg-type]
            sys.stdout.flush()
        except BrokenPipeError:  # The reader of the pipe, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return
        except (ChroniclerError, OSError) as error:
            problem = as_problem(error)
            output.error(problem)
            status = problem.exit_status
        if status:
            raise typer.Exit(status)

    parameters = [*own, *common.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
