"""The service embeds new text in spite of its unit's restrictions. It runs in `with-user-systemd`.

meaning_scenario.py CHRONICLER MODEL_FOLDER FIRST_SESSION SECOND_SESSION QUERY_FOR_THE_SECOND
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

chronicler, shared_model, first, second, query = sys.argv[1:]
home = Path.home()


def run(*args):
    result = subprocess.run([chronicler, *args], capture_output=True, text=True, cwd=home)
    assert result.returncode == 0, (args, result.stdout, result.stderr)
    return result.stdout


model = shutil.copytree(shared_model, home / ".cache/model")  # A download lies in this folder too.
chats = home / ".gemini/tmp/shop/chats"
chats.mkdir(parents=True)
(chats / "session-1.jsonl").write_text(first)
run("sync")
run("service", "install")
run("meaning", "enable", "--model", model)
(chats / "session-2.jsonl").write_text(second)

deadline = time.monotonic() + 120
while json.loads(run("status", "--json"))["meaning"]["embedded"] < 2:
    log = run("logs")
    assert time.monotonic() < deadline and "meaning.failed" not in log, log
    time.sleep(4)
(hit,) = json.loads(run("search", "--any", "--json", query))
assert hit["similar"] and hit["transcript"].endswith("session-2.md")
run("service", "uninstall")
print("all done")
