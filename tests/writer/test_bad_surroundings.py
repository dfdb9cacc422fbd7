"""The writer meets links, damage, foreign trees and other people's processes, and loses nothing."""

import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing

import pytest

from tests.support.sessions import NAME, SESSION, checkpoint, document, log, session, talk
from tests.support.world import UNPRIVILEGED, events_in, require, until, watches

JSONL = f"{NAME}.jsonl"


def as_a_link(world, copy):
    copy.symlink_to(copy.rename(world.root / "moved"))
    return copy.unlink


def as_a_folder(world, copy):
    copy.unlink(), copy.mkdir()
    return copy.rmdir


@pytest.mark.parametrize("harm", [as_a_link, as_a_folder])
def test_a_raw_copy_that_is_no_regular_file_fails_its_job_and_no_other(world, harm):
    world.write(session("a"))
    world.sync()
    mend = harm(world, world.archive / JSONL)
    world.append(log(*talk("b")))
    world.write(session("other", session="2"), "session-2.jsonl")
    failures = events_in(world.run("sync", status=1).stderr, "file.failed")
    assert "not a regular file" in failures[0]["error"] and "versions/" in failures[0]["remedy"]
    assert "Re other." in world.text() and "Re b." in world.text()
    assert harm is as_a_folder or (world.root / "moved").read_bytes() == session("a")
    world.configure(scan_interval=0.1, log_level="debug")
    daemon = world.watch()
    daemon.wait_for("scan.finished", 3)
    assert not daemon.events("file.failed") and len(world.versions()) == 1
    assert not world.json("status", status=1)["healthy"]
    mend()
    until(lambda: world.json("status", status=None)["healthy"], daemon.log)
    assert world.copies()[JSONL] == session("a", "b")


@pytest.mark.parametrize("before", ["the ledger was lost", "it was restored"])
def test_a_copy_that_was_cut_short_never_comes_to_count_as_sound(world, before):
    source = world.write(session("a", "b"))
    world.sync()
    source.unlink()
    if before == "the ledger was lost":
        world.ledger.unlink()
        world.sync()
    (world.archive / JSONL).write_bytes(session("a"))
    if before == "it was restored":
        world.run("restore", NAME)
    for command in (["sync"], ["sync"], ["verify", "--repair"]):
        world.run(*command, status=None)
        assert "does not match its checksum" in world.run("verify", status=1).stdout
    assert "Re b." in world.text() + "".join(world.asides().values())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_checkouts_in_a_projects_worktrees_are_neither_watched_nor_read(world):
    checkout = world.home / "shop/.gemini/worktrees/fix"
    for number in range(50):
        (checkout / f"src/{number}").mkdir(parents=True)
    (checkout / "src/session-broken.json").write_text("{")
    world.write(session("a"))
    world.run("sync")
    assert list(world.copies()) == [JSONL] and len(watches(world.watch().process)) < 20


@pytest.mark.parametrize("command", [["list"], ["search", "Asking"], ["stats"]])
def test_a_huge_limit_works_and_leaves_the_index_alone(world, command):
    world.write(session("a"))
    world.sync()
    with (world.archive / ".chronicler/index.db").open("rb") as index:
        assert len(world.json(*command, "--limit", 10**30)) == 1
        assert os.fstat(index.fileno()).st_nlink == 1


def test_an_error_that_is_not_corruption_leaves_the_index_alone(world, monkeypatch):
    world.write(session("a"))
    world.sync()

    def fail(*_):
        raise ValueError("a fault in a query")

    monkeypatch.setattr("chronicler.search.matching.best_first", fail)
    with (world.archive / ".chronicler/index.db").open("rb") as index:
        with pytest.raises(ValueError):
            world.chronicle.search("Asking")
        assert os.fstat(index.fileno()).st_nlink == 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_writing_the_index_leaves_other_connections_their_locks(world):
    world.write(session("a"))
    world.sync()
    path = world.archive / ".chronicler/index.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("SELECT count(*) FROM conversations").fetchone()
        world.append(log(*talk("b")))
        world.sync()
        with open("/proc/locks") as locks:
            ours = [line for line in locks if "POSIX" in line and f" {os.getpid()} " in line]
        assert any(f":{path.stat().st_ino} " in line for line in ours)


def test_no_exclusive_lock_is_taken_on_a_read_only_descriptor(world):
    """NFS refuses such a lock, and this imitates that."""
    script = """
import errno, fcntl, os
from chronicler.cli import main

def as_on_nfs(descriptor, how, flock=fcntl.flock):
    mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
    if how & fcntl.LOCK_EX and mode == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    flock(descriptor, how)

fcntl.flock = as_on_nfs
main()
"""
    world.write(session("a"))
    daemon = world.watch(program=[sys.executable, "-c", script])
    assert "Re a." in world.text()
    daemon.stop()
    assert {event["level"] for event in daemon.events()} == {"info"}


