"""What is added to the config file binds a running daemon or command, and nothing else does."""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from chronicler.daemon import live_settings
from chronicler.daemon.live_settings import LiveSettings
from chronicler.settings.config import Options
from chronicler.settings.protection import confirmed_patterns
from tests.support.sessions import NAME, log, session, talk, user
from tests.support.world import CHRONICLER, UNPRIVILEGED, until, waits_for_a_lock

SECRET = "zzhunter42zz"
COPY = f"{NAME}.jsonl"


@contextmanager
def locked(world):
    with (world.archive / ".chronicler/write.lock").open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def with_secret():
    return session() + log(user("u", f"The code is {SECRET}, go on"), *talk("a"))


def following(path, **flags):
    options = Options(path, flags)
    return LiveSettings(options, options.load())


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("redact_patterns = ['old']\nexclude_projects = ['/old']")
    return path


@pytest.mark.parametrize(
    "text", [b"", b"redact_patterns = ['ol", b"\xff\0", b"redact = false", b"redact_patterns = 1"]
)
def test_no_state_of_the_file_takes_a_protection_away(config, text):
    live = following(config)
    before = live.current()
    config.write_bytes(text)
    assert live.current() == before
    assert live.report()["error"] or "redact_patterns" in live.report()["awaiting_reload"]
    config.unlink()
    assert live.current() == before
    assert "no such config file" in live.report()["error"]


def test_additions_accumulate_until_a_reload(config):
    live = following(config)
    for pattern in ("one", "two"):
        config.write_text(f"redact_patterns = ['{pattern}']")
        live.current()
    assert set(live.current().redact_patterns) == {"old", "one", "two"}
    assert live.report()["awaiting_reload"] == ["exclude_projects", "redact_patterns"]
    live.reset(Options(config, {}).load())
    assert live.current().redact_patterns == ("two",)
    assert live.report()["awaiting_reload"] == []


def test_after_additions_alone_the_settings_equal_those_of_a_new_command(config):
    config.write_text("redact = false\nredact_patterns = ['old']")
    live = following(config, log_level="debug")
    config.write_text(
        "redact_patterns = ['new', 'old']\nexclude_projects = ['near']\nlog_level = 'error'"
    )
    assert live.current() == Options(config, {"log_level": "debug"}).load()
    assert live.current().redact
    assert live.report() == {"path": str(config), "awaiting_reload": [], "error": None}


def test_an_addition_applies_beside_wrong_values(config):
    config.write_text("redact = false")
    live = following(config)
    config.write_text(f"redact = 'no'\ncolour = 1\nredact_patterns = ['({SECRET}', 'new', '']")
    assert live.current().redact_patterns == ("new",)
    assert not live.current().redact
    for wrong in (f"['({SECRET}']", f"'{SECRET}'"):
        config.write_text(f"redact_patterns = {wrong}")
        live.current()
        assert "redact_patterns" in live.report()["error"]
        assert SECRET not in live.report()["error"]


