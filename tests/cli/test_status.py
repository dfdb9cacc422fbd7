"""Test the `status` and `logs` commands."""

import json
import subprocess

from tests.support.sessions import NAME, log, session, talk, user
from tests.support.world import CHRONICLER, events_in, on_a_terminal, until


def test_status_says_what_is_held_skipped_and_only_in_the_archive(world):
    short = world.write(log(user("1", "hi")), "session-short.jsonl")
    gone = world.write(session("b", session="2"), "session-2.jsonl")
    daemon = world.watch()
    gone.unlink()
    world.write(session("a"))
    daemon.wait_for("file.archived", 3)
    daemon.wait_for("source.deleted")
    status = world.json("status")
    assert (status["running"], status["pid"]) == (True, daemon.process.pid)
    assert status["watching"] == [str(world.gemini)]
    assert status["last_archived"]["name"] == f"{NAME}.jsonl"
    assert [status[key] for key in ("conversations", "transcripts", "only_in_archive")] == [3, 2, 1]
    assert [each["source"] for each in status["skipped"]] == [str(short)]
    printed = world.run("status").stdout
    assert "1 file is archived, but too short" in printed and short.name not in printed


def test_status_exits_1_while_the_daemon_is_down_or_a_file_has_failed(world):
    assert "not running" in world.run("status", status=1).stdout
    torn = world.write(b'{"messages": [', "session-torn.json")
    daemon = world.watch()
    assert f"{torn} could not be read: not valid JSON" in world.run("status", status=1).stdout
    torn.unlink()
    world.run("status")
    daemon.kill()
    assert not world.json("status", status=1)["running"]


def test_logs_shows_the_daemons_events_by_level(world):
    world.write(session("a") + b"torn\n")
    daemon = world.watch()
    daemon.stop()
    assert events_in(world.run("logs", "--json").stdout) == daemon.events()
    (line,) = world.run("logs", "--level", "warning").stdout.splitlines()
    assert "warning file.damaged source=" in line


def test_the_log_is_capped_and_logs_follows_it_through_a_rotation(world):
    world.configure(log_file_mb=0.003)
    world.write(session("a"))
    daemon = world.watch()
    with subprocess.Popen(
        [*CHRONICLER, "logs", "-f", "--json"], env=world.env, stdout=subprocess.PIPE
    ) as follower:
        try:
            for number in range(15):
                world.append(log(*talk(f"w{number}")))
                size = world.path().stat().st_size
                event = daemon.wait_for("file.archived", bytes=size)
                until(lambda event=event: json.loads(follower.stdout.readline()) == event)
        finally:
            follower.kill()
    logs = list((world.home / ".local/state/chronicler").glob("log*"))
    assert len(logs) == 2 and sum(path.stat().st_size for path in logs) <= 3000


def test_on_a_terminal_an_event_is_one_line_and_a_warning_has_its_remedy(world):
    world.configure(timezone="Asia/Tokyo")
    source = world.write(session("a") + b"torn\n")
    daemon = world.watch()
    source.unlink()
    deleted = daemon.wait_for("source.deleted")
    daemon.stop()
    lines = on_a_terminal(world, "logs", NO_COLOR="1").splitlines()
    events = [line for line in lines if not line.startswith(" ")]
    assert len(events) == len(daemon.events())
    archived = [line.partition("  ")[2] for line in events if "Archived" in line]
    assert archived == [f"Archived {source.name}. (0c85ff30 in /projects/shop)"]
    hour = (int(deleted["timestamp"][11:13]) + 9) % 24
    time = f"{hour:02}:{deleted['timestamp'][14:19]} JST"
    assert f" {time}  {source.name} was deleted by its client." in "".join(events)
    assert f"    {daemon.wait_for('file.damaged')['remedy']}" in lines


def test_logs_shows_only_the_events_of_the_archive_in_use(world):
    world.write(session("a"))
    (first := world.watch()).stop()
    (second := world.watch("--archive", world.root / "other")).stop()
    (link := world.root / "link").symlink_to("other")
    assert events_in(world.run("logs", "--json").stdout) == first.events()
    assert events_in(world.run("logs", "--json", "--archive", link).stdout) == second.events()
    unused = world.run("logs", "--archive", world.root / "unused")
    assert not unused.stdout and "no events" in unused.stderr


def test_logs_shows_the_events_whose_archive_is_not_known(world):
    old = {"timestamp": "2026-03-01T09:00:00.000Z", "level": "info", "event": "watch.added"}
    world.config.write_text("min_characters = -1")
    world.run("watch", status=2)
    with (world.home / ".local/state/chronicler/log.jsonl").open("ab") as file:
        file.write(log(old))
    shown = world.run("logs", "--json").stdout
    world.configure()
    assert world.run("logs", "--json").stdout == shown
    assert [event["event"] for event in events_in(shown)] == ["daemon.failed", "watch.added"]
