"""What is done differently on macOS, as far as that can be seen from another system."""

import fcntl
import sys

import pytest

from chronicler import files
from chronicler.settings import Settings
from chronicler.writer.homes import Discovery
from tests.support.sessions import log, session, talk
from tests.support.world import watches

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
