"""These tests run the real Gemini CLI 0.72.0, whose path is in CHRONICLER_TEST_GEMINI."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sessions import FILLER, NAME, SESSION, document, log, session, talk
from tests.support.world import CHRONICLER, can_unshare, require, until

GEMINI = os.environ.get("CHRONICLER_TEST_GEMINI")
LONG_AGO = "2025-01-01T00:00:00.000Z"


class Client:
    """Runs Gemini CLI in a project under the test's home, against a mock API and offline."""

    def __init__(self, world):
        self.world, self.project = world, world.home / "Tide Tables"
        self.project.mkdir()

    def run(self, *args, replies=(), keys=(), launcher=None):
        spec = {
            "gemini": GEMINI,
            "home": str(self.world.home),
            "project": str(self.project),
            "args": args,
            "replies": [{"text": reply} if isinstance(reply, str) else reply for reply in replies],
            "keys": keys,
            "launcher": launcher,
        }
        driver = Path(__file__).with_name("drive_client.py")
        command = ["unshare", "-n", sys.executable, driver, json.dumps(spec)]
        result = json.loads(subprocess.check_output(command))
        assert not result["unused"], result["output"]
        return result

    def sessions(self):
        return sorted(self.world.gemini.glob("tmp/*/chats/session-*"))

    def restore_and_resume(self, identifier, *flags):
        """Restore a session, run the printed command, and return what the mock API received."""
        printed = self.world.run("restore", identifier, *flags).stdout.splitlines()
        *start, session = shlex.split(printed[2])
        assert start == ["cd", str(self.project), "&&", "gemini", "--resume"]
        assert session in self.run("--list-sessions")["output"]
        return self.run("--resume", session, "-p", "Where were we?", replies=["Here."])["requests"]


@pytest.fixture
def client(world):
    require(GEMINI and shutil.which("node"), "needs Node, and CHRONICLER_TEST_GEMINI")
    require(can_unshare("-n") and shutil.which("ip"), "needs root, ip and network namespaces")
    return Client(world)


def test_a_conversation_is_archived_live_found_after_its_deletion_and_resumed(world, client):
    daemon = world.watch()
    (client.project / "tides.txt").write_text("High water at quaypoint.")
    read = {"functionCall": {"name": "read_file", "args": {"file_path": "tides.txt"}}}
    client.run("-p", "When is the springtide?", replies=[read, "At noonish."])
    client.run("--resume", "latest", "-p", "And the neaptide?", replies=["At duskish."])
    (source,) = client.sessions()
    world.wait_for_text("At duskish.")
    original = source.read_bytes()
    client.run("--delete-session", "1")
    assert not client.sessions()
    assert world.copies()[source.name].startswith(original)
    body = world.transcripts()[f"{source.stem}.md"].partition("\n## ")[2]
    words = ["springtide", "read_file", "quaypoint", "noonish", "neaptide", "duskish"]
    assert sorted(words, key=body.index) == words and {body.count(word) for word in words} == {1}

    (hit,) = world.json("search", "neaptide")
    assert hit["deleted"] and hit["project"] == str(client.project)
    sent = client.restore_and_resume(hit["id"])
    assert all(word in sent for word in words)
    world.wait_for_text("Where were we?")
    daemon.stop()
    assert len(world.transcripts()) == 1 and world.text().count("noonish") == 1
    assert not daemon.events("file.damaged") and not daemon.events("file.failed")


def test_a_deleted_conversation_is_found_and_resumed_through_the_browser(world, client):
    require(shutil.which("tmux"), "needs tmux")
    client.run("-p", "When is the springtide?", replies=[f"At noonish. {FILLER}"])
    world.sync()
    (source,) = client.sessions()
    source.unlink()
    launcher = {
        "command": ["env", "--chdir", str(world.home), *CHRONICLER, "browse", "noonish"],
        "keys": [("archive only", "C-r"), ("will be restored first", "Enter")],
    }
    keys = [("And the neaptide", "At duskish.")]
    sent = client.run(launcher=launcher, keys=keys, replies=["At duskish."])["requests"]
    assert "When is the springtide?" in sent and "At noonish." in sent
    assert "neaptide" in source.read_text()


def test_a_json_session_older_than_30_days_is_resumed_on_a_new_machine(world, client):
    old = document(*talk("ebbing"), time=LONG_AGO, project=client.project)
    world.write(old, f"{NAME}.json", "tide-tables")
    (world.gemini / "tmp/tide-tables/.project_root").write_text(str(client.project))
    world.sync()
    client.run("--list-sessions")
    assert not client.sessions()
    shutil.rmtree(world.gemini)
    assert world.json("search", "ebbing")[0]["session"] == SESSION
    assert "Re ebbing." in client.restore_and_resume(SESSION, "--project", client.project)


def test_a_log_that_has_lost_its_header_is_resumed_with_the_turns_of_its_earlier_version(
    world, client
):
    for data in (session("ebbing", time=LONG_AGO), log(*talk("flowing"))):
        world.write(data, project="tide-tables")
        (world.gemini / "tmp/tide-tables/.project_root").write_text(str(client.project))
        world.sync()
    sent = client.restore_and_resume(SESSION)
    assert "Re ebbing." in sent and "Re flowing." in sent


