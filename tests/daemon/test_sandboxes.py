import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from chronicler.settings import toml_file
from chronicler.settings.config import Options
from tests.daemon.test_macos import AS_MACOS
from tests.support.sessions import NAME, log, session, talk
from tests.support.world import CHRONICLER, require, until


@pytest.fixture
def temporary(world):
    (folder := world.root / "temporary").mkdir()
    world.env["TMPDIR"] = str(folder)
    world.config.write_text(
        world.config.read_text().replace("sandboxes = []", "scan_interval = 3600")
    )
    world.gemini = folder / "gemini-sandbox-wt82QR"
    return folder


@pytest.mark.parametrize(
    "program", [CHRONICLER, [sys.executable, "-c", AS_MACOS]], ids=["linux", "mac"]
)
def test_a_session_is_saved_from_its_sandbox_and_restored_to_the_real_home(
    world, temporary, program
):
    daemon = world.watch(program=program)
    world.write(session("a"))
    (world.gemini / "settings.json").write_text("{}")
    world.wait_for_text("Asking a")
    for number in range(20):
        world.append(log(*talk(f"w{number}")))
    until(lambda: b"Asking w19" in world.raw())
    world.run("restore", NAME)
    assert (world.home / f".gemini/tmp/shop/chats/{NAME}.jsonl").exists()
    shutil.rmtree(world.gemini)
    daemon.wait_for("source.deleted")
    daemon.wait_for("watch.removed", path=str(world.gemini))
    daemon.stop()
    assert "Asking w19" in world.text() and 'project: "/projects/shop"' in world.text()
    assert {event["level"] for event in daemon.events()} == {"info"}


@pytest.mark.parametrize("kind", ["link", "link inside", "another user's", "--root"])
def test_only_the_users_own_real_folders_are_taken(world, temporary, kind):
    world.write(session("a"))
    if kind.startswith("link"):
        path = world.gemini if kind == "link" else world.gemini / "tmp/shop"
        path.symlink_to(path.rename(world.root / "elsewhere"))
    elif kind == "another user's":
        require(os.geteuid() == 0, "needs root")
        os.chown(world.gemini, 12345, 12345)
    world.run("sync", *(["--root", world.home] if kind == "--root" else []))
    assert not world.copies()
    if kind == "--root":
        world.run("sync")
        assert world.copies()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_other_files_in_the_temporary_folder_are_not_read_one_by_one(world, temporary):
    daemon = world.watch("--log-level", "debug")

    def reads():
        return int(Path(f"/proc/{daemon.process.pid}/io").read_text().split("syscr:")[1].split()[0])

    before = reads()
    for number in range(3000):
        (temporary / str(number)).mkdir()
    world.write(session("a"))
    world.wait_for_text("Asking a")
    assert reads() - before < 1000


@pytest.mark.parametrize(
    ("given", "recorded"),
    [("", ["/shell"]), ('sandboxes = ["/old"]', ["/old", "/shell"]), ("sandboxes = []", [])],
)
def test_the_service_gets_the_shells_temporary_folder(world, monkeypatch, given, recorded):
    monkeypatch.setenv("TMPDIR", "/shell")
    world.config.write_text(given)
    flags = {"roots": (str(world.home),), "archive": str(world.archive)}
    toml_file.save_roots_and_archive(world.config, Options(world.config, flags).load())
    assert tomllib.loads(world.config.read_text())["sandboxes"] == recorded


ENDLESS_SEARCH = """
import itertools
from chronicler.cli import main
from chronicler.clients import homes
homes._folders = lambda root, *_: itertools.repeat((root, []))
main()
"""


def test_a_sandbox_does_not_wait_for_the_search_of_the_roots(world, temporary):
    world.watch(program=[sys.executable, "-c", ENDLESS_SEARCH], ready=False).wait_for("watch.added")
    world.write(session("a"))
    world.wait_for_text("Asking a")


def test_a_temporary_folder_that_is_made_anew_is_watched_again(world, temporary):
    world.watch()
    temporary.rmdir()
    world.write(session("a"))
    world.wait_for_text("Asking a")


def test_a_link_cannot_make_a_file_of_ours_the_project(world, temporary):
    marker = world.write(session("a")).parents[1] / ".project_root"
    (world.home / "login").write_text("secret")
    marker.unlink(), marker.symlink_to(world.home / "login")
    world.run("gather", world.gemini)
    assert world.copies() and not world.holders("secret")
