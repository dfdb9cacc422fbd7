"""Run the manual's importer, as it is printed, against a real MCP server."""

import json
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.sessions import (
    NAME,
    checkpoint,
    document,
    gemini,
    header,
    log,
    session,
    talk,
    user,
)
from tests.support.world import PATIENCE

TESTS = Path(__file__).parents[1]
MANUAL = (TESTS.parent / "docs/feed-a-knowledge-base.md").read_text()
RFC_3339 = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(Z|[+-]\d\d:\d\d)"
KILLED_AT_SECOND_CALL = """
import mcp, os, runpy, signal, sys

call_tool = mcp.Client.call_tool

def only_once(*args, **options):
    mcp.Client.call_tool = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
    return call_tool(*args, **options)

mcp.Client.call_tool = only_once
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""


def run_importer(world, *python_args, **env):
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    (world.root / "importer.py").write_text(example)
    server = [sys.executable, TESTS / "support/memory_server.py", "store.jsonl"]
    command = [sys.executable, *python_args, "importer.py", "sent.db", *server]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE * 3}
    return subprocess.run(command, env=world.env | env, cwd=world.root, **options)


def stored(world):
    """Check the form of each note in the store, and return the last word of its prompt."""
    notes = [json.loads(line) for line in (world.root / "store.jsonl").read_text().splitlines()]
    for note in notes:
        assert note["content"].startswith("TITLE: ")
        assert re.fullmatch(RFC_3339, note["timestamp"])
    return [re.search(r"\nPrompt:\nAsking (\w+)", note["content"])[1] for note in notes]


def recent(*messages):
    """Date messages two hours ago, which is long enough for a conversation to count as quiet."""
    time = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
    return [message | {"timestamp": time} for message in messages]


def test_each_exchange_is_sent_once_across_a_crash_a_refusal_and_a_merge(world):
    world.write(session("tax", "tips", "vouchers") + log(*recent(*talk("fees"))))
    world.sync()

    assert run_importer(world, "-c", KILLED_AT_SECOND_CALL).returncode == -signal.SIGKILL
    assert stored(world) == ["tax"]

    world.write(checkpoint("saved"), "checkpoint-wip.json")
    world.sync()
    refused = run_importer(world, REFUSE="Prompt:\nAsking tips")
    assert refused.returncode == 1
    assert "turn 3 was refused" in refused.stderr
    assert sorted(stored(world)) == ["saved", "tax", "vouchers"]

    assert run_importer(world).returncode == 0
    assert stored(world)[3:] == ["tips"]  # The agent may have more to say on "fees".

    world.append(log(gemini("g", "More on fees."), *talk("mistake"), {"$rewindTo": "u-mistake"}))
    world.write(document(*talk("rounding", "tax")), f"{NAME.replace('03-01', '02-28')}.json")
    world.configure(redact_patterns=["nearest cent"])
    world.sync()
    world.forget("checkpoint-wip")
    done = run_importer(world)
    assert (done.returncode, done.stderr) == (0, "")
    assert stored(world)[4:] == ["rounding", "fees"]
    assert "More on fees." in (world.root / "store.jsonl").read_text()


def test_an_abandoned_exchange_is_sent_and_a_copy_of_an_exchange_is_not(world):
    again = [
        each | {"id": f"{each['id']}2", "timestamp": "2026-03-02T09:00:00Z"} for each in talk("tax")
    ]
    world.write(session("tax", "tips") + log(user("u-fees", "Asking fees")))
    fork = header("5df72de8-0404-4290-b243-f1364e0e5aa0")
    world.write(log(fork, *talk("tips"), *again), "session-2026-03-01T10-00-5df72de8.jsonl")
    world.write(checkpoint("tax", "tips", "saved"), "checkpoint-wip.json")
    world.sync()
    done = run_importer(world)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(stored(world)) == ["fees", "saved", "tax", "tax", "tips"]
