import os
import shlex
import shutil
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from chronicler.clients import database
from tests.support.antigravity import (
    ID,
    NAME,
    SNAPSHOT,
    START,
    Conversation,
    listed,
    put,
    steps_in,
    talk,
    tree,
)
from tests.support.world import events_in, rot


def test_a_snapshot_has_the_wal_and_leaves_the_source_as_it_was(world, chat):
    with closing(chat.append(*talk("a")).open(steps=["one"])) as db:
        for expected in ["one"], ["one", "two"]:
            before = tree(chat.folder)
            world.run("sync")
            assert steps_in(world.archive / SNAPSHOT) == expected and tree(chat.folder) == before
            db.execute("INSERT INTO steps VALUES (NULL, 'two')")
    before = tree(chat.folder)
    world.run("sync")
    assert tree(chat.folder) == before and not list(world.archive.glob(".chronicler/tmp/*"))
    with closing(sqlite3.connect(f"file:{world.archive / SNAPSHOT}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert not world.faults()


def test_a_copy_of_a_busy_database_is_whole_or_refused(tmp_path):
    chat, is_over, copies = Conversation(tmp_path).save(steps=[0] * 50), threading.Event(), 0

    def write():
        with closing(chat.open()) as db:
            db.execute("PRAGMA wal_autocheckpoint = 200")
            while not is_over.is_set():
                db.execute("UPDATE steps SET step_payload = ?", [os.urandom(3000)])

    (writer := threading.Thread(target=write)).start()
    try:
        while copies < 50:
            with suppress(BlockingIOError):
                database.copy(str(chat.database), str(tmp_path / "copy"))
                assert len(set(steps_in(tmp_path / "copy"))) == 1
                copies += 1
    finally:
        is_over.set(), writer.join()


def test_a_corrupt_database_never_replaces_a_good_snapshot(world, chat):
    chat.append(*talk("a")).save(steps=["one"])
    world.sync()
    data = chat.database.read_bytes()
    chat.database.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    (failure,) = events_in(world.run("sync", status=1).stderr, "file.failed")
    assert "database" in failure["error"] and steps_in(world.archive / SNAPSHOT) == ["one"]
    assert not events_in(world.run("sync").stderr, "file.failed")


def test_a_snapshot_that_rots_is_named_and_taken_again(world, chat):
    chat.append(*talk("a")).save(steps=["pelican"])
    world.sync()
    rot(world.archive / SNAPSHOT, "pelican")
    assert SNAPSHOT in world.run("verify", status=1).stdout
    world.run("verify", "--repair")
    assert steps_in(world.archive / SNAPSHOT) == ["pelican"]


def test_a_database_alone_is_listed_with_the_reason_until_a_log_comes(world, chat):
    chat.save("/projects/my shop", steps=["one"])
    world.sync()
    row = listed(world)[ID]
    assert (row["skipped"], row["project"], row["deleted"]) == (
        "no_log",
        "/projects/my shop",
        False,
    )
    assert not world.json("list", status=1) and not world.faults()
    assert "only side files" in world.run("show", row["id"], status=1).stderr
    chat.database.unlink()
    world.run("restore", row["id"])
    assert steps_in(chat.database) == ["one"] and not chat.full.exists()
    chat.append(*talk("a"))
    events = events_in(world.run("sync").stderr, "file.archived")
    assert events[0]["copy"] == "new" and "Re a." in world.run("show", row["id"]).stdout
    assert list(world.transcripts()) == [f"{NAME}.md"] and not world.versions()


def test_restore_writes_all_back_and_overwrites_nothing(world):
    chat = Conversation(world.home / "synced/.gemini", program="antigravity-ide")
    chat.append(*talk("a")).save("/projects/my shop", steps=["one", "two"])
    put(chat.brain / "task.md", "theirs")
    world.sync()
    own = Conversation(world.gemini, program="antigravity-ide")
    put(own.brain / "task.md", "mine")
    printed = world.run("restore", ID[:8]).stdout.splitlines()
    assert shlex.split(printed[2]) == ["cd", "/projects/my shop", "&&", "agy", "--conversation", ID]
    assert own.full.read_bytes() == chat.full.read_bytes() and steps_in(own.database) == [
        "one",
        "two",
    ]
    assert (own.brain / "task.md").read_text() == "mine"
    before = tree(own.folder)
    assert "already has it" in world.run("restore", ID).stdout and tree(own.folder) == before

    own.database.unlink(), own.save()
    assert "fewer steps" in world.run("restore", ID, status=1).stderr
    own.database.rename(f"{own.database}-wal")
    assert "would corrupt" in world.run("restore", ID, status=1).stderr


def test_restore_without_a_snapshot_says_why(world, chat):
    chat.append(*talk("a"))
    world.sync()
    shutil.rmtree(chat.folder)
    assert (
        "no copy of the database" in world.run("restore", ID, status=1).stderr
        and not chat.folder.exists()
    )


def start_afresh(chat, *steps):
    chat.database.unlink()
    chat.save("/projects/elsewhere", steps=steps)


def copy_to_a_backup(chat):
    Conversation(chat.folder.parent, program="antigravity-backup").save(steps=["one"])


@pytest.mark.parametrize(
    "loss", [start_afresh, copy_to_a_backup, lambda chat: chat.database.write_bytes(b"S")]
)
def test_an_empty_database_or_an_older_copy_never_replaces_the_snapshot(world, chat, loss):
    chat.append(*talk("a")).save("/projects/shop", steps=["one", "two"])
    world.sync()
    loss(chat)
    world.sync()
    assert steps_in(world.archive / SNAPSHOT) == ["one", "two"] and not world.faults()
    assert listed(world)[ID]["project"] == "/projects/shop"


def test_the_fullest_snapshot_stays_beside_one_with_fewer_steps(world, chat):
    chat.append(*talk("a")).save(steps=["one", "two", "walrus"])
    world.sync()
    for steps in ["new", "newer"], ["newest"]:
        start_afresh(chat, *steps)
        world.sync()
        assert steps_in(world.archive / SNAPSHOT) == steps
    (fuller,) = world.holders("walrus")
    shutil.rmtree(chat.folder)
    assert fuller in world.run("restore", ID).stderr and not world.faults()
    assert [path.name for path in chat.database.parent.iterdir()] == [chat.database.name]
    world.run("forget", ID, "--yes")
    assert not world.holders("walrus")


def test_a_wal_that_a_sync_tool_has_left_behind_is_not_replayed(world, chat):
    wal = chat.database.with_suffix(".db-wal")
    with closing(chat.append(*talk("a")).open(steps=["one"])):
        shutil.copy2(wal, stale := world.root / "stale")
    chat.save(steps=["two", "three"])
    os.utime(stale, (START, START)), shutil.copy2(stale, wal)
    world.sync()
    assert steps_in(world.archive / SNAPSHOT) == ["one", "two", "three"]


def test_another_kind_of_database_is_left_alone(world, chat):
    (chat.folder / "conversations").mkdir(parents=True)
    with closing(sqlite3.connect(chat.folder / "conversations/tokens.db")) as db:
        db.execute("CREATE TABLE tokens AS SELECT 'hush'")
    assert "not_conversation" in world.run("sync").stderr and not world.holders("hush")


def test_restore_says_when_the_snapshot_ends_before_the_log(world, chat):
    chat.append(*talk("a", "b")).save(steps=["prompt", "reply"])
    world.sync()
    shutil.rmtree(chat.folder)
    assert "will not know the last turns" in world.run("restore", ID).stderr
    chat.save(steps=["prompt", "reply"])
    world.sync()
    shutil.rmtree(chat.folder)
    assert not world.run("restore", ID).stderr
