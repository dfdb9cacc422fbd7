import pytest

from tests.support import antigravity
from tests.support.sessions import (
    FILLER,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    reissued,
    user,
)
from tests.support.world import World, on_a_terminal

TOKENS = {"input": 100, "cached": 30, "output": 20, "thoughts": 5, "tool": 2, "total": 127}
NO_TOKENS = dict.fromkeys(TOKENS, 0)


def exchange(name, time, **more):
    reply = gemini(f"g-{name}", f"Re {name}. {FILLER}", **{"tokens": TOKENS} | more)
    return [each | {"timestamp": time} for each in (user(f"u-{name}", f"Asking {name}"), reply)]


def tokens_times(count):
    return {key: count * value for key, value in TOKENS.items()}


@pytest.fixture(scope="module")
def sample_world(tmp_path_factory):
    """Archive five Gemini CLI replies, some logged more than once, and one Antigravity reply."""
    world = World(tmp_path_factory.mktemp("filled"))
    first = exchange("first", "2026-02-28T23:30:00.000Z")
    world.write(document(*first, time="2026-02-28T23:00:00.000Z"), "session-a.json")
    shop = [
        *first,
        first[1] | {"toolCalls": [call("c", "Read.")]},
        *exchange("rewound", "2026-03-01T00:30:00.000Z"),
        {"$rewindTo": "u-rewound"},
        *exchange("flash", "2026-03-02T09:00:00.000Z", model="gemini-2.5-flash"),
        {"$set": {"messages": [reissued("again", f"Re flash. {FILLER}") | {"tokens": None}]}},
    ]
    world.write(log(header(time="2026-02-28T23:00:00.000Z"), *shop), "session-a.jsonl")
    imported = *first, *exchange("imported", "2026-03-02T10:00:00.000Z")
    world.write(log(header("b", time="2026-03-02T10:00:00.000Z"), *imported), "session-b.jsonl")
    gone = world.write(
        log(header("c"), *exchange("gone", "2026-03-02T11:00:00.000Z")), "session-c.jsonl", "garden"
    )
    counts = {"input_tokens": 70, "cache_read_tokens": 30, "output_tokens": 47}
    steps = antigravity.prompt(0, "Hello", "Gemini 3"), antigravity.reply(1, FILLER, **counts)
    antigravity.Conversation(world.gemini).append(*steps, steps[1])
    world.sync()
    gone.unlink()
    return world


def totals(world, *flags):
    return {row["key"]: row["total"] for row in world.json("stats", *flags)}


def test_each_message_counts_once_in_the_whole_archive(sample_world):
    antigravity_tokens = NO_TOKENS | {"input": 100, "cached": 30, "output": 47, "total": 147}
    assert sample_world.json("stats", "--by", "client") == [
        {"key": "gemini", "conversations": 3, "prompts": 5, **tokens_times(5)},
        {"key": "antigravity", "conversations": 1, "prompts": 1, **antigravity_tokens},
    ]
    assert sorted(each["tokens"] for each in sample_world.json("list")) == [127, 147, 254, 381]
    assert "\ntokens: 381\n" in sample_world.text()


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("", {"2026-02-28": 127, "2026-03-01": 274, "2026-03-02": 381}),
        ("--by month", {"2026-02": 127, "2026-03": 655}),
        ("--by model", {"gemini-2.5-pro": 508, "gemini-3": 147, "gemini-2.5-flash": 127}),
        ("--by project", {"/projects/shop": 508, "unknown": 147, "/projects/garden": 127}),
        ("--limit 1", {"2026-03-02": 381}),
        ("--project garden", {"2026-03-02": 127}),
        ("--client antigravity", {"2026-03-01": 147}),
        ("--by client --since 2026-03 --until 2026-03-01", {"antigravity": 147, "gemini": 127}),
    ],
)
def test_rows_are_grouped_and_filtered_as_the_flags_say(sample_world, flags, wanted):
    assert list(totals(sample_world, *flags.split()).items()) == list(wanted.items())


def test_a_day_ends_at_local_midnight_even_in_a_half_hour_time_zone(world):
    said = (m for n in ("20", "40") for m in exchange(n, f"2026-03-01T18:{n}:00.000Z"))
    world.write(log(header(), *said))
    world.configure(timezone="Asia/Kolkata")
    world.sync()
    assert totals(world) == {"2026-03-01": 127, "2026-03-02": 127}


