import json
import os
import shutil

import pytest

from tests.support.antigravity import (
    CHILD,
    ID,
    NAME,
    SNAPSHOT,
    START,
    Conversation,
    command,
    listed,
    prompt,
    put,
    reply,
    result,
    talk,
    tree,
)
from tests.support.sessions import FILLER, log, session


def test_only_the_full_log_the_artifacts_and_the_database_are_taken(world, chat):
    chat.append(*talk("a")).save(steps=["one"])
    put(chat.brain / "task.md", "- [ ] round")
    for other in (
        *("antigravity-oauth-token", "mcp_config.json", "notes.md", "session-1.json"),
        *(
            f"conversations/{ID}.pb",
            f"brain/{ID}/task.md.metadata.json",
            f"brain/{ID}/scratch/a.md",
        ),
        f"brain/{ID}/.system_generated/worktrees/shop/README.md",
    ):
        put(chat.folder / other, "hush")
    world.sync()
    assert world.copies() == {f"{NAME}.jsonl": chat.full.read_bytes()} and not world.holders("hush")
    sides = {str(path.relative_to(world.archive)) for path in tree(world.archive / "files")}
    assert sides == {SNAPSHOT, f"files/{NAME}/brain/{ID}/task.md"}
    assert "Result    3 files were unchanged." in world.run("sync").stdout
    assert [listed(world)[ID][key] for key in ("id", "client")] == [ID[:8], "antigravity"]
    world.assert_rebuilds_the_same()


@pytest.mark.parametrize("full", ["missing", "empty", "begun later"])
def test_the_short_log_stands_in_and_the_two_make_one_transcript(world, chat, full):
    chat.append(*talk("a")).full.write_bytes(b"")
    if full == "missing":
        chat.full.unlink()
    if full != "begun later":
        world.sync()
        assert list(world.copies()) == [f"{NAME}.short.jsonl"]
    chat.append(*talk("b", first=2))
    world.sync()
    (shown,) = world.transcripts().items()
    assert shown[0] == f"{NAME}.md" and [shown[1].count(f"Re {word}.") for word in "ab"] == [1, 1]
    world.assert_rebuilds_the_same()


def test_the_short_log_is_taken_when_the_full_one_has_stopped(world, chat):
    full = chat.append(*talk("a")).full.read_bytes()
    chat.append(*talk("b", first=2)).full.write_bytes(full), os.utime(chat.full, (START, START))
    world.sync()
    assert [world.text().count(f"Re {word}.") for word in "ab"] == [1, 1]


def test_a_log_that_is_rewritten_or_begun_again_leaves_a_version(world, chat):
    steps = talk("a", "b")
    spaced = json.dumps(steps[0], separators=(" ,", " : ")).encode() + b"\n"
    chat.append(*steps[:2])
    for data, versions in (b"", 0), (spaced + log(*steps[1:]), 0), (log(*talk("c", first=4)), 1):
        if data:
            chat.full.write_bytes(data), chat.short.write_bytes(b"")
        world.sync()
        assert len(world.versions()) == versions
    assert [world.text().count(f"Re {word}.") for word in "abc"] == [1, 1, 1]
    assert "rewound" not in world.text()


def test_one_conversation_in_two_programs_and_behind_a_link_is_one(world, chat):
    chat.append(*talk("a"))
    Conversation(world.root, program="moved").append(*talk("a", "b")).save()
    (world.gemini / "antigravity-ide").symlink_to(world.root / "moved")
    world.sync()
    assert list(world.copies()) == [f"{NAME}.jsonl"] and world.text().count("Re b.") == 1
    assert (world.archive / SNAPSHOT).exists() and not world.versions()


@pytest.mark.parametrize("has_log", [True, False])
def test_forget_leaves_no_byte_and_nothing_comes_back(world, chat, has_log):
    chat.append(*talk("walrus") if has_log else ()).save(steps=["walrus"])
    put(chat.brain / "task.md", "walrus")
    put(chat.folder / f"annotations/{ID}.pbtxt", 'title: "walrus"')
    world.sync()
    assert str(chat.database) in world.run("forget", ID, "--yes").stdout
    assert not world.holders("walrus")
    put(chat.brain / "more.md", "walrus"), chat.save(steps=["walrus"])
    world.sync()
    chat.append(*talk("walrus", first=2))
    world.sync()
    assert not world.holders("walrus") and not world.copies()


def test_a_log_is_rendered_in_its_place_in_the_archive_and_anywhere(world, chat):
    chat.append(*talk("a"), reply(2, "", command("ls -l"))).save("/projects/shop")
    world.sync()
    assert world.run("render", world.archive / f"{NAME}.jsonl").stdout == world.text()
    assert 'project: "/projects/shop"' in world.run("render", chat.full).stdout
    for path in chat.short, shutil.copy(chat.short, world.root), shutil.copy(chat.full, world.root):
        assert "```sh\nls -l\n```" in world.run("render", path).stdout


def test_the_filters_apply(world, chat):
    token = "ghp_" + "a" * 36
    chat.append(*talk(token), reply(2, "", command("env")), result(3, f"{token}\n{'x' * 9000}"))
    Conversation(world.gemini, CHILD).append(prompt(0, f"You are the Chief Archivist. {FILLER}"))
    world.sync()
    assert token not in world.text() and "TRONCAMENTO" in world.text()
    assert listed(world)[CHILD]["skipped"] == "meta_session"


@pytest.mark.parametrize("client", ["gemini", "antigravity"])
def test_clients_chooses_whose_are_archived(world, chat, client):
    chat.append(*talk("a")), world.write(session("a"))
    world.configure(clients=[client])
    world.run("gather", world.home)
    assert [each["client"] for each in world.json("list")] == [client]


def test_a_programs_folder_can_be_the_root(world, chat):
    chat.append(*talk("a")).save()
    assert "would archive 2 files" in world.run("sync", "--root", chat.folder, "--dry-run").stdout