@pytest.mark.parametrize(("setting", "callers"), [("077", 0o000), ("027", 0o077)])
def test_the_api_uses_the_archives_permissions_and_never_sets_the_umask(
    world, monkeypatch, setting, callers
):
    world.configure(umask=setting)
    world.write(session("a"))
    world.run("sync")
    shutil.rmtree(world.archive / "md"), shutil.rmtree(world.archive / ".chronicler/tmp")
    for path in world.archive.glob(".chronicler/*.*"):
        path.unlink()
    set_umask = os.umask
    before = set_umask(callers)
    try:
        monkeypatch.setattr(os, "umask", lambda _: pytest.fail("the umask was set"))
        assert world.chronicle.list() and world.transcripts()
    finally:
        set_umask(before)
    for path in world.archive.rglob("*"):
        wanted = (0o777 if path.is_dir() else 0o666) & ~int(setting, 8)
        assert stat.S_IMODE(path.stat().st_mode) == wanted, path


@pytest.mark.parametrize("together", [True, False])
def test_a_short_id_opens_the_file_that_has_it_in_its_name(world, together):
    shared = "aaaaaaaa-0000-4000-8000-000000000000"
    names = {"aaaaaaaa": "session-2-aaaaaaaa.json", "bbbbbbbb": "session-1-bbbbbbbb.json"}
    for short, name in names.items():
        world.write(document(*talk(short), session=shared), name)
        if not together:
            world.sync()
    world.sync()
    for short in names:
        assert f"Re {short}." in world.run("show", short).stdout


def test_ids_do_not_depend_on_how_the_files_are_batched(world):
    """`sync` takes large batches and a pool of processes, and the daemon takes small batches."""
    for number in range(60):
        # Batches go by the size of the files, and this padding costs nothing to render.
        padding = log({"$set": {"memoryScratchpad": "x" * 600_000 * (1 + number % 3)}})
        data = session(f"w{number}", session=f"nightly-{number}") + padding
        world.write(data, f"session-{number:02}.jsonl")
    world.run("sync")
    synced = {each["name"]: each["id"] for each in world.json("list")}
    shutil.rmtree(world.archive)
    world.watch()
    assert {each["name"]: each["id"] for each in world.json("list")} == synced
    assert synced["session-00"] == "nightly-"


@pytest.mark.parametrize("mode", [0o400, 0o000])
def test_a_raw_copy_that_cannot_be_opened_blocks_nothing(world, mode):
    require(not UNPRIVILEGED or shutil.which("setpriv"), "needs setpriv when run as root")
    world.write(session("a"))
    world.sync()
    (world.archive / JSONL).chmod(mode)
    world.append(log(*talk("b")))
    result = world.run("sync", prefix=UNPRIVILEGED, status=0 if mode else 1)
    assert not events_in(result.stderr, "archive.unavailable") and "Re b." in world.text()


def test_a_folder_in_the_place_of_a_transcript_is_set_aside(world):
    (world.archive / f"md/{NAME}.md").mkdir(parents=True)
    (world.archive / f"md/{NAME}.md/notes").write_text("Mine.")
    world.write(session("a"))
    world.run("sync")
    assert "Re a." in world.text() and world.holders("Mine.") == [f"versions/md/{NAME}.md/notes"]


def test_a_plan_that_becomes_a_folder_fails_alone(world):
    world.write(session("a"))
    plan = world.gemini / f"tmp/shop/{SESSION}/plans/p.md"
    plan.parent.mkdir(parents=True), plan.write_text("First.")
    world.sync()
    plan.unlink(), plan.mkdir(), (plan / "q.md").write_text("Second.")
    stderr = world.run("sync", status=1).stderr
    assert events_in(stderr, "file.failed") and not events_in(stderr, "archive.unavailable")


def test_a_side_file_that_was_cut_short_is_copied_again_even_without_the_ledger(world):
    world.write(session("a"))
    plan = world.gemini / f"tmp/shop/{SESSION}/plans/p.md"
    plan.parent.mkdir(parents=True), plan.write_text("One.\nTwo.\n"), os.utime(plan, (1, 1))
    world.sync()
    (copy := next(world.archive.glob("files/**/p.md"))).write_text("One.\n")
    world.ledger.unlink()
    world.sync()
    assert copy.read_text() == "One.\nTwo.\n"


def test_repair_clears_the_failure_of_a_copy_that_was_put_back_from_a_backup(world):
    world.write(session("a", "b"))
    world.sync()
    world.path().unlink()
    backup = shutil.copy2(world.archive / JSONL, world.root)
    (world.archive / JSONL).write_bytes(session("a"))
    world.run("verify", "--repair", status=1)
    assert world.json("status", status=1)["failed"]
    shutil.copy2(backup, world.archive)
    world.run("verify", "--repair")
    assert not world.json("status", status=1)["failed"]


@pytest.mark.parametrize("harm", ["the ledger is lost", "a backup is restored"])
def test_the_id_of_a_save_does_not_pass_to_another_save_of_its_tag(world, harm):
    def ids():
        return {word: world.chronicle.search(f'"Asking {word}"') for word in "bcd"}

    for word in "bcd":
        world.write(checkpoint("a", word), "checkpoint-wip.json")
        world.sync()
        if word == "b":
            shutil.copytree(world.archive, world.root / "backup")
    before = {word: hits[0].id for word, hits in ids().items()}
    if harm == "the ledger is lost":
        world.ledger.unlink()
    else:
        shutil.rmtree(world.archive), (world.root / "backup").rename(world.archive)
        del before["c"]
    world.sync()
    assert {word: hits[0].id for word, hits in ids().items() if hits} == before
