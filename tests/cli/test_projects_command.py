"""`projects` lists each project with its folders."""

import os
import shutil
import threading

from chronicler import Folder
from chronicler.projects import mounts, project_hash
from tests.cli.test_join import ran_in
from tests.support.repositories import repository
from tests.support.sessions import gemini, log
from tests.support.world import on_a_terminal


def test_each_project_has_its_folders_conversations_last_use_and_size(world):
    assert "no archive" in world.run("projects", status=1).stderr
    ferry = repository(world.home / "ferry")
    ran_in(world, "hash", "/lost", only_hash=True)
    ran_in(world, "top", ferry)
    latest = ran_in(world, "api", ferry / "api")
    with latest.open("ab") as file:
        file.write(log(gemini("later", "Done.", timestamp="2026-04-02T10:30:00Z")))
    world.sync()
    shutil.rmtree(ferry / "api")
    size = sum(each.bytes for each in world.chronicle.list(project=ferry))

    first, second = world.json("projects")
    assert first == {
        "project_key": "ferry",
        "project_root": str(ferry),
        "conversations": 2,
        "updated": "2026-04-02T10:30:00Z",
        "bytes": size,
        "folders": [
            {"path": str(ferry), "conversations": 1, "gone": False},
            {"path": f"{ferry}/api", "conversations": 1, "gone": True},
        ],
    }
    short_hash = project_hash("/lost")[:8]
    assert (second["project_key"], second["project_root"]) == (short_hash, None)
    assert [each.as_dict() for each in world.chronicle.projects()] == [first, second]
    assert world.json("projects", "--limit", "1") == [first]
    assert [each.conversations for each in world.chronicle.projects(since="2026-04-01")] == [1]

    assert [line.split("\t") for line in world.run("projects").stdout.splitlines()] == [
        ["ferry", "2", "2026-04-02 10:30", str(size), str(ferry), f"{ferry}/api (gone)"],
        [short_hash, "1", "2026-03-01 09:00", str(second["bytes"])],
    ]
    lines = on_a_terminal(world, "projects").splitlines()
    assert lines[1].endswith("  ~/ferry")
    assert lines[2].strip().endswith("  ~/ferry/api (gone)")


def test_a_folder_whose_disk_does_not_answer_is_not_called_gone(world, monkeypatch):
    ran_in(world, "hung", "/mnt/hung")
    world.sync()
    released = threading.Event()
    isdir = os.path.isdir
    monkeypatch.setattr(mounts, "PATIENCE", 0.05)
    monkeypatch.setattr(
        os.path, "isdir", lambda p: released.wait() if p == "/mnt/hung" else isdir(p)
    )
    try:
        assert world.chronicle.projects()[0].folders == [
            Folder(path="/mnt/hung", conversations=1, gone=None)
        ]
    finally:
        released.set()
