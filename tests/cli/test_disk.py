"""Test the sizes that `status` and `list` report."""

import os
import subprocess

from tests.support.antigravity import put
from tests.support.sessions import NAME, SESSION, document, header, log, session, talk
from tests.support.world import on_a_terminal


def du(*paths):
    total = subprocess.check_output(["du", "-skc", *paths]).splitlines()[-1]
    return int(total.split()[0]) * 1024


def test_the_parts_of_the_archive_add_up_to_what_du_reports(world):
    assert set(world.json("status", status=1)["disk"].values()) == {0}
    put(world.gemini / f"tmp/shop/{SESSION}/plans/cart.md", "A plan.\n" * 2000)
    for words in ("ab", "ac"):
        world.write(document(*talk(*words)), f"{NAME}.json")
        world.sync()
    put(notes := world.archive / "mine/notes.txt", "A note.\n" * 2000)
    os.link(notes, world.archive / "notes.txt")
    (world.archive / "link").symlink_to(world.gemini)
    report = world.json("status", status=1)
    assert sum(report["disk"].values()) == du(world.archive)
    places = {"raw_copies": f"{NAME}.json", "versions": "versions", "side_files": "files"}
    places |= {"transcripts": "md", "index": ".chronicler/index.db"}
    for part, place in places.items():
        assert report["disk"][part] == du(world.archive / place) > 0
    assert report["bytes"] == sum(map(len, (world.copies() | world.versions()).values())) - 16000
    for shown in (world.run("status", status=1).stdout, on_a_terminal(world, "status")):
        assert all(part.replace("_", " ") in shown for part in places)


def test_bytes_counts_raw_files_side_files_and_the_transcript(world):
    world.write(session("a"))
    for lines in (10, 2000):
        put(world.gemini / f"tmp/shop/{SESSION}/plans/cart.md", "A plan.\n" * lines)
        world.sync()
        expected = len(session("a")) + len(world.text().encode()) + 8 * lines
        assert world.json("list")[0]["bytes"] == expected


def test_sorting_by_size_puts_the_largest_first_before_the_limit_applies(world):
    world.write(session("a"))
    world.write(log(header("large"), *talk(*"bcdefg")), f"{SESSION}/large.jsonl")
    world.write(session("h", "i", session="medium"), "session-medium.jsonl")
    world.sync()
    found = world.json("list", "--sort", "size", "--limit", 2)
    assert [each["session"] for each in found] == ["large", "medium"]
    assert world.run("list", "--sort", "size").stdout.splitlines()[0].count("\t") == 5
    assert " kB " in on_a_terminal(world, "list", "--sort", "size")
