"""Test the token counts of compactions, and those that only the database has."""

from contextlib import closing

import pytest

from tests.support.antigravity import (
    CHILD,
    START,
    Conversation,
    prompt,
    read,
    reply,
    step,
    talk,
)
from tests.support.antigravity import protobuf_field as field
from tests.support.sessions import FILLER
from tests.support.world import until


def counts(uncached):
    return field(2, uncached) + field(3, 1) + field(5, 10)


def logged(uncached):
    return {"input_tokens": uncached, "cache_read_tokens": 10, "output_tokens": 1}


def request(number, uncached, response=""):
    """Return the row of `gen_metadata` for the step with this number, which may be None."""
    data = field(4, counts(uncached) + field(11, response)) + field(21, "Gemini 3.1 Pro (High)")
    data += field(9, field(4, field(1, START)))
    if number is not None:
        data += field(20, field(1, "last_step_index") + field(2, str(number - 1)))
    return field(1, data)


def store(chat, steps, *requests, is_fork=False):
    with closing(chat.store(*steps).open()) as db:
        db.execute("DELETE FROM gen_metadata")
        db.executemany("INSERT INTO gen_metadata VALUES (?)", [(each,) for each in requests])
        if is_fork:
            db.execute("CREATE TABLE parent_references AS SELECT 1")


def total(world):
    world.sync()
    return sum(row.total for row in world.chronicle.stats())


def test_a_compaction_counts_for_the_model_of_the_last_reply():
    summary = step(2, "CHECKPOINT", "SYSTEM", content="# Resuming", **logged(900))
    steps = [prompt(0, "a"), reply(1, "b", model="m-1", **logged(100)), summary]
    usage = read(tuple(steps), steps).conversation.usage.values()
    assert [(each.model, each.total) for each in usage] == [("m-1", 111), ("m-1", 911)]


def test_counts_are_taken_from_a_step_that_is_logged_again_with_them():
    steps = [prompt(0, "a"), reply(1, "b"), reply(1, "b", **logged(100))]
    assert [each.total for each in read(steps).conversation.usage.values()] == [111]


@pytest.mark.parametrize("numbers", [(1, 3, 5), (None, None, None)])
def test_a_request_that_both_places_have_counts_once(world, chat, numbers):
    steps = [*talk("a"), *talk("b", first=2, **logged(100)), *talk("c", "d", first=4)]
    steps[-1] |= logged(4000)
    store(chat.append(*steps), steps, *map(request, numbers, (100, 100, 300)))
    assert total(world) == 111 + 111 + 311 + 4011
    assert "tokens: 4544" in world.text()


def test_a_conversation_without_a_log_has_its_tokens_and_a_later_log_doubles_none(world, chat):
    store(chat, talk("a", "b"), request(1, 100), request(3, 200))
    assert total(world) == 322
    (row,) = world.chronicle.stats("model")
    assert (row.key, row.input, row.cached, row.output) == ("gemini-3.1-pro", 320, 20, 2)
    chat.append(*talk("b", first=2, **logged(200)))
    assert total(world) == 322


def test_the_daemon_counts_a_snapshot_that_arrives_and_changes_after_the_log(world, chat):
    chat.append(*talk("a", "b"))
    world.watch()
    world.wait_for_text("Re b.")
    store(chat, talk("a"), request(1, 100))
    world.wait_for_text("tokens: 111")
    store(chat, talk("a", "b"), request(1, 100), request(3, 200))
    world.wait_for_text("tokens: 322")
    until(lambda: [row.total for row in world.chronicle.stats()] == [322])


def test_rewound_requests_count_once_from_the_fuller_snapshot(world, chat):
    store(chat.append(*talk("a", "b", "c")), talk("a", "b", "c"), *map(request, (1, 3), (100, 200)))
    world.sync()
    again = talk("d", first=2, minute=5)
    store(chat.append(*again), [*talk("a"), *again], request(1, 100), request(3, 400))
    assert total(world) == 111 + 211 + 411


@pytest.mark.parametrize("has_log", [True, False])
def test_a_fork_does_not_count_its_parents_requests(world, chat, has_log):
    fork = Conversation(world.gemini, CHILD)
    inherited = request(1, 100, "" if has_log else "response")
    store(chat, talk("a"), inherited)
    store(fork, talk("a", "b"), inherited, request(3, 200), is_fork=True)
    if has_log:
        fork.append(*talk("b", first=2))
    assert total(world) == 322


@pytest.mark.parametrize("in_log", [{}, logged(900)])
def test_a_compaction_in_the_database_counts_but_the_title_does_not(world, chat, in_log):
    summary = step(3, "CHECKPOINT", "SYSTEM", content=f"# Resuming {FILLER}", **in_log)
    store(chat.append(*talk("a"), summary), talk("a"))
    with closing(chat.open()) as db:
        title = field(5, field(9, counts(40))) + field(30, field(4, "Title"))
        rows = [(2, title), (3, field(5, field(9, counts(900))))]
        db.executemany("INSERT INTO steps VALUES (?, 23, ?)", rows)
    assert total(world) == 911


def test_a_fork_without_a_log_does_not_repeat_what_its_parents_log_counts(world, chat):
    steps = talk("a", **logged(100))
    inherited = request(1, 100, "response")
    chat.append(*steps)
    world.sync()
    store(chat, steps, inherited)
    store(Conversation(world.gemini, CHILD), steps, inherited, is_fork=True)
    assert total(world) == 111


@pytest.mark.parametrize("has_logged_counts", [False, True])
def test_requests_count_for_the_model_that_was_in_use_at_the_time(world, chat, has_logged_counts):
    summary = step(2, "CHECKPOINT", "SYSTEM", content="# Resuming")
    steps = [*talk("a"), summary, *talk("b", first=3)]
    if has_logged_counts:
        steps[1] |= logged(100)
        steps[2] |= logged(900)
    earlier = request(1, 100).replace(b"3.1 Pro", b"3 Flash")
    store(chat.append(*steps), steps, earlier, request(4, 200))
    with closing(chat.open()) as db:
        db.execute("REPLACE INTO steps VALUES (2, 23, ?)", [field(5, field(9, counts(900)))])
    world.sync()
    totals = {row.key: row.total for row in world.chronicle.stats("model")}
    assert totals == {"gemini-3-flash": 111 + 911, "gemini-3.1-pro": 211}
