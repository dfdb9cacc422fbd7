"""A move holds up no other event, and leaves every folder watched."""

import shutil
import sys

import pytest
from watchdog import events

from chronicler.daemon.watcher import Watcher
from tests.support.sessions import log, session, talk
from tests.support.world import until, watches

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tests inotify")

# Each wait of watchdog's for the second half of a move becomes too long for a test to sit out,
# and no scan comes to the rescue.
WITH_LONG_WAITS = """
from time import monotonic, sleep
import types
from watchdog.utils import delayed_queue
from chronicler.cli import main
from chronicler.daemon.scanner import Scanner
Scanner.request = lambda self: None
delayed_queue.time = types.SimpleNamespace(monotonic=monotonic, sleep=lambda _: sleep(999))
main()
"""

# watchdog drops the watch of a departed folder only after the test has put a folder in its place.
WITH_A_LATE_UNWATCH = """
import os, time
from watchdog.observers.inotify import InotifyWatchGroup
from chronicler.cli import main
remove = InotifyWatchGroup.remove_watched_directory
def remove_late(group, path):
    open("departed", "w").close()
    while not group._move_event_grouper._queue.find(lambda each: each.ev.is_directory):
        time.sleep(0.01)
    return remove(group, path)
InotifyWatchGroup.remove_watched_directory = remove_late
main()
"""


def test_no_event_waits_behind_a_move_out_of_the_tree(world):
    world.configure(scan_interval=3600)
    file = world.write(session("a"))
    folder = world.path(project="old").parent
    world.watch(program=[sys.executable, "-c", WITH_LONG_WAITS])
    for number, path in enumerate([file, folder, folder.parent]):
        path.rename(world.root / f"trash{number}")
        word = f"next{number}"
        world.write(session(word, session=word), f"session-{word}.jsonl")
        world.wait_for_text(f"Re {word}.")


def test_folders_stay_watched_through_quick_moves(world):
    world.configure(scan_interval=3600)
    chats = world.write(session("a")).parent
    project = chats.parent
    daemon = world.watch()

    def rename_twice():
        project.rename(project.with_name("renamed")).rename(project)

    def move_out_and_back():
        project.rename(world.root / "away").rename(project)

    def replace_with_a_new_folder():
        away = chats.rename(world.root / "away")
        chats.mkdir()
        for path in away.iterdir():
            path.rename(chats / path.name)
        shutil.rmtree(away)

    for number, move in enumerate([rename_twice, move_out_and_back, replace_with_a_new_folder] * 8):
        move()
        for word in (f"first{number}", f"second{number}"):  # A scan might find the first.
            world.append(log(*talk(word)))
            world.wait_for_text(f"Re {word}.")
        until(lambda: chats.stat().st_ino in watches(daemon.process), daemon.log)


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_folder_that_appears_while_another_departs_is_watched(world, comes_back):
    world.configure(scan_interval=3600)
    chats = world.path().parent
    daemon = world.watch(program=[sys.executable, "-c", WITH_A_LATE_UNWATCH])
    away = chats.rename(world.root / "away")
    until((world.root / "departed").exists)
    if comes_back:
        chats = away.rename(chats.with_name("renamed"))
    else:
        chats.mkdir()
    for word in "abc":  # A scan might find the first ones.
        (chats / f"session-{word}.jsonl").write_bytes(session(word, session=word))
        world.wait_for_text(f"Re {word}.")
    assert chats.stat().st_ino in watches(daemon.process)


@pytest.mark.parametrize(
    ("moves", "is_watched_anew"),
    [
        ([("gone", "")], False),
        ([("", "shop")], False),
        ([("gone", "shop")], False),
        ([("gone", ""), ("", "shop")], True),
    ],
)
def test_a_tree_is_watched_anew_only_if_a_folder_may_be_lost(world, moves, is_watched_anew):
    tmp = world.path().parents[2]
    watcher = Watcher(lambda _: None, lambda _: None, lambda: None, lambda: None)

    def handler():
        watcher.update(world.chronicle.settings, [str(world.gemini)], [])
        return next(each for each in watcher._handlers.values() if each.real == str(tmp))

    with watcher.observer:
        before = handler()
        for names in moves:
            before.dispatch(events.DirMovedEvent(*(name and str(tmp / name) for name in names)))
        assert (handler() is not before) == is_watched_anew
