"""Run the manual's importer, as it is printed, against a real MCP server."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.sessions import NAME, checkpoint, document, log, session, talk, user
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


def test_each_exchange_is_sent_once_across_a_crash_a_refusal_and_a_merge(world):
    world.write(session("tax", "tips", "vouchers") + log(user("u-fees", "Asking fees")))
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
    assert stored(world)[3:] == ["tips"]  # "fees" has no answer yet.

    world.append(log(*talk("fees", "mistake"), {"$rewindTo": "u-mistake"}))
    world.write(document(*talk("rounding", "tax")), f"{NAME.replace('03-01', '02-28')}.json")
    world.configure(redact_patterns=["nearest cent"])
    world.sync()
    world.forget("checkpoint-wip")
    done = run_importer(world)
    assert (done.returncode, done.stderr) == (0, "")
    assert stored(world)[4:] == ["rounding", "fees"]
