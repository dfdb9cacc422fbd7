"""From the filters as a person gives them to a selection in the index."""

import os
import re
import sys
from calendar import monthrange
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import TypeVar

from chronicler import clients
from chronicler.conversation import iso
from chronicler.errors import UsageError
from chronicler.search.index import Selection
from chronicler.settings.config import absolute

_T = TypeVar("_T")
StrPath = str | os.PathLike[str]
When = str | date | datetime
CLIENTS = sorted(client.name for client in clients.ALL)
FORMS = "2026-12-24, '2026-12-24 09:30', 2026-12, today, yesterday, or an age such as 12h, 7d or 2w"
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


def select(
    zone: tzinfo,
    project: StrPath | None,
    since: When | None,
    until: When | None,
    client: str | None = None,
    file: StrPath | None = None,
    *,
    everything: bool = False,
) -> Selection:
    return Selection(
        _project_keys(os.fspath(project)) if project else (),
        _parse_time("--since", str(since), time.min, zone) if since else "",
        _parse_time("--until", str(until), time.max, zone) if until else "",
        everything,
        () if client is None else _stored_client_names(client),
        _file_patterns(os.fspath(file)) if file else (),
    )


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 0:
        raise UsageError(f"the limit cannot be {limit}", "Give 0 or more, or None for no limit.")


def take(results: Iterable[_T], limit: int | None) -> list[_T]:
    """Return the first `limit` results, or all of them if `limit` is None.

    The limit may be any size, although `islice` refuses a number above `sys.maxsize`.
    """
    return list(islice(results, None if limit is None else min(limit, sys.maxsize)))


def _absolute_paths(given: str) -> set[str]:
    if "\0" in given:
        raise UsageError("a path cannot hold a NUL", "Leave it out.")
    return {absolute(given), os.path.realpath(absolute(given))}


def _project_keys(given: str) -> tuple[str, ...]:
    paths = _absolute_paths(given)
    return tuple({given, *paths, *(each.hash_project(p) for each in clients.ALL for p in paths)})


def _stored_client_names(name: str) -> tuple[str, ...]:
    if name not in CLIENTS:
        raise UsageError(f"no client is called {name!r}", f"Give one of: {', '.join(CLIENTS)}.")
    return tuple(stored for stored in (name, "") if clients.named(stored).name == name)


def _file_patterns(given: str) -> tuple[str, ...]:
    """A bare path that names nothing here stands for the end of one, in any project."""
    is_local_path = given.startswith(("/", "~", "./", "../")) or os.path.lexists(given)
    return tuple(_absolute_paths(given)) if is_local_path else (os.path.normpath(given),)


def _parse_time(flag: str, text: str, time_of_day: time, zone: tzinfo) -> str:
    now, word = datetime.now(zone), text.strip().lower()
    try:
        if age := re.fullmatch(r"(\d+) ?([hdw])", word):
            parsed = now - timedelta(**{_UNITS[age[2]]: int(age[1])})
        elif word in ("today", "yesterday"):
            parsed = datetime.combine(now - timedelta(word == "yesterday"), time_of_day)
        elif month := re.fullmatch(r"(\d{4})-(\d\d?)", word):
            year, number = map(int, month.groups())
            day = 1 if time_of_day == time.min else monthrange(year, number)[1]
            parsed = datetime.combine(date(year, number, day), time_of_day)
        elif len(word) <= 10:
            parsed = datetime.combine(date.fromisoformat(word), time_of_day)
        else:
            parsed = datetime.fromisoformat(word.upper())
        return iso(parsed.replace(tzinfo=parsed.tzinfo or zone), UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{flag} {text!r} is not a time", f"Write it as {FORMS}.") from None
