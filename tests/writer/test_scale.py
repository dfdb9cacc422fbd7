"""Four times the input may take four times the work. Work is counted in calls, and not timed."""

import builtins
import cProfile
import os
import pstats

import pytest

from tests.support.sessions import NAME, SESSION, checkpoint, document, header, log, session, talk
from tests.support.world import World

TURNS = [f"turn{number}" for number in range(8)]


def one_tag_in_many_projects(world, number):
    world.write(checkpoint(*TURNS, f"w{number}"), "checkpoint-wip.json", f"p{number}")


def one_name_without_a_header(world, number):
    world.write(log(*talk(f"w{number}")), project=f"p{number}")


def one_name_that_does_not_parse(world, number):
    world.write(b'{"torn %d' % number, "checkpoint-wip.json", f"p{number}")


def logs_without_a_header(world, number):
    world.write(log(*talk(f"w{number}")), f"session-{number}-nightly.jsonl")


def one_session_id(world, number):
    world.write(session(f"w{number}"), f"session-{number}-0c85ff30.jsonl")


def one_session_in_many_folders(world, number):
    world.write(document(*talk("first", f"w{number}")), f"{NAME}.json", f"p{number}")


def subagents(world, number):
    if not number:
        world.write(session("parent"))
    said = talk("the same task", f"w{number}")
    world.write(log(header(f"sub{number}"), *said), f"{SESSION}/sub{number}.jsonl")


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


def growth(tmp_path, cost):
    worlds = {count: World(tmp_path / str(count)) for count in (40, 160)}
    for world in worlds.values():
        world.configure(retry_attempts=1)
    few, many = (cost(world, count) for count, world in worlds.items())
    return many / few


@pytest.mark.parametrize(
    "write",
    [
        one_tag_in_many_projects,
        one_name_without_a_header,
        one_name_that_does_not_parse,
        logs_without_a_header,
        one_session_id,
        subagents,
    ],
)
def test_a_first_import(tmp_path, write):
    def cost(world, count):
        for number in range(count):
            write(world, number)
        return calls(world.sync)

    assert growth(tmp_path, cost) < 4.6


@pytest.mark.parametrize("shared", [[], TURNS], ids=["unrelated", "branches"])
def test_one_more_save_of_a_tag_opens_no_earlier_one(world, shared):
    for number in range(10):
        source = world.write(checkpoint(*shared, f"w{number}"), "checkpoint-wip.json")
        world.sync()
    world.write(checkpoint(*shared, "last"), source.name)
    opened = []
    with pytest.MonkeyPatch.context() as patch:
        for module in (os, builtins):
            patch.setattr(module, "open", recording(module.open, opened))
        world.sync()
    assert len({path for path in opened if "/versions/" in path}) == 1
    assert len(world.transcripts()) == 11


def test_the_branches_of_one_session_are_not_compared_each_with_each(world):
    for number in range(40):
        one_session_in_many_folders(world, number)
    opened = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builtins, "open", recording(open, opened))
        world.sync()
    assert len(world.versions()) == 39
    assert len([path for path in opened if path.endswith(".json")]) < 40 * 6


def recording(function, calls):
    return lambda path, *args, **kwargs: calls.append(str(path)) or function(path, *args, **kwargs)


def test_forgetting_a_session_with_many_subagents(tmp_path):
    def cost(world, count):
        for number in range(count):
            subagents(world, number)
        world.sync()

        def work():
            assert world.forget(NAME).raw_files == count + 1

        return calls(work)

    assert growth(tmp_path, cost) < 4.6
