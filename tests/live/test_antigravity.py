"""With Google's Antigravity runtime, in the Python that CHRONICLER_TEST_ANTIGRAVITY names."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from chronicler.clients import database
from tests.support.sessions import FILLER
from tests.support.world import CHRONICLER, can_unshare, require, until

PYTHON = os.environ.get("CHRONICLER_TEST_ANTIGRAVITY")


@pytest.fixture
def project(world):
    require(PYTHON, "needs CHRONICLER_TEST_ANTIGRAVITY")
    require(can_unshare("-n") and shutil.which("ip"), "needs root, ip and network namespaces")
    (project := world.home / "Tide Tables").mkdir()
    return project


def talk(project, prompts, replies, resume=None, servers=()):
    spec = {
        "home": str(project.parent),
        "project": str(project),
        "prompts": prompts,
        "replies": [{"text": reply} if isinstance(reply, str) else reply for reply in replies],
        "resume": resume,
        "servers": servers,
    }
    driver = Path(__file__).with_name("drive_antigravity.py")
    return json.loads(subprocess.check_output(["unshare", "-n", PYTHON, driver, json.dumps(spec)]))


def test_a_conversation_is_archived_live_found_after_its_deletion_and_resumed(world, project):
    world.configure(scan_interval=3600)
    daemon = world.watch()
    (project / "tides.txt").write_text("High water at quaypoint.")
    args = {"CommandLine": "cat tides.txt", "Cwd": str(project), "WaitMsBeforeAsync": 10_000}
    args |= {"toolSummary": "Tides", "toolAction": "Reading"}
    replies = [
        {"functionCall": {"name": "run_command", "args": args}},
        "At noonish.",
        "At duskish.",
    ]
    made = talk(project, ["When is the springtide?", "And the neaptide?"], replies)["id"]
    world.wait_for_text("At duskish.")
    snapshot = world.archive / f"files/antigravity-{made}/conversations/{made}.db"
    query = "SELECT 1 FROM steps WHERE instr(step_payload, CAST('duskish' AS BLOB))"
    until(lambda: database.rows(str(snapshot), query), daemon.log)
    world.wait_for_text("gemini-3.5-flash")
    shutil.rmtree(world.gemini / "antigravity")
    daemon.wait_for("source.deleted", name=f"antigravity-{made}.jsonl")
    body = world.transcripts()[f"antigravity-{made}.md"].partition("\n## ")[2]
    words = ["springtide", "cat tides.txt", "quaypoint", "noonish", "neaptide", "duskish"]
    assert sorted(words, key=body.index) == words and {body.count(word) for word in words} == {1}

    (hit,) = world.json("search", "neaptide")
    assert hit["deleted"] and hit["client"] == "antigravity"
    *start, identifier = shlex.split(world.run("restore", hit["id"]).stdout.splitlines()[2])
    assert start == ["cd", str(project), "&&", "agy", "--conversation"]
    sent = talk(project, ["Where were we?"], ["Herewith."], identifier)["sent"]
    assert all(word in sent for word in words)
    world.wait_for_text("Herewith.")
    daemon.stop()
    assert len(world.transcripts()) == 1 and "rewound" not in world.text()
    assert not daemon.events("file.damaged") and not daemon.events("file.failed")


def test_nothing_of_an_excluded_project_is_copied_as_it_begins(world, project):
    world.configure(exclude_projects=[project])
    daemon = world.watch()
    talk(project, ["When is the springtide?"], ["At noonish."])
    daemon.wait_for("file.skipped", reason="excluded")
    daemon.stop()
    assert not world.holders("springtide") and not world.copies()


def test_it_recalls_through_the_server_and_nothing_is_echoed(world, project):
    daemon = world.watch()
    talk(project, ["When is the springtide?"], [f"At noonish. {FILLER}"])
    world.wait_for_text("At noonish.")
    args = {"ServerName": "chronicler", "ToolName": "search", "Arguments": {"query": "noonish"}}
    search = {"name": "call_mcp_tool", "args": args | {"toolSummary": "A", "toolAction": "B"}}
    server = {"name": "chronicler", "command": CHRONICLER[0], "args": [*CHRONICLER[1:], "mcp"]}
    replies = [{"functionCall": search}, "Recalled."]
    assert "At noonish." in talk(project, ["Recall it"], replies, servers=[server])["sent"]
    world.wait_for_text("Recalled.")
    daemon.stop()
    assert world.text().count("At noonish.") == len(world.json("search", "--any", "noonish")) == 1
    (row,) = world.json("stats", "--by", "client")
    assert (row["prompts"], row["input"], row["cached"], row["total"]) == (2, 300, 90, 3 * 147)
