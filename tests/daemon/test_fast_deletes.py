"""The daemon holds live files open, so deleting one cannot outrun it, however long it waits."""

import fcntl
import os
import shutil
import signal
import sys
from contextlib import contextmanager

import pytest

from tests.support import antigravity
from tests.support.sessions import NAME, SESSION, document, log, session, talk
from tests.support.world import open_paths, until, waits_for_a_lock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def daemon(world):
    world.configure(scan_interval=3600)
    world.path()
    return world.watch()


@contextmanager
def locked_by_another_process(world):
    with (world.archive / ".chronicler/write.lock").open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def wait_until_held(daemon, path):
    until(lambda: str(path) in open_paths(daemon.process), daemon.log)


def held_sources(world, daemon):
    return [
        path
        for path in open_paths(daemon.process)
        if path.startswith(str(world.gemini)) and not os.path.isdir(path)
    ]


def test_a_turn_survives_a_delete_that_follows_it_at_once(world, daemon):
    for number in range(15):
        name = f"session-{number}.jsonl"
        source = world.write(session(f"first{number}", session=str(number)), name)
        world.wait_for_text(f"Re first{number}.")
        world.append(log(*talk(f"last{number}")), name)
        source.unlink()
        daemon.wait_for("source.deleted", source=str(source))
        assert f"Re last{number}." in world.text()
    until(lambda: not held_sources(world, daemon))
    daemon.stop()
    assert len(daemon.events("source.deleted")) == 15 and not world.versions()
    world.assert_rebuilds_the_same()


def test_a_session_that_was_live_before_the_daemon_started_is_held_too(world):
    source = world.path()
    source.write_bytes(session("a"))
    world.sync()
    daemon = world.watch()
    wait_until_held(daemon, source)
    world.append(log(*talk("last")))
    source.unlink()
    world.wait_for_text("Re last.")


def test_a_whole_project_survives_while_another_process_has_the_lock(world, daemon):
    output = world.gemini / f"tmp/shop/tool-outputs/session-{SESSION}/big.txt"
    output.parent.mkdir(parents=True)
    with locked_by_another_process(world):
        output.write_text("A pelican.")
        wait_until_held(daemon, output)
        wait_until_held(daemon, world.write(session("a")))
        until(lambda: waits_for_a_lock(daemon.process))
        world.append(log(*talk("b")))
        shutil.rmtree(world.gemini / "tmp")
        until(lambda: world.json("status")["backlog"])  # Commands that read need no lock.
        assert not world.json("list", status=None)
    world.wait_for_text("Re b.")
    until(lambda: world.holders("pelican"))
    assert 'project: "/projects/shop"' in world.text()
    until(lambda: not held_sources(world, daemon))


def test_an_exclusion_holds_after_the_file_that_names_the_project_has_gone(world):
    world.configure(exclude_projects=["/projects/shop"])
    world.path()
    daemon = world.watch()
    with locked_by_another_process(world):
        wait_until_held(daemon, world.write(session("secret")))
        # Events are handled in order, so the first file's project has been noted after this.
        wait_until_held(daemon, world.write(session("secret"), "session-2.jsonl"))
        world.path("session-2.jsonl").write_bytes(b"")
        shutil.rmtree(world.gemini / "tmp")
    daemon.wait_for("file.skipped", reason="excluded")
    daemon.stop()
    assert not world.holders("secret")


def test_each_file_that_a_path_has_named_is_archived_in_turn(world, daemon):
    with locked_by_another_process(world):
        for word in "abc":
            source = world.write(document(*talk(word)), "new").rename(world.path(f"{NAME}.json"))
            wait_until_held(daemon, source)
    daemon.wait_for("file.archived", times=3)
    assert len(world.versions()) == 2
    assert world.copies() == {source.name: document(*talk("c"))}
    until(lambda: held_sources(world, daemon) == [str(source)])


def test_a_turn_survives_a_delete_while_the_archive_is_unavailable(world, daemon):
    away = world.archive.rename(world.root / "away")
    source = world.write(session("a"))
    daemon.wait_for("archive.unavailable")
    source.unlink()
    away.rename(world.archive)
    world.wait_for_text("Re a.")


def test_an_antigravity_turn_survives_and_no_database_is_held(world, daemon):
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a")).save("/shop")
    world.wait_for_text("Re a.")
    wait_until_held(daemon, chat.full)
    with locked_by_another_process(world):
        assert str(chat.database) not in open_paths(daemon.process)
        chat.append(*antigravity.talk("last", first=2))
        shutil.rmtree(chat.folder)
    world.wait_for_text("Re last.")
    daemon.stop()
    assert list(world.copies()) == [f"{antigravity.NAME}.jsonl"]


def test_the_open_files_stay_well_below_the_limit_of_the_process(world):
    world.path()
    daemon = world.watch(prefix=["sh", "-c", 'ulimit -n 100; exec "$@"', "sh"])
    for number in range(150):
        world.write(session("a", session=str(number)), f"session-{number}.jsonl")
    until(lambda: len(world.transcripts()) == 150, daemon.log)
    until(lambda: 0 < len(held_sources(world, daemon)) <= 25)
    assert {event["level"] for event in daemon.events()} == {"info"}


