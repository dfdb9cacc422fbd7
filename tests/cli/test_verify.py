"""Test that `verify` finds damaged files, and that `verify --repair` repairs them."""

import os

import pytest

from tests.support.sessions import NAME, document, log, session, talk

COPY, MARKDOWN, INDEX = f"{NAME}.jsonl", f"md/{NAME}.md", ".chronicler/index.db"


def corrupt(path):
    """Change a file's bytes, but keep its size and its modification time."""
    status, data = path.stat(), path.read_bytes()
    path.write_bytes(
        data.replace(b"Asking", b"Baking") if path.suffix != ".db" else b"x" * len(data)
    )
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (COPY, corrupt),
        (COPY, os.unlink),
        (MARKDOWN, corrupt),
        (MARKDOWN, os.unlink),
        (INDEX, corrupt),
    ],
)
def test_verify_names_a_fault_and_repair_mends_it(world, name, damage):
    world.write(session("a"))
    world.sync()
    assert "all is well" in world.run("verify").stdout
    before = world.copies(), world.transcripts()
    damage(world.archive / name)
    assert name in world.run("verify", status=1).stdout
    assert f"repaired {name}" in world.run("verify", "--repair").stdout
    assert (world.copies(), world.transcripts()) == before and not world.versions()


def test_repair_copies_again_from_a_source_that_has_changed_since(world):
    world.write(session("a"))
    world.write(document(*talk("b"), session="2"), "session-2.json")
    world.sync()
    corrupt(world.archive / COPY)
    (world.archive / "session-2.json").write_bytes(b"garbage")
    world.append(log(*talk("c")))
    world.write(document(*talk("b", "d"), session="2"), "session-2.json")
    world.run("verify", "--repair")
    assert "Asking d" in world.text() and "Baking" not in world.text()


def test_with_no_source_left_repair_says_so_and_keeps_the_transcript(world):
    world.write(session("a"))
    world.sync()
    world.path().unlink()
    corrupt(world.archive / COPY)
    world.sync()
    assert "backup" in world.run("verify", "--repair", status=1).stdout
    assert "Asking a" in world.text()


@pytest.mark.parametrize(("flags", "is_logged"), [((), True), (("--log-level", "error"), False)])
def test_repair_logs_warnings_unless_another_level_is_given(world, flags, is_logged):
    world.write(session("a"))
    world.sync()
    corrupt(world.archive / MARKDOWN)
    logged = world.run("verify", "--repair", *flags).stderr
    assert ("transcript.set_aside" in logged) == is_logged
