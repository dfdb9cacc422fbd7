"""These tests check what `chronicler restore` writes and prints, without running a client."""

import json
import os
import shlex
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from chronicler.clients.gemini import resume
from chronicler.clients.gemini.projects import project_hash
from tests.support import antigravity
from tests.support.sessions import (
    CONTEXT,
    NAME,
    SESSION,
    call,
    checkpoint,
    document,
    gemini,
    header,
    log,
    read,
    said,
    session,
    talk,
    user,
)
from tests.support.world import rot, until


def archive_and_delete(world, data, name=f"{NAME}.jsonl", **options):
    source = world.write(data, name, **options)
    world.sync()
    source.unlink()
    return source


def assert_resumable(path, first="Asking a"):
    replay = read(path.read_bytes(), name=path.name).replay
    assert resume.is_resumable(replay) and resume.is_recent(replay.conversation)
    assert said(path.read_bytes(), name=path.name)[0] == first


@pytest.mark.parametrize(
    ("name", "data"),
    [(f"{NAME}.jsonl", session("a") + b'{"torn'), (f"{NAME}.json", document(*talk("a")))],
    ids=["log", "json"],
)
def test_a_restored_session_is_made_recent_and_stays_one_conversation_in_the_archive(
    world, name, data
):
    source = archive_and_delete(world, data, name)
    result = world.run("restore", "0c85")
    assert f"cd /projects/shop && gemini --resume {SESSION}\n" in result.stdout
    assert "damaged" not in result.stderr
    assert_resumable(source)
    assert world.copies() == {name: data}
    assert "already has it" in world.run("restore", "0c85").stdout
    world.sync()
    assert not world.versions() and [each["deleted"] for each in world.json("list")] == [False]


@pytest.mark.parametrize("project", ["shop", "backup"])
@pytest.mark.parametrize(
    ("name", "whole", "backup", "is_named"),
    [
        (f"{NAME}.jsonl", session("a", "b"), session("a"), True),
        (f"{NAME}.json", document(*talk("a", "b")), document(*talk("a")), True),
        (f"{NAME}.jsonl", session("a", "b"), session("a", "c"), False),
    ],
    ids=["log", "json", "gone on"],
)
def test_restoring_an_old_backup_names_the_version_that_has_later_turns(
    world, project, name, whole, backup, is_named
):
    archive_and_delete(world, whole, name)
    archive_and_delete(world, backup, name, project=project)
    assert world.copies() == {name: backup}
    notes = world.run("restore", "0c85", "--project", world.home).stderr
    (target,) = world.gemini.glob(f"tmp/*/chats/{name}")
    assert said(target.read_bytes(), name=name) == said(backup, name=name)
    (version,) = (world.archive / "versions").glob("*.json*")
    assert version.read_bytes() == whole
    assert (f"gemini --session-file`. The version is {version}" in notes) == is_named


@pytest.mark.parametrize(
    ("name", "data"),
    [(f"{NAME}.jsonl", session("a", "b")), (f"{NAME}.json", document(*talk("a", "b")))],
    ids=["log", "json"],
)
def test_a_damaged_copy_is_restored_with_a_warning_and_its_last_good_text_stays(world, name, data):
    source = archive_and_delete(world, data, name)
    rot(world.archive / name, "Asking b")
    assert "is damaged" in world.run("restore", "0c85").stderr
    assert_resumable(source)
    world.sync()
    assert "Asking b" in "".join([world.text(), *world.asides().values()])


def test_a_running_daemon_keeps_the_last_good_text_when_a_damaged_copy_is_restored(world):
    source = world.write(session("a"))
    daemon = world.watch()
    world.append(log(*talk("b")))
    world.wait_for_text("Re b")
    source.unlink()
    rot(copy := world.archive / source.name, "Asking b")
    world.run("restore", "0c85")
    until(lambda: copy.read_bytes() == source.read_bytes())
    daemon.stop()
    world.append(log(*talk("c")))
    world.sync()
    assert "Asking b" in "".join([world.text(), *world.asides().values()])


def test_a_subagents_damage_and_its_longer_version_are_named(world):
    name, child = f"{SESSION}/helper.jsonl", "aaaaaaaa" + SESSION[8:]
    world.write(session("a"))
    archive_and_delete(world, session("x", "y", session=child), name)
    archive_and_delete(world, session("x", session=child), name, project="backup")
    (copy,), (version,) = (world.archive.glob(f"{at}*helper*.jsonl") for at in ("", "versions/"))
    assert (
        f"longer than the restored one. The version is {version}"
        in world.run("restore", "0c85").stderr
    )
    world.path(name).write_bytes(version.read_bytes())
    assert "is longer" not in world.run("restore", "0c85").stderr
    world.path(name).unlink()
    rot(copy, "Asking x")
    assert f"{copy} is damaged" in world.run("restore", "0c85").stderr


