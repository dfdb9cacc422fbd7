"""Test that `forget` names the text that stays outside the archive, and leaves it as it is."""

import json
import os
import shutil
from contextlib import closing

import pytest

from tests.support import antigravity
from tests.support.antigravity import put, tree
from tests.support.sessions import NAME, SESSION, document, session, talk

SECRET = 'zz"hunter\\é/zz'
BRAIN = f"antigravity-cli/brain/{antigravity.ID}"
WITH_TEXT = [
    "GEMINI.md",
    "tmp/background-processes/background-7.log",
    "tmp/shop/logs.json",
    "tmp/shop/logs.json.invalid_json.1.bak",
    "tmp/shop/shell_history",
    "tmp/shop/bug-report-history-1.json",
    "tmp/shop/checkpoints/2026-cart.py-replace.json",
    "tmp/shop/logs/session-1.jsonl",
    "tmp/shop/memory/notes/cart.md",
    "tmp/shop/tool-outputs/read_file_1.txt",
    "tmp/shop/call.output",
    "tmp/shop/1/tracker/a1b2c3.json",
    "antigravity-cli/history.jsonl",
    "antigravity-cli/annotations/1.pbtxt",
    f"{BRAIN}/task.md.metadata.json",
    f"{BRAIN}/.system_generated/tasks/task-1.log",
    f"{BRAIN}/.system_generated/logs/chunks/transcript/00000000.jsonl",
]
PRIVATE = [
    "oauth_creds.json",
    "settings.json",
    ".env",
    "config/mcp_config.json",
    "antigravity-cli/antigravity-oauth-token",
    f"{BRAIN}/.system_generated/worktrees/shop/.env",
]


def listed(output):
    return {line.strip() for line in output.splitlines() if line.startswith("  /")}


def test_each_file_of_the_clients_that_has_the_text_is_named_and_none_is_changed(world):
    world.configure(sandboxes=[world.root / "tmp"])
    expected = [world.gemini / path for path in WITH_TEXT]
    expected += [world.root / "tmp/gemini-client-error-1.json"]
    expected += [world.home / "deep/er/.gemini/tmp/blog/logs.json"]
    for path in (*expected, *(world.gemini / path for path in PRIVATE)):
        put(path, json.dumps([f"it is {SECRET}"]))
    put(world.gemini / "tmp/blog/logs.json", "[]")
    os.mkfifo(world.gemini / "tmp/blog/shell_history")
    expected.append(world.write(session(SECRET)))
    world.sync()
    before = tree(world.home)
    for flag, status in ("--dry-run", 0), ("--yes", 0), ("--dry-run", 1), ("--yes", 1):
        result = world.run("forget", "--containing", SECRET, flag, status=status)
        assert listed(result.stdout + result.stderr) == set(map(str, expected))
        assert "hunter" not in result.stdout + result.stderr
    assert tree(world.home) == before


def test_a_link_among_the_clients_files_is_followed_only_where_a_scan_follows_it(world):
    world.write(session(SECRET))
    put(world.gemini / "oauth_creds.json", SECRET), put(world.root / "moved/logs.json", SECRET)
    (world.gemini / "tmp/shop/logs.json").symlink_to(world.gemini / "oauth_creds.json")
    (world.gemini / "tmp/shop/memory").symlink_to(world.gemini)
    (world.gemini / "tmp/moved").symlink_to(world.root / "moved")
    world.sync()
    found = world.chronicle.forget([], lambda *_: True, containing=SECRET).client_files
    assert found.holders == (f"{world.gemini}/tmp/moved/logs.json", str(world.path()))
    assert [*map(os.path.basename, found.unsearched)] == ["logs.json", "memory"]


def test_a_name_cannot_control_the_terminal_or_show_the_text(world):
    put(world.gemini / "tmp/sh\x1b[2Jop/logs.json", "hunter 2")
    world.write(session("hunter 2")), world.write(b"[]", "checkpoint-hunter%202.json")
    put(world.path("checkpoint-hunter%202.json"), '["hunter 2"]')
    world.sync()
    printed = world.run("forget", "--containing", "hunter 2", "--yes").stdout
    assert "op/logs.json" in printed and "checkpoint-[hidden].json" in printed
    assert "\x1b" not in printed and "hunter" not in printed


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_text_that_is_split_over_the_pages_of_a_live_wal_is_found(world, is_deleted):
    text = "".join(f"hunter{number}" for number in range(600))
    world.write(session(text))
    world.sync()
    chat = antigravity.Conversation(world.gemini)
    chat.database = chat.folder / "conversation_summaries.db"
    with closing(chat.open(steps=[b"kept", text.encode()])) as db:
        if is_deleted:
            db.execute("DELETE FROM steps")
        before = tree(world.gemini)
        printed = world.run("forget", "--containing", text, "--dry-run").stdout
        assert listed(printed) == {str(world.path()), f"{chat.database}-wal"}
        assert tree(world.gemini) == before


