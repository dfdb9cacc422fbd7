"""The project, title, model and parent, which no log names."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.antigravity import (
    CHILD,
    ID,
    START,
    Conversation,
    command,
    listed,
    message,
    prompt,
    protobuf_field,
    put,
    reply,
    result,
    talk,
)
from tests.support.sessions import FILLER, log


def history(chat, **fields):
    typed = {"display": "Asking a", "timestamp": START * 1000 + 300, "workspace": "/projects/shop"}
    other = typed | {"timestamp": (START - 9000) * 1000, "workspace": "/projects/other"}
    put(chat.folder / "history.jsonl", log(other, typed | fields).decode())


def summaries(chat, title="", parent="", workspaces='["file:///projects/shop"]'):
    with closing(sqlite3.connect(chat.folder / "conversation_summaries.db")) as db:
        columns = "conversation_id, title, workspace_uris, parent_conversation_id"
        db.execute(f"CREATE TABLE conversation_summaries ({columns})")
        row = chat.id, title, workspaces, parent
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


def second_in_the_database(chat):
    with closing(chat.open("/projects/open")) as db:
        both = b"".join(protobuf_field(7, f"file:///projects/{name}") for name in ("open", "shop"))
        db.execute("UPDATE trajectory_metadata_blob SET data = ?", [both])


def second_in_the_summaries(chat):
    summaries(chat, workspaces='["file:///projects/open", "file:///projects/shop"]')


def second_in_the_history(chat):
    typed = [{"conversationId": ID, "workspace": f"/projects/{n}"} for n in ("open", "shop")]
    put(chat.folder / "history.jsonl", log(*typed).decode())


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize(
    "add", [second_in_the_database, second_in_the_summaries, second_in_the_history]
)
def test_any_of_several_workspaces_excludes_a_conversation(world, chat, add, is_archived):
    world.configure(exclude_projects=["/projects/shop"])
    chat.append(*talk("a"))
    if is_archived:
        world.sync()
    add(chat)
    world.sync()
    chat.append(*talk("hush", first=2)), put(chat.brain / "task.md", "hush")
    world.sync()
    assert not world.holders("hush") and bool(world.copies()) == is_archived


def test_an_excluded_database_without_a_log_is_not_kept(world, chat):
    chat.save("/projects/shop", steps=["hush"])
    world.configure(exclude_projects=["/projects/*"])
    world.sync()
    assert not world.holders("hush") and not world.copies()


@pytest.mark.parametrize(("project", "is_kept"), [("shop", False), ("open", True)])
def test_a_new_database_is_not_copied_before_it_names_its_project(world, chat, project, is_kept):
    world.configure(exclude_projects=["/projects/shop"])
    chat.save()
    world.sync()
    assert not world.copies()
    with closing(chat.open(steps=["hush"])) as db:
        workspace = protobuf_field(7, f"file:///projects/{project}")
        db.execute("UPDATE trajectory_metadata_blob SET data = ?", [workspace])
    world.sync()
    assert bool(world.holders("hush")) == bool(world.copies()) == is_kept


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


def test_a_fork_is_no_subagent_before_its_first_prompt_either(world, chat):
    chat.append(*talk("a"))
    fork = Conversation(world.gemini, CHILD).save(parent=ID, steps=["one"])
    world.sync()
    fork.append(*talk("forked", first=2))
    world.sync()
    assert listed(world)[CHILD]["kind"] == "session"


def test_a_subagent_whose_first_steps_are_out_of_order_has_its_parent(world):
    Conversation(world.gemini, CHILD).append(*talk("helper")[::-1]).save(parent=ID)
    world.sync()
    assert listed(world)[CHILD]["parent"] == ID


@pytest.mark.parametrize("source", ["database", "summaries"])
@pytest.mark.parametrize("guess", ["", "/projects/lib"])
def test_a_project_that_is_named_late_beats_a_guess_and_excludes_the_rest(
    world, chat, source, guess
):
    world.configure(exclude_projects=["/projects/shop"])
    chat.append(*talk("a"), reply(2, "", command("ls", Cwd=guess)))
    world.sync()
    PROJECTS[source](chat)
    world.sync()
    chat.append(*talk("hush", first=4)), put(chat.brain / "task.md", "hush")
    world.sync()
    assert not world.holders("hush") and listed(world)[ID]["project"] == "/projects/shop"


@pytest.mark.parametrize("source", ["database", "cache"])
def test_an_exclusion_outlives_its_evidence_and_covers_subagents(world, chat, source):
    world.configure(exclude_projects=["/projects/shop"])
    child = Conversation(world.gemini, CHILD).append(message(0, ID, "hush"), reply(1, FILLER))
    PROJECTS[source](chat.append(*talk("hush")))
    world.sync()
    chat.database.unlink() if source == "database" else shutil.rmtree(chat.folder / "cache")
    chat.append(*talk("more", first=2)), child.append(reply(2, "More"))
    world.sync()
    assert not world.copies()


def test_a_long_first_prompt_hides_no_project(world, chat):
    chat.append(prompt(0, "pasted " * 50_000), reply(1, "", command("ls", Cwd="/projects/shop")))
    world.sync()
    assert listed(world)[ID]["project"] == "/projects/shop"


def test_what_is_known_does_not_give_way_to_a_weaker_source(world, chat):
    history(chat.append(*talk("a")).save("/projects/own"))
    summaries(chat, "Lagging"), put(chat.folder / f"annotations/{ID}.pbtxt", 'title: "Mine"')
    world.sync()
    history(chat, conversationId=ID)
    for gone in (chat.brain, chat.database.parent, chat.folder / "annotations"):
        shutil.rmtree(gone)
    world.sync()
    assert [listed(world)[ID][key] for key in ("project", "title")] == ["/projects/own", "Mine"]


def test_a_workspace_in_the_summaries_is_json(world, chat):
    summaries(chat.append(*talk("a")), workspaces='["file:///a\\u0026b", "file:///c"]')
    world.sync()
    assert listed(world)[ID]["project"] == "/a&b"
