"""This module defines the filter flags that `list`, `search`, `changes` and `stats` share."""

from collections.abc import Callable
from typing import Annotated

import typer

from chronicler.api.chronicle import Chronicle
from chronicler.api.filters import CLIENTS
from chronicler.api.times import TIME_FORMATS
from chronicler.api.view import empty
from chronicler.errors import ChroniclerError

Project = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="Keep only this project. Give its path, `.`, or the name that `list` prints.",
    ),
]
Under = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Keep only the projects in this folder or below it."),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help=f"Keep conversations last updated at or after this time: {TIME_FORMATS}.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="Keep conversations last updated at or before this time."),
]
Client = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"Keep only this client: {' or '.join(CLIENTS)}.")
]
File = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="Keep conversations that changed this file, or a file in this folder."
    ),
]
Limit = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Print at most this many results.")
]
Everything = Annotated[
    bool, typer.Option("--all", help="Include the conversations that have no transcript.")
]


def nothing(chronicle: Chronicle, ask: Callable[..., object], remedy: str) -> ChroniclerError:
    """Return the error for an empty result. `ask` repeats the query with other filters."""
    if ask(all=True):
        remedy = "A conversation without a transcript matches. Add --all to include it."
    elif chronicle.is_empty():
        return empty(chronicle.settings.archive)
    return ChroniclerError("no conversation matches", remedy)
