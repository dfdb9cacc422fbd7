"""Test the filter `--under`, which keeps the projects in a folder or below it."""

import hashlib
import json

import pytest

from chronicler import ChroniclerError
from tests.support.sessions import session


def write_in(world, project, word, *, by_hash=False):
    """Write a session of the project at this path, whose ID and only word are `word`."""
    folder = hashlib.sha256(str(project).encode()).hexdigest() if by_hash else word
    world.write(session(word, session=word, project=project), f"session-{word}.jsonl", folder)
    if not by_hash:
        (world.gemini / "tmp" / folder / ".project_root").write_text(str(project))


def under(world, folder):
    return sorted(each.session for each in world.chronicle.list(under=folder))


def test_every_command_takes_the_folder_and_those_below_it(world):
    for word, project in ("top", "shop"), ("api", "shop/api"), ("rival", "shopping"):
        write_in(world, world.home / project, word)
    world.sync()
    (shop := world.home / "shop").mkdir()
    for given in (shop, f"{shop}/", "~/shop", ".", "../shop"):
        found = world.json("list", "--under", given, cwd=shop)
        assert sorted(each["session"] for each in found) == ["api", "top"]
    assert len(world.json("search", "asking", "--under", shop)) == 2
    assert len(world.json("search", "--any", "asking", "--under", shop)) == 2
    assert world.json("stats", "--under", shop)[0]["conversations"] == 2
    changes = world.run("changes", "--state", "state", "--under", shop).stdout.splitlines()
    assert sorted(json.loads(line)["session"] for line in changes) == ["api", "top"]
    assert len(world.json("list", "--project", shop)) == 1


def test_wildcard_characters_stand_for_themselves(world):
    names = ["a%", "a_", "a*", "a?", "[a]", "ab", "AB", "a"]
    for number, name in enumerate(names):
        write_in(world, f"/gone/{name}/x", f"w{number}")
    world.sync()
    assert [under(world, f"/gone/{name}") for name in names] == [[f"w{n}"] for n in range(8)]


def test_a_link_and_its_target_are_the_same_folder(world):
    (real := world.root / "real").mkdir()
    (link := world.root / "link").symlink_to(real)
    write_in(world, real / "a", "direct"), write_in(world, link / "b", "linked")
    world.sync()
    assert under(world, real) == under(world, link) == ["direct", "linked"]


def test_a_project_that_is_known_only_by_its_hash_needs_its_exact_path(world):
    write_in(world, "/gone/shop", "hashed", by_hash=True)
    world.sync()
    assert under(world, "/gone/shop/") == ["hashed"]
    assert under(world, "/") == under(world, ".") == []


def test_an_empty_folder_name_is_refused(world):
    with pytest.raises(ChroniclerError, match="--under is empty"):
        under(world, "")
