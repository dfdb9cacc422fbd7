"""Test the `sync`, `gather` and `render` commands, and the errors for wrong arguments."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from chronicler.archive import folder
from tests.benchmarks import workload
from tests.support.sessions import NAME, checkpoint, document, gemini, log, session, talk, user
from tests.support.world import CHRONICLER, PATIENCE, events_in, require, until


def test_sync_prints_a_summary_and_exits_1_if_a_file_failed(world):
    world.write(session("a"))
    world.write(log(user("1", "hi")), "session-short.jsonl")
    world.write(b'{"messages": [', "session-torn.json")
    result = world.run("sync", status=1)
    assert "1 file was archived, 1 file was skipped and 1 file could not be read." in result.stdout
    assert "line 1" in events_in(result.stderr, "file.failed")[0]["error"]
    again = world.run("sync")
    assert "Result    3 files were unchanged." in again.stdout
    assert [event["event"] for event in events_in(again.stderr)] == ["scan.finished"]


def test_a_large_sync_gives_the_same_transcripts_in_its_pool_as_one_file_at_a_time(world):
    padding = log({"$set": {"memoryScratchpad": "x" * 600_000}})
    for number in range(40):
        world.write(session(f"w{number}", session=str(number)) + padding, f"session-{number}.jsonl")
    assert "40 files were archived." in world.run("sync").stdout
    assert len(world.transcripts()) == 40 and not world.faults()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_second_ctrl_c_does_not_hang_a_sync_that_is_waiting_for_its_pool(world):
    require(len(os.sched_getaffinity(0)) > 1, "sync uses a pool only with two or more cores")
    workload.write_home(world.home, 300)
    with (errors := world.root / "errors").open("wb") as stream:
        # A shell's background jobs ignore SIGINT, and `env` undoes that.
        command = ["env", "--default-signal=INT", *CHRONICLER, "sync"]
        sync = subprocess.Popen(command, env=world.env, stderr=stream, start_new_session=True)

    def is_waiting():
        status = Path(f"/proc/{sync.pid}/status").read_text()
        return "(sleeping)" in status and f"ShdPnd:\t{0:016}" in status

    try:
        until(lambda: any(world.archive.glob("md/*.md")))
        os.killpg(sync.pid, signal.SIGSTOP)  # The pool cannot end before the second Ctrl-C.
        sync.send_signal(signal.SIGCONT)
        for _ in range(2):
            sync.send_signal(signal.SIGINT)
            until(lambda: sync.poll() is not None or is_waiting())
        with suppress(ProcessLookupError):
            os.killpg(sync.pid, signal.SIGCONT)
        assert sync.wait(PATIENCE) in (0, 130) and "Traceback" not in errors.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(sync.pid, signal.SIGKILL)
        sync.wait()
    world.run("sync")
    assert len(world.transcripts()) == 300 and not world.faults()


@pytest.mark.parametrize(
    "command", [("sync",), ("gather",), ("search", "a"), ("verify", "--repair"), ("show", "latest")]
)
def test_a_command_leaves_the_index_closed(world, command):
    world.write(session("a"))
    world.run("sync")
    world.lose_index()
    world.append(log(*talk("b")))
    world.run(*command)
    assert not list(world.archive.glob(".chronicler/index.db-*"))


def test_sync_again_opens_no_session_file(world):
    require(shutil.which("strace"), "needs strace")
    world.write(session("a"))
    world.run("sync")
    world.run("sync", prefix=["strace", "-f", "-e", "trace=/open", "-o", world.root / "trace"])
    assert NAME not in (world.root / "trace").read_text()


def test_a_dry_run_writes_nothing(world):
    source = world.write(session("a"))
    token = world.write(b"{}", "session-token.json")
    lines = world.run("sync", "--dry-run").stdout.splitlines()
    assert lines[:2] == [
        f"{source} would be archived.",
        f"{token} is not archived, because it is not a conversation.",
    ]
    assert not world.archive.exists()


def test_gather_only_copies_and_starts_from_the_current_directory(world):
    world.write(session("home"))
    world.gemini = world.root / "backup/old/.gemini"
    world.write(checkpoint("backup"), "checkpoint-a.json")
    world.run("gather", cwd=world.root / "backup")
    assert list(world.copies()) == ["checkpoint-a.json"] and not world.transcripts()
    assert [each["name"] for each in world.json("list")] == ["checkpoint-a"]


def test_a_document_over_the_size_limit_is_copied_and_logged_as_skipped(world):
    world.configure(max_document_mb=0.001)
    source = world.write(document(*talk(*"abcdef")), f"{NAME}.json")
    (skip,) = events_in(world.run("sync").stderr, "file.skipped")
    assert (skip["source"], skip["reason"]) == (str(source), "too_large")
    assert world.copies() == {source.name: source.read_bytes()} and not world.transcripts()


def test_render_prints_what_the_archive_holds_for_a_source_or_its_copy(world):
    source = world.write(session("a"))
    world.sync()
    assert world.run("render", source).stdout == world.text()
    assert world.run("render", world.archive / source.name).stdout == world.text()


def test_render_full_lifts_the_filters_but_not_redaction(world):
    reply = gemini("2", "x" * 6000 + " ghp_" + "a" * 36, thoughts=[{"description": "Hmm."}])
    source = world.write(log(user("1", "You are the Chief Archivist."), reply))
    assert "--full" in world.run("render", source, status=1).stderr
    text = world.run("render", source, "--full").stdout
    assert all(part in text for part in ("Chief Archivist", "x" * 6000, "Hmm.", "[redacted"))


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["sync", "--root", "nowhere"], 2, "not a folder"),
        (["sync", "--archive", "file"], 2, "not a folder"),
        (["sync", "--archive", "file/below"], 1, "Not a directory"),
        (["sync", "--archive", ".gemini/chats"], 2, "inside .gemini"),
        (["sync", "--config", "."], 2, "readable file"),
        (["sync", "--log-level", "loud"], 2, "loud"),
        (["gather", "nowhere"], 2, "not a folder"),
        (["render", "nowhere.json"], 2, "not a file"),
        (["render", "file"], 1, "not a conversation"),
        (["logs"], 1, "no log"),
        (["list", "--since", "01/02/2026"], 2, "2026-12-24"),
    ],
)
def test_a_wrong_argument_gets_a_plain_error(world, args, status, words):
    (world.home / "file").write_text("{}")
    assert words in world.run(*args, status=status).stderr


@pytest.mark.parametrize(
    "command", [["sync"], ["watch"], ["list"], ["status"], ["verify"], ["forget", "0c", "--yes"]]
)
def test_an_archive_of_a_newer_format_is_refused_and_left_alone(world, command):
    world.write(session("a"))
    world.sync()
    world.append(log(*talk("b")))
    (world.archive / ".chronicler/format").write_text(f"{folder.FORMAT + 1}\n")
    assert "Upgrade" in world.run(*command, status=2).stderr
    assert world.copies() == {f"{NAME}.jsonl": session("a")}
