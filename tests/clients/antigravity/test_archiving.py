import json
import os
import shlex
import shutil
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from chronicler import database
from tests.support.antigravity import (
    CHILD,
    ID,
    NAME,
    START,
    Conversation,
    command,
    message,
    prompt,
    reply,
    result,
    talk,
)
from tests.support.sessions import FILLER, log, session
from tests.support.world import events_in, rot

SNAPSHOT = f"files/{NAME}/conversations/{ID}.db"


@pytest.fixture
def chat(world):
    return Conversation(world.gemini)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def tree(folder):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*") if p.is_file()}


def steps_in(path):
    return [each for (each,) in database.rows(str(path), "SELECT step_payload FROM steps")]


def listed(world, *flags):
    return {each["session"]: each for each in world.json("list", "--all", *flags, status=None)}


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
    assert world.run("sync").stdout.startswith("0 archived, 3 unchanged")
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


def test_a_snapshot_has_the_wal_and_leaves_the_source_as_it_was(world, chat):
    with closing(chat.append(*talk("a")).open(steps=["one"])) as db:
        for expected in ["one"], ["one", "two"]:
            before = tree(chat.folder)
            world.run("sync")
            assert steps_in(world.archive / SNAPSHOT) == expected and tree(chat.folder) == before
            db.execute("INSERT INTO steps VALUES (NULL, 'two')")
    before = tree(chat.folder)
    world.run("sync")
    assert tree(chat.folder) == before and not list(world.archive.glob(".chronicler/tmp/*"))
    with closing(sqlite3.connect(f"file:{world.archive / SNAPSHOT}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert not world.faults()


def test_a_copy_of_a_busy_database_is_whole_or_refused(tmp_path):
    chat, is_over, copies = Conversation(tmp_path).save(steps=[0] * 50), threading.Event(), 0

    def write():
        with closing(chat.open()) as db:
            db.execute("PRAGMA wal_autocheckpoint = 200")
            while not is_over.is_set():
                db.execute("UPDATE steps SET step_payload = ?", [os.urandom(3000)])

    (writer := threading.Thread(target=write)).start()
    try:
        while copies < 50:
            with suppress(BlockingIOError):
                database.copy(str(chat.database), str(tmp_path / "copy"))
                assert len(set(steps_in(tmp_path / "copy"))) == 1
                copies += 1
    finally:
        is_over.set(), writer.join()


def test_a_corrupt_database_never_replaces_a_good_snapshot(world, chat):
    chat.append(*talk("a")).save(steps=["one"])
    world.sync()
    data = chat.database.read_bytes()
    chat.database.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    (failure,) = events_in(world.run("sync", status=1).stderr, "file.failed")
    assert "database" in failure["error"] and steps_in(world.archive / SNAPSHOT) == ["one"]
    assert not events_in(world.run("sync").stderr, "file.failed")


def test_a_snapshot_that_rots_is_named_and_taken_again(world, chat):
    chat.append(*talk("a")).save(steps=["pelican"])
    world.sync()
    rot(world.archive / SNAPSHOT, "pelican")
    assert SNAPSHOT in world.run("verify", status=1).stdout
    world.run("verify", "--repair")
    assert steps_in(world.archive / SNAPSHOT) == ["pelican"]


def test_a_database_alone_is_listed_with_the_reason_until_a_log_comes(world, chat):
    chat.save("/projects/my shop", steps=["one"])
    world.sync()
    row = listed(world)[ID]
    assert (row["skipped"], row["project"], row["deleted"]) == (
        "no_log",
        "/projects/my shop",
        False,
    )
    assert not world.json("list", status=1) and not world.faults()
    chat.database.unlink()
    world.run("restore", row["id"])
    assert steps_in(chat.database) == ["one"] and not chat.full.exists()
    chat.append(*talk("a"))
    events = events_in(world.run("sync").stderr, "file.archived")
    assert events[0]["copy"] == "new" and "Re a." in world.run("show", row["id"]).stdout
    assert list(world.transcripts()) == [f"{NAME}.md"] and not world.versions()


def history(chat, **fields):
    typed = {"display": "Asking a", "timestamp": START * 1000 + 300, "workspace": "/projects/shop"}
    other = typed | {"timestamp": (START - 9000) * 1000, "workspace": "/projects/other"}
    put(chat.folder / "history.jsonl", log(other, typed | fields).decode())


def summaries(chat, title="", parent=""):
    with closing(sqlite3.connect(chat.folder / "conversation_summaries.db")) as db:
        columns = "conversation_id, title, workspace_uris, parent_conversation_id"
        db.execute(f"CREATE TABLE conversation_summaries ({columns})")
        row = chat.id, title, '["file:///projects/shop"]', parent
        db.execute("INSERT INTO conversation_summaries VALUES (?, ?, ?, ?)", row)
        db.commit()


PROJECTS = {
    "database": lambda chat: chat.save("/projects/shop"),
    "its WAL": lambda chat: chat.open("/projects/shop"),
    "history": lambda chat: history(chat, conversationId=ID, display="Later"),
    "the first prompt in the history": history,
    "summaries": summaries,
    "cache": lambda chat: put(
        chat.folder / "cache/last_conversations.json", json.dumps({"/projects/shop": ID})
    ),
    "a command": lambda chat: chat.append(
        reply(2, "", *(command("ls", Cwd=cwd) for cwd in ("/home/dev", "/a/.gemini/b/scratch"))),
        reply(5, "", command("ls", Cwd="/projects/shop")),
    ),
}


@pytest.mark.parametrize("source", PROJECTS)
def test_any_source_of_the_project_excludes_it_and_is_outlived(world, chat, source):
    held_open = PROJECTS[source](chat.append(*talk("a")))
    put(chat.brain / "task.md", "Re a.")
    world.configure(exclude_projects=["/projects/shop"])
    world.sync()
    assert not world.holders("Re a.") and not world.copies()
    world.configure()
    world.sync()
    del held_open
    shutil.rmtree(chat.folder), world.lose_index()
    assert listed(world, "--project", "/projects/shop")[ID]["deleted"]


def test_an_excluded_database_without_a_log_is_not_kept(world, chat):
    chat.save("/projects/shop", steps=["hush"])
    world.configure(exclude_projects=["/projects/*"])
    world.sync()
    assert not world.holders("hush") and not world.copies()


def test_a_title_that_comes_late_and_the_model_outlive_their_sources_and_the_ledger(world, chat):
    chat.append(*talk("a")).save(model="gemini-3.5-flash")
    world.sync()
    summaries(chat, "Rounding")
    world.sync()
    assert listed(world)[ID]["title"] == "Rounding"
    put(chat.folder / f"annotations/{ID}.pbtxt", 'seen:{s:1} title:"Caf\\303\\251 \\"à\\" 2"')
    world.sync()
    shown = world.text()
    assert listed(world)[ID]["title"] == 'Café "à" 2' and '["gemini-3.5-flash"]' in shown
    shutil.rmtree(chat.folder), shutil.rmtree(world.archive / ".chronicler")
    world.sync()
    assert world.text() == shown and not world.asides()


CREATED = f'Created the following subagents:\n{{\n  "conversationId":  "{CHILD}"\n}}\nNo need.'
PARENTS = {
    "link": lambda chat, _: put(chat.brain / f".system_generated/subagents/{CHILD}.json", "{}"),
    "result": lambda chat, _: chat.append(result(2, CREATED)),
    "database": lambda _, child: child.save(parent=ID),
    "summaries": lambda _, child: summaries(child, parent=ID),
    "task": lambda _, child: child.full.write_bytes(log(message(0, ID, "Do"), reply(1, FILLER))),
}


@pytest.mark.parametrize("source", PARENTS)
def test_a_subagent_is_under_its_parent_and_shares_its_fate(world, chat, source):
    child = Conversation(world.gemini, CHILD).append(*talk("helper"))
    PARENTS[source](chat.append(*talk("a")).save("/projects/shop"), child)
    world.sync()
    rows = listed(world)
    assert list(rows) == [ID, CHILD]
    assert [rows[CHILD][key] for key in ("kind", "project")] == ["subagent", "/projects/shop"]
    before = child.full.read_bytes()
    shutil.rmtree(chat.folder)
    world.run("restore", ID)
    assert child.full.read_bytes() == before
    world.run("forget", ID, "--yes")
    world.sync()
    assert not world.copies() and not world.holders(FILLER)


def test_a_fork_is_no_subagent(world, chat):
    chat.append(*talk("a"))
    Conversation(world.gemini, CHILD).append(*talk("forked", first=2)).save(parent=ID)
    world.sync()
    world.run("forget", ID, "--yes")
    assert listed(world)[CHILD]["kind"] == "session"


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


def test_restore_writes_all_back_and_overwrites_nothing(world):
    chat = Conversation(world.home / "synced/.gemini", program="antigravity-ide")
    chat.append(*talk("a")).save("/projects/my shop", steps=["one", "two"])
    put(chat.brain / "task.md", "theirs")
    world.sync()
    own = Conversation(world.gemini, program="antigravity-ide")
    put(own.brain / "task.md", "mine")
    printed = world.run("restore", ID[:8]).stdout.splitlines()
    assert shlex.split(printed[2]) == ["cd", "/projects/my shop", "&&", "agy", "--conversation", ID]
    assert own.full.read_bytes() == chat.full.read_bytes() and steps_in(own.database) == [
        "one",
        "two",
    ]
    assert (own.brain / "task.md").read_text() == "mine"
    before = tree(own.folder)
    assert "already has it" in world.run("restore", ID).stdout and tree(own.folder) == before

    own.database.unlink(), own.save()
    assert "fewer steps" in world.run("restore", ID, status=1).stderr
    own.database.rename(f"{own.database}-wal")
    assert "would corrupt" in world.run("restore", ID, status=1).stderr


def test_restore_without_a_snapshot_says_why(world, chat):
    chat.append(*talk("a"))
    world.sync()
    shutil.rmtree(chat.folder)
    assert "no snapshot" in world.run("restore", ID, status=1).stderr and not chat.folder.exists()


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
    assert "2 files to archive" in world.run("sync", "--root", chat.folder, "--dry-run").stdout
