"""What is done differently on macOS, as far as that can be seen from another system."""

import errno
import fcntl
import os
import shutil
import sys
from contextlib import closing

import pytest

from chronicler import clients, files
from chronicler.archive.records import Place
from chronicler.clients.homes import Discovery
from chronicler.daemon.problems import Problem
from chronicler.daemon.watcher import Watcher
from chronicler.daemon.worker import Worker
from chronicler.projects import project_hash
from chronicler.projects.exclusion import Exclusions
from chronicler.settings import Settings
from chronicler.writer import Writer
from tests.support import antigravity
from tests.support.sessions import log, session, talk
from tests.support.world import until, watches

AS_MACOS = """
import sys, platformdirs, sqlite3, watchdog.observers
from chronicler.cli import main, watch
sys.platform = "darwin"
main()
"""


def test_a_flush_reaches_the_drive(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    files.replace(tmp_path / "file", b"x")
    files.flush([str(tmp_path / "file")] * 20)
    assert asked == [getattr(fcntl, "F_FULLFSYNC", 51)] * 3  # the file, its folder, the batch


@pytest.mark.parametrize(("platform", "found"), [("darwin", 1), ("linux", 2)])
def test_the_search_stays_out_of_the_library(tmp_path, monkeypatch, platform, found):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "platform", platform)
    for name in ("Library/Mail/.gemini", "code/Library/.gemini"):
        (tmp_path / name).mkdir(parents=True)
    assert len(Discovery(Settings(roots=(str(tmp_path),), archive="/archive")).search([])) == found


@pytest.mark.skipif(sys.platform != "linux", reason="reads the watches from /proc")
def test_the_home_directory_gets_no_watch(world):
    world.configure(scan_interval=3600)
    daemon = world.watch(program=[sys.executable, "-c", AS_MACOS])
    world.write(session("a"))
    world.wait_for_text("Asking a")
    world.append(log(*talk("b")))
    world.wait_for_text("Asking b")
    watched = watches(daemon.process)
    assert world.gemini.stat().st_ino in watched
    assert world.home.stat().st_ino not in watched


@pytest.mark.skipif(sys.platform != "linux", reason="relies on the order of inotify's events")
def test_only_a_folder_that_may_hold_sources_starts_a_scan(world, monkeypatch):
    marker = world.path()
    foreign = ["worktrees/a", "extensions/a", "history/a", "antigravity/scratch/a"]
    ours = ["tmp/old", "antigravity/brain/old"]
    for name in foreign + ours:
        (world.gemini / name / "src").mkdir(parents=True)
    created, scans = [], []
    watcher = Watcher(lambda _: None, created.append, lambda: None, lambda: scans.append(True))
    settings = world.chronicle.settings
    monkeypatch.setattr(sys, "platform", "darwin")
    watcher.update(settings, [str(world.gemini)], [])

    def starts_a_scan(change, path):
        scans.clear()
        created.clear()
        change(path)
        marker.touch()
        until(lambda: str(marker) in created)
        marker.unlink()
        return bool(scans)

    with watcher.observer:
        for name in foreign:
            assert not starts_a_scan(lambda link: link.symlink_to("src"), world.gemini / name / "l")
            assert not starts_a_scan(shutil.rmtree, world.gemini / name)
        for name in ours:
            assert starts_a_scan(shutil.rmtree, world.gemini / name)
        assert starts_a_scan(lambda link: link.symlink_to(world.root), world.gemini / "tmp/link")
        assert starts_a_scan(os.mkdir, world.gemini / "other")


@pytest.mark.parametrize(
    "name", ["Desktop", "Documents", "Downloads", "Pictures", "Music", "Movies"]
)
def test_the_search_enters_a_private_folder_only_as_a_root(tmp_path, monkeypatch, name):
    def search(*roots):
        return Discovery(Settings(roots=tuple(map(str, roots)), archive="/archive")).search([])

    monkeypatch.setenv("HOME", str(tmp_path))
    private, other = tmp_path / name / "a/b/.gemini", tmp_path / "code" / name / ".gemini"
    private.mkdir(parents=True)
    other.mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "linux")
    assert len(search(tmp_path)) == 2
    monkeypatch.setattr(sys, "platform", "darwin")
    assert search(tmp_path) == [str(other)]
    for root in (tmp_path / name, tmp_path / name / "a"):
        assert search(tmp_path, root) == [str(other), str(private)]


