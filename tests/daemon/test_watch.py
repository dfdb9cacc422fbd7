"""Test how `watch` starts, follows changes, reloads its settings and stops."""

import shutil
import signal
import sys

import pytest

from tests.support.sessions import NAME, checkpoint, document, log, session, talk, user
from tests.support.world import until, watches


def test_each_turn_arrives_in_the_copy_the_transcript_and_the_log(world):
    daemon = world.watch()
    source = world.write(session("secretive"))
    first = daemon.wait_for("file.archived")
    world.append(log(*talk("b")))
    daemon.wait_for("file.archived", copy="updated")
    assert world.copies() == {source.name: session("secretive", "b")}
    assert "Asking b" in world.text()
    assert (first["source"], first["name"], first["copy"]) == (str(source), source.name, "new")
    assert first["markdown"] == str(world.archive / "md" / f"{NAME}.md")
    daemon.stop()
    names = [event["event"] for event in daemon.events()]
    assert names[:3] == ["watch.added", "daemon.ready", "scan.finished"]
    assert names[-1] == "daemon.stopped"
    assert all({"timestamp", "level"} <= event.keys() for event in daemon.events())
    assert "secretive" not in daemon.log()


def test_watch_catches_up_on_what_happened_while_it_was_stopped(world):
    world.write(session("a"))
    world.write(checkpoint("z"), "checkpoint-wip.json")
    world.watch().stop()
    world.append(log(*talk("b")))
    daemon = world.watch()
    scan = daemon.wait_for("scan.finished")
    assert [scan[key] for key in ("archived", "unchanged", "skipped", "failed")] == [1, 1, 0, 0]
    assert len(daemon.events("file.archived")) == 1 and "Asking b" in world.text()


def test_sigterm_finishes_the_queue(world):
    daemon = world.watch()
    for number in range(60):
        world.write(session(f"w{number}", session=str(number)), f"session-{number}.jsonl")
    daemon.stop()
    assert len(world.transcripts()) == 60


def test_a_repeated_sigterm_still_finishes_the_queue_and_exits_0(world):
    for number in range(300):
        world.write(session(f"w{number}", session=str(number)), f"session-{number}.jsonl")
    daemon = world.watch(ready=False)
    daemon.wait_for("daemon.ready")
    until(lambda: daemon.signal(signal.SIGTERM) or daemon.process.poll() is not None)
    assert daemon.process.returncode == 0
    assert len(world.transcripts()) == 300


def test_a_client_that_never_stops_writing_cannot_hold_up_sigterm(world):
    world.write(session(*(f"w{number}" for number in range(5000))))
    daemon = world.watch()
    daemon.signal(signal.SIGTERM)
    until(lambda: world.append(log(user("x", "more"))) or daemon.process.poll() is not None)
    assert daemon.process.returncode == 0


def test_a_gemini_directory_deep_in_a_root_is_found(world):
    world.configure(discovery_interval=0.1)
    daemon = world.watch()
    world.gemini = world.home / "code/box/.gemini"
    world.write(session("a"))
    daemon.wait_for("watch.added", path=str(world.gemini))
    world.wait_for_text("Asking a")


@pytest.mark.parametrize("name", [".gemini", ".gemini/tmp"])
@pytest.mark.parametrize("fate", ["deleted", "renamed", "linked"])
def test_a_directory_that_goes_and_comes_back_is_watched_again(world, name, fate):
    world.configure(scan_interval=3600)
    world.write(session("a"))
    daemon, directory = world.watch(), world.home / name
    if fate == "deleted":
        shutil.rmtree(directory)
    else:
        directory.rename(world.root / "elsewhere")
    if name == ".gemini":
        daemon.wait_for("watch.removed", path=str(directory))
    if fate == "linked":
        directory.symlink_to(world.root / "elsewhere")
    world.write(session("a", "b"))
    world.wait_for_text("Asking b")
    for word in "cd":
        world.append(log(*talk(word)))
        world.wait_for_text(f"Asking {word}")
    assert list(world.copies()) == [f"{NAME}.jsonl"]