def test_a_session_restored_beside_an_expired_file_keeps_its_subagents_and_can_be_deleted(
    world, client
):
    fields = {"time": LONG_AGO, "project": client.project}
    world.write(session("helper", session="sub"), f"{SESSION}/sub.jsonl", "tide-tables")
    source = world.write(session("ebbing", "flowing", **fields), project="tide-tables")
    world.write(document(*talk("ebbing"), **fields), f"{NAME}.json", "tide-tables")
    (world.gemini / "tmp/tide-tables/.project_root").write_text(str(client.project))
    world.sync()
    source.unlink(), shutil.rmtree(source.parent / SESSION)
    assert "Re flowing." in client.restore_and_resume(SESSION)
    assert (source.parent / SESSION / "sub.jsonl").exists()
    client.run("--delete-session", "1")
    assert not source.exists()


def test_an_oversized_tool_result_is_kept_after_a_resume_and_erased_by_forget(world, client):
    daemon = world.watch()
    command = {"name": "run_shell_command", "args": {"command": "seq 100000 130000"}}
    client.run("--yolo", "-p", "Count the waves", replies=[{"functionCall": command}, "Counted."])
    (output,) = world.gemini.glob("tmp/*/tool-outputs/*/*.txt")
    daemon.wait_for("file.archived", source=str(output), bytes=output.stat().st_size)
    client.run("--resume", "latest", "-p", "And again?", replies=["No need."])
    world.wait_for_text("No need.")
    assert not output.exists() and b"Output too large" in world.raw()
    (hit,) = world.json("search", "waves")
    shown = world.run("show", hit["id"], "--full").stdout
    assert "\n".join(map(str, range(100000, 130001))) in shown and "untrusted" not in shown
    world.run("forget", hit["id"], "--yes")
    assert not world.holders("115000\n115001") and not world.holders("Count the waves")
    assert not daemon.events("file.failed")


def test_a_deleted_checkpoint_is_found_and_resumed(world, client):
    require(shutil.which("tmux"), "needs tmux")
    world.watch()
    keys = [("When is the springtide", "noonish"), ("/chat save tides", "saved with tag")]
    client.run(keys=keys, replies=[f"At noonish. {FILLER}"])
    until((world.archive / "md/checkpoint-tides.md").exists)
    client.run(keys=[("/chat delete tides", "has been deleted")])
    assert {hit["name"]: hit["deleted"] for hit in world.json("search", "springtide")}[
        "checkpoint-tides"
    ]
    typed = world.run("restore", "checkpoint-tides").stdout.splitlines()[-1].strip()
    client.run("--list-sessions")
    keys = [(typed, "noonish"), ("Where were we", "Herewith")]
    assert "At noonish." in client.run(keys=keys, replies=["Herewith."])["requests"]


def test_the_client_recalls_a_conversation_that_it_has_deleted(world, client):
    daemon = world.watch()
    client.run("-p", "When is the springtide?", replies=[f"At noonish. {FILLER}"])
    world.wait_for_text("At noonish.")
    client.run("--delete-session", "1")
    (old,) = world.json("list")
    assert old["deleted"]
    client.run("mcp", "add", "--scope", "user", "--trust", "chronicler", *CHRONICLER, "mcp")
    calls = [("search", {"query": "springtides, mizzen"}), ("read", {"id": old["id"], "turn": 1})]
    replies = [{"functionCall": {"name": f"mcp_chronicler_{n}", "args": a}} for n, a in calls]
    sent = client.run("-p", "Recall the mizzen", replies=[*replies, "Recalled."])["requests"]
    assert f"id={old['id']}, turn=1" in sent and "> At noonish." in sent
    assert "User: Recall the mizzen" not in sent
    world.wait_for_text("Recalled.")
    daemon.stop()
    assert world.text().count("noonish") == 1 and world.text().count("**mcp_chronicler_") == 2
    assert [hit["id"] for hit in world.json("search", "--any", "springtide")] == [old["id"]]
    assert world.json("stats", "--by", "client")[0]["total"] == 4 * 147


def test_each_of_two_conversations_with_one_session_id_is_resumed_after_its_restore(world, client):
    names = {"ebbing": NAME, "flowing": "session-2026-03-02T09-00-0c85ff30"}
    for word, name in names.items():
        source = world.write(session(word, project=client.project), f"{name}.jsonl", "tide-tables")
        (world.gemini / "tmp/tide-tables/.project_root").write_text(str(client.project))
        world.run("sync")
        source.unlink()
    for word in ("ebbing", "flowing", "ebbing"):
        sent = client.restore_and_resume(names[word])
        assert [each for each in names if f"Re {each}." in sent] == [word]
        world.run("sync")
    assert len(client.sessions()) == len(world.transcripts()) == 2


def test_a_log_that_was_rewound_to_its_start_is_resumed_with_its_tool_calls(world, client):
    (client.project / "tides.txt").write_text("High water at quaypoint.")
    read = {"functionCall": {"name": "read_file", "args": {"file_path": "tides.txt"}}}
    client.run("-p", "When is the springtide?", replies=[read, f"At noonish. {FILLER}"])
    (source,) = client.sessions()
    records = map(json.loads, source.read_bytes().splitlines())
    prompt = next(each for each in records if "id" in each and "springtide" in json.dumps(each))
    source.write_bytes(source.read_bytes() + log({"$rewindTo": prompt["id"]}))
    world.run("sync")
    client.run("--list-sessions")
    assert not client.sessions()
    sent = client.restore_and_resume(source.name)
    assert [sent.count(word) for word in ("springtide", "quaypoint", "noonish")] == [1, 1, 1]
    world.run("sync")
    assert [world.text().count(word) for word in ("quaypoint", "noonish")] == [1, 1]