@pytest.mark.parametrize("flags", [[], ["--project", "."]])
def test_a_damaged_copy_is_not_restored_while_a_source_can_mend_it(world, flags):
    source = world.write(session("a", "b"))
    world.sync()
    rot(world.archive / source.name, "Asking b")
    error = world.run("restore", "0c85", *flags, status=1).stderr
    assert (
        "is damaged" in error and "verify --repair" in error and "Move that file away" not in error
    )
    assert list(world.gemini.rglob("*.jsonl")) == [source]
    world.run("verify", "--repair")
    assert "damaged" not in world.run("restore", "0c85", *flags).stderr


def test_damage_does_not_hide_the_remedy_for_another_error(world):
    source = archive_and_delete(world, checkpoint("a"), "checkpoint-wip.json")
    rot(world.archive / source.name, "Asking a")
    source.write_bytes(checkpoint("z"))
    assert "another --tag" in world.run("restore", "checkpoint-wip", status=1).stderr


def test_damage_is_named_when_the_copy_no_longer_parses(world):
    source = archive_and_delete(world, document(*talk("a", "b")), f"{NAME}.json")
    rot(world.archive / source.name, '"messages"')
    assert f"{source.name} is damaged" in world.run("restore", "0c85", status=1).stderr


def test_a_session_that_is_still_there_but_about_to_expire_is_made_recent(world):
    source = world.write(session("a"))
    world.sync()
    world.run("restore", "0c85")
    assert_resumable(source)


def test_a_session_past_the_size_limit_is_restored_too(world):
    world.configure(max_document_mb=0.0001)
    source = archive_and_delete(world, document(*talk("a")), f"{NAME}.json")
    assert SESSION in world.run("restore", "0c85ff30").stdout
    assert_resumable(source)


def test_a_different_live_file_is_never_overwritten(world):
    source = archive_and_delete(world, session("a"))
    source.write_bytes(session("other"))
    assert "differs" in world.run("restore", "0c85", status=1).stderr
    source.write_bytes(session("a", "further"))
    assert "already has it" in world.run("restore", "0c85").stdout
    assert source.read_bytes() == session("a", "further")


@pytest.mark.parametrize(
    "sibling",
    [document(*talk("a")), document(), b'{"torn'],
    ids=["stale", "empty", "torn"],
)
def test_a_file_that_the_client_would_delete_along_with_the_session_is_moved_aside(world, sibling):
    source = archive_and_delete(world, session("a", "b"))
    sibling_path = world.write(sibling, f"{NAME}.json")
    assert sibling_path.name in world.run("restore", "0c85").stderr
    assert_resumable(source)
    (moved,) = set(source.parent.iterdir()) - {source}
    assert not resume.files_with_same_short_id(source) and moved.read_bytes() == sibling
    world.sync()
    assert len(world.transcripts()) == 1


@pytest.mark.parametrize("name", [f"{NAME}-recovered.jsonl", "session-1.jsonl"])
def test_the_restored_name_ends_in_the_short_id_so_that_the_client_can_delete_it(world, name):
    source = archive_and_delete(world, session("a"), name)
    world.run("restore", "0c85")
    assert [path.name[-15:] for path in source.parent.iterdir()] == ["-0c85ff30.jsonl"]


def test_a_seatbelt_session_goes_to_both_homes(world):
    own, world.gemini = world.gemini, world.home / ".cache/.gemini"
    source = archive_and_delete(world, session("a"))
    assert "GEMINI_CLI_HOME" not in world.run("restore", "0c85").stdout
    assert_resumable(source)
    assert_resumable(own / "tmp/shop/chats" / source.name)

    (world.gemini / "settings.json").write_text("{}")
    world.append(log(*talk("b")))
    world.sync()
    source.unlink()
    assert "GEMINI_CLI_HOME" not in world.run("restore", "0c85").stdout
    for home in (own, world.gemini):
        assert b"Re b." in (home / "tmp/shop/chats" / source.name).read_bytes()


@pytest.mark.parametrize(
    "last",
    [
        log(*talk("b")),
        session("a", "b") + log(header(), {"$set": {"messages": [user("c", CONTEXT)]}}),
    ],
    ids=["no header", "wiped"],
)
def test_a_log_that_the_client_would_delete_is_rebuilt(world, last):
    archive_and_delete(world, session("a"))
    source = archive_and_delete(world, last)
    assert SESSION in world.run("restore", NAME).stdout
    assert_resumable(source)
    world.sync()
    assert [world.text().count(f"Re {word}.") for word in "ab"] == [1, 1]


