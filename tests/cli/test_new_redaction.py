"""A secret that is added to `redact_patterns` is hidden at once, and erased by the next sync."""

import signal

import pytest

from tests.support.sessions import NAME, call, gemini, log, session, talk, user
from tests.support.world import rot, until

SECRET = "zzhunter42zz"
COPY = f"{NAME}.jsonl"


@pytest.fixture
def source(world):
    wrote = call(
        "c", f"Saved {SECRET}.", "write_file", {"file_path": f"{SECRET}.txt", "content": ""}
    )
    records = user("u", f"The code is {SECRET}, go on"), gemini("g", "Done.", toolCalls=[wrote])
    path = world.write(session() + log(*records, *talk("a")))
    world.sync()
    assert ".chronicler/index.db" in world.holders(SECRET)
    return path


def add_pattern(world):
    world.configure(redact_patterns=[r"zzhunter\d+zz"])


@pytest.mark.parametrize("is_damaged", [False, True])
def test_no_command_shows_it_before_the_next_sync(world, source, is_damaged):
    add_pattern(world)
    if is_damaged:
        rot(world.archive / COPY, "Asking a")
    commands = [
        *(["search", "code"], ["search", "--any", "saved", "--json"], ["list"], ["list", "--json"]),
        *(["show", NAME], ["show", NAME, "--full"], ["forget", NAME, "--dry-run"]),
        ["changes", "--state", world.root / "state"],
    ]
    for command in commands:
        result = world.run(*command)
        assert "redacted" in result.stdout and SECRET not in result.stdout + result.stderr, command
    assert not world.chronicle.search(SECRET) and not world.chronicle.search(SECRET, any=True)


def test_the_next_sync_leaves_it_only_in_the_raw_copy(world, source):
    add_pattern(world)
    world.run("sync")
    assert world.holders(SECRET) == [COPY] and world.json("search", "code")
    index = world.archive / ".chronicler/index.db"
    before = index.stat().st_mtime_ns
    world.run("sync")
    assert index.stat().st_mtime_ns == before


def test_a_reloaded_daemon_does_the_same(world, source):
    daemon = world.watch()
    add_pattern(world)
    daemon.signal(signal.SIGHUP)
    until(lambda: world.holders(SECRET) == [COPY], daemon.log)


def test_a_daemon_does_not_write_back_what_a_sync_has_removed(world, source):
    daemon = world.watch()
    add_pattern(world)
    world.run("sync")
    world.append(log(user("v", f"Once more: {SECRET}")))
    until(lambda: world.chronicle.search("once more"), daemon.log)
    assert world.holders(SECRET) == [COPY]


def test_a_transcript_that_is_kept_for_a_lost_raw_copy_is_shown_redacted(world, source):
    source.unlink(), (world.archive / COPY).unlink()
    add_pattern(world)
    world.run("sync", status=None)
    shown = world.run("show", NAME).stdout
    assert "Asking a" in shown and SECRET not in shown


@pytest.mark.parametrize("prompt", ["word " * 18 + f"{SECRET} and more", "Use zzhunter42  zz now"])
def test_a_title_that_cuts_or_respaces_the_secret_does_not_show_it(world, prompt):
    world.write(session() + log(user("u", prompt), *talk("a")))
    world.sync()
    assert "zzhunt" in world.run("list").stdout
    world.configure(redact_patterns=[r"zzhunter\d+( {2})?zz"])
    assert "zzhunt" not in world.run("list").stdout
