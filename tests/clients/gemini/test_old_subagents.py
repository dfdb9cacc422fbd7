"""Test the subagents of old clients, whose logs lie among the sessions with their parent's ID."""

import json

import pytest

from tests.support.sessions import FILLER, NAME, gemini, header, user
from tests.support.world import on_a_terminal

CHILD = "session-2026-03-01T09-05-0c85ff30"
TASK = (
    "Your task is to do a deep investigation of the codebase to find all relevant files, code "
    "locations, architectural mental map and insights to solve  for the following user objective:"
    "\n<objective>\nCarts\n</objective>"
)


def write(world, name, text, **fields):
    messages = [user(f"u-{name}", text), gemini(f"g-{name}", FILLER)]
    return world.write(
        json.dumps(header(**fields) | {"messages": messages}).encode(), f"{name}.json"
    )


@pytest.mark.parametrize(("text", "fields"), [("Look around", {"kind": "subagent"}), (TASK, {})])
def test_an_old_subagent_is_listed_below_its_session_and_is_otherwise_its_own(world, text, fields):
    write(world, NAME, "Why does it round down?")
    source = write(world, CHILD, text, **fields)
    world.sync()
    parent, child = world.chronicle.list()
    assert (parent.name, parent.kind, child.kind, child.depth) == (NAME, "session", "subagent", 1)
    assert world.chronicle.read("latest") == world.chronicle.read(NAME)
    world.forget(NAME)
    assert [each.name for each in world.chronicle.list()] == [CHILD]
    assert "subagent" in on_a_terminal(world, "list")
    assert world.run("list").stdout.split("\t")[4] == "subagent"
    assert 'kind: "subagent"' in world.text()
    source.unlink()
    world.run("restore", child.id, "--project", world.home)


def test_a_session_that_says_that_it_is_one_stays_one(world):
    write(world, NAME, TASK, kind="main")
    world.sync()
    assert world.chronicle.list()[0].kind == "session"