def test_stats_prints_a_table_with_bars_on_a_terminal_and_fields_in_a_pipe(sample_world):
    lines = on_a_terminal(sample_world, "stats", NO_COLOR="1", COLUMNS="80").splitlines()
    bars = [line.count("█") for line in lines[1:4]]
    assert bars == sorted(set(bars)) and max(map(len, lines)) <= 80
    assert any("lower bound" in line for line in lines)
    piped = sample_world.run("stats", "--limit", "1")
    assert piped.stdout == "2026-03-02\t3\t3\t300\t90\t60\t15\t6\t381\n"
    assert "lower bound" in piped.stderr


def test_invalid_token_counts_and_checkpoints_add_no_tokens(world):
    odd = {"input": "many", "output": -1, "tool": 10**30, "thoughts": 5, "cached": True}
    world.write(log(header(), *exchange("odd", "2026-03-01T09:00:00.000Z", tokens=odd)))
    world.write(checkpoint("saved"), "checkpoint-wip.json")
    world.sync()
    (row,) = world.json("stats", "--by", "client")
    assert row == row | NO_TOKENS | {"conversations": 2, "prompts": 1, "thoughts": 5, "total": 5}
    assert [each["tokens"] for each in world.json("list")] == [None, 5]


def test_the_totals_follow_a_session_as_it_grows_and_is_forgotten(world):
    many = (m for number in range(299) for m in exchange(number, "2026-03-01T09:00:00.000Z"))
    world.write(log(header(), *many))
    daemon = world.watch()
    world.append(log(*exchange("b", "2026-03-01T09:01:00.000Z")))
    daemon.wait_for("file.archived", copy="updated")
    assert [(row["prompts"], row["total"]) for row in world.json("stats")] == [(300, 300 * 127)]
    world.run("forget", "0c85", "--yes")
    assert world.json("stats", status=1) == []


def test_a_history_that_is_resumed_from_a_checkpoint_is_not_counted_again(world):
    world.write(log(header(), *exchange("a", "2026-03-01T09:00:00.000Z")))
    again = user("stopped", "Stopped"), user("again", "Asking a"), reissued("re", f"Re a. {FILLER}")
    continuation = exchange("b", "2026-03-01T10:00:00.000Z")
    world.write(log(header("resumed"), *again, *continuation), "session-resumed.jsonl")
    world.sync()
    assert [(row["prompts"], row["total"]) for row in world.json("stats")] == [(2, 254)]


@pytest.mark.parametrize("copy", ["blog", "zoo"])
def test_imported_messages_count_for_the_original_even_within_the_same_second(world, copy):
    first = exchange("a", "2026-03-01T09:00:00.700Z")
    world.write(log(header(time="2026-03-01T09:00:00.100Z"), *first))
    imported = log(header("copy", time="2026-03-01T09:00:05.000Z"), *first)
    world.write(imported, "session-copy.jsonl", copy)
    world.sync()
    assert totals(world, "--by", "project") == {"/projects/shop": 127, f"/projects/{copy}": 0}


@pytest.mark.parametrize("order", [("blog", "zoo"), ("zoo", "blog")])
def test_a_shared_message_counts_for_the_first_name_if_start_times_are_equal(world, order):
    shared = exchange("a", "2026-03-01T09:00:00.000Z")
    for name in order:
        world.write(log(header(name), *shared), f"session-{name}.jsonl", name)
        world.sync()
    assert totals(world, "--by", "project") == {"/projects/blog": 127, "/projects/zoo": 0}


def test_a_checkpoint_adds_neither_an_empty_row_nor_an_unknown_model(world):
    world.write(log(header(), *exchange("a", "2026-03-01T09:00:00.000Z")))
    world.write(checkpoint("saved"), "checkpoint-wip.json", "garden")
    world.sync()
    assert totals(world) == {"2026-03-01": 127}
    assert totals(world, "--by", "model", "--all") == {"gemini-2.5-pro": 127}
    assert totals(world, "--by", "project") == {"/projects/shop": 127}


def test_a_second_grouping_is_refused(sample_world):
    done = sample_world.run("stats", "--by", "month", "--by", "model", status=2)
    assert "--by" in done.stderr and "month and model" in done.stderr and not done.stdout
    assert [*totals(sample_world, "--by", "month", "--by", "month")] == ["2026-02", "2026-03"]
