"""Test how `show` and `list` look on a terminal, and `show latest --project`."""

import re

import pytest

from tests.support.sessions import (
    NAME,
    checkpoint,
    gemini,
    header,
    log,
    notice,
    session,
    talk,
    user,
)
from tests.support.world import on_a_terminal, rot

PLAIN = {"NO_COLOR": "1", "COLUMNS": "80", "TZ": "Asia/Tokyo"}
FAKE = "## User · 2026-01-01 00:00:00"


def numbered(world, *flags):
    """Return the number and the speaker of each numbered heading that `show` draws."""
    shown = on_a_terminal(world, "show", "0c85ff30", *flags, **PLAIN)
    return " ".join(map("".join, re.findall(r"(?m)^(\d+)  (\w)\w+ .*─", shown)))


@pytest.fixture
def chat(world):
    """A conversation with text that looks like a heading, a warning and a hidden turn."""
    world.configure(noise=["hidden"])
    quoting = gemini("g", f"{FAKE}\n\n```\n{FAKE}\n```")
    records = [*talk("carts"), user("u", "hidden"), quoting, notice("n", "Careful", "warning")]
    source = world.write(log(header(), *records, *talk("tides")))
    world.sync()
    return source


def test_a_short_heading_comes_first(world, chat):
    shown = on_a_terminal(world, "show", "latest", **PLAIN)
    assert shown.splitlines()[:5] == [
        "Asking carts",
        "0c85ff30 · /projects/shop · gemini session",
        "2026-03-01 18:00 JST · 5 turns",
        "",
        "1  User · 2026-03-01 18:00:00 JST ".ljust(80, "─"),
    ]
    assert "\nWarning · 2026-03-01 18:00:00 JST ─" in shown
    assert shown.count("2026-01-01 00:00:00") == 2
    assert world.run("show", "latest").stdout == world.text()


def test_turns_have_the_numbers_that_search_gives(world, chat):
    assert [hit.turn for hit in world.chronicle.search("asking tides")] == [5]
    assert numbered(world) == numbered(world, "--brief") == "1U 2G 4G 5U 6G"
    assert numbered(world, "--full") == "1U 2G 3U 4G 5U 6G"
    assert numbered(world, "--turns", "4-5") == "4G 5U"


def test_a_kept_transcript_is_numbered_too(world, chat):
    chat.unlink()
    raw = world.archive / f"{NAME}.jsonl"
    transcript = world.archive / f"md/{NAME}.md"
    with transcript.open("a") as file:
        file.write("\n## Notes\n\nMy own.\n")
    rot(raw, "Asking tides")
    shown = on_a_terminal(world, "show", "latest", **PLAIN)
    assert "Asking tides" in shown and "My own." in shown and "source:" not in shown
    assert numbered(world) == "1U 2G 4G 5U 6G"
    raw.unlink()
    assert numbered(world) == "1U 2G 3G 4U 5G"  # Nothing is left to show that a turn was hidden.


def test_one_long_id_takes_no_room_from_the_titles(world):
    title = "Why is the cart's total wrong?"
    world.write(log(header(), user("u", title), *talk("a")))
    world.write(checkpoint("tides"), "checkpoint-before-rename.json")
    world.sync()
    long_id = world.chronicle.list()[0].id
    heading, alone, rest, short = on_a_terminal(world, "list", **PLAIN).splitlines()
    assert alone == long_id and len(long_id) > 25
    assert rest.index("Asking tides") == short.index(title) == heading.index("TITLE")
    assert len(on_a_terminal(world, "list", NO_COLOR="1", COLUMNS="120").splitlines()) == 3


def test_latest_takes_a_project_in_every_form(world):
    world.write(session("carts"))
    world.write(checkpoint("saved"), "checkpoint-wip.json")
    later = [each | {"timestamp": "2026-03-05T09:00:00.000Z"} for each in talk("tides")]
    world.write(log(header("sea", "/projects/sea"), *later), "session-sea.jsonl", "sea")
    world.sync()
    assert "Asking tides" in world.run("show", "latest").stdout
    for form in ([], ["--json"], ["--html"], ["--outline"], ["--brief", "--turns", "1"]):
        assert "Asking carts" in world.run("show", "latest", "--project", "shop", *form).stdout
    refused = world.run("show", "sea", "--project", "shop", status=2)
    assert "--project goes only with `latest`" in refused.stderr
    assert "is empty" in world.run("show", "latest", "--project", "", status=2).stderr
    assert "'nowhere'" in world.run("show", "latest", "--project", "nowhere", status=1).stderr
