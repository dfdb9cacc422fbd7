"""An exclusion of a repository covers its worktrees, for as long as their sources exist."""

import fcntl
import shutil

import pytest

from chronicler.writer.sources import source_bytes
from tests.support.repositories import antigravity_ran_in, git, ran_in, repository, topics, worktree
from tests.support.sessions import log, talk
from tests.support.world import open_paths, until, waits_for_a_lock


@pytest.fixture
def private(world):
    world.configure(exclude_projects=[world.home / "clients"])
    return repository(world.home / "clients/private")


def test_no_byte_is_copied_from_a_worktree_even_after_it_has_gone(world, private, monkeypatch):
    hotfix = worktree(private, world.home / "hotfix")
    source = ran_in(world, hotfix / "api", "secretone")
    conversation = antigravity_ran_in(world, hotfix, "secrettwo")
    ran_in(world, world.home / "clients/gone/.gemini/worktrees/fix", "secretthree")
    antigravity_ran_in(world, world.gemini / "antigravity/worktrees/private/gone", "secretfour")
    with monkeypatch.context() as patch:
        patch.delattr(source_bytes, "stage")
        patch.delattr(source_bytes, "stage_database")
        assert not world.sync()["failed"]

    git(private, "worktree", "remove", hotfix)
    conversation.database.unlink()
    with source.open("ab") as file:
        file.write(log(*talk("secretfive")))
    ran_in(world, hotfix, "secretsix")
    ran_in(world, world.home / "shop", "public")
    world.sync()
    world.sync()
    assert not world.holders("Asking secret") and topics(world) == {"public"}

    world.configure()
    world.sync()
    assert topics(world, project=private) >= {"secretfive", "secrettwo", "secretsix"}


def test_a_worktree_that_was_deleted_before_it_was_seen_is_excluded(world, private):
    ran_in(world, worktree(private, world.home / "hotfix") / "api", "secret")
    shutil.rmtree(world.home / "hotfix")
    world.sync()
    git(private, "worktree", "prune")
    world.sync()
    assert not world.holders("Asking secret")


def test_so_is_a_worktree_of_a_separate_git_directory(world, private):
    git(private, "init", "--separate-git-dir", world.home / "private.git")
    ran_in(world, worktree(private, world.home / "hotfix"), "secret")
    world.sync()
    assert not world.holders("Asking secret")


def test_so_is_a_worktree_of_a_repository_that_a_client_has_used_as_its_home(world, private):
    (private / ".gemini").mkdir()
    (private / ".gemini/installation_id").touch()
    ran_in(world, worktree(private, world.home / "hotfix"), "secret")
    world.sync()
    assert not world.holders("Asking secret")


def test_an_excluded_subfolder_leaves_the_rest_of_its_repository(world):
    shop = repository(world.home / "shop")
    (world.home / "link").symlink_to(shop / "api")
    world.configure(exclude_projects=[shop / "api"])
    for folder, word in (shop, "top"), (shop / "api", "sub"), (world.home / "link", "linked"):
        ran_in(world, folder, word)
    world.sync()
    assert topics(world) == {"top"}


def test_the_daemon_notes_the_link_while_the_writer_is_busy(world, private):
    shop = repository(world.home / "shop")
    folders = {
        "secret": worktree(private, world.home / "a"),
        "kept": worktree(shop, world.home / "b"),
    }
    ran_in(world, world.home, "first")
    for word, folder in folders.items():
        (world.path(project=word).parents[1] / ".project_root").write_text(str(folder))
    last = world.path("session-last.jsonl", "first")
    daemon = world.watch()
    with (world.archive / ".chronicler/write.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        world.append(log(*talk("busy")), "session-2026-03-01T09-00-first.jsonl", "first")
        until(lambda: waits_for_a_lock(daemon.process))
        for word, folder in folders.items():
            ran_in(world, folder, word)
        # Events are handled in order, so the others are done once this file is open.
        last.write_text("")
        until(lambda: str(last) in open_paths(daemon.process))
        git(private, "worktree", "remove", folders["secret"])
        git(shop, "worktree", "remove", folders["kept"])
    daemon.wait_for("file.skipped", reason="excluded")
    until(lambda: "kept" in topics(world))
    assert topics(world, project=shop) == {"kept"} and not world.holders("Asking secret")
