"""Archive beside a FUSE mount that never answers, in a private mount namespace."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from chronicler.projects import mounts
from tests.support.repositories import by_topic, ran_in, repository, topics, worktree
from tests.support.sessions import header, log, talk
from tests.support.world import can_unshare, require, until

MOUNT = """
exec 3<>/dev/fuse && mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$0" &&
echo mounted && exec cat
"""


@pytest.fixture
def hang(world):
    """Gives a function that covers a folder with the mount, and returns the mount's server."""
    require(can_unshare("-m"), "needs root, and mount namespaces")
    servers = []

    def hang(folder):
        command = ["unshare", "-m", "sh", "-c", MOUNT, folder]
        servers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        require(servers[-1].stdout.readline(), "needs FUSE")
        world.enter_mounts_of(servers[-1])
        return servers[-1]

    yield hang
    for server in servers:
        server.communicate()


@pytest.mark.parametrize("where", ["nas", "home/nas"])
def test_everything_is_archived_and_the_links_follow_later(world, hang, where):
    nas = world.root / where
    shop = repository(nas / "shop")
    ran_in(world, worktree(shop, nas / "hotfix"), "fix")
    for number in range(100):
        ran_in(world, nas / f"other{number}", f"other{number}")
    ran_in(world, world.home / "local", "local")
    hang(nas)
    world.run("sync")
    assert len(world.json("list", "--under", nas)) == 101
    assert len(world.json("list", "--project", nas / "hotfix")) == 1
    assert by_topic(world)["fix"].project_root == f"{nas}/hotfix"
    world.sync()  # This process is outside the namespace.
    assert topics(world, project=shop) == {"fix"}


def test_a_late_answer_is_given_to_the_next_caller(tmp_path):
    pipe = str(tmp_path / "pipe")
    os.mkfifo(pipe)

    def read(path):
        return Path(path).read_text()

    def answer():
        with suppress(mounts.Hung):
            return mounts.ask(read, pipe, patience=0.01)

    assert answer() is None
    Path(pipe).write_text("late")
    assert until(answer) == "late"


def test_only_what_may_be_excluded_waits_for_the_mount(world, hang):
    nas = world.root / "nas"
    private = repository(world.home / "private")
    world.configure(exclude_projects=[private, nas / "clients"])
    ran_in(world, nas / "known", "known")
    world.sync()
    secret = worktree(private, nas / "hotfix")
    hang(nas)
    daemon = world.watch(prefix=world.prefix)
    ran_in(world, secret, "secret")
    ran_in(world, nas / "known", "again")
    ran_in(world, world.home / "local", "local")
    world.wait_for_text("Asking local")
    world.wait_for_text("Asking again")
    assert "does not answer" in daemon.wait_for("file.failed")["error"]
    daemon.stop()
    world.run("sync", "--dry-run")
    assert world.sync()["skipped"] == 1 and not world.holders("Asking secret")


def test_a_conversation_that_waits_for_the_mount_outlives_its_source(world, hang):
    nas = world.root / "nas"
    nas.mkdir()
    world.configure(exclude_projects=[world.home / "private"], scan_interval=1)
    ran_in(world, world.home, "first")
    (world.path(project="waiting").parents[1] / ".project_root").write_text(f"{nas}/shop")
    server = hang(nas)
    daemon = world.watch(prefix=world.prefix)
    source = world.write(log(header("waiting"), *talk("waiting")), project="waiting")
    daemon.wait_for("file.failed")
    source.unlink()
    daemon.wait_for("file.failed", times=2)
    server.kill()
    world.wait_for_text("Asking waiting")