@pytest.mark.parametrize(
    ("platform", "has_database", "queued"), [("darwin", 1, 2), ("darwin", 0, 1), ("linux", 1, 1)]
)
def test_a_change_of_a_log_queues_its_database(world, monkeypatch, platform, has_database, queued):
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a"))
    if has_database:
        chat.save()
    worker = Worker(Writer(world.chronicle.settings), lambda: None)
    monkeypatch.setattr(sys, "platform", platform)
    worker.notice(clients.classify(str(chat.full)))
    assert worker.backlog() == queued


def test_a_database_is_copied_although_its_writes_raise_no_event(world):
    world.configure(scan_interval=3600, discovery_interval=3600)
    chat = antigravity.Conversation(world.gemini).append(*antigravity.talk("a"))
    deaf = """
from chronicler.daemon.watcher import Watcher
from chronicler.daemon.scanner import Scanner
notice = Watcher.notice
Watcher.notice = lambda self, path: ".db" in path or notice(self, path)
Scanner.request = lambda self: None
"""
    with closing(chat.open("/projects/shop")) as db:
        world.watch(program=[sys.executable, "-c", deaf + AS_MACOS])
        db.execute("INSERT INTO steps VALUES (NULL, 'pelican')")
        chat.append(*antigravity.talk("b", first=2))
        until(lambda: any(path.startswith("files/") for path in world.holders("pelican")))


@pytest.mark.parametrize(
    ("number", "on_macos", "on_linux"),
    [(errno.EPERM, "Privacy & Security", "readable"), (errno.EMFILE, "fewer roots", "inotify")],
)
def test_a_folder_that_cannot_be_watched_gets_the_systems_remedy(
    monkeypatch, number, on_macos, on_linux
):
    for platform, remedy in (("darwin", on_macos), ("linux", on_linux)):
        monkeypatch.setattr(sys, "platform", platform)
        assert remedy in Problem.of(OSError(number, os.strerror(number))).remedy


@pytest.fixture
def volume(tmp_path, monkeypatch):
    """Return a folder below which `lstat` and `listdir` ignore case, as a Mac's volume does."""
    top, lstat, listdir = tmp_path / "volume", os.lstat, os.listdir
    (top / "Work/Secret").mkdir(parents=True)

    def stored(path):
        if not str(path).startswith(f"{top}/"):
            return path
        folder, name = os.path.split(path)
        names = {each.lower(): each for each in listdir(stored(folder))}
        return os.path.join(stored(folder), names.get(name.lower(), name))

    monkeypatch.setattr(os, "lstat", lambda path, **more: lstat(stored(path), **more))
    monkeypatch.setattr(os, "listdir", lambda path: listdir(stored(path)))
    return top


def covers(patterns, folder="", hashed=""):
    return Exclusions(Settings(exclude_projects=tuple(patterns))).covers(Place(folder, hash=hashed))


@pytest.mark.parametrize("pattern", ["{}/work/secret", "{}/WORK", "{}/w*/sec*", "*/SECRET"])
@pytest.mark.parametrize("removed", [[], ["Work/Secret"], ["Work/Secret", "Work"]])
def test_an_exclusion_ignores_case_where_the_file_system_does(volume, pattern, removed):
    (volume / "Other").mkdir()
    for name in removed:
        (volume / name).rmdir()
    assert covers([pattern.format(volume)], f"{volume}/Work/Secret/app")
    assert not covers([pattern.format(volume)], f"{volume}/Other")


@pytest.mark.skipif(sys.platform != "linux", reason="The test needs a file system that keeps case.")
def test_an_exclusion_keeps_case_where_the_file_system_does(volume, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    for name in ("Shop", "shop"):
        (tmp_path / name).mkdir()
    assert not covers([f"{tmp_path}/shop"], f"{tmp_path}/Shop")
    assert not covers([f"{tmp_path}/gone"], f"{tmp_path}/Gone")
    assert not covers([f"{tmp_path}/VOLUME/work"], f"{volume}/Work")
    assert not covers([f"{tmp_path}/shop"], hashed=project_hash(f"{tmp_path}/Shop"))


def test_a_path_in_the_wrong_case_excludes_a_project_known_only_by_its_hash(volume):
    assert covers([f"{volume}/work/SECRET"], hashed=project_hash(f"{volume}/Work/Secret"))
