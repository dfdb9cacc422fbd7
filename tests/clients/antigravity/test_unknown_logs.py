"""Test the report on a conversation whose `logs/` has files, but none that chronicler knows."""

import os

import pytest

from tests.support.antigravity import ID, put, talk
from tests.support.world import events_in, until


def reported(world):
    skipped = world.chronicle.status()["skipped"]
    return [each for each in skipped if "/logs" in each["source"]]


def logged(world):
    events = events_in(world.run("sync").stderr, "file.skipped")
    return [each["reason"] for each in events if "/logs" in each["source"]]


def test_an_unknown_log_is_reported_once_and_never_copied(world, chat):
    unknown = chat.full.with_name("steps.v2")
    put(unknown, "zebra")
    assert "no log that chronicler knows" in world.run("sync", "--dry-run").stdout
    assert logged(world) == ["unknown_log"]
    put(unknown, "zebra zebra")
    put(chat.full.with_name("another"), "zebra")
    assert logged(world) == []
    error = "it has no known log, only another, steps.v2"
    assert reported(world) == [
        {"source": f"{unknown.parent}/", "reason": "unknown_log", "error": error}
    ]
    assert not world.holders("zebra")
    put(chat.full, "")
    world.sync()
    assert not reported(world)


@pytest.mark.parametrize("name", ["chunks/transcript/0.jsonl", "media/a.png", "a.jsonl.tmp"])
def test_a_conversation_that_is_being_created_is_not_reported(world, chat, name):
    logs = chat.full.parent
    put(logs / ".DS_Store", "x")
    put(logs / "empty", "")
    put(logs / name, "x")
    world.sync()
    assert not reported(world)
    os.utime(logs / name, (0, 0))
    world.sync()
    assert reported(world)


def test_an_excluded_conversation_is_not_reported(world, chat):
    chat.save("/projects/secret")
    put(chat.full.with_name("steps.v2"), "zebra")
    for excluded in ["/projects/secret"], [], ["/projects/secret"]:
        world.configure(exclude_projects=excluded)
        assert logged(world) == ([] if excluded else ["unknown_log"])
        assert bool(reported(world)) == (not excluded)


def test_a_forgotten_conversation_is_not_reported(world, chat):
    chat.store(*talk("a"))
    put(chat.full.with_name("steps.v2"), "zebra")
    world.sync()
    assert reported(world)
    world.forget(ID)
    assert not reported(world)
    assert logged(world) == [] and not reported(world)


def test_the_daemon_reports_once_and_withdraws_when_a_known_log_appears(world, chat):
    world.configure(scan_interval=0.1)
    daemon = world.watch("--log-level", "debug")
    put(chat.full.with_name("steps.v2"), "zebra")
    daemon.wait_for("file.skipped", reason="unknown_log")
    daemon.wait_for("scan.finished", len(daemon.events("scan.finished")) + 3)
    assert reported(world)
    chat.append(*talk("a"))
    until(lambda: not reported(world))
    assert len(daemon.events("file.skipped", reason="unknown_log")) == 1