def test_a_quiet_file_is_closed(world):
    script = (
        "from chronicler.cli import main; from chronicler.daemon import open_files\n"
        "open_files.HOLD_SECONDS = 0.2\nmain()"
    )
    daemon = world.watch(program=[sys.executable, "-c", script])
    world.write(session("a"))
    world.wait_for_text("Re a.")
    until(lambda: not held_sources(world, daemon))


def test_a_deleted_artifact_of_an_excluded_conversation_is_not_archived(world):
    world.configure(exclude_projects=["/secret"])
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a")).save("/secret")
    antigravity.put(chat.brain / "task.md", "hush")
    daemon = world.watch()
    wait_until_held(daemon, chat.brain / "task.md")
    chat.database.unlink()
    chat.brain.rename(world.root / "trash")
    daemon.stop()
    assert not world.holders("hush")


def test_an_exclusion_holds_after_the_database_that_names_the_project_has_gone(world):
    world.configure(exclude_projects=["/secret"])
    chat = antigravity.Conversation(world.gemini).save("/secret")
    chat.full.parent.mkdir(parents=True)
    marker = world.path()
    daemon = world.watch()
    with locked_by_another_process(world):
        wait_until_held(daemon, chat.append(*antigravity.talk("hush")).full)
        marker.write_bytes(session("a"))  # Events are handled in order, so this comes last.
        wait_until_held(daemon, marker)
        shutil.rmtree(chat.folder)
    daemon.stop()
    assert "Re a." in world.text() and not world.holders("hush")


def test_a_half_written_file_that_was_replaced_holds_up_nothing(world, daemon):
    with locked_by_another_process(world):
        for data in (document(*talk("a"))[:-50], document(*talk("a", "b"))):
            wait_until_held(daemon, world.write(data, "new").rename(world.path(f"{NAME}.json")))
    daemon.stop()
    assert "Re b." in world.text() and not world.versions()
    assert not daemon.events("file.failed") and not daemon.events("file.retrying")


def test_a_file_that_is_replaced_again_and_again_does_not_crowd_out_the_others(world):
    world.path()
    daemon = world.watch(prefix=["sh", "-c", 'ulimit -n 100; exec "$@"', "sh"])
    with locked_by_another_process(world):
        for _ in range(30):
            source = world.write(document(*talk("a")), "new").rename(world.path("session-2.json"))
            wait_until_held(daemon, source)
        wait_until_held(daemon, source := world.write(session("fleeting", session="3")))
        source.unlink()
    world.wait_for_text("Re fleeting.")


def test_a_file_that_is_deleted_while_the_daemon_stops_is_archived(world, daemon):
    with locked_by_another_process(world):
        world.write(session("a", session="2"), "session-2.jsonl")
        until(lambda: waits_for_a_lock(daemon.process))
        threads = len(os.listdir(f"/proc/{daemon.process.pid}/task"))
        daemon.signal(signal.SIGTERM)
        until(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/task")) < threads)
        wait_until_held(daemon, source := world.write(session("fleeting")))
        source.unlink()
    assert daemon.process.wait(60) == 0 and "Re fleeting." in world.text()


def test_a_long_wait_for_the_lock_is_reported_and_does_not_end_the_daemon(world):
    script = (
        "from chronicler.cli import main; from chronicler.daemon import main as daemon\n"
        "daemon._TICK, daemon._STUCK_SECONDS, daemon._LONG_WAIT = 0.1, 5, 6\nmain()"
    )
    world.path()
    daemon = world.watch(program=[sys.executable, "-c", script])
    with locked_by_another_process(world):
        wait_until_held(daemon, source := world.write(session("a")))
        until(lambda: waits_for_a_lock(daemon.process))
        source.unlink()
        daemon.signal(signal.SIGHUP)
        assert "lock" in daemon.wait_for("archive.unavailable")["error"]
        assert until(lambda: world.json("status", status=None)["outage"])
    daemon.wait_for("archive.recovered")
    world.wait_for_text("Re a.")


def test_sessions_in_use_stay_open_through_a_flood(world):
    world.configure(scan_interval=3600)
    names = [f"session-{number}.jsonl" for number in range(150)]
    for name in names:
        world.write(session("old", session=name), name)
    resumed = world.write(session("a"))
    daemon = world.watch(prefix=["sh", "-c", 'ulimit -n 200; exec "$@"', "sh"])
    world.append(log(*talk("b")))
    for name in names:
        world.append(log({"$set": {"summary": "A summary"}}), name)
        if name == names[60]:
            started = world.write(session("c", session="new"), "session-new.jsonl")
    until(lambda: world.raw().count(b"A summary") == len(names), daemon.log)
    assert {str(resumed), str(started)} <= set(held_sources(world, daemon))
