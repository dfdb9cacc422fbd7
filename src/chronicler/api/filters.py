"""Defines the filters that the questions share, and turns them into a selection for the index."""

import os
import sys
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from itertools import islice
from typing import TypedDict, TypeVar

from chronicler import clients
from chronicler.api.times import parse_period, parse_span
from chronicler.api.view import ArchiveView
from chronicler.conversation import format_time
from chronicler.errors import UsageError
from chronicler.projects.catalog import Catalog
from chronicler.search import index
from chronicler.search.selection import Selection

_T = TypeVar("_T")
StrPath = str | os.PathLike[str]
When = str | date | datetime
CLIENTS = sorted(client.name for client in clients.ALL)


class Filters(TypedDict, total=False):
    """The keyword arguments that narrow a question. docs/commands.md explains them.

    To add a filter, give it a key here, apply it in `select`, and add its flag to `cli/filters.py`.
    """

    project: StrPath | None
    under: StrPath | None
    since: When | None
    until: When | None
    during: When | None
    client: str | None
    file: StrPath | None
    limit: int | None
    all: bool


def select(filters: Filters, view: ArchiveView) -> Selection:
    """Check a user's filters, and return the selection for all of them but `limit`.

    An unknown filter raises TypeError, as any unknown keyword argument does. A bad value raises
    UsageError.
    """
    _check_names(filters)
    _check_limit(filters.get("limit"))
    _check_under(filters.get("under"))
    zone = view.settings.local_zone
    selection = Selection(
        since=_start_of("--since", filters.get("since"), zone),
        until=_end_of("--until", filters.get("until"), zone),
        during=_ends_of("--during", filters.get("during"), zone),
        everything=filters.get("all", False),
        clients=_checked_client(filters.get("client")),
    )
    project = os.fspath(filters.get("project") or "")
    under = os.fspath(filters.get("under") or "")
    file = os.fspath(filters.get("file") or "")
    if not (project or under or file):
        return selection
    catalog = view.query_index(index.catalog)
    return selection._replace(
        places=_places(catalog, project, under), files=_file_patterns(catalog, file)
    )


def take(results: Iterable[_T], limit: int | None) -> list[_T]:
    """Return the first `limit` results, or all of them if `limit` is None.

    The limit may be any size, although `islice` refuses a number above `sys.maxsize`.
    """
    return list(islice(results, None if limit is None else min(limit, sys.maxsize)))


def _check_names(filters: Filters) -> None:
    known = Filters.__annotations__
    for name in filters:
        if name not in known:
            raise TypeError(
                f"unexpected keyword argument {name!r}. The filters are {', '.join(known)}."
            )


def _check_limit(limit: int | None) -> None:
    if limit is not None and limit < 0:
        raise UsageError(
            f"the limit cannot be {limit}", "Give a limit of 0 or more, or None for no limit."
        )


def _start_of(flag: str, when: When | None, zone: tzinfo | None) -> str:
    """Return the first second of the period that a flag names, or "" if it was not given."""
    return format_time(parse_period(flag, str(when), zone).start) if when else ""


def _end_of(flag: str, when: When | None, zone: tzinfo | None) -> str:
    """Return the last second of the period that a flag names, or "" if it was not given."""
    return format_time(parse_period(flag, str(when), zone).end) if when else ""


def _ends_of(flag: str, when: When | None, zone: tzinfo | None) -> tuple[str, str] | None:
    """Return the first and the last second of the period that a flag names, if it was given."""
    if not when:
        return None
    period = parse_span(flag, str(when), zone)
    return format_time(period.start), format_time(period.end)


def _check_under(under: StrPath | None) -> None:
    if under is not None and not os.fspath(under).strip():
        raise UsageError("--under is empty", "Name a folder, or leave the flag out.")


def _places(catalog: Catalog, project: str, under: str) -> frozenset[int] | None:
    """Return the keys of the conversations that pass `--project` and `--under`."""
    if not project and not under:
        return None
    keys = catalog.keys_in_project(project) if project else catalog.keys()
    if under:
        keys &= catalog.keys_under(under)
    return frozenset(keys)


def _checked_client(name: str | None) -> tuple[str, ...]:
    """Return a tuple of just this client's name. Raise UsageError if there is no such client."""
    if name is None:
        return ()
    if name not in CLIENTS:
        raise UsageError(
            f"there is no client called {name!r}",
            f"Give one of these clients: {', '.join(CLIENTS)}.",
        )
    return (name,)


def _file_patterns(catalog: Catalog, given: str) -> tuple[str, ...]:
    """Return the paths that `--file` should match.

    A path that exists, or that starts with `/`, `~`, `./` or `../`, stands for that file in each
    worktree of its repository. Any other path matches the end of a path in any project.
    """
    if not given:
        return ()
    if given.startswith(("/", "~", "./", "../")) or os.path.lexists(given):
        return tuple(catalog.same_files(given))
    return (os.path.normpath(given),)