def test_a_project_that_has_moved_to_a_new_machine_gets_a_folder_of_its_own(world):
    world.write(log(header("sub"), *talk("helper")), f"{SESSION}/sub.jsonl")
    archive_and_delete(world, session("CHIEF ARCHIVIST"))
    shutil.rmtree(world.gemini)
    (project := world.home / "it's $HOME; x").mkdir()
    command = world.run("restore", "0c85", "--project", project).stdout.splitlines()[-1]
    assert shlex.split(command) == ["cd", str(project), "&&", "gemini", "--resume", SESSION]
    (folder,) = (world.gemini / "tmp").iterdir()
    assert (folder / ".project_root").read_text() == str(project)
    assert_resumable(folder / f"chats/{NAME}.jsonl", "Asking CHIEF ARCHIVIST")
    assert (folder / f"chats/{SESSION}/sub.jsonl").exists()
    assert SESSION in world.run("restore", "sub", status=1).stderr


def test_a_session_from_a_synced_folder_is_restored_to_this_machines_client(world):
    own, world.gemini = world.gemini, world.home / "synced/laptop/.gemini"
    source = archive_and_delete(world, session("a"))
    (own / "projects.json").write_text(json.dumps({"projects": {"/projects/shop": "shop-1"}}))
    world.run("restore", "0c85")
    assert_resumable(own / "tmp/shop-1/chats" / source.name)
    assert not source.exists()


def test_a_session_whose_project_is_unknown_goes_back_to_its_hash_folder(world):
    source = archive_and_delete(world, session("a"), project=project_hash("/projects/shop"))
    shutil.rmtree(world.gemini)
    assert "run in its project" in world.run("restore", "0c85").stdout
    assert_resumable(source)


def test_a_checkpoint_comes_back_under_its_own_tag_or_a_free_one(world):
    name = "checkpoint-fix%2Fcart%20bug.json"
    archive_and_delete(world, checkpoint("a"), name, project="garden")
    source = archive_and_delete(world, checkpoint("b"), name)
    assert "/chat resume fix/cart bug\n" in world.run("restore", f"shop_{name}").stdout
    assert source.read_bytes() == checkpoint("b")
    source.write_bytes(checkpoint("c"))
    assert "--tag" in world.run("restore", f"shop_{name}", status=1).stderr
    world.run("restore", f"shop_{name}", "--tag", "../old")
    assert source.with_name("checkpoint-..%2Fold.json").read_bytes() == checkpoint("b")


def hours_ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat(timespec="milliseconds")


def file_that_the_client_resumes(chats):
    """Apply Gemini CLI's rule: of the files with one session ID, the last updated one wins."""

    def last_updated(path):
        updated = read(path.read_bytes(), name=path.name).conversation.updated
        return datetime.fromisoformat(updated)

    paths = [path for path in sorted(chats.iterdir()) if path.suffix in (".json", ".jsonl")]
    return max(paths, key=last_updated)


@pytest.mark.parametrize("other_name", ["session-2026-03-02T09-00-0c85ff30", "session-renamed"])
@pytest.mark.parametrize("other_age", [1, -1], ids=["recent", "from a fast clock"])
@pytest.mark.parametrize("extension", [".json", ".jsonl"])
def test_the_restored_one_of_two_conversations_with_one_session_id_is_resumed(
    world, extension, other_age, other_name
):
    def contents(word, age):
        if extension == ".json":
            return document(*talk(word), time=hours_ago(age))
        return session(word, time=hours_ago(age))

    first = world.write(contents("a", 2), NAME + extension)
    other = world.write(contents("b", other_age), other_name + extension)
    world.run("sync")
    for wanted, hidden in (first, other), (other, first), (first, other):
        result = world.run("restore", wanted.name)
        assert f"gemini --resume {SESSION}\n" in result.stdout
        assert file_that_the_client_resumes(first.parent) == wanted
        assert "same session ID" in result.stderr and str(hidden) in result.stderr
    world.run("sync")
    assert len(world.transcripts()) == 2 and not world.versions()


def test_a_log_that_continues_the_restored_json_file_is_still_the_one_resumed(world):
    old = world.write(document(*talk("a"), time=hours_ago(2)), f"{NAME}.json")
    world.run("sync")
    continued = world.write(session("a", "b", time=hours_ago(1)))
    assert "same session ID" not in world.run("restore", "0c85").stderr
    assert file_that_the_client_resumes(old.parent) == continued


def rewind(word):
    return {"$rewindTo": f"u-{word}"}


