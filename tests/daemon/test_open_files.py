"""Which files stay open when there are more candidates than the daemon may hold."""

import os
import resource
import time
from types import SimpleNamespace

import pytest

from chronicler import clients
from chronicler.daemon import open_files
from chronicler.daemon.open_files import OpenFiles
from tests.support.sessions import SESSION


class Bench:
    """Real files that are held open, with a clock that the test advances."""

    def __init__(self, world):
        self.now = 0.0
        self.held = OpenFiles()
        self.chats = world.path().parent
        self.outputs = self.chats.parent / f"tool-outputs/session-{SESSION}"
        self.outputs.mkdir(parents=True)

    def file(self, name, is_side=False):
        path = self.outputs / f"{name}.txt" if is_side else self.chats / f"session-{name}.jsonl"
        path.write_text("text")
        return str(path)

    def change(self, name, *, is_side=False, is_new=False, is_archived=True):
        path = self.file(name, is_side)
        self.held.hold(clients.classify(path))
        if is_new:
            self.held.note_created(path)
        if is_archived:
            with self.held.lend([path], [path]):
                pass
        return path

    def flood(self, name, count=300, interval=0.001, **how):
        for number in range(count):
            self.now += interval
            self.change(f"{name}{number}", **how)

    def scan(self, ages):
        for path, age in ages.items():
            os.utime(path, (time.time() - age,) * 2)
        self.held.hold_recent({path: os.lstat(path) for path in ages})


@pytest.fixture
def bench(world, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    bench = Bench(world)
    clock = SimpleNamespace(monotonic=lambda: bench.now, time=time.time)
    monkeypatch.setattr(open_files, "time", clock)
    yield bench
    bench.now += 2 * open_files.HOLD_SECONDS
    bench.held.close_quiet(lambda _: False)


@pytest.mark.parametrize(
    "how",
    [
        {"count": 1000},
        {"is_archived": False},
        {"interval": 0.2},
        {"is_new": True},
        {"is_side": True, "is_new": True},
        {"is_side": True, "is_new": True, "is_archived": False},
    ],
    ids=str,
)
def test_sessions_in_use_outlast_floods(bench, how):
    before = [bench.change(f"live{number}") for number in range(10)]
    bench.flood("a", **how)
    bench.flood("a", **how)
    after = bench.change("after")
    assert all(path in bench.held for path in [*before, after])


@pytest.mark.parametrize(
    "how", [{}, {"is_archived": False}, {"is_side": True, "is_new": True, "is_archived": False}]
)
def test_a_session_that_starts_during_a_flood_outlasts_it(bench, how):
    bench.flood("a", **how)
    started = bench.change("started", is_new=True)
    bench.flood("b", **how)
    assert started in bench.held


def test_a_session_that_is_resumed_between_two_floods_outlasts_the_second(bench):
    bench.flood("a")
    bench.now += 2
    resumed = bench.change("a100")
    bench.flood("b", is_new=True)
    assert resumed in bench.held


def test_a_deleted_file_that_is_not_archived_outlasts_a_flood(bench):
    bench.flood("a")
    path = bench.change("deleted", is_side=True, is_archived=False)
    os.unlink(path)
    bench.held.hold(clients.classify(path))
    bench.flood("b", interval=2)
    assert bench.held.unlinked() == [path]


def test_a_scan_opens_as_many_recent_files_as_may_be_held(bench):
    recent = {bench.file(number): 400 - number for number in range(300)}
    old = bench.file("old")
    bench.scan(recent | {old: 601})
    assert sum(path in bench.held for path in recent) == 256
    assert list(recent)[-1] in bench.held
    assert old not in bench.held


@pytest.mark.parametrize("is_side", [False, True])
def test_a_scan_prefers_a_session_that_was_written_alone(bench, is_side):
    live = bench.file("live")
    flood = {bench.file(number, is_side): 10 for number in range(300)}
    bench.scan(flood | {live: 100})
    bench.flood("later")
    assert live in bench.held