def test_a_file_renamed_into_place_and_one_outside_tmp_are_archived(world):
    world.configure(scan_interval=3600)
    world.watch()
    world.write(session("a"), f"{NAME}.jsonl.tmp-42").rename(world.path())
    world.wait_for_text("Asking a")
    (world.gemini / "sessions").mkdir()
    (world.gemini / "sessions/session-old.json").write_bytes(document(*talk("b"), session="b"))
    world.wait_for_text("Asking b")


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_folders_of_gemini_that_hold_no_conversations_are_not_watched(world):
    for number in range(50):
        (world.gemini / f"extensions/kit/{number}").mkdir(parents=True)
    world.path()
    daemon = world.watch()
    # The watched folders are the root, .gemini, tmp, the project's folder and its chats folder.
    assert len(watches(daemon.process)) == 5


def test_a_skip_and_damage_are_logged_once(world):
    daemon = world.watch()
    world.write(log(user("1", "You are the Chief Archivist."), {"$future": 1}))
    skip = daemon.wait_for("file.skipped")
    assert (skip["reason"], skip["marker"], skip["turn"]) == ("meta_session", "CHIEF ARCHIVIST", 1)
    world.append(log({"$future": 2}, *talk("a")))
    daemon.stop()
    world.append(log({"$future": 3}))
    restarted = world.watch()
    assert len(daemon.events("file.skipped")) == 1
    assert [(e["error"], e["line"]) for e in daemon.events("file.damaged")] == [
        ("an unknown record ($future)", 2)
    ]
    assert not restarted.events("file.skipped") and not restarted.events("file.damaged")


def test_reload_takes_new_settings_and_a_wrong_one_keeps_the_old(world):
    world.write(session("a"))
    daemon = world.watch()
    world.configure(timezone="Asia/Tokyo")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for("daemon.reloaded")
    world.wait_for_text("18:00:00")
    world.configure(timezone="Mars/Olympus")
    daemon.signal(signal.SIGHUP)
    assert "`timezone`" in daemon.wait_for("daemon.reload_failed")["error"]
    world.append(log(*talk("b")))
    world.wait_for_text("18:00:00\n\nAsking b")


def test_reload_can_move_to_another_archive(world):
    world.write(session("a"))
    daemon = world.watch()
    world.archive = world.root / "second"
    world.configure()
    daemon.signal(signal.SIGHUP)
    world.wait_for_text("Asking a")
    assert until(lambda: world.json("status", status=None)["watching"])


def test_a_second_watch_is_refused_with_the_first_ones_pid(world):
    first = world.watch()
    assert f"pid {first.process.pid}" in world.run("watch", status=1).stderr
    assert world.json("status")["pid"] == first.process.pid


def test_a_wrong_setting_ends_watch_with_status_2_and_a_json_line(world):
    world.configure(scan_interval=-1)
    daemon = world.watch(ready=False)
    assert daemon.process.wait() == 2
    assert "`scan_interval`" in daemon.wait_for("daemon.failed")["error"]


@pytest.mark.parametrize("how", ["file", "moved away", "while stopped"])
def test_a_deletion_is_logged_once(world, how):
    world.configure(scan_interval=3600)
    source, empty = world.write(session("a")), world.write(session(session="2"), "session-2.jsonl")
    daemon = world.watch()
    if how == "while stopped":
        daemon.stop()
    if how == "moved away":
        source.parent.rename(world.root / "trash")
    else:
        empty.unlink(), source.unlink()
    if how == "while stopped":
        world.lose_index()
        world.run("list")
        daemon = world.watch()
    event = daemon.wait_for("source.deleted")
    assert (event["source"], event["name"]) == (str(source), source.name)
    assert event["markdown"] == str(world.archive / f"md/{NAME}.md")
    daemon.stop()
    assert len(daemon.events("source.deleted")) == 1 and "deleted" not in world.run("sync").stderr
    world.write(session("a"))
    world.run("sync")
    source.unlink()
    assert "source.deleted" in world.run("sync").stderr
