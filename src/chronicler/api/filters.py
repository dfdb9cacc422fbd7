"""Defines the filters that the questions share, and turns them into a selection for the index."""

import os
import sys
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from itertools import islice
from typing import TypedDict, TypeVar

from chronicler import clients
from chronicler.api.times import parse_period
from chronicler.conversation import format_time
from chronicler.errors import UsageError
from chronicler.projects import matching, project_hash
from chronicler.search.selection import Selection
from chronicler.settings.config import absolute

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
    client: str | None
    file: StrPath | None
    limit: int | None
    all: bool


def select(filters: Filters, zone: tzinfo | None) -> Selection:
    """Check a user's filters, and return the selection for all of them but `limit`.

    A time that names no zone is taken to be in `zone`, or with None in the machine's. An unknown
    filter raises TypeError, as any unknown keyword argument does. A bad value raises UsageError.
    """
    _check_names(filters)
    _check_limit(filters.get("limit"))
    return Selection(
        projects=_project_keys(filters.get("project")),
        since=_start_of("--since", filters.get("since"), zone),
        until=_end_of("--until", filters.get("until"), zone),
        everything=filters.get("all", False),
        clients=_checked_client(filters.get("client")),
        files=_file_patterns(filters.get("file")),
        under=_folders(filters.get("under")),
    )


def take(results: Iterable[_T], limit: int | None) -> list[_T]:
    """Return the first `limit` results, or all of them if `limit` is None.

    The limit may be any size, although `islice` refuses a number above `sys.maxsize`.
    """
    return list(islice(results, None if limit is None else min(limit, sys.maxsize)))


def _absolute_paths(given: str) -> set[str]:
    """Return the absolute path, both as given and with symbolic links resolved."""
    if "\0" in given:
        raise UsageError(
            "a path cannot contain a NUL character", "Remove that character from the path."
        )
    return {absolute(given), os.path.realpath(absolute(given))}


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


def _project_keys(project: StrPath | None) -> tuple[str, ...]:
    """Return each value by which the index may know a project: its name, paths and path hashes."""
    if not project:
        return ()
    given = os.fspath(project)
    return matching.search_keys(given, _absolute_paths(given))


def _folders(under: StrPath | None) -> tuple[tuple[str, str], ...]:
    """Return each path that `--under` stands for, with the hash by which a client may name it."""
    if under is None:
        return ()
    given = os.fspath(under)
    if not given.strip():
        raise UsageError("--under is empty", "Name a folder, or leave the flag out.")
    return tuple((path, project_hash(path)) for path in _absolute_paths(given))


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


def _file_patterns(file: StrPath | None) -> tuple[str, ...]:
    """Return the paths that `--file` should match.

    A path that exists, or that starts with `/`, `~`, `./` or `../`, is made absolute. Any other
    path stays relative, and so matches the end of a path in any project.
    """
    if not file:
        return ()
    given = os.fspath(file)
    if given.startswith(("/", "~", "./", "../")) or os.path.lexists(given):
        return tuple(_absolute_paths(given))
    return (os.path.normpath(given),)
