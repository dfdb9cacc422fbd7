import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

from tests.support.sessions import NAME, document, log, session, talk
from tests.support.world import UNPRIVILEGED, can_unshare, require, until

JSON = f"{NAME}.json"


def test_a_document_caught_empty_or_half_written_again_and_again_leaves_no_trace(world):
    world.configure(retry_attempts=100)
    daemon, words = world.watch(), []
    for number in range(8):
        words.append(f"w{number}x")
        data, tries = document(*talk(*words)), len(daemon.events("file.retrying"))
        with world.path(JSON).open("wb", buffering=0) as file:
            file.write(data[:-100])
            daemon.wait_for("file.retrying", tries + 1)
            assert world.copies().get(JSON, b"}").endswith(b"}")
            file.write(data[-100:])
        world.wait_for_text(words[-1])
    daemon.stop()
    assert not world.versions() and not daemon.events("file.failed")
    world.assert_rebuilds_the_same()


def test_a_log_that_shrinks_is_replaced_or_comes_back_without_a_header_loses_nothing(world):
    world.write(session("a", "b"))
    daemon = world.watch()
    world.path().write_bytes(session("a"))
    daemon.wait_for("file.archived", copy="versioned")
    world.write(session("c"), "replacement").rename(world.path())
    world.wait_for_text("Asking c")
    world.path().unlink()
    world.append(log(*talk("d")))
    world.wait_for_text("Asking d")
    daemon.stop()
    (text,) = world.transcripts().values()
    assert [text.count(f"Re {word}.") for word in "abcd"] == [1, 1, 1, 1]
    world.assert_rebuilds_the_same()


def test_a_log_edited_in_the_middle_as_it_grows_is_not_mistaken_for_an_append(world):
    words = [f"w{number:04}" for number in range(3000)]
    world.write(session(*words))
    daemon = world.watch()
    edited = session(*words, "last").replace(b"Asking w1500", b"Edited w1500")
    with world.path().open("r+b", buffering=0) as file:
        file.write(edited)
    daemon.stop()
    assert world.copies()[f"{NAME}.jsonl"] == edited
    assert "Asking w1500" in world.text() and "Edited w1500" in world.text()


def test_a_short_lived_session_overtakes_a_large_first_import(world):
    words = [f"w{number}" for number in range(30)]
    for number in range(1500):
        world.write(session(*words, session=str(number)), f"session-{number}.jsonl", "a")
    daemon = world.watch(ready=False)
    daemon.wait_for("file.archived")
    source = world.path(project="z")
    source.write_bytes(session("fleeting"))
    until((world.archive / source.name).exists)
    source.unlink()
    daemon.wait_for("scan.finished")
    archived = [event["name"] for event in daemon.events("file.archived")]
    assert len(archived) == 1501 and source.name in archived[:-100]


def test_what_is_not_a_regular_file_is_skipped_by_name(world):
    (world.root / "outside").write_bytes(session("outside"))
    os.mkfifo(world.path("session-fifo.jsonl"))
    daemon = world.watch()
    world.path("session-link.jsonl").symlink_to(world.root / "outside")
    world.path("session-folder.json").mkdir()
    daemon.wait_for("file.skipped", 3, reason="not_regular")
    daemon.stop()
    assert not world.copies() and len(daemon.events("file.skipped")) == 3


@pytest.mark.parametrize(
    "stem",
    ["session a b", "session\n\x1b[2J", "session" + "x" * 242, os.fsdecode(b"session\xff\xfe")],
    ids=range(4),
)
def test_odd_names_work_from_end_to_end(world, stem):
    daemon = world.watch()
    for word in "ab":
        world.write(session(word), f"{stem}.jsonl", project=stem)
        world.wait_for_text(f"Asking {word}")
    daemon.stop()
    assert list(world.copies()) == [f"{stem}.jsonl"] and len(world.versions()) == 1
    assert "\\udc" not in daemon.log()
    world.assert_rebuilds_the_same()
    for command in (["list"], ["search", "Asking"], ["show", stem], ["forget", stem, "--yes"]):
        assert "\x1b" not in world.run(*command).stdout
    assert not world.raw()


def test_a_file_that_always_fails_is_logged_once_and_holds_up_no_other(world):
    world.configure(retry_attempts=4, scan_interval=0.1, log_level="debug")
    bad = world.write(b"[" * 100_000, "session-0-deep.json")
    for number in range(20):
        world.write(session("a", session=str(number)), f"session-{number}.jsonl")
    daemon = world.watch()
    daemon.wait_for("file.failed")
    daemon.wait_for("scan.finished", len(daemon.events("scan.finished")) + 3)
    names = [event["event"] for event in daemon.events()]
    assert names[: names.index("file.failed")].count("file.archived") == 20
    assert [event["attempt"] for event in daemon.events("file.retrying")] == [1, 2, 3]
    (failure,) = daemon.events("file.failed")
    assert failure["source"] == str(bad) and "nested" in failure["error"] and failure["remedy"]
    assert world.copies()[bad.name] == bad.read_bytes()


