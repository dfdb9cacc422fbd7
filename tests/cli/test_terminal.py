"""Test what a person sees on a terminal, and that a pipe gets the same prose."""

import os
import pty
import re
import select
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.sessions import NAME, log, session, talk, user
from tests.support.world import CHRONICLER, events_in, on_a_terminal, until

PLAIN = {"NO_COLOR": "1", "COLUMNS": "300"}


def screen(text):
    """Return what stays on a terminal after carriage returns have overwritten parts of lines."""
    lines = []
    for line in text.split("\r\n"):
        visible = ""
        for frame in line.split("\r"):
            visible = frame + visible[len(frame) :]
        lines.append(visible.rstrip())
    return "\n".join(lines)


@contextmanager
def watch_on_a_terminal(world, *args):
    """Run `watch`. Give a function that waits for a text and returns all the output so far."""
    master, slave = pty.openpty()
    command = [*CHRONICLER, "watch", *args]
    process = subprocess.Popen(command, env=world.env | PLAIN, stdout=slave, stderr=slave)
    os.close(slave)
    received = bytearray()

    def has(text):
        with suppress(OSError):
            while select.select([master], [], [], 0)[0] and (chunk := os.read(master, 4096)):
                received.extend(chunk)
        return text.encode() in received

    def wait_for(text):
        until(lambda: has(text), lambda: received.decode(errors="replace"))
        return received.decode(errors="replace")

    try:
        yield wait_for
        process.send_signal(signal.SIGINT)
        until(lambda: has("") and process.poll() is not None)
        assert process.returncode == 0
    finally:
        process.kill()
        process.wait()
        os.close(master)


def first_run(world, command):
    """Return the output of `sync`, or of `watch` up to the end of its first summary."""
    if command == "sync":
        return on_a_terminal(world, "sync", **PLAIN)
    with watch_on_a_terminal(world) as wait_for:
        return wait_for("chronicler list")


@pytest.mark.parametrize("command", ["sync", "watch"])
def test_an_import_is_a_progress_bar_and_a_summary_and_warnings_still_show(world, command):
    for number in range(99):
        world.write(session(f"w{number}", session=str(number)), f"session-{number}.jsonl")
    world.write(session("a") + b"torn\n")
    output = first_run(world, command)
    percentages = [int(number) for number in re.findall(r"Archiving \S+ +(\d+)%", output)]
    assert len(set(percentages)) > 1 and percentages == sorted(percentages)
    shown = screen(output)
    assert shown.count("\n") < 15 and "%" not in shown
    for row in ("Searched  ~", "Found     ~/.gemini", f"Archive   {world.archive}"):
        assert row in shown.splitlines()
    assert "100 files were archived." in shown and "  chronicler list" in shown
    assert re.search(rf"^[\d: -]+ UTC  warning: Some of {NAME}.jsonl", shown, re.MULTILINE)


@pytest.mark.parametrize("command", ["sync", "watch"])
def test_with_nothing_found_it_says_where_it_looked_and_how_to_add_a_root(world, command):
    world.gemini.rmdir()
    shown = screen(first_run(world, command))
    assert "Searched  ~\n" in shown and "No .gemini directory was found" in shown
    assert f"chronicler {command} --root DIR" in shown and "`roots` in ~/.config/" in shown


def test_watch_shows_live_events_after_the_import_and_the_log_file_has_every_event(world):
    world.write(session("a"))
    with watch_on_a_terminal(world) as wait_for:
        assert NAME not in wait_for("chronicler list")
        world.append(log(*talk("b")))
        wait_for(f"Archived changes to {NAME}.jsonl.")
    assert [event["event"] for event in events_in(world.run("logs", "--json").stdout)] == [
        *("watch.added", "daemon.ready", "file.archived", "scan.finished"),
        *("file.archived", "daemon.stopped"),
    ]


@pytest.mark.parametrize(
    ("flag", "text"), [("--log-level=info", f"Archived {NAME}"), ("--log-format=json", '"copy"')]
)
def test_a_log_flag_brings_back_a_line_for_each_file_of_the_import(world, flag, text):
    world.write(session("a"))
    with watch_on_a_terminal(world, flag) as wait_for:
        assert "Searched" not in wait_for(text)


def test_the_suggested_command_opens_the_archive_that_was_named(world):
    world.write(session("a"))
    shown = screen(on_a_terminal(world, "sync", "--archive", world.root / "my chats", **PLAIN))
    assert f"  chronicler list --archive '{world.root}/my chats'\n" in shown


@pytest.mark.parametrize("command", [["list"], ["search", "asking"]])
@pytest.mark.parametrize(("zone", "name"), [("UTC", "UTC"), ("Asia/Tokyo", "JST")])
def test_a_time_carries_its_zone_on_a_terminal_but_not_in_a_pipe(world, command, zone, name):
    world.configure(timezone=zone)
    world.write(session("a"))
    world.sync()
    assert re.findall(r" \d\d:\d\d ?(\w*)", on_a_terminal(world, *command, **PLAIN)) == [name]
    assert re.findall(r" \d\d:\d\d ?(\w*)", world.run(*command, status=None).stdout) == [""]


def test_status_says_what_each_size_covers(world):
    world.write(session("a"))
    world.sync()
    shown = on_a_terminal(world, "status", **PLAIN)
    kilobytes = int(subprocess.check_output(["du", "-sk", world.archive]).split()[0])
    assert re.search(r" \d+\.\d kB  raw copies", shown)
    assert f"The archive takes {kilobytes * 1024 / 1e6:.1f} MB on disk:" in shown


def test_a_terminal_gets_the_reason_for_a_skip_in_words_and_a_piped_list_gets_its_code(world):
    world.write(log(user("1", "hi")))
    world.sync()
    for command in ["status"], ["list", "--all"], ["search", "--all", "hi"]:
        shown = on_a_terminal(world, *command, **PLAIN)
        assert "too short" in shown and "too_short" not in shown
    assert "too_short" in world.run("list", "--all").stdout


@pytest.mark.parametrize(
    "command", [["status"], ["sync"], ["gather", "~"], ["sync", "--dry-run"], ["verify"]]
)
def test_prose_is_the_same_on_a_terminal_and_in_a_pipe(world, command):
    world.write(session("a"))
    world.write(b"{}", "session-token.json")
    world.sync()
    shown = screen(on_a_terminal(world, *command, **PLAIN))
    piped = world.run(*command, status=None).stdout
    assert shown.replace(str(world.home), "~") == piped.replace(str(world.home), "~") != ""


def test_a_dumb_terminal_gets_no_colour_in_the_log(world):
    world.write(session("a") + b"torn\n")
    shown = on_a_terminal(world, "sync", TERM="dumb")
    assert "warning:" in shown and "\x1b" not in shown