def archive_with_every_kind_of_file(world):
    world.write(session("kept", session="2"), "session-2.jsonl")
    put(world.gemini / f"tmp/shop/{SESSION}/plans/cart.md", "hunter2")
    for word in ("first", "second"):
        world.write(document(*talk("hunter2", word)), f"{NAME}.json")
        world.sync()


LINKED = [
    f"{NAME}.json",
    f"md/{NAME}.md",
    "versions/*.json",
    f"files/{NAME}/{SESSION}/plans/cart.md",
    f"files/{NAME}/{SESSION}",
    f"files/{NAME}",
]


def replace_by_link(world, pattern):
    (path,) = world.archive.glob(pattern)
    target = world.root / "elsewhere" / path.name
    target.parent.mkdir()
    path.rename(target)
    path.symlink_to(target)
    return path, target


@pytest.mark.parametrize("pattern", LINKED)
def test_the_target_of_a_link_is_reported_and_named_and_never_deleted(world, pattern):
    archive_with_every_kind_of_file(world)
    path, target = replace_by_link(world, pattern)
    before = tree(target.parent)
    for repair in (False, True):
        (fault,) = world.chronicle.verify(repair=repair).faults
        assert (world.archive / fault.path, fault.problem) == (path, f"is a link to {target}")
    printed = world.run("forget", "--containing", "hunter2", "--yes").stdout
    assert str(target) in printed and "No file in the archive" not in printed
    world.sync()
    assert tree(target.parent) == before
    assert [each.session for each in world.chronicle.list(all=True)] == ["2"]


@pytest.mark.parametrize("name", ["md", "versions", "files"])
def test_a_folder_of_the_archive_may_be_kept_elsewhere_and_forget_erases_from_it(world, name):
    archive_with_every_kind_of_file(world)
    link, target = replace_by_link(world, name)
    assert not world.faults()
    printed = world.run("forget", "--containing", "hunter2", "--yes").stdout
    assert "No file in the archive has the text now." in printed
    assert not [path for path in target.rglob("*") if NAME in path.name]
    assert link.is_symlink() and not world.faults() and "Re kept." in world.text()


def test_the_users_own_notes_behind_a_linked_md_are_named_and_kept(world):
    archive_with_every_kind_of_file(world)
    link, target = replace_by_link(world, "md")
    (target / "diary.md").write_text("hunter2")
    printed = world.run("forget", "--containing", "hunter2", "--yes").stdout
    assert f"  {link}/diary.md\n" in printed and "No file in the archive" not in printed
    assert sorted(os.listdir(target)) == ["diary.md", "session-2.md"]


def test_a_linked_md_whose_target_is_missing_is_named(world):
    archive_with_every_kind_of_file(world)
    _, target = replace_by_link(world, "md")
    target.rename(world.root / "unmounted")
    assert f"md is a link to {target}" in world.run("verify", status=1).stdout


def test_a_link_to_a_missing_disk_is_kept_by_a_repair_and_named_by_forget(world):
    archive_with_every_kind_of_file(world)
    path, target = replace_by_link(world, "versions/*.json")
    shutil.rmtree(target.parent)
    assert f"is a link to {target}" in world.run("verify", "--repair", status=1).stdout
    assert path.is_symlink()
    for flag in ("--dry-run", "--yes"):
        assert f"  {target}\n" in world.run("forget", NAME, flag).stdout


def test_a_file_with_another_hard_link_is_named(world):
    archive_with_every_kind_of_file(world)
    copy = world.archive / f"{NAME}.json"
    os.link(copy, backup := world.root / "backup")
    assert not world.faults()
    printed = world.run("forget", "--containing", "hunter2", "--yes").stdout
    assert f"{copy} (inode {backup.stat().st_ino})" in printed and printed.count("(inode") == 1
    assert "No file in the archive" not in printed and b"hunter2" in backup.read_bytes()
