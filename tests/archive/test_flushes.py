"""What a power cut could undo, judged from the order of the system calls."""

import os
import re
import shutil

import pytest

from tests.support.killing import dying_at
from tests.support.sessions import NAME, checkpoint, document, log, session, talk
from tests.support.world import require, rot

JSON = f"{NAME}.json"
CALLS = "openat,write,sendfile,fsync,syncfs,mkdir,mkdirat,/^rename,/^link,/^unlink"


class Disk:
    """Follows which contents and which names are not on disk yet, and objects to a step that
    counts on one of them."""

    def __init__(self, root):
        self.root = f"{root}/"
        self.contents, self.names, self.moved, self.seen = set(), set(), set(), set()

    def follow(self, line):
        if not (call := re.match(r"\d+ +(\w+)\((.*)\) += \d", line)):
            return
        if call[1] == "openat" and not re.search("scrubbing.*O_CREAT", call[2]):
            return
        pattern = (
            r"^\d+<(.*?)>" if call[1] in ("write", "sendfile", "fsync", "syncfs") else r'"(.*?)"'
        )
        found = (f"{path}/" for path in re.findall(pattern, call[2]))
        paths = [path[len(self.root) : -1] for path in found if path.startswith(self.root)]
        if paths and not re.search(r"index\.|pending", paths[-1]):
            self.seen.add(step := re.sub("at2?$", "", call[1]))
            getattr(self, step)(*paths)

    def write(self, path):
        if path.endswith("ledger.jsonl"):
            assert not self.unsafe(is_raw), "recorded before it is on disk"
            assert not self.names & self.moved, "recorded before its new name is on disk"
        self.contents.add(path)

    sendfile = write

    def fsync(self, path):
        self.contents.discard(path)
        self.names = {name for name in self.names if os.path.dirname(name) != path}
        self.moved &= self.names

    def syncfs(self, _):
        self.contents, self.names = set(), set()

    def open(self, path):
        self.names.add(path)

    def mkdir(self, path):
        self.names.add(path)

    def link(self, old, new):
        self.contents |= {new} if old in self.contents else set()

    def rename(self, old, new):
        assert old not in self.contents, f"{new} is named before its bytes are on disk"
        if not new.startswith(("versions", ".")):
            assert not self.unsafe(is_kept), f"{new} is replaced before its version is on disk"
        assert not (new.endswith("ledger.jsonl") and ".chronicler/erasing.json" in self.names)
        self.names.add(new)
        self.moved |= {new} if old.startswith("md/") else set()

    def unlink(self, path):
        self.contents.discard(path)
        if is_raw(path):
            assert not self.unsafe(lambda p: is_raw(p) or "erasing" in p) - self.removed()
            self.names.add(path)
        elif path.endswith("erasing.json"):
            assert not self.unsafe(lambda p: "/tmp" not in p), "an erasure is not on disk yet"
            self.names.add(path)
        elif path.endswith("scrubbing"):
            self.names.discard(path)

    def removed(self):
        return {name for name in self.names if not os.path.exists(self.root + name)} - {
            ".chronicler/erasing.json"
        }

    def unsafe(self, matters):
        return set(filter(matters, self.contents | self.names))


def is_raw(path):
    return not path.startswith((".", "md"))


def is_kept(path):
    return path.startswith("versions")


def traced(world, *command, unflushed=(), failing=""):
    """`unflushed` are files that were written just before; `failing` are calls that are refused."""
    require(shutil.which("strace"), "needs strace")
    trace, disk = world.root / "trace", Disk(world.archive)
    disk.contents.update(unflushed)
    strace = ["strace", "-fy", "-s0", "-e", f"trace={CALLS}", "-o", trace]
    world.run(*command, prefix=strace + ["-e", f"inject={failing}:error=EPERM"] * bool(failing))
    for line in trace.read_text().splitlines():
        disk.follow(line)
    assert not disk.unsafe(lambda path: not path.startswith(("md", ".chronicler/tmp")))
    return disk.seen


def test_the_first_copy(world):
    world.write(session("a"))
    assert {"mkdir", "rename"} <= traced(world, "sync")


def test_an_append(world):
    world.write(session("a"))
    world.sync()
    world.append(log(*talk("b")))
    traced(world, "sync")
    assert b"Asking b" in world.raw()


@pytest.mark.parametrize(
    ("saves", "steps"),
    [
        (["a", "ab"], {"rename"}),
        (["ab", "ac"], {"link", "mkdir"}),
        (["ab", "a", "abc", "a"], set()),
    ],
    ids=["replace", "version", "drop a version"],
)
def test_a_rewrite(world, saves, steps):
    for words in saves:
        world.sync()
        world.write(document(*talk(*words)), JSON)
    assert steps <= traced(world, "sync")
    assert len(world.versions()) == (saves != ["a", "ab"])


def test_a_version_where_there_are_no_links(world):
    for words in ("ab", "ac"):
        world.sync()
        world.write(document(*talk(*words)), JSON)
    assert "link" not in traced(world, "sync", failing="/^link") and world.versions()


def test_a_repair(world):
    world.write(session("a"))
    world.sync()
    rot(world.archive / f"{NAME}.jsonl", "Asking")
    assert "rename" in traced(world, "verify", "--repair")


def test_an_append_whose_writer_was_killed(world):
    world.write(session("a"))
    world.sync()
    world.append(log(*talk("b")))
    assert dying_at(1, world.sync) and b"Asking b" in world.raw()
    traced(world, "sync", unflushed=[f"{NAME}.jsonl"])


@pytest.mark.parametrize("size", [3, 20])
def test_a_batch(world, size):
    world.sync()
    for number in range(size):
        world.write(session("a", session=str(number)), f"session-{number}.jsonl")
    assert ("syncfs" in traced(world, "sync")) == (size == 20)


def test_a_transcript_that_is_set_aside(world):
    world.write(session("a"))
    world.sync()
    (world.archive / f"md/{NAME}.md").write_text("Mine.")
    traced(world, "sync", unflushed=[f"md/{NAME}.md"])
    assert world.asides()


def test_what_was_set_aside_goes_with_a_save_whose_tag_is_saved_over(world):
    world.write(checkpoint("a"), "checkpoint-wip.json")
    world.sync()
    (world.archive / "md/checkpoint-wip.md").write_text("Mine.")
    world.sync()
    world.write(checkpoint("b"), "checkpoint-wip.json")
    traced(world, "sync")
    assert list(world.asides()) != ["checkpoint-wip.md"]


def test_an_erasure(world):
    world.write(session("a"))
    world.sync()
    assert "unlink" in traced(world, "forget", NAME, "--yes")
