"""From the filters as a person gives them to a selection in the index."""

import os
import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from chronicler import clients
from chronicler.archive.index import Selection
from chronicler.conversation import iso
from chronicler.errors import UsageError
from chronicler.settings.config import absolute

When = str | date | datetime
FORMS = "2026-12-24, '2026-12-24 09:30', 2026-12, today, yesterday, or an age such as 12h, 7d or 2w"
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


def select(
    zone: tzinfo,
    project: str | os.PathLike[str] | None,
    since: When | None,
    until: When | None,
    *,
    everything: bool,
) -> Selection:
    names: set[str] = set()
    if project and (given := os.fspath(project)):
        paths = {absolute(given), os.path.realpath(absolute(given))}
        names = {given, *paths, *(each.hash_project(p) for each in clients.ALL for p in paths)}
    return Selection(
        tuple(names),
        _time("--since", str(since), time.min, zone) if since else "",
        _time("--until", str(until), time.max, zone) if until else "",
        everything,
    )


def _time(flag: str, text: str, time_of_day: time, zone: tzinfo) -> str:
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
