"""Test `overview.txt`, the log that early versions of the IDE wrote."""

import shutil

import pytest

from tests.support.antigravity import (
    ID,
    NAME,
    Conversation,
    command,
    listed,
    prompt,
    put,
    reply,
    shortened,
    talk,
)
from tests.support.sessions import log

COPY = f"{NAME}.overview.jsonl"


def write_overview(chat, *steps):
    path = chat.full.with_name("overview.txt")
    put(path, log(*map(shortened, steps)).decode())
    return path


def prompts(world):
    return [line.split()[1] for line in world.text().splitlines() if line.startswith("Asking ")]


def test_an_overview_is_archived_verified_adopted_and_restored(world):
    chat = Conversation(world.gemini, program="antigravity").save("/projects/shop")
    overview = write_overview(chat, *talk("a"), reply(2, "", command("ls -l")))
    data = overview.read_bytes()
    world.sync()
    text = world.text()
    assert prompts(world) == ["a"] and "ls -l" in text and '"ls -l' not in text
    assert [path.name for path in world.archive.glob("*.jsonl")] == [COPY]
    assert "Asking a" in world.run("render", shutil.copy(overview, world.root)).stdout
    shutil.rmtree(chat.folder)
    world.ledger.unlink()
    world.sync()
    assert world.text() == text and not world.faults()
    world.run("restore", ID)
    assert next(world.gemini.glob("*/brain/*/*/logs/overview.txt")).read_bytes() == data


@pytest.mark.parametrize("is_overview_late", [False, True])
@pytest.mark.parametrize("has_full_log", [False, True])
@pytest.mark.parametrize(
    "newer",
    [talk("a", "b", "c"), talk("c", first=4), talk("a", "b", "c", minute=5), talk("c")],
    ids=["repeats", "continues", "repeats with new times", "starts again"],
)
def test_an_overview_and_a_newer_log_show_each_turn_once(
    world, chat, newer, has_full_log, is_overview_late
):
    chat.append(*newer)
    if not has_full_log:
        chat.full.unlink()
    if is_overview_late:
        world.sync()
    write_overview(chat, *talk("a", "b"))
    world.sync()
    assert prompts(world) == ["a", "b", "c"]
    assert [world.text().count(f"Re {word}.") for word in "abc"] == [1, 1, 1]
    assert len(listed(world)) == 1 and not world.asides()


def test_a_text_that_two_logs_cut_differently_is_one_turn(world, chat):
    whole = prompt(0, "Asking a " + "long " * 200)
    chat.append(whole, *talk("a")[1:]).full.unlink()
    write_overview(chat, whole | {"content": whole["content"][:40] + "\n<truncated 9 bytes>\n"})
    world.sync()
    assert prompts(world) == ["a"]


def test_an_overview_is_forgotten_and_excluded(world, chat):
    write_overview(chat, *talk("zebra"))
    world.sync()
    world.forget(ID)
    write_overview(chat, *talk("zebra", "more"))
    other = Conversation(world.gemini, "0" * 32).save("/projects/secret")
    write_overview(other, *talk("zebra"))
    world.configure(exclude_projects=["/projects/secret"])
    world.sync()
    assert not world.holders("zebra")


def test_the_daemon_follows_an_overview_and_then_a_newer_log(world, chat):
    world.configure(scan_interval=3600)
    world.watch()
    overview = write_overview(chat, *talk("a"))
    world.wait_for_text("Re a.")
    with overview.open("ab") as file:
        file.write(log(*talk("b", first=2)))
    world.wait_for_text("Re b.")
    chat.append(*talk("a", "b", "c"))
    world.wait_for_text("Re c.")
    assert prompts(world) == ["a", "b", "c"]
