import os
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.sessions import log, session, talk
from tests.support.world import can_unshare, require, until

WORDS = [f"w{number}" for number in range(300)]


def assert_catches_up(world, daemon, mend):
    """Write during an outage, have it last a few scans, mend it, and see one outage logged."""
    world.append(log(*talk(*WORDS)))
    assert daemon.wait_for("archive.unavailable")["remedy"]
    for number in range(20):
        world.write(session("b", session=str(number)), f"session-{number}.jsonl")
    assert until(lambda: world.json("status", status=None)["outage"])
    mend()
    daemon.wait_for("archive.recovered")
    until(lambda: len(world.transcripts()) == 21 and "Asking w299" in world.text(), daemon.log)
    assert len(daemon.events("archive.unavailable")) == len(daemon.events("archive.recovered")) == 1
    assert len(daemon.events()) < 60 and not daemon.events("file.failed")
    assert not world.versions()


@pytest.fixture
def disk(world):
    """A daemon whose archive is on a small disk, in a mount namespace of its own."""
    require(can_unshare("-m"), "needs root and mount namespaces")
    world.configure(scan_interval=0.2)
    world.write(session("a"))
    (place := world.archive).mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    daemon = world.watch(prefix=["unshare", "-m", "sh", "-c", mount, place])
    world.archive = Path(f"/proc/{daemon.process.pid}/root{place}")
    until(lambda: not (world.archive / ".chronicler/index.db-wal").exists())
    world.enter_mounts_of(daemon.process)

    def on_disk(*command):
        """A disk is busy for a moment at each scan, so this may take several tries."""
        until(lambda: subprocess.run([*world.prefix, *command, place]).returncode == 0)

    return daemon, on_disk


def test_a_full_disk_is_waited_out(world, disk):
    with (world.archive / "ballast").open("wb", buffering=0) as ballast, pytest.raises(OSError):
        while True:
            ballast.write(b"x" * 4096)
    assert world.json("search", "Asking")
    assert_catches_up(world, disk[0], (world.archive / "ballast").unlink)
    assert "space" in disk[0].wait_for("archive.unavailable")["remedy"]
    world.run("verify")


def test_a_read_only_disk_is_waited_out(world, disk):
    daemon, on_disk = disk
    # The daemon keeps its lock file open for writing, so only a new mount can be made read-only.
    on_disk("mount", "--bind", world.root / world.archive.name)
    on_disk("mount", "-o", "remount,bind,ro")
    assert world.json("search", "Asking")
    assert_catches_up(world, daemon, lambda: on_disk("mount", "-o", "remount,bind,rw"))
    world.run("verify")


def test_an_unmounted_disk_is_waited_out_and_its_mount_point_stays_empty(world, disk):
    daemon, on_disk = disk
    on_disk("mount", "-t", "tmpfs", "bare")

    def mount_again():
        assert not os.listdir(world.archive)
        on_disk("umount", "--lazy")

    assert_catches_up(world, daemon, mount_again)
    world.run("verify")


def test_an_archive_that_vanishes_is_not_made_again(world):
    world.configure(scan_interval=0.2)
    world.write(session("a"))
    daemon = world.watch()
    away = world.archive.rename(world.root / "away")

    def put_back():
        assert not world.archive.exists()
        away.rename(world.archive)

    assert_catches_up(world, daemon, put_back)
    daemon.stop()
    world.assert_rebuilds_the_same()


@pytest.mark.parametrize(
    "harm",
    [Path.unlink, lambda path: path.write_bytes(b"x" * 99_999)],
    ids=["deleted", "corrupted"],
)
def test_the_index_is_rebuilt_under_a_running_daemon(world, harm):
    world.write(session("older", session="2"), "session-2.jsonl")
    daemon = world.watch()
    until(lambda: not (world.archive / ".chronicler/index.db-wal").exists())
    harm(world.archive / ".chronicler/index.db")
    world.write(session("newer"))
    daemon.wait_for("file.archived", 2)
    daemon.wait_for("scan.finished", 2)
    assert len(world.json("search", "Asking")) == 2
    daemon.stop()


def test_sync_on_an_archive_that_cannot_be_written_says_so_and_loses_nothing(world):
    world.write(session(*WORDS))
    world.sync()
    world.append(log(*talk("late")))
    limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 40; exec "$@"', "sh"]
    assert "error: " in world.run("sync", prefix=limit, status=1).stderr
    world.run("sync")
    assert "Asking late" in world.text()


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
    world.write(session("z", session="2"), "session-2.jsonl")
    world.wait_for_text("Asking z")
    mend()
    daemon.wait_for("archive.recovered")
    until(lambda: world.json("search", "Asking z", status=None))
    assert world.json("search", "Asking b") and not world.asides()
