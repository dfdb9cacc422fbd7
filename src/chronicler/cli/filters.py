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
    typer.Option(metavar="DIR", help="Only this project: a path, `.`, or its folder's name."),
]
Since = Annotated[str | None, typer.Option(metavar="WHEN", help=f"Last updated since: {FORMS}.")]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Last updated until, inclusive.")]
Client = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"Only this client: {' or '.join(CLIENTS)}.")
]
File = Annotated[
    str | None,
    typer.Option(metavar="PATH", help="Only those that changed this file, or one in this folder."),
]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="At most this many.")]
Everything = Annotated[
    bool, typer.Option("--all", help="Also those that a filter left without a transcript.")
]


def nothing(chronicle: Chronicle, ask: Callable[..., object], remedy: str) -> ChroniclerError:
    if ask(all=True):
        remedy = "Add --all: a conversation without a transcript does."
    elif chronicle.is_empty():
        return empty(chronicle.settings.archive)
    return ChroniclerError("no conversation matches", remedy)
