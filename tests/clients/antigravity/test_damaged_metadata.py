"""Test that no failure to read metadata stops a copy, or lifts an exclusion that is known."""

import json
import sqlite3
from contextlib import closing

import pytest

from chronicler.clients import database
from chronicler.clients.antigravity import metadata, notes
from chronicler.clients.gemini import projects
from tests.support.antigravity import ID, put, talk
from tests.support.sessions import FILLER, gemini, header, log, user

SECRET = "/projects/secret"


def damage_schema(path, table):
    data = path.read_bytes()
    statement = f"CREATE TABLE {table}".encode()
    assert statement in data
    path.write_bytes(data.replace(statement, statement.replace(b" TABLE", b" \xffABLE")))


def write_summaries(chat, *titles):
    path = chat.folder / "conversation_summaries.db"
    columns = "conversation_id, workspace_uris, parent_conversation_id, title"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(f"CREATE TABLE conversation_summaries ({columns})")
        for title in titles:
            row = ID, json.dumps([SECRET]), title
            db.execute("INSERT INTO conversation_summaries VALUES (?, ?, '', CAST(? AS TEXT))", row)
    return path


def fail(*args, **options):
    raise RuntimeError("unforeseen")


def test_a_log_is_copied_beside_damaged_schemas_and_the_database_is_reported(world, chat):
    chat.append(*talk("zebra")).save("/projects/shop")
    damage_schema(chat.database, "trajectory_metadata_blob")
    damage_schema(write_summaries(chat), "conversation_summaries")
    world.run("sync", status=None)
    assert "Re zebra." in world.text()
    (failed,) = world.chronicle.status()["failed"]
    assert (failed["source"], failed["reason"]) == (str(chat.database), "broken")


@pytest.mark.parametrize("place", ["database", "summaries"])
def test_an_exclusion_holds_if_the_damage_is_elsewhere_in_the_file(world, chat, place):
    chat.append(*talk("zebra"))
    if place == "database":
        damage_schema(chat.save(SECRET).database, "steps")
    else:
        write_summaries(chat, b"bad \xff byte")
    world.configure(exclude_projects=[SECRET])
    world.run("sync", status=None)
    assert not world.holders("zebra")


@pytest.mark.parametrize(
    ("module", "name"),
    [(notes, "_summaries"), (notes, "_read"), (database, "rows"), (metadata, "_first_step")],
)
def test_any_failure_leaves_the_other_metadata_in_force(world, chat, monkeypatch, module, name):
    chat.append(*talk("zebra"))
    put(chat.folder / "history.jsonl", log({"workspace": SECRET, "conversationId": ID}).decode())
    monkeypatch.setattr(module, name, fail)
    world.configure(exclude_projects=[SECRET])
    world.sync()
    assert not world.holders("zebra")
    world.configure(exclude_projects=[])
    world.sync()
    assert "Re zebra." in world.text()


def test_any_failure_to_read_a_project_file_leaves_a_session_copied(world, monkeypatch):
    world.write(log(header("a"), user("u", "Ask"), gemini("g", f"Zebra. {FILLER}")))
    monkeypatch.setattr(projects, "_read", fail)
    world.sync()
    assert "Zebra." in world.text()


@pytest.mark.parametrize("project", ["/a\0b", "/a\ud800", "/" + "a" * 5000, "file://"], ids=len)
def test_an_impossible_project_stops_no_copy(world, chat, project):
    world.configure(exclude_projects=[SECRET, "/A*"])
    session = world.write(log(header("a"), user("u", "Ask"), gemini("g", f"Zebra. {FILLER}")))
    (session.parent.parent / ".project_root").unlink(missing_ok=True)
    put(world.gemini / "projects.json", json.dumps({"projects": {project: "shop"}}))
    chat.append(*talk("okapi"))
    lines = (
        {"workspace": project, "conversationId": ID},
        {"workspace": "/a", "timestamp": -(9**400)},
    )
    put(chat.folder / "history.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    world.sync()
    assert "Zebra." in world.text() and "Re okapi." in world.text()
