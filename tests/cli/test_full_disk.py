"""`forget` works on a full disk, and cleaning the index writes no text outside the archive."""

import os
import random
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from chronicler import ChroniclerError
from chronicler.archive import reserve
from chronicler.search import scrub
from chronicler.search.index_rows import Update
from chronicler.search.index_writer import Index
from chronicler.search.summary import Summary
from tests.support import antigravity
from tests.support.sessions import gemini, log, session, user
from tests.support.world import CHRONICLER, can_unshare, require, until

COUNT = 30
INDEX = ".chronicler/index.db"


def write_sessions(world):
    """Write sessions whose index takes several MB. Session 7 says "zz7zz", and so on."""
    dice = random.Random(0)
    words = [f"{dice.getrandbits(32):x}" for _ in range(20_000)]
    for n in range(COUNT):
        replies = [gemini(f"g{n}-{m}", " ".join(dice.choices(words, k=300))) for m in range(15)]
        prompt = user(f"u{n}", f"Rename zz{n}zz to getZz{n}zzVoucher")
        identifier = f"{n:08x}-0000-4000-8000-000000000000"
        data = session(session=identifier) + log(prompt, *replies)
        world.write(data, f"session-2026-01-01T00-00-{n:08x}.jsonl")


@pytest.fixture
def disk(world):
    """Put an archive on a small disk, which is mounted in a namespace of its own."""
    require(can_unshare("-m"), "needs root and mount namespaces")
    world.archive.mkdir()
    script = 'mount -t tmpfs -o size=24m tmpfs "$0" && echo && exec cat'
    command = ["unshare", "-m", "sh", "-c", script, world.archive]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        world.enter_mounts_of(holder)
        world.archive = Path(f"/proc/{holder.pid}/root{world.archive}")
        write_sessions(world)
        world.run("sync")
        yield


def free(world):
    return shutil.disk_usage(world.archive).free


def fill(world, leave=0):
    with (world.archive / "filler").open("ab") as filler:
        filler.write(bytes(max(0, free(world) - leave)))


def forget(world, number):
    world.run("forget", "--containing", f"zz{number}zz", "--yes")
    assert not world.holders(f"zz{number}zz")


def assert_works(world, count):
    """Assert that the commands that only read work."""
    assert len(world.json("list")) == count
    assert "zz20zz" in world.run("show", f"{20:08x}").stdout
    assert len(world.json("search", "zz20zz")) == 1
    assert world.json("status", status=None)["conversations"] == count


@pytest.mark.parametrize("room", [0, 100_000, 2_000_000])
def test_forget_keeps_an_index_that_is_larger_than_the_free_space(world, disk, room):
    inode = (world.archive / INDEX).stat().st_ino
    assert (world.archive / INDEX).stat().st_size > 2_500_000
    for number in (1, 2):
        fill(world, room)
        forget(world, number)
    assert_works(world, COUNT - 2)
    world.run("sync")
    assert (world.archive / INDEX).stat().st_ino == inode


@pytest.mark.parametrize("room", [0, 1_500_000])
def test_without_an_index_or_a_reserve_commands_work_and_leave_the_disk_no_fuller(
    world, disk, room
):
    world.lose_index()
    (world.archive / ".chronicler/reserve").unlink()
    fill(world, room)
    before = free(world)
    assert "space" in world.run("sync", status=1).stderr
    assert_works(world, COUNT)
    assert free(world) >= before
    forget(world, 1)
    (world.archive / "filler").unlink()
    assert len(world.json("list")) == COUNT - 1 and (world.archive / INDEX).exists()


def test_a_reader_that_keeps_the_index_open_holds_back_neither_text_nor_space(world, disk):
    script = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN'); "
    script += "db.execute('SELECT 1 FROM texts'); print(flush=True); sys.stdin.read()"
    command = [*world.prefix, CHRONICLER[0], "-c", script, world.root / "archive" / INDEX]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        fill(world, 1_000_000)
        forget(world, 1)
        assert_works(world, COUNT - 1)
        assert (world.archive / INDEX).stat().st_size > 2_500_000