@pytest.mark.parametrize("name", [".gemini", ".gemini/tmp", ".gemini/tmp/shop/chats"])
def test_an_unreadable_directory_is_reported_and_watched_once_it_can_be_read(world, name):
    require(not UNPRIVILEGED or shutil.which("setpriv"), "needs setpriv when run as root")
    world.configure(scan_interval=0.2)
    world.write(session("a"))
    (world.home / name).chmod(0)
    daemon = world.watch(prefix=UNPRIVILEGED)
    assert "readable" in daemon.wait_for("watch.degraded", path=str(world.home / name))["remedy"]
    (world.home / name).chmod(0o700)
    world.wait_for_text("Asking a")
    until(lambda: world.json("status", status=None)["healthy"])


def test_an_unreadable_file_fails_once_and_is_archived_when_it_can_be_read(world):
    require(not UNPRIVILEGED or shutil.which("setpriv"), "needs setpriv when run as root")
    world.configure(scan_interval=0.1, log_level="debug")
    world.write(session("a")).chmod(0)
    daemon = world.watch(prefix=UNPRIVILEGED)
    daemon.wait_for("file.failed")
    daemon.wait_for("scan.finished", len(daemon.events("scan.finished")) + 3)
    assert len(daemon.events("file.failed")) == 1
    world.path().chmod(0o600)
    world.wait_for_text("Asking a")


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_an_overflow_of_the_event_queue_is_followed_by_a_scan(world):
    world.configure(scan_interval=3600)
    chats = world.path().parent
    daemon = world.watch()
    daemon.signal(signal.SIGSTOP)
    with (chats / "a").open("wb", buffering=0) as a, (chats / "b").open("wb", buffering=0) as b:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            a.write(b".")
            b.write(b".")
    world.write(session("a"))
    daemon.signal(signal.SIGCONT)
    world.wait_for_text("Asking a")
    assert "max_queued_events" in daemon.wait_for("watch.degraded")["remedy"]


@pytest.mark.parametrize("watches", [0, 3], ids=["at the start", "later"])
def test_with_no_watches_left_it_goes_on_by_scanning_and_names_the_sysctl(world, watches):
    require(can_unshare("-Ur"), "needs root and user namespaces")
    world.configure(scan_interval=0.2)
    (world.gemini / "tmp").mkdir()
    limit = (
        f'echo {watches} >/proc/sys/user/max_inotify_watches && exec "$@"'  # in its own namespace
    )
    daemon = world.watch(prefix=["unshare", "-Ur", "sh", "-c", limit, "sh"])
    world.write(session("a"))
    assert "fs.inotify.max_user_watches" in daemon.wait_for("watch.degraded")["remedy"]
    world.append(log(*talk("b")))
    world.wait_for_text("Asking b")
    assert until(lambda: world.json("status", status=None)["degraded"])
    daemon.stop()


@pytest.mark.parametrize(
    "victim", ["events.Handler.dispatch", "worker.Worker._copy"], ids=["observer", "worker"]
)
def test_a_dead_thread_ends_the_process_so_that_systemd_restarts_it(world, victim):
    script = (
        "from chronicler.cli import main; from chronicler.daemon import events, worker\n"
        f"{victim} = lambda *_, **__: 1 / 0\nmain()"
    )
    daemon = world.watch(program=[sys.executable, "-c", script])
    world.write(session("a"))
    assert daemon.process.wait(60) == 1
    assert "thread" in daemon.wait_for("daemon.failed")["error"]
    world.watch()
    assert "Asking a" in world.text()


def test_sync_beside_watch_does_no_harm(world):
    world.write(session())
    daemon, done, words = world.watch(), threading.Event(), []

    def write():
        while not done.wait(0.005):
            words.append(f"w{len(words)}")
            world.append(log(*talk(words[-1])))
            world.path("session-2.json").write_bytes(document(*talk(*words[:200]), session="2"))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(5):
            world.run("sync", status=None)
            world.run("verify")
    finally:
        done.set()
        writer.join()
    daemon.stop()
    assert world.copies()[f"{NAME}.jsonl"] == session(*words)
    assert not [name for name in world.versions() if name.endswith(".jsonl")]
    world.assert_rebuilds_the_same()
