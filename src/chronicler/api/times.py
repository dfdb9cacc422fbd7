"""Read the times and the durations that users give to filters.

Wherever a function takes a `zone`, None means the machine's own time zone.
"""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from chronicler.errors import UsageError

DURATIONS = "90s, 30m (minutes), 12h, 7d or 2w"
TIME_FORMATS = (
    "2026-12-24, '2026-12-24 09:30', 2026-W52, 2026-12, today, yesterday, monday, 'this week', "
    "'last week', 'week of 2026-12-24', 'this month', 'last month', "
    f"or an age such as {DURATIONS}"
)
"""Help texts and errors show this list of the ways to write a time."""

# A capital M is refused, because people mean months by it and would get minutes.
_DURATION = re.compile(r"(\d+) ?([smhdwSHDW])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY = timedelta(days=1)
_WEEK = timedelta(weeks=1)


class Period(NamedTuple):
    """The first and the last second of a day, week or month. For a moment, the two are equal."""

    start: datetime
    end: datetime


def parse_period(flag: str, text: str, zone: tzinfo | None) -> Period:
    """Return the period that the value of a flag names, or raise UsageError."""
    try:
        return _period(" ".join(text.split()), zone)
    except (ValueError, OverflowError):
        remedy = f"Write the time as {TIME_FORMATS}."
        raise UsageError(f"{flag} {text!r} is not a time", remedy) from None


def parse_span(flag: str, text: str, zone: tzinfo | None) -> Period:
    """Like `parse_period`, but an age means the time since then, and a moment is refused."""
    period = parse_period(flag, text, zone)
    age = _duration(" ".join(text.split()))
    if age is not None:
        return Period(period.start, period.start + age)
    if period.start == period.end:
        raise UsageError(
            f"{flag} {text!r} is a moment, and not a length of time",
            "Give a day, a week or a month, such as 2026-12-24, 2026-W52 or 2026-12.",
        )
    return period


def time_ago(flag: str, given: str | timedelta) -> datetime | None:
    """Return the time that lies a duration in the past, or None if the duration is zero."""
    remedy = f"Write a whole number and a unit, such as {DURATIONS}."
    try:
        duration = given if isinstance(given, timedelta) else _duration(str(given).strip())
        if duration is None or duration < timedelta():
            raise UsageError(f"{flag} {str(given)!r} is not a length of time", remedy)
        return datetime.now(UTC) - duration if duration else None
    except (ValueError, OverflowError):
        raise UsageError(f"{flag} {str(given)!r} is too long", remedy) from None


def _duration(text: str) -> timedelta | None:
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    unit = _UNITS[match[2].lower()]
    return timedelta(**{unit: int(match[1])})


def _period(text: str, zone: tzinfo | None) -> Period:
    now = datetime.now(UTC)
    age = _duration(text)
    if age is not None:
        return Period(now - age, now - age)
    days = _days(text.lower(), today=now.astimezone(zone).date())
    if not days:
        moment = _in_utc(datetime.fromisoformat(text.upper()), zone)
        return Period(moment, moment)
    first, last = days
    start = _in_utc(datetime.combine(first, time.min), zone)
    # Where the clocks go back at midnight, the day's last hour comes twice. `fold` takes the later.
    end = _in_utc(datetime.combine(last, time(23, 59, 59, fold=1)), zone)
    return Period(start, end)


def _days(words: str, today: date) -> tuple[date, date] | None:
    """Return the first and last day that the words name, or None if they name no whole days."""
    match words.split():
        case ["today"]:
            return today, today
        case ["yesterday"]:
            return today - _DAY, today - _DAY
        case ["this", "week"]:
            return _week_of(today)
        case ["last", "week"]:
            return _week_of(today - _WEEK)
        case ["week", "of", day_text]:
            return _week_of(date.fromisoformat(day_text))
        case ["this", "month"]:
            return _month_of(today)
        case ["last", "month"]:
            return _month_of(today.replace(day=1) - _DAY)
        case ["last", name]:
            return _weekday(name, latest=today - _DAY)
        case [name] if name.isalpha():
            return _weekday(name, latest=today)
    week = re.fullmatch(r"(\d{4})-?w(\d\d?)", words)
    if week:
        return _week_of(date.fromisocalendar(int(week[1]), int(week[2]), 1))
    month = re.fullmatch(r"(\d{4})-(\d\d?)", words)
    if month:
        return _month_of(date(int(month[1]), int(month[2]), 1))
    if len(words) > len("2026-12-24"):
        return None
    day = date.fromisoformat(words)
    return day, day


def _week_of(day: date) -> tuple[date, date]:
    monday = day - day.weekday() * _DAY
    return monday, monday + _WEEK - _DAY


def _month_of(day: date) -> tuple[date, date]:
    _, length = monthrange(day.year, day.month)
    return day.replace(day=1), day.replace(day=length)


def _weekday(name: str, latest: date) -> tuple[date, date] | None:
    """Return the last day up to `latest` that has this name, or its first three letters."""
    for number, weekday in enumerate(_WEEKDAYS):
        if name in (weekday, weekday[:3]):
            days_since = (latest.weekday() - number) % 7
            day = latest - days_since * _DAY
            return day, day
    return None


def _in_utc(moment: datetime, zone: tzinfo | None) -> datetime:
    """Convert a time to UTC. One that names no zone of its own is taken to be in `zone`."""
    in_zone = moment.replace(tzinfo=moment.tzinfo or zone)
    # `astimezone` gets a local time wrong that the clocks skip, such as midnight in Santiago.
    return datetime.fromtimestamp(in_zone.timestamp(), UTC)