def test_forget_works_beside_a_daemon_that_has_run_out_of_space(world, disk):
    daemon = world.watch(prefix=world.prefix)
    fill(world, 60_000)
    world.write(session("late") + log(gemini("long", "word " * 8_000)))
    daemon.wait_for("archive.unavailable")
    fill(world)
    forget(world, 1)
    assert len(world.json("list")) >= COUNT - 1
    (world.archive / "filler").unlink()
    daemon.wait_for("archive.recovered")
    until(lambda: world.run("search", "late", status=None).returncode == 0)
    assert not world.holders("zz1zz")


def test_a_kill_in_the_middle_of_a_scrub_is_made_good(world, disk):
    script = "import os; from chronicler.cli import main; from chronicler.search import scrub; "
    script += "scrub.identifiers.add = lambda *_: os.kill(os.getpid(), 9); main()"
    fill(world, 100_000)
    command = [*world.prefix, CHRONICLER[0], "-c", script, "forget", f"{1:08x}", "--yes"]
    assert subprocess.run(command, env=world.env, capture_output=True).returncode == -9
    assert_works(world, COUNT - 1)
    assert not world.holders("zz1zz")


def test_a_new_pattern_leaves_the_index_on_a_nearly_full_disk(world, disk):
    fill(world, 1_000_000)
    world.configure(redact_patterns=["(?i)zz1zz"])
    world.run("sync")
    assert world.holders("zz1zz") == [f"session-2026-01-01T00-00-{1:08x}.jsonl"]
    assert_works(world, COUNT)


def test_a_ledger_that_cannot_be_copied_is_blanked_in_place(world, disk):
    with world.ledger.open("a") as ledger:
        for n in range(1000):
            ledger.write(f'{{"type":"published","path":"md/{n}.md","inputs":"{"x" * 3000}"}}\n')
    (world.archive / ".chronicler/reserve").unlink()
    fill(world)
    world.run("forget", f"{1:08x}", "--yes")
    assert " " * 100 in world.ledger.read_text()
    assert f"{1:08x}-0000" not in world.ledger.read_text()
    assert len(world.json("list")) == COUNT - 1


def test_a_large_archive_without_room_for_an_index_is_listed_but_not_searched(world, disk):
    script = "from chronicler.cli import main; from chronicler.api import stand_in; "
    script += "stand_in._MOST_BYTES_FOR_TEXTS = 0; main()"

    def run(*args):
        command = [*world.prefix, CHRONICLER[0], "-c", script, *args]
        return subprocess.run(command, env=world.env, capture_output=True, text=True)

    world.lose_index()
    fill(world)
    assert run("forget", "--containing", "zz1zz", "--yes").returncode == 0
    assert run("list").stdout.count("Rename") == COUNT - 1
    assert "no room for the index" in run("search", "zz2zz").stderr


def test_the_index_gives_back_its_space_and_nothing_is_written_outside_the_archive(world):
    require(shutil.which("strace"), "needs strace")
    write_sessions(world)
    world.sync()
    before = (world.archive / INDEX).stat().st_size
    trace = world.root / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-A", "-o", trace, "-e", "trace=openat,mkdir"]
    world.env["PYTHONDONTWRITEBYTECODE"] = "1"
    world.run("forget", *(f"{n:08x}" for n in range(2, COUNT)), "--yes", prefix=strace)
    assert (world.archive / INDEX).stat().st_size < before / 3
    world.configure(redact_patterns=["zz1zz"])
    for command in (["sync"], ["search", "--any", "rename"], ["show", f"{1:08x}", "--html"]):
        world.run(*command, prefix=strace)
    created = re.findall(r'"(/[^"]*)", (?:\S*O_(?:CREAT|TMPFILE)|0)', trace.read_text())
    assert created and not [path for path in created if not path.startswith(str(world.archive))]


