"""Test which day a time belongs to, and the ways to write a time."""

import re
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from chronicler import ChroniclerError
from chronicler.api import times
from tests.support.sessions import FILLER, gemini, header, log, user
from tests.support.world import on_a_terminal

PLAIN = {"NO_COLOR": "1", "COLUMNS": "300"}


def write_at(world, when, reply=FILLER):
    prompt = user("1", f"How is the cart's total made? {FILLER}", timestamp=when)
    world.write(log(header(time=when), prompt, gemini("2", reply, timestamp=when)))


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(now):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromisoformat(now).astimezone(tz)

        monkeypatch.setattr(times, "datetime", Clock)

    return set_clock


@pytest.fixture(params=["setting", "machine"])
def zone_named(request):
    """Give a zone as the setting would, or make it the machine's."""
    if request.param == "setting":
        yield ZoneInfo
        return
    with pytest.MonkeyPatch.context() as patch:

        def make_local(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield make_local
    time.tzset()


def test_filters_and_stats_use_the_machines_zone_unless_the_setting_names_one(world):
    world.env["TZ"] = "Australia/Sydney"
    write_at(world, "2026-02-28T22:30:00.000Z")
    world.sync()
    world.run("forget", "--until", "2026-02", "--yes", status=1)
    assert len(world.json("list", "--since", "2026-03-01", "--until", "2026-03-01")) == 1
    assert [row["key"] for row in world.json("stats")] == ["2026-03-01"]
    world.configure(timezone="UTC")
    assert [row["key"] for row in world.json("stats")] == ["2026-02-28"]


def test_an_ambiguous_id_is_explained_with_the_days_that_filters_use(world):
    world.env["TZ"] = "Australia/Sydney"
    when = "2026-02-28T22:30:00.000Z"
    for name in ("same-1", "same-2"):
        prompt = user(name, FILLER, timestamp=when)
        world.write(log(header(name, time=when), prompt), f"session-{name}.jsonl")
    world.sync()
    for setting, day in [("", "2026-03-01 AEDT"), ("Pacific/Honolulu", "2026-02-28 HST")]:
        world.configure(timezone=setting)
        for command in (["show"], ["forget", "--dry-run"]):
            assert world.run(*command, "same", status=1).stderr.count(f"  {day}  ") == 2


def test_a_terminal_shows_the_machines_zone(world):
    world.env["TZ"] = "Australia/Sydney"
    quoted = "## Gemini · 2026-01-01 00:00:00"
    write_at(world, "2026-02-28T22:30:00.000Z", f"{FILLER}\n\n{quoted}\n\n```\n{quoted}\n```")
    world.sync()
    for command in (["list"], ["search", "cart"], ["forget", "0c85ff30", "--dry-run"]):
        assert "2026-03-01 09:30 AEDT" in on_a_terminal(world, *command, **PLAIN)
    assert re.search(r" \d\d:\d\d AE[DS]T", on_a_terminal(world, "status", **PLAIN))
    shown = on_a_terminal(world, "show", "latest", **PLAIN)
    assert "2026-03-01 09:30:00 AEDT" in shown
    assert "2026-02-28" not in shown
    assert shown.count("2026-01-01 00:00:00") == 2


def test_transcripts_json_and_pipes_do_not_change_when_the_machine_travels(world):
    write_at(world, "2026-02-28T22:30:00.000Z")
    commands = [["list"], ["list", "--json"], ["search", "cart"], ["show", "latest"]]
    commands += [["show", "latest", "--json"], ["show", "latest", "--full"]]
    outputs = []
    for zone in ("UTC", "Australia/Sydney"):
        world.env["TZ"] = zone
        world.run("sync")
        outputs.append([world.run(*command).stdout for command in commands])
    assert outputs[0] == outputs[1]
    assert "\t2026-02-28 22:30\t" in outputs[1][0]


@pytest.mark.parametrize(
    ("name", "day", "hours"),
    [
        ("America/Santiago", "2026-04-04", 25),  # The clocks go back at midnight.
        ("America/Santiago", "2026-09-06", 23),  # The clocks skip midnight.
        ("America/Havana", "2026-11-01", 25),  # Midnight comes twice.
        ("America/Nuuk", "2026-03-28", 23),  # The day's last hour is skipped.
        ("Europe/Rome", "2026-10-25", 25),
    ],
)
def test_each_second_belongs_to_exactly_one_day(zone_named, name, day, hours):
    zone = zone_named(name)
    days = [datetime.fromisoformat(day).date() + timedelta(offset) for offset in (-1, 0, 1)]
    before, period, after = (times.parse_period("--since", str(each), zone) for each in days)
    second = timedelta(seconds=1)
    assert before.end + second == period.start
    assert period.end + second == after.start
    assert after.start - period.start == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("today", "words", "first", "last"),
    [
        ("2026-03-31", "this month", "2026-03-01", "2026-03-31"),
        ("2026-03-31", "last month", "2026-02-01", "2026-02-28"),
        ("2026-01-01", "Last  Month", "2025-12-01", "2025-12-31"),
        ("2026-03-01", "this week", "2026-02-23", "2026-03-01"),
        ("2026-03-02", "this week", "2026-03-02", "2026-03-08"),
        ("2026-03-02", "last week", "2026-02-23", "2026-03-01"),
        ("2026-03-02", "yesterday", "2026-03-01", "2026-03-01"),
        ("2026-03-02", "Monday", "2026-03-02", "2026-03-02"),
        ("2026-03-02", "last monday", "2026-02-23", "2026-02-23"),
        ("2026-03-02", " tue ", "2026-02-24", "2026-02-24"),
    ],
)
def test_words_name_calendar_days(set_clock, zone_named, today, words, first, last):
    zone = zone_named("Asia/Kolkata")
    set_clock(f"{today}T00:10+05:30")
    start = datetime.fromisoformat(f"{first}T00:00:00+05:30")
    end = datetime.fromisoformat(f"{last}T23:59:59+05:30")
    assert times.parse_period("--since", words, zone) == (start, end)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("30m", 1800), ("24 H", 86_400), ("1w", 604_800)]
)
def test_every_flag_reads_a_duration_as_elapsed_time(set_clock, text, seconds):
    set_clock("2026-10-25T12:00Z")  # The clocks in Rome went back this morning.
    then = datetime(2026, 10, 25, 12, tzinfo=UTC) - timedelta(seconds=seconds)
    assert times.parse_period("--since", text, ZoneInfo("Europe/Rome")) == (then, then)
    assert times.time_ago("--quiet-for", text) == then


@pytest.mark.parametrize(
    "text", ["6M", "6mo", "-1d", "1.5h", "last year", "someday", "2026-13", "9" * 5000 + "d"]
)
def test_a_time_that_is_unclear_is_refused(zone_named, text):
    with pytest.raises(ChroniclerError, match=r"--until .* is not a time"):
        times.parse_period("--until", text, zone_named("Europe/Rome"))
    with pytest.raises(ChroniclerError, match="--quiet-for"):
        times.time_ago("--quiet-for", text)
