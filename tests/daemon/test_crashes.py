"""SIGKILL. CHRONICLER_KILL_ROUNDS=1000 gives the long run."""

import itertools
import os
import random
import re
import shutil
import threading

import pytest

from tests.support.killing import dying_at
from tests.support.sessions import NAME, checkpoint, document, log, session, talk
from tests.support.world import until

ROUNDS = int(os.environ.get("CHRONICLER_KILL_ROUNDS", 5))


class BusyWriter(threading.Thread):
    """Appends to a log, rewrites a document that it sometimes rewinds, and saves over a tag."""

    def __init__(self, world):
        super().__init__()
        self.world, self.steps, self.stopping = world, 0, threading.Event()

    def run(self):
        world, words = self.world, []
        world.write(session())
        for number in itertools.count():
            world.append(log(*talk(f"a{number}x")))
            words = [*words[: 1 if number % 20 == 0 else None], f"b{number}x"]
            world.path("session-2.json").write_bytes(document(*talk(*words), session="2"))
            if number % 20 == 0:
                world.path("checkpoint-wip.json").write_bytes(checkpoint(f"c{number}x"))
            self.steps = number + 1
            if self.stopping.wait(0.02):  # its pace, not a wait for anything
                return


def words_in(data):
    return set(re.findall(r"Asking (\w+x)\b", data if isinstance(data, str) else data.decode()))


def test_sigkill_at_random_moments_loses_and_tears_nothing(world):
    chance, writer, held = random.Random(1), BusyWriter(world), set()
    writer.start()
    try:
        for _ in range(ROUNDS):
            daemon = world.watch(ready=False)
            daemon.wait_for("daemon.ready")
            goal = writer.steps + chance.randrange(15)
            until(lambda goal=goal: writer.steps >= goal)
            if chance.random() < 0.7:  # in the middle of a write
                while not os.listdir(world.archive / ".chronicler/tmp"):
                    assert daemon.process.poll() is None
            daemon.kill()
            copies = world.copies()
            assert world.path().read_bytes().startswith(copies.pop(f"{NAME}.jsonl", b""))
            assert all(data.endswith(b"}") for data in copies.values())
            assert all(
                re.search(r"(cent\.|Asking \w+)\n\Z", text) for text in world.transcripts().values()
            )
            assert held <= (held := words_in(world.raw()))
            assert len(os.listdir(world.archive / ".chronicler/tmp")) <= 12
    finally:
        writer.stopping.set()
        writer.join()
    world.watch().stop()
    written = words_in(b"".join(path.read_bytes() for path in world.gemini.rglob("*.json*")))
    assert held | written <= words_in(world.raw()) == words_in(world.text())
    assert not os.listdir(world.archive / ".chronicler/tmp") and not world.asides()
    world.assert_rebuilds_the_same()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        (f"{NAME}.jsonl", [session("ax"), session("ax", "bx")]),
        (f"{NAME}.json", [document(*talk(*words)) for words in (["ax"], ["ax", "bx"], ["cx"])]),
        ("checkpoint-wip.json", [checkpoint("ax"), checkpoint("bx")]),
    ],
    ids=["append", "rewind", "tag"],
)
def test_a_crash_between_any_two_steps_leaves_a_sound_archive(world, name, contents):
    for data in contents[:-1]:
        world.write(data, name)
        world.sync()
    held, start = words_in(world.raw()), world.root / "start"
    shutil.copytree(world.archive, start)
    for step in itertools.count():
        shutil.rmtree(world.archive)
        shutil.copytree(start, world.archive)
        source = world.write(contents[-1], name)
        was_killed = dying_at(step, world.sync)
        source.unlink()  # so that nothing can be mended from it
        world.sync()
        assert held <= words_in(world.raw()) == words_in(world.text())
        assert not world.faults() and not world.asides()
        if not was_killed:
            break
    assert step > 5
