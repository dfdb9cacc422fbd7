"""Upgrade from the earlier releases, which are taken from the repository's history."""

import itertools
import json
import shutil
import subprocess

import pytest

from chronicler.archive import folder
from tests.support.killing import dying_at
from tests.support.releases import RELEASES, release
from tests.support.repositories import git, ran_in, repository, topics, worktree
from tests.support.sessions import (
    NAME,
    SESSION,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    session,
    talk,
    user,
)

every_release = pytest.mark.parametrize("previous", RELEASES, indirect=True)


@pytest.fixture(scope="module")
def previous(request, tmp_path_factory):
    """The command of the release that a test asks for, which is 0.1.0 by default."""
    return release(getattr(request, "param", "0.1.0"), tmp_path_factory.mktemp("previous"))


@pytest.fixture
def old(world, previous):
    def run(*args):
        without_new_settings(world)
        return subprocess.run([*previous, *args], env=world.env, capture_output=True, check=True)

    return run


def without_new_settings(world):
    world.config.write_text(world.config.read_text().replace("sandboxes = []\n", ""))
    world.env["TMPDIR"] = str(world.root)


def stored(world):
    private = world.archive / ".chronicler"
    return (private / "format").read_text(), world.transcripts(), world.asides()


def identities(listed):
    return {each["name"]: (each["id"], each["project"], each["files"]) for each in listed}


def fill(world, old):
    world.write(log(header("sub"), *talk("helper")), f"{SESSION}/sub.jsonl")
    world.write(session("secret", session="gone"), "session-gone.jsonl")
    for name in ("session-1-twice.jsonl", "session-2-twice.jsonl"):
        world.write(session(name, session="twice"), name)
    for words in ("ab", "ac"):
        world.write(document(*talk(*words)), f"{NAME}.json")
        world.write(checkpoint(words), "checkpoint-wip.json")
        world.write(checkpoint(words[0], "k"), "checkpoint-wip.json", "kitchen")
        old("sync")
    old("forget", "gone", "--yes")
    return identities(json.loads(old("list", "--json").stdout))


@every_release
@pytest.mark.parametrize("has_index", [True, False])
def test_an_archive_opens_with_the_same_names_ids_and_forgotten_sessions(world, old, has_index):
    before, raw = fill(world, old), world.raw()
    if not has_index:
        world.lose_index()
    world.run("verify")
    assert identities(world.json("list")) == before
    world.append(log(*talk("more")), "session-gone.jsonl")
    world.write(log(header("late"), *talk("secret")), "gone/late.jsonl")
    world.configure(timezone="Asia/Tokyo")
    world.run("sync")
    assert identities(world.json("list")) == before and world.raw() == raw
    assert folder.stored_format(str(world.archive)) == 3 and "18:00:00" in world.text()
    assert not world.faults() and not world.holders("secret")
    assert not (has_index and world.asides())
    world.write(checkpoint("a", "k", "more"), "checkpoint-wip.json", "kitchen")
    world.sync()
    assert identities(world.json("list")) == before


@every_release
@pytest.mark.parametrize("has_index", [True, False])
def test_what_was_edited_or_damaged_before_the_upgrade_is_not_lost_in_it(world, old, has_index):
    fill(world, old)
    if not has_index:
        world.lose_index()
    (world.archive / "md/sub.md").write_text(world.transcripts()["sub.md"] + "Mine.\n")
    next(world.archive.glob(f"versions/{NAME}*")).unlink()
    world.configure(timezone="Asia/Tokyo")
    world.sync()
    assert (
        "Mine." in world.asides()["sub.md"]
        and "Asking b" in (world.transcripts() | world.asides())[f"{NAME}.md"]
    )


@every_release
def test_archived_conversations_get_their_repositories(world, old):
    shop = repository(world.home / "shop")
    hotfix = worktree(shop, world.home / "hotfix")
    folders = {"sub": shop / "api", "fix": hotfix, "gone": shop / ".gemini/worktrees/gone"}
    sources = [ran_in(world, path, word) for word, path in folders.items()]
    old("sync")
    for source in sources:
        shutil.rmtree(source.parents[1])
    assert topics(world, project=shop) == set(folders)
    git(shop, "worktree", "remove", hotfix)
    world.lose_index()
    assert topics(world, project=shop) == set(folders)
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        old("sync")
    assert b"format 3" in refusal.value.stderr


@every_release
def test_the_index_is_replaced_at_the_first_search(world, old):
    world.write(session("a") + log(gemini("t", toolCalls=[call("c", "quaypoint")])))
    old("sync")
    assert [hit["turn"] for hit in world.json("search", "--any", "quaypoint")] == [2]


@pytest.mark.parametrize("previous", ["0.1.0", "0.3.0"], indirect=True)
def test_the_migration_can_be_killed_at_any_point(world, old):
    before = fill(world, old)
    shutil.copytree(world.archive, start := world.root / "start")
    for step in itertools.count():
        shutil.rmtree(world.archive)
        shutil.copytree(start, world.archive)
        was_killed = dying_at(step, world.chronicle.list)
        if folder.stored_format(str(world.archive)) < folder.FORMAT:
            old("verify")
        world.sync()
        assert identities(world.json("list")) == before and not world.asides()
        if not was_killed:
            break
    assert step > 2


@every_release
def test_commands_beside_an_earlier_daemon_ask_for_a_restart_and_change_nothing(world, previous):
    world.configure(scan_interval=0.2)
    world.write(session("a"))
    without_new_settings(world)
    daemon = world.watch(program=previous)
    before = stored(world)
    assert world.json("status", status=None)["needs_restart"]
    assert "Restart" in world.run("status", status=1).stdout
    assert NAME in world.run("logs").stdout
    for command in (["list"], ["show", "0c85"], ["sync"], ["verify"], ["forget", "0c85", "--yes"]):
        assert "Restart" in world.run(*command, status=1).stderr
    assert stored(world) == before
    world.append(log(*talk("b")))
    world.wait_for_text("Asking b")
    daemon.stop()
    assert stored(world)[0] == before[0] and {e["level"] for e in daemon.events()} == {"info"}
    world.watch()
    assert not world.json("status")["needs_restart"] and not world.faults() and not world.asides()


@every_release
def test_a_secret_that_an_earlier_release_missed_is_hidden_after_the_upgrade(world, old):
    prompts = user("u", "Use DB_PASSWORD=Tr0ub4dor3x9Zq for the wifi"), user("v", "Tr0ub4dor3x9Zq")
    world.write(session("a") + log(*prompts))
    old("sync")
    assert "Tr0ub4dor" in world.text() and not world.faults()
    assert "Tr0ub4dor" not in world.run("search", "wifi").stdout + world.run("show", NAME).stdout
    world.sync()
    assert world.holders("Tr0ub4dor") == [f"{NAME}.jsonl"] and not world.faults()
    assert not world.asides()
    world.assert_rebuilds_the_same()
