"""Test the conversations of which Antigravity has left only a database, or only a `.pb` file."""

import os
import re
import tracemalloc
from contextlib import closing

import pytest

from chronicler import files
from tests.support.antigravity import (
    CHILD,
    ID,
    NAME,
    SNAPSHOT,
    Conversation,
    command,
    listed,
    prompt,
    put,
    reply,
    result,
    talk,
)
from tests.support.sessions import FILLER
from tests.support.world import events_in, on_a_terminal, rot

NOTE = "database"


def asked(world):
    """Return the word of each prompt in the one transcript, in brackets if it was rewound."""
    (text,) = world.transcripts().values()
    found = re.findall(r"## User[^\n]*?( \(rewound\))?\n\nAsking (\w+)", text)
    return [f"[{word}]" if rewound else word for rewound, word in found]


def as_fork(chat):
    """Make a conversation's database say that it was forked from another one."""
    with closing(chat.open()) as db:
        db.execute("CREATE TABLE parent_references AS SELECT 0 AS idx")
    return chat


def test_the_database_gives_a_transcript_that_every_command_can_use(world, chat):
    secret, typed = "AIza" + "Sy1x" * 8 + "abc", "What does </USER_REQUEST> mean?"
    chat.store(*talk("pelican"), result(2, "output"), prompt(3, f"{typed} {secret}"))
    put(chat.full, "")
    world.sync()
    text = world.text()
    assert asked(world) == ["pelican"] and "Re pelican" in text and "output" not in text
    assert NOTE in text and "no tool calls" in text and "## User · 2026-03-01 09:00:03" in text
    assert world.holders(secret) == [SNAPSHOT] and listed(world)[ID]["turns"] == 3
    assert world.json("search", "pelican")
    assert world.chronicle.messages(ID)[-1].text.startswith(typed)
    page = world.run("show", ID, "--html").stdout
    assert "Re pelican" in page and "no tool calls" in page and secret not in page
    world.assert_rebuilds_the_same()
    chat.database.unlink(), world.ledger.unlink(), world.sync()
    assert world.text() == text and not world.asides()
    world.forget(ID)
    assert not world.holders("pelican")


def test_the_daemon_follows_the_database_and_then_a_log_that_starts_late(world, chat):
    chat.store(*talk("a"))
    daemon = world.watch()
    chat.store(*talk("a", "b"))
    world.wait_for_text("Re b.")
    for number, word in (4, "c"), (6, "d"):
        chat.append(*talk(word, first=number))
        world.wait_for_text(f"Re {word}.")
    daemon.stop()
    assert asked(world) == ["a", "b", "c", "d"] and not world.asides() and not world.faults()


@pytest.mark.parametrize("first", [0, 2, 4, 6])
def test_a_later_log_doubles_and_loses_no_turn(world, chat, first):
    steps = [*talk("a", "b", "c"), prompt(6, "Asking d"), reply(7, "", command("ls"))]
    chat.store(*steps[:4])
    world.sync()
    chat.append(*steps[first:])
    world.sync()
    chat.store(*steps)
    world.sync()
    assert asked(world) == ["a", "b", "c", "d"] and world.text().count(FILLER) == 3
    assert (NOTE in world.text()) == bool(first) and not world.asides()
    world.assert_rebuilds_the_same()


def test_a_reply_that_grows_sets_nothing_aside(world, chat):
    for text in "It is", "It is done.":
        chat.store(*talk("a"), prompt(2, "Asking b"), reply(3, text))
        world.sync()
    assert "It is done." in world.text() and not world.asides()


def test_a_rewind_keeps_the_dropped_turns(world, chat):
    for steps in talk("a", "b", "c"), talk("a"), talk("a") + talk("d", first=2, minute=5):
        chat.store(*steps)
        world.sync()
    assert asked(world) == ["a", "[b]", "[c]", "d"] and not world.asides()
    world.assert_rebuilds_the_same()


@pytest.mark.parametrize("later", [talk("a", "x", "y"), [result(n, "?") for n in range(6)]])
def test_a_transcript_is_set_aside_if_no_snapshot_has_its_text_any_more(world, chat, later):
    chat.store(*talk("a", "b"))
    world.sync()
    before = world.text()
    chat.store(*later)
    world.sync()
    assert list(world.asides().values()) == [before] and "Re b." not in world.text()


@pytest.mark.parametrize("logged", [[], talk("b", first=2)])
def test_a_damaged_snapshot_never_replaces_the_transcript(world, chat, logged):
    chat.store(*talk("pelican")).append(*logged)
    world.sync()
    before = world.text()
    rot(world.archive / SNAPSHOT, "Re pelican")
    world.lose_index(), world.sync()
    assert world.text() == before == world.chronicle.read(ID) and "Re pelican" in before
    assert world.json("search", "pelican")
    assert "is damaged" in world.run("show", ID, "--json", status=1).stderr
    assert [fault.path for fault in world.faults()] == [SNAPSHOT]
    world.run("verify", "--repair")
    assert (
        world.text() == before
        and not world.asides()
        and not world.json("status", status=1)["failed"]
    )


