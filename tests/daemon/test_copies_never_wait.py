"""Each slow step is held up for good, and a copy must arrive all the same."""

import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from chronicler import files
from chronicler.writer.filing import ORDINARY
from tests.support.sessions import NAME, checkpoint, document, log, session, talk, user
from tests.support.world import until

STALL = """
import pathlib, pkgutil, sys, threading
from chronicler.cli import main

owner, name = sys.argv.pop(1).rsplit(".", 1)
flag, owner = pathlib.Path(sys.argv.pop(1)), pkgutil.resolve_name(owner)
real = getattr(owner, name)

def stalled(*args, **kwargs):
    if not flag.exists():
        flag.touch()
        threading.Event().wait()
    return real(*args, **kwargs)

setattr(owner, name, stalled)
main()
"""
NO_TICKS = "from chronicler.daemon import lifecycle as m; m._IDLE_TICK = m._REST_AFTER = 3600"


def stalling(world, step, first=""):
    return [sys.executable, "-c", first + STALL, f"chronicler.{step}", world.root / "stalled"]


def assert_copies_arrive(world):
    for name, contents in {
        "session-new.jsonl": [session("x", session="x"), session("x", "y", session="x")],
        "session-new.json": [document(*talk(*words), session="y") for words in ("x", "xy", "z")],
        "checkpoint-new.json": [checkpoint("x"), checkpoint("y")],
    }.items():
        for data in contents:
            world.path(name).write_bytes(data)
            until(lambda name=name, data=data: world.copies().get(name) == data)


@pytest.mark.parametrize(
    "step",
    [
        "writer.draft.RenderCache.render",
        "writer.sorting.Sorter.sort",
        "writer.transcripts.write",
        "search.index_rows.put",
        "writer.survey.Surveyor._stale",
    ],
)
def test_not_for_the_work_that_follows_a_copy(world, step):
    world.write(session("a"))
    world.watch(program=stalling(world, step), ready=False)
    until((world.root / "stalled").exists)
    assert_copies_arrive(world)


def test_nor_does_a_live_transcript_wait_for_its_usage(world):
    world.write(session("a"))
    world.sync()
    world.watch(program=stalling(world, "search.usage.Packer.pack"))
    world.append(log(user("new", "One thing more")))
    until((world.root / "stalled").exists)
    assert "One thing more" in world.text()


def test_status_counts_a_live_transcript_that_is_held_up(world):
    world.configure(scan_interval=3600)
    world.write(session("a"))
    world.sync()
    world.watch(program=stalling(world, "writer.draft.RenderCache.render", NO_TICKS))
    world.append(log(user("new", "One thing more")))
    until((world.root / "stalled").exists)
    until(lambda: world.json("status")["backlog"] == 1)


def test_not_for_a_comparison_of_large_files(world):
    padding = user("pad", "x" * ORDINARY)
    world.write(document(padding), f"{NAME}.json")
    world.sync()
    world.watch(program=stalling(world, "clients.gemini.compare._records"))
    world.write(document(padding, *talk("a")), f"{NAME}.json")
    until((world.root / "stalled").exists)
    assert_copies_arrive(world)


def test_not_for_a_file_that_was_small_when_its_turn_came(world):
    """A client empties a document and then writes it anew, so its first event finds it small."""
    padding = user("pad", "x" * ORDINARY)
    source = world.write(document(padding), f"{NAME}.json")
    world.sync()
    daemon = world.watch(program=stalling(world, "clients.gemini.compare._records"))
    with files.locked(world.archive / ".chronicler"):
        source.write_bytes(b"")
        until(lambda: waits_for_a_lock(daemon.process))
        source.write_bytes(document(padding, *talk("a")))
    until((world.root / "stalled").exists)
    assert_copies_arrive(world)


def waits_for_a_lock(process):
    return re.search(rf"-> FLOCK +\w+ +\w+ +{process.pid} ", Path("/proc/locks").read_text())


def test_not_for_an_adoption(world):
    world.sync()
    (world.archive / f"{NAME}.jsonl").write_bytes(session("a"))
    world.watch(program=stalling(world, "writer.adoption.examine"), ready=False)
    until((world.root / "stalled").exists)
    assert_copies_arrive(world)


@pytest.mark.parametrize(
    ("command", "step"),
    [
        (["forget", NAME, "--yes"], "search.index_writer.Index.scrub"),
        (["forget", NAME, "--yes"], "archive.ledger.Ledger.rewritten"),
        (["verify"], "files.digest"),
        (["verify"], "search.index_writer.Index.is_sound"),
        (["status"], "archive.ledger.parse"),
    ],
)
def test_not_for_another_command(world, command, step):
    world.write(session("a"))
    world.watch()
    with subprocess.Popen([*stalling(world, step), *command], env=world.env) as other:
        try:
            until((world.root / "stalled").exists)
            assert_copies_arrive(world)
        finally:
            other.kill()


def as_a_folder(path):
    path.unlink()
    path.mkdir()
    return path.rmdir


def locked_by_another_program(path):
    db = sqlite3.connect(path)
    db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    return db.close


@pytest.mark.parametrize("harm", [as_a_folder, locked_by_another_program])
def test_an_index_that_fails_stops_neither_copies_nor_transcripts(world, harm):
    world.write(session("a"))
    world.sync()
    mend = harm(world.archive / ".chronicler/index.db")
    world.append(log(*talk("b")))
    assert "index.db" in world.run("sync", status=1).stderr and "Asking b" in world.text()
    daemon = world.watch(ready=False)
    assert "index" in daemon.wait_for("archive.unavailable")["remedy"]
    assert_copies_arrive(world)
    mend()
    daemon.wait_for("archive.recovered")
    until(lambda: world.json("search", "Asking z", status=None))
    assert world.json("search", "Asking b") and not world.asides()
