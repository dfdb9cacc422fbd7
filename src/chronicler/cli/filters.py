"""The flags that `list`, `search` and `stats` share, and what to say when nothing passes them."""

from collections.abc import Callable
from typing import Annotated

import typer

from chronicler.api.chronicle import Chronicle
from chronicler.api.filters import CLIENTS, FORMS
from chronicler.api.view import empty
from chronicler.errors import ChroniclerError

Project = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Include only this project. Give its path, its folder's name, or `.`."
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help=f"Include only conversations last updated since this time: {FORMS}."
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help="Include only conversations last updated at or before this time."
    ),
]
Client = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"Include only this client: {' or '.join(CLIENTS)}."),
]
File = Annotated[
    str | None,
    typer.Option(
        metavar="PATH",
        help="Include only conversations that changed this file, or a file in this folder.",
    ),
]
Limit = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Show at most N conversations.")
]
Everything = Annotated[
    bool, typer.Option("--all", help="Include the conversations that have no transcript.")
]


def nothing(chronicle: Chronicle, ask: Callable[..., object], remedy: str) -> ChroniclerError:
    if ask(all=True):
        remedy = "A conversation without a transcript matches. Add --all to include it."
    elif chronicle.is_empty():
        return empty(chronicle.settings.archive)
    return ChroniclerError("no conversation matches", remedy)