def remembered(path):
    """Return the prompts that Gemini CLI would send to the model when it resumes this file."""
    return [text for text in said(path.read_bytes()) if text.startswith("Asking")]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([header(), *talk("a", "b"), rewind("a")], "ab"),
        ([header(), *talk("a", "b"), rewind("b"), *talk("c"), rewind("a")], "ac"),
        ([header(), *talk("a"), rewind("a"), *talk("b"), rewind("b")], "b"),
        ([header(), *talk("a"), rewind("a"), talk("b")[0], rewind("b")], "a"),
        ([header(), talk("a")[0], rewind("a")], "a"),
        ([*talk("a", "b"), rewind("a")], "ab"),
    ],
    ids=["once", "in two steps", "twice", "then an API error", "only an API error", "no header"],
)
def test_a_log_that_was_rewound_to_its_start_comes_back_as_it_was_before(world, records, expected):
    source = archive_and_delete(world, log(*records))
    assert "rewind has been undone" in world.run("restore", NAME).stderr
    assert remembered(source) == [f"Asking {word}" for word in expected]


@pytest.mark.parametrize("is_deleted", [True, False])
def test_undoing_a_rewind_keeps_the_tool_calls_and_repeats_no_turn(world, is_deleted):
    tool_use = gemini("g-tool", toolCalls=[call("c", "The cart is empty.")])
    source = world.write(log(header(), *talk("a"), tool_use, rewind("a")))
    world.run("sync")
    if is_deleted:
        source.unlink()
    world.run("restore", "0c85")
    turns = read(source.read_bytes()).conversation.turns
    assert [each.name for turn in turns if not turn.rewound for each in turn.calls] == ["read_file"]
    for _ in range(2):
        again = world.run("restore", "0c85")
        assert "already has it" in again.stdout and "undone" not in again.stderr
        assert "is longer" not in again.stderr
        world.run("sync")
    assert not world.versions()
    assert [world.text().count(text) for text in ("Re a.", "The cart is empty.")] == [1, 1]


def test_a_session_without_a_prompt_or_a_reply_is_not_restored(world):
    error = {"id": "e", "type": "error", "content": "The quota is used up."}
    source = archive_and_delete(world, log(header(), error))
    assert "nothing to resume" in world.run("restore", NAME, status=1).stderr
    assert not source.exists()


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite_a_word(path):
    rot(path, "created_at")


def archive_antigravity_conversation(world):
    """Archive a conversation from a synced folder, and return it with its raw copy's path."""
    chat = antigravity.Conversation(world.home / "synced/.gemini")
    chat.append(*antigravity.talk("a", "b")).save(steps=range(10))
    world.run("sync")
    return chat, world.archive / f"{antigravity.NAME}.jsonl"


@pytest.mark.parametrize("damage", [cut_short, overwrite_a_word])
def test_a_damaged_antigravity_copy_is_not_restored_while_a_source_can_mend_it(world, damage):
    chat, copy = archive_antigravity_conversation(world)
    damage(copy)
    error = world.run("restore", antigravity.ID, status=1).stderr
    assert f"{copy} is damaged" in error and "verify --repair" in error
    restored = antigravity.Conversation(world.gemini)
    assert not restored.folder.exists()
    world.run("verify", "--repair")
    assert not world.run("restore", antigravity.ID).stderr
    assert restored.full.read_bytes() == chat.full.read_bytes()


@pytest.mark.parametrize("damage", [cut_short, overwrite_a_word])
def test_a_damaged_antigravity_copy_without_a_source_is_restored_with_a_warning(world, damage):
    chat, copy = archive_antigravity_conversation(world)
    shutil.rmtree(chat.folder)
    damage(copy)
    assert f"{copy} is damaged" in world.run("restore", antigravity.ID).stderr
    world.run("sync", status=None)
    assert "Asking b" in "".join([world.text(), *world.asides().values()])


def test_an_older_raw_copy_is_not_silently_restored_in_place_of_a_missing_one(world):
    old = world.write(document(*talk("a")), f"{NAME}.json")
    source = world.write(session("a", "b"))
    world.run("sync")
    (copy := world.archive / source.name).unlink()
    assert "verify --repair" in world.run("restore", "0c85", status=1).stderr
    old.unlink(), source.unlink()
    assert f"{copy} is missing" in world.run("restore", "0c85").stderr


def test_damage_is_named_when_a_cut_has_left_nothing_to_resume(world):
    source = archive_and_delete(world, session("a"))
    os.truncate(copy := world.archive / source.name, 20)
    assert f"{copy} is damaged" in world.run("restore", "0c85", status=1).stderr