def test_a_clients_open_database_is_not_copied_to_the_temporary_folder(world):
    (temporary := world.root / "temporary").mkdir()
    os.utime(temporary, (0, 0))
    world.env["TMPDIR"] = str(temporary)
    world.configure(exclude_projects=["/projects/other"])
    daemon = world.watch()
    chat = antigravity.Conversation(world.gemini)
    with closing(chat.open("/projects/shop")):
        chat.append(*antigravity.talk("a"))
        world.wait_for_text("/projects/shop")
        daemon.stop()
        chat.append(*antigravity.talk("b", first=2))
        assert "/projects/shop" in world.run("render", chat.full).stdout
        for command in (["sync", "--dry-run"], ["sync"], ["restore", antigravity.NAME]):
            world.run(*command)
    assert temporary.stat().st_mtime == 0


@pytest.mark.parametrize("has_room", [True, False])
def test_a_scrub_removes_the_bytes_that_moved_rows_have_left_behind(
    tmp_path, monkeypatch, has_room
):
    monkeypatch.setattr(reserve, "is_short_of_space", lambda *_, **__: not has_room)
    (tmp_path / ".chronicler").mkdir()
    index, dice = Index(str(tmp_path), 0o077), random.Random(0)
    names = [f"zz{n}zz" for n in range(40)]
    for name in dice.choices(names, k=200):
        count = dice.randrange(60)
        texts = [(n, "user", "", False, f"{name} " * dice.randrange(1, 400)) for n in range(count)]
        summary = Summary(name=name, fingerprint="", client="", title="", started="", updated="")
        index.write([Update(summary, texts)], [], len(names))
    index.erase(names[::2], is_complete=True)
    index.scrub()
    data = (tmp_path / INDEX).read_bytes()
    assert [name for name in names if name.encode() in data] == names[1::2]


def test_a_daemon_that_cannot_rebuild_the_index_leaves_the_space_free(world, disk):
    world.lose_index()
    fill(world, 1_500_000)
    daemon = world.watch(prefix=world.prefix, ready=False)
    daemon.wait_for("archive.unavailable")
    until(lambda: free(world) > 1_400_000 and not (world.archive / INDEX).exists())
    (world.archive / "filler").unlink()
    daemon.wait_for("archive.recovered")
    assert_works(world, COUNT)


def test_a_failed_scrub_is_raised_and_leaves_no_text(world, monkeypatch):
    world.write(session("a") + log(user("u", "Use zzsecretzz")))
    world.sync()
    world.configure(redact_patterns=["zzsecretzz"])
    monkeypatch.setattr(scrub, "_PLAIN_TABLES", ["no_such_table"])
    with pytest.raises((OSError, ChroniclerError), match="no_such_table"):
        world.sync()
    assert len(world.holders("zzsecretzz")) == 1


def test_readers_do_not_wait_for_a_scrub_and_a_kill_does_not_cost_the_index(world):
    world.write(session("zz1zz"))
    world.write(session("kept", session="2"), "session-2.jsonl")
    world.sync()
    script = "import sys; from chronicler.cli import main; from chronicler.search import scrub; "
    script += "scrub.identifiers.add = lambda *_: (print(flush=True), sys.stdin.read()); main()"
    command = [CHRONICLER[0], "-c", script, "forget", "0c85ff30", "--yes"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=world.env, **pipes) as scrubbing:
        scrubbing.stdout.readline()
        assert [each["session"] for each in world.json("list", timeout=20)] == ["2"]
        assert "Re kept." in world.run("show", "2").stdout
        assert len(world.json("search", "asking")) == 1
        scrubbing.kill()
    with (world.archive / INDEX).open("rb") as index:
        assert len(world.json("list")) == 1 and not world.holders("zz1zz")
        assert os.fstat(index.fileno()).st_nlink == 1
