"""Defines the filter flags that `list`, `search`, `changes` and `stats` share."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import typer

from chronicler.api.chronicle import Chronicle
from chronicler.api.filters import CLIENTS
from chronicler.api.times import TIME_FORMATS
from chronicler.api.view import empty
from chronicler.errors import ChroniclerError

_T = TypeVar("_T")


def _text_flag(metavar: str, help: str) -> tuple[object, Any]:
    return str | None, typer.Option(None, metavar=metavar, help=help)


_FLAGS = {
    "project": _text_flag(
        "DIR", "Keep only this project. Give any of its folders, or the name that `list` prints."
    ),
    "under": _text_flag(
        "DIR", "Keep only what ran, or has its repository, in or below this folder."
    ),
    "since": _text_flag(
        "WHEN", f"Keep conversations last updated at or after this time: {TIME_FORMATS}."
    ),
    "until": _text_flag("WHEN", "Keep conversations last updated at or before this time."),
    "during": _text_flag(
        "WHEN",
        "Keep conversations in which something was said in this day, week or month, or within an "
        "age such as 7d. A search keeps only the turns of that time.",
    ),
    "client": _text_flag("NAME", f"Keep only this client: {' or '.join(CLIENTS)}."),
    "file": _text_flag(
        "PATH", "Keep conversations that changed this file, or a file in this folder."
    ),
    "limit": (
        int | None,
        typer.Option(None, min=1, metavar="N", help="Print at most this many results."),
    ),
    "all": (
        bool,
        typer.Option(False, "--all", help="Include the conversations that have no transcript."),
    ),
}
"""The type and the option for each key of `Filters`, in the order that `--help` shows."""


def with_filters(**own_help: str) -> Callable[[Callable[..., _T]], Callable[..., _T]]:
    """Give a command the filter flags, in place of its parameter `filters`.

    The command gets their values in that parameter, as one `Filters`. A keyword argument replaces
    the help text of the flag that it names.
    """

    def decorate(function: Callable[..., _T]) -> Callable[..., _T]:
        @functools.wraps(function)
        def run(*args: object, **kwargs: object) -> _T:
            filters = {name: kwargs.pop(name) for name in _FLAGS}
            return function(*args, filters=filters, **kwargs)

        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(function).parameters.values():
            if parameter.name == "filters":
                parameters.extend(_flag_parameters(own_help))
            else:
                parameters.append(parameter.replace(kind=parameter.POSITIONAL_OR_KEYWORD))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run

    return decorate


def _flag_parameters(own_help: Mapping[str, str]) -> Iterator[inspect.Parameter]:
    """Yield a parameter for each filter, from which Typer makes the flag."""
    for name, (annotation, shared_option) in _FLAGS.items():
        option = copy.copy(shared_option)
        option.help = own_help.get(name, option.help)
        yield inspect.Parameter(
            name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=option, annotation=annotation
        )


def no_match(chronicle: Chronicle, ask: functools.partial[_T], remedy: str) -> ChroniclerError:
    """Return the error for an empty result. `ask` repeats the query with other filters."""
    if ask(all=True):
        remedy = "A conversation without a transcript matches. Add --all to include it."
    elif chronicle.is_empty():
        return empty(chronicle.settings.archive)
    elif ask.keywords.get("project"):
        remedy += (
            " If the project has had another folder, add that with `chronicler projects join`."
        )
    return ChroniclerError("no conversation matches", remedy)
