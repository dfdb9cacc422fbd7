"""Test `--during`, which selects by the time of each turn."""

import json
import os
from datetime import UTC, date, datetime, timedelta

import pytest

from chronicler import ChroniclerError
from chronicler.browse.finding import first_question
from tests.support import meaning
from tests.support.sessions import FILLER, checkpoint, gemini, header, log, user
from tests.test_mcp import Server

TOKENS = {"input": 7, "output": 3, "total": 10}


def exchange(time, prompt):
    reply = gemini(f"g{time}", FILLER, timestamp=time, tokens=TOKENS)
    return [user(f"u{time}", prompt, timestamp=time), reply]


def write(world, name, *records):
    world.write(log(header(name, time=records[0]["timestamp"]), *records), f"session-{name}.jsonl")


@pytest.fixture
def chronicle(world):
    """An archive with a conversation of 2 March that was resumed on 20 March and on 9 April."""
    world.configure(timezone="UTC")
    write(
        world,
        "resumed",
        *exchange("2026-03-02T09:00:00.000Z", "Why is the walrus voucher off => here?"),
        *exchange("2026-03-20T09:00:00.000Z", "Back to the voucher, and to the => penguin."),
        *exchange("2026-04-09T09:00:00.000Z", "Last words on the voucher => done."),
    )
    write(world, "single", *exchange("2026-03-20T12:00:00.000Z", f"A walrus alone. {FILLER}"))
    world.sync()
    return world.chronicle


def listed(chronicle, when):
    return {each.id for each in chronicle.list(during=when)}


def test_a_resumed_conversation_is_found_by_each_of_its_days_and_by_no_other(chronicle):
    for when in ("2026-03-02", date(2026, 4, 9), "2026-04", "2026-W10", "week of 2026-03-08"):
        assert listed(chronicle, when) == {"resumed"}
    for when in ("2026-03-20", "2026-03", "2026w12"):
        assert listed(chronicle, when) == {"resumed", "single"}
    for when in ("2026-03-01", "2026-03-03", "2026-W11", "week of 2026-03-09", "2026-05"):
        assert listed(chronicle, when) == set()


@pytest.mark.parametrize("any_word", [False, True])
@pytest.mark.parametrize("within", [None, "resumed"])
@pytest.mark.parametrize("query", ["voucher", "=>"])
def test_a_search_keeps_only_the_turns_of_that_time(chronicle, query, within, any_word):
    def turns(when):
        hits = chronicle.search(query, any=any_word, within=within, during=when)
        return {hit.turn for hit in hits if hit.id == "resumed"}

    for when, own in [("2026-03-02", {1, 2}), ("2026-03-20", {3, 4}), ("2026-04", {5, 6})]:
        assert set() < turns(when) <= own
    assert turns("2026-03-10") == set()


def test_words_of_another_day_give_no_hit_no_exact_rank_and_no_correction(chronicle):
    def hits(query):
        found = chronicle.search(query, any=True, during="2026-03-20")
        return [(hit.id, hit.exact) for hit in found]

    assert hits("walrus") == [("single", True)]  # The other's title has the word too.
    assert ("resumed", False) in hits("walrus voucher")
    assert hits("pengiun") == [("resumed", False)]
    assert chronicle.search("pengiun", any=True, during="2026-03-02") == []


def test_the_commands_take_the_flag(world, chronicle):
    flags = "--during", "2026-03-02"
    assert [each["id"] for each in world.json("list", *flags)] == ["resumed"]
    assert [hit["turn"] for hit in world.json("search", "walrus", *flags)] == [1]
    (day,) = world.json("stats", *flags)
    assert (day["key"], day["prompts"], day["total"]) == ("2026-03-02", 1, 10)
    (day,) = world.json("stats", "--during", "2026-03", "--since", "2026-03-10")
    assert (day["key"], day["conversations"]) == ("2026-03-20", 2)
    changed = world.run("changes", "--state", world.root / "state", *flags).stdout
    assert json.loads(changed)["id"] == "resumed"


def test_the_browser_keeps_the_filter_while_it_searches(chronicle):
    question = first_question(chronicle, "walrus", {"during": "2026-03-20"})
    hits, _ = question.ask(chronicle)
    assert [hit.id for hit in hits] == ["single"]