def test_a_transcript_is_rebuilt_after_its_database_has_become_too_large(world, chat):
    chat.store(*talk("a"))
    world.sync()
    chat.store(*talk("a", "b"))
    world.configure(max_side_file_mb=0.001, redact_patterns=["voucher"])
    world.sync()
    assert asked(world) == ["a"] and "voucher" not in world.text()


def test_a_whole_log_and_the_log_of_a_fork_take_nothing_from_the_database(world, chat):
    chat.store(*talk("a", "unlogged")).append(*talk("a"))
    fork = Conversation(world.gemini, CHILD).store(*talk("inherited", "b"), parent=ID)
    as_fork(fork).append(*talk("b", first=2))
    world.sync()
    assert not re.search(f"unlogged|inherited|{NOTE}", world.text())
    assert len(world.transcripts()) == 2


def test_a_subagent_whose_log_starts_late_has_its_early_turns(world, chat):
    chat.store(*talk("a", "b"), parent=CHILD).append(*talk("b", first=2))
    world.sync()
    assert asked(world) == ["a", "b"]


def test_a_fork_keeps_the_turns_that_its_transcript_has(world, chat):
    as_fork(chat.store(*talk("a")))
    world.sync()
    chat.append(*talk("b", first=2))
    world.sync()
    assert asked(world) == ["a", "b"] and not world.asides()


@pytest.mark.parametrize("logged", [[], talk("c", first=4)])
def test_a_rewind_in_a_late_log_keeps_the_turns_of_the_database(world, chat, logged):
    chat.store(*talk("a", "b", "c")).append(*logged)
    world.sync()
    again = talk("x", first=2, minute=5)
    chat.append(*again)
    for steps in talk("a", "b", "c"), talk("a") + again:
        chat.store(*steps)
        world.sync()
        assert asked(world) == ["a", "[b]", "[c]", "x"] and not world.asides()
    world.assert_rebuilds_the_same()


@pytest.mark.parametrize("words", ["a", "abc"])
def test_a_log_with_only_the_first_step_removes_nothing(world, chat, words):
    steps = talk(*words)
    chat.store(*steps)
    world.sync()
    for logged in steps[:1], steps[1:]:
        chat.append(*logged)
        world.sync()
        assert asked(world) == [*words] and world.text().count(FILLER) == len(words)
    assert NOTE not in world.text() and not world.asides()


@pytest.mark.parametrize(("words", "age"), [("abc", 0), ("ab", 600)])
def test_the_database_continues_a_log_that_was_emptied(world, chat, words, age):
    chat.store(*talk("a")).append(*talk("a"))
    os.utime(chat.full, (then := chat.full.stat().st_mtime - age, then))
    os.utime(chat.short, (then, then))
    world.sync()
    put(chat.full, ""), put(chat.short, "")
    chat.store(*talk(*words))
    world.sync()
    assert asked(world) == [*words] and "Part of this transcript" in world.text()
    chat.append(*talk("z", first=2 * len(words)))
    world.sync()
    assert asked(world) == [*words, "z"] and not world.asides()


def test_the_snapshot_of_a_working_log_is_not_hashed(world, chat, monkeypatch):
    chat.store(*talk("a", "b", "c", "d")).append(*talk("a", "b", "c"))
    world.sync()
    hashed, sha256 = [], files.sha256
    monkeypatch.setattr(files, "sha256", lambda path: hashed.append(path) or sha256(path))
    chat.append(*talk("x", first=2, minute=5))
    world.sync()
    assert asked(world) == ["a", "[b]", "[c]", "x"] and NOTE not in world.text()
    assert not [path for path in hashed if str(path).endswith(".db")]


def test_a_large_database_is_read_row_by_row(world, chat):
    unlogged = [reply(n, " " * 200_000) for n in range(2, 200)]
    chat.store(*talk("a"), *unlogged)
    world.gather()
    tracemalloc.start()
    try:
        world.sync()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert f"{NAME}.md" in world.transcripts() and peak < 15_000_000


def test_encrypted_conversations_are_counted(world, chat):
    chat.append(*talk("a"))
    assert world.json("status", status=1)["encrypted"] == 0
    assert not events_in(world.run("sync").stderr, "scan.encrypted")
    assert "neither" not in world.run("status", status=1).stdout
    for name in "conversations/one", "conversations/two", f"conversations/{ID}", "implicit/x":
        put(chat.folder / f"{name}.pb", "secret")
    put(world.gemini / "antigravity-backup/conversations/one.pb", "secret")
    sentence = "2 conversations .* can neither read nor keep"
    assert world.json("status", status=1)["encrypted"] == 2
    assert re.search(sentence, world.run("status", status=1).stdout)
    for name in "sync", "status":
        assert re.search(sentence, " ".join(on_a_terminal(world, name).split()))
    for log in world.run("sync").stderr, world.watch().log():
        assert [event["count"] for event in events_in(log, "scan.encrypted")] == [2]
    world.configure(clients=["gemini"])
    assert world.json("status", status=None)["encrypted"] == 0
