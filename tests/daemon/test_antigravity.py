"""Scans are an hour apart here, so only events can bring a change."""

import os
import shutil
import uuid
from contextlib import closing

import pytest

from chronicler.clients import database
from chronicler.daemon.queue import JobQueue
from chronicler.daemon.timing import database_waits
from tests.support.antigravity import CHILD, ID, NAME, Conversation, message, reply, talk
from tests.support.sessions import FILLER
from tests.support.world import until, watches


@pytest.fixture
def chat(world):
    world.configure(scan_interval=3600, discovery_interval=3600)
    return Conversation(world.gemini)


def test_a_first_conversation_is_followed_with_all_that_belongs_to_it(world, chat):
    daemon = world.watch()
    for _ in range(2):  # the second time in a folder that has been made anew
        with closing(chat.open("/projects/shop", steps=["one"])) as db:
            for number in range(3):
                chat.append(*talk(word := uuid.uuid4().hex, first=2 * number))
                world.wait_for_text(f"Re {word}.")
            (chat.brain / "task.md").write_text(word)
            until(lambda word=word: f"files/{NAME}/brain/{ID}/task.md" in world.holders(word))
            db.execute("INSERT INTO steps VALUES (NULL, ?)", [word])
            snapshot = str(world.archive / f"files/{NAME}/conversations/{ID}.db")
            query = f"SELECT 1 FROM steps WHERE step_payload = '{word}'"
            until(lambda snapshot=snapshot, query=query: database.rows(snapshot, query))
        deletions = len(daemon.events("source.deleted", source=str(chat.full)))
        shutil.rmtree(chat.folder)
        daemon.wait_for("source.deleted", deletions + 1, source=str(chat.full))
    daemon.stop()
    assert not daemon.events("file.failed") and not daemon.events("watch.degraded")


def test_a_subagent_without_a_database_and_a_short_log_alone_are_followed(world, chat):
    chat.append(*talk("a")).save("/projects/shop")
    world.watch()
    child, old = Conversation(world.gemini, CHILD), Conversation(world.gemini, "0" * 32)
    child.append(message(0, ID, "Count"), reply(1, f"Counted. {FILLER}"))
    world.wait_for_text(f'parent: "{ID}"')
    old.short.parent.mkdir(parents=True)
    shutil.copy(Conversation(world.root, program="made").append(*talk("short")).short, old.short)
    world.wait_for_text("Re short.")


def test_many_conversations_and_a_worktree_cost_few_watches_and_an_old_one_wakes(world, chat):
    chat.append(*talk("a")).save()
    for number in range(1100):
        (chat.brain / f".system_generated/worktrees/shop/{number}").mkdir(parents=True)
    for path in chat.brain, chat.database, chat.full:
        os.utime(path, (0, 0))
    for number in range(500):
        Conversation(world.gemini, f"{number:032}").append(*talk("b")).database.touch()
    daemon = world.watch()
    threads = len(os.listdir(f"/proc/{daemon.process.pid}/task"))
    assert len(watches(daemon.process)) < 60 and threads < 60
    chat.save(steps=["resumed"]).append(*talk("resumed", first=2))
    daemon.wait_for("file.archived", source=str(chat.full), copy="updated")
    assert len(watches(daemon.process)) < 60


def test_an_old_conversation_without_a_database_is_found_when_it_wakes(world, chat):
    chat.append(*talk("a"))
    for path in chat.brain, chat.full:
        os.utime(path, (0, 0))
    for number in range(30):
        Conversation(world.gemini, f"{number:032}").append(*talk("b"))
    daemon = world.watch()
    until(lambda: not (world.archive / ".chronicler/index.db-wal").exists())
    assert chat.full.parent.stat().st_ino not in watches(daemon.process)
    chat.append(*talk("resumed", first=2))
    world.wait_for_text("Re resumed.")
    until(lambda: chat.full.parent.stat().st_ino in watches(daemon.process))


def test_stopping_takes_the_snapshot_that_was_put_off(world, chat):
    chat.append(*talk("a")).save()
    daemon = world.watch()
    chat.save(steps=["pelican"])
    daemon.stop()
    assert world.holders("pelican") == [f"files/{NAME}/conversations/{ID}.db"]


@pytest.mark.parametrize("size", [500_000, 143_000_000])
def test_a_database_is_taken_now_and_then_while_busy_and_soon_after_it_goes_quiet(size):
    queue, taken = JobQueue(), []
    for now in range(1100):
        if now <= 1000 and not now % 2:
            queue.defer("db", now, *database_waits(size))
        if queue.take_live(now):
            taken.append(now)
    assert 1000 < taken[-1] < 1015 and 3 <= len(taken) <= 1 + 1000 / 30
