"""An archive that cannot be written, such as a backup, is read without its index if need be."""

import json
import subprocess
import sys

import pytest

from chronicler.archive import folder
from tests.support.releases import release
from tests.support.sessions import NAME, session
from tests.support.world import UNPRIVILEGED


def make_read_only(world):
    subprocess.run(["chmod", "-R", "a-w", world.archive], check=True)
    world.prefix = UNPRIVILEGED


@pytest.fixture(autouse=True)
def source(world):
    world.write(session("a"))
    yield
    subprocess.run(["chmod", "-R", "u+w", world.archive], check=True)


def test_an_archive_of_the_last_release_is_listed_searched_and_shown(world):
    old = release("0.3.0", world.root / "release")
    subprocess.run([*old, "sync"], env=world.env, capture_output=True, check=True)
    (before,) = json.loads(subprocess.check_output([*old, "list", "--json"], env=world.env))
    make_read_only(world)
    assert [each["id"] for each in world.json("list")] == [before["id"]]
    assert [each["id"] for each in world.json("search", "Asking")] == [before["id"]]
    assert "Asking a" in world.run("show", before["id"]).stdout
    assert "cannot write" in world.run("forget", NAME, "--yes", status=1).stderr


def test_a_search_that_is_too_large_for_memory_asks_for_a_writable_copy(world):
    world.sync()
    world.lose_index()
    make_read_only(world)
    script = """
from chronicler import cli
from chronicler.api import stand_in
stand_in._MOST_BYTES_FOR_TEXTS = 0
cli.main()
"""
    command = [*UNPRIVILEGED, sys.executable, "-c", script, "search", "Asking"]
    result = subprocess.run(command, env=world.env, capture_output=True, text=True)
    assert result.returncode == 1
    assert "is read-only" in result.stderr


@pytest.mark.parametrize("trouble", ["format 1", "no ledger", "unfinished forget"])
def test_an_archive_whose_ledger_would_give_a_wrong_answer_is_refused(world, trouble):
    world.sync()
    world.lose_index()
    private = world.archive / folder.PRIVATE
    if trouble == "format 1":
        (private / "format").write_text("1\n")
    elif trouble == "no ledger":
        world.ledger.unlink()
    else:
        intent = {"names": [NAME], "paths": [f"{NAME}.jsonl"], "sources": [], "hashes": []}
        (private / folder.ERASING).write_text(json.dumps(intent))
    make_read_only(world)
    assert "cannot write" in world.run("list", status=1).stderr