def test_the_mcp_tools_take_it(world, chronicle):
    with Server(world, world.home, "--all-projects") as server:
        first_day = server("list", during="2026-03-02")
        assert "resumed" in first_day and "single" not in first_day
        hits = server("search", query="walrus", during="2026-03-20")
        assert "single" in hits and "resumed" not in hits
        assert "the argument `during`" in server("list", fails=True, during="2026-03-02 09:00")


def test_a_search_by_meaning_keeps_only_the_turns_of_that_time(world):
    world.configure(timezone="UTC")
    first = exchange("2026-03-02T09:00:00.000Z", "Which telescope shows Jupiter?")
    write(world, "hobbies", *first, *exchange("2026-03-09T09:00:00.000Z", "Tune a violin"))
    meaning.enable(world)
    assert meaning.found(world, "stargazing planets optics", during="2026-03-02") == ["hobbies"]
    assert meaning.found(world, "stargazing planets optics", during="2026-03-09") == []


def test_days_are_local_whatever_offset_a_timestamp_has(world):
    times = ["2026-03-01T00:00:00Z", "2026-03-05T20:00:00-0800", "2026-03-10T14:59:59.9999Z"]
    times += ["2026-03-16T01:00:00+14:00", "2026-03-30T00:00:00Z"]
    write(world, "abroad", *(each for time in times for each in exchange(time, "A walrus?")))
    world.configure(timezone="Asia/Tokyo")
    world.sync()
    days = [date(2026, 3, day) for day in range(1, 32)]
    assert [day.day for day in days if listed(world.chronicle, day)] == [1, 6, 10, 15, 30]
    found = [day.day for day in days if world.chronicle.search("walrus", during=day)]
    assert found == [1, 6, 10, 15, 30]


def test_an_answer_that_ran_past_midnight_counts_for_both_days(world):
    world.configure(timezone="UTC")
    late = gemini("late", "Done at last.", timestamp="2026-03-03T00:10:00.000Z", tokens=TOKENS)
    first = exchange("2026-03-02T23:50:00.000Z", "Work all night.")
    write(world, "night", *first, late, *exchange("2026-03-09T09:00:00.000Z", "Thanks."))
    world.sync()
    assert listed(world.chronicle, "2026-03-03") == {"night"}


def test_a_checkpoint_belongs_to_the_day_on_which_it_was_saved(world):
    world.configure(timezone="UTC")
    saved = datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp()
    os.utime(world.write(checkpoint("tides"), "checkpoint-wip.json"), (saved, saved))
    world.sync()
    assert [hit.turn for hit in world.chronicle.search("asking", during="2026-03-04")] == [1]
    assert listed(world.chronicle, "2026-03-05") == set()


def test_a_turn_without_a_time_belongs_to_the_last_update(world):
    world.configure(timezone="UTC")
    first = exchange("2026-03-02T09:00:00.000Z", "Hello.")
    last = exchange("2026-03-09T09:00:00.000Z", "Bye.")
    write(world, "mixed", *first, user("x", "A walrus", timestamp=""), *last)
    world.sync()
    assert world.chronicle.search("walrus", during="2026-03-09")
    assert not world.chronicle.search("walrus", during="2026-03-02")


def test_an_age_means_the_time_since_then(world):
    old, new = ((datetime.now(UTC) - timedelta(days)).isoformat() for days in (9, 2))
    write(world, "recent", *exchange(old, "An old walrus"), *exchange(new, "A new walrus"))
    world.sync()
    hits = world.chronicle.search("walrus", within="recent", during="7d")
    assert [hit.turn for hit in hits] == [3]
    assert listed(world.chronicle, "1d") == set()


def test_a_moment_and_an_impossible_week_are_refused(chronicle):
    for moment in ("2026-03-02 09:00", datetime(2026, 3, 2)):
        with pytest.raises(ChroniclerError, match=r"--during .* is a moment"):
            chronicle.list(during=moment)
    for wrong in ("2026-W54", "week of soon", "week of 9999-12-31"):
        with pytest.raises(ChroniclerError, match=r"--during .* is not a time"):
            chronicle.list(during=wrong)