def test_the_file_may_be_created_later_renamed_into_place_or_linked(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    live = following(None)
    live.current()
    config = Options(None, {}).path
    config.parent.mkdir(parents=True)
    config.write_text("redact_patterns = ['a']")
    assert "a" in live.current().redact_patterns
    target = tmp_path / "target"
    target.write_text("redact_patterns = ['b']")
    (tmp_path / "link").symlink_to(target)
    (tmp_path / "link").rename(config)
    assert "b" in live.current().redact_patterns
    times = target.stat().st_atime_ns, target.stat().st_mtime_ns
    target.write_text("redact_patterns = ['c']")
    os.utime(target, ns=times)
    assert "c" in live.current().redact_patterns


def test_an_idle_daemon_takes_an_addition_and_status_names_what_waits(world):
    world.write(with_secret())
    daemon = world.watch()
    world.configure(redact_patterns=[SECRET], thoughts=True)
    until(lambda: world.holders(SECRET) == [COPY], daemon.log)
    assert [each["keys"] for each in daemon.events("daemon.settings_added")] == [
        ["redact_patterns"]
    ]
    assert until(lambda: world.json("status")["config"]["awaiting_reload"]) == ["thoughts"]
    assert "`thoughts` await a reload" in world.run("status").stdout

    world.config.write_text("redact_patterns = [")
    world.append(log(user("v", f"Once more: {SECRET}")))
    world.wait_for_text("Once more")
    assert world.holders(SECRET) == [COPY]
    report = world.json("status", status=2)
    assert report["running"] and "not valid TOML" in report["config"]["error"]
    assert "keeps its settings" in world.run("status", status=2).stdout
    assert SECRET not in daemon.log()


def test_a_job_that_waits_for_the_lock_obeys_additions_and_a_reload(world):
    world.write(with_secret())
    daemon = world.watch()
    world.append(log(user("v", "The conversation is now in memory")))
    world.wait_for_text("in memory")
    with locked(world):
        world.append(log(user("w", f"Once more: {SECRET}")))
        until(lambda: waits_for_a_lock(daemon.process))
        world.configure(redact_patterns=[SECRET])
    world.wait_for_text("Once more")
    assert "Once more: [redacted: pattern]" in world.text() and SECRET not in world.text()

    until(lambda: world.holders(SECRET) == [COPY], daemon.log)
    for reloads, change in enumerate([{"clients": ["antigravity"]}, {"exclude_projects": ["*"]}]):
        with locked(world):
            world.append(log(user(f"x{reloads}", "Confidential")))
            until(lambda: waits_for_a_lock(daemon.process))
            world.configure(**change)
            daemon.signal(signal.SIGHUP)
            daemon.wait_for("daemon.reloaded", times=reloads + 1)
        until(lambda: not world.json("status")["backlog"])
    daemon.stop()
    assert not world.holders("Confidential")


@pytest.mark.parametrize("command", ["sync", "list"])
def test_a_command_that_waits_for_the_lock_obeys_additions(world, command):
    world.write(with_secret())
    world.gather()
    world.write(session("Confidential", session="other"), "session-other.jsonl", "private")
    with locked(world):
        process = subprocess.Popen([*CHRONICLER, command], env=world.env)
        until(lambda: waits_for_a_lock(process))
        world.configure(redact_patterns=[SECRET], exclude_projects=["/projects/private"])
    assert process.wait() == 0
    assert "Asking a" in world.text()
    assert world.holders(SECRET) == [COPY] and not world.holders("Confidential")


def test_a_sync_takes_back_what_it_wrote_before_the_addition(world):
    world.write(with_secret())

    def add_pattern_at_the_end(done, total):
        if done == total:
            assert SECRET in world.text()
            world.configure(redact_patterns=["other", SECRET])

    world.chronicle.sync(add_pattern_at_the_end)
    assert world.holders(SECRET) == [COPY]


def test_a_pattern_reaches_a_conversation_that_is_excluded_at_the_same_time(world):
    world.write(with_secret())
    world.sync()
    world.append(log(*talk("b")))
    world.configure(redact_patterns=[SECRET], exclude_projects=["/projects/shop"])
    world.sync()
    assert world.holders(SECRET) == [COPY]


def test_a_pattern_reaches_an_excluded_conversation_while_the_index_is_rebuilt(world):
    world.write(with_secret())
    world.sync()
    world.append(log(*talk("b")))
    world.lose_index()
    world.configure(redact_patterns=[SECRET], exclude_projects=["/projects/shop"])
    world.sync()
    assert world.holders(SECRET) == [COPY]


def test_an_index_that_cannot_be_cleaned_is_reported(world):
    script = (
        "from chronicler.cli import main; from chronicler.search import scrub\n"
        "scrub.scrub = lambda db: db.execute('DELETE FROM no_such_table')\nmain()"
    )
    world.write(with_secret())
    world.sync()
    world.configure(redact_patterns=[SECRET], scan_interval=0.2)
    daemon = world.watch(program=[sys.executable, "-c", script])
    assert "no_such_table" in daemon.wait_for("archive.cleaning_failed")["error"]
    daemon.wait_for("archive.cleaned")
    assert world.holders(SECRET) == [COPY] and world.chronicle.search("code")


def test_a_failed_cleaning_is_logged_once_shown_and_cleared(world):
    world.write(with_secret())
    world.sync()
    aside = world.archive / "versions/md/old.md"
    aside.parent.mkdir(parents=True)
    aside.write_text(SECRET)
    aside.parent.chmod(0o500)
    world.configure(redact_patterns=[SECRET], scan_interval=0.2)
    daemon = world.watch(prefix=UNPRIVILEGED)
    assert "old.md" in daemon.wait_for("archive.cleaning_failed")["error"]
    until(lambda: world.json("status", status=None)["cleaning_failed"])
    assert "cleaning failed" in world.run("status", status=1).stdout
    aside.parent.chmod(0o700)
    daemon.wait_for("archive.cleaned")
    until(lambda: world.json("status", status=None)["healthy"])
    assert len(daemon.events("archive.cleaning_failed")) == 1
    assert world.holders(SECRET) == [COPY]


def test_a_pattern_is_provisional_until_it_has_stayed_in_the_file(config, monkeypatch):
    live = following(config)
    live.current()
    for pattern in ("e", "employee-1"):
        config.write_text(f"redact_patterns = ['old', '{pattern}']")
        assert pattern in live.current().redact_patterns
        assert confirmed_patterns(live.current()) == ("old",)
    monkeypatch.setattr(live_settings, "PROVISIONAL_SECONDS", 0)
    assert confirmed_patterns(live.current()) == ("old", "employee-1")


def test_a_half_typed_pattern_changes_no_transcript_that_is_the_only_copy(world):
    script = (
        "from chronicler.cli import main; from chronicler.daemon import live_settings\n"
        "live_settings.PROVISIONAL_SECONDS = 4\nmain()"
    )
    source = world.write(with_secret())
    world.write(session("other", session="other"), "session-other.jsonl")
    world.sync()
    source.unlink()
    (world.archive / COPY).unlink()
    kept = world.archive / f"md/{NAME}.md"
    aside = world.archive / "versions/md/old.md"
    aside.parent.mkdir(parents=True)
    aside.write_bytes(kept.read_bytes())
    expected = kept.read_text().replace(SECRET, "[redacted: pattern]")
    daemon = world.watch(program=[sys.executable, "-c", script])

    world.configure(redact_patterns=["king"])
    until(lambda: "As[redacted: pattern] other" in world.text(), daemon.log)
    world.configure(redact_patterns=[SECRET])
    until(lambda: SECRET not in kept.read_text() + aside.read_text(), daemon.log)
    assert kept.read_text() == aside.read_text() == expected
    assert all(each["keys"] for each in daemon.events("daemon.settings_added"))
