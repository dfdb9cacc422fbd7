"""Checks the filters of `list`, `search` and `stats`, and turns them into an index selection."""

import os
import sys
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from itertools import islice
from typing import TypeVar

from chronicler import clients
from chronicler.api.times import parse_period
from chronicler.conversation import format_time
from chronicler.errors import UsageError
from chronicler.projects import project_hash
from chronicler.search.selection import Selection
from chronicler.settings.config import absolute

_T = TypeVar("_T")
StrPath = str | os.PathLike[str]
When = str | date | datetime
CLIENTS = sorted(client.name for client in clients.ALL)


def select(
    zone: tzinfo | None,
    project: StrPath | None,
    since: When | None,
    until: When | None,
    client: str | None = None,
    file: StrPath | None = None,
    *,
    under: StrPath | None = None,
    everything: bool = False,
) -> Selection:
    """Return the selection for a user's filters, or raise `UsageError` if one is invalid.

    A time that names no zone is taken to be in `zone`, or with None in the machine's. With
    `everything`, conversations without a transcript are selected too.
    """
    return Selection(
        _project_keys(os.fspath(project)) if project else (),
        format_time(parse_period("--since", str(since), zone).start) if since else "",
        format_time(parse_period("--until", str(until), zone).end) if until else "",
        everything,
        () if client is None else _checked_client(client),
        _file_patterns(os.fspath(file)) if file else (),
        under=() if under is None else _folders(os.fspath(under)),
    )


def check_limit(limit: int | None) -> None:
    """Raise `UsageError` if the limit is negative. None means no limit."""
    if limit is not None and limit < 0:
        raise UsageError(
            f"the limit cannot be {limit}", "Give a limit of 0 or more, or None for no limit."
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


def _project_keys(given: str) -> tuple[str, ...]:
    """Return each value by which the index may know a project: its name, paths and path hashes."""
    paths = _absolute_paths(given)
    return tuple({given, *paths, *(project_hash(p) for p in paths)})


def _folders(given: str) -> tuple[tuple[str, str], ...]:
    """Return each path that `--under` stands for, with the hash by which a client may name it."""
    if not given.strip():
        raise UsageError("--under is empty", "Name a folder, or leave the flag out.")
    return tuple((path, project_hash(path)) for path in _absolute_paths(given))


def _checked_client(name: str) -> tuple[str, ...]:
    """Return a tuple of just this client's name. Raise UsageError if there is no such client."""
    if name not in CLIENTS:
        raise UsageError(
            f"there is no client called {name!r}",
            f"Give one of these clients: {', '.join(CLIENTS)}.",
        )
    return (name,)


def _file_patterns(given: str) -> tuple[str, ...]:
    """Return the paths that `--file` should match.

    A path that exists, or that starts with `/`, `~`, `./` or `../`, is made absolute. Any other
    path stays relative, and so matches the end of a path in any project.
    """
    is_local_path = given.startswith(("/", "~", "./", "../")) or os.path.lexists(given)
    return tuple(_absolute_paths(given)) if is_local_path else (os.path.normpath(given),)
