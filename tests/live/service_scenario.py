"""A user's life with the service. It runs inside `with-user-systemd`.

service_scenario.py CHRONICLER UNIT_FILE SESSION_TEXT
"""

import json
import os
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

chronicler, shipped_unit, session = sys.argv[1:]
home = Path.home()
archive, config = home / 'my "100%" $chats', home / ".config/chronicler/config.toml"
unit = home / ".config/systemd/user/chronicler.service"


def run(*command, status=0):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=home)
    assert status in (None, result.returncode), (command, result.stdout, result.stderr, journal())
    return result.stdout + result.stderr


def journal(*flags):
    command = ["journalctl", "--user", "-q", "-t", "chronicler", "-o", "cat", *flags]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def logged(event):
    return [line for line in journal() if line["event"] == event]


def show(name):
    return run("systemctl", "--user", "show", "--value", f"--property={name}", unit.name).strip()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, journal()
        time.sleep(0.05)


(temporary := home / "temporary").mkdir()
os.environ["TMPDIR"] = str(temporary)
config.parent.mkdir(parents=True)
config.write_text("# Mine.\nthoughts = true\n")
assert "loginctl enable-linger" in run(
    chronicler, "service", "install", "--root", home, "--archive", archive
)
assert (show("ActiveState"), show("UnitFileState")) == ("active", "enabled")
assert config.read_text().startswith("# Mine.\nthoughts = true\n")
assert tomllib.loads(config.read_text())["archive"] == str(archive)
assert tomllib.loads(config.read_text())["sandboxes"] == [str(temporary)]
assert run("systemd-analyze", "--user", "verify", unit) == ""
assert run("systemd-analyze", "--user", "verify", shipped_unit) == ""

source = temporary / "gemini-sandbox-a1b2c3/tmp/shop/chats/session-1.jsonl"
source.parent.mkdir(parents=True)
source.write_text(session + "torn\n")
until(lambda: logged("file.archived"))
transcript = archive / "md/session-1.md"
assert "Asking a" in transcript.read_text()
assert [line["event"] for line in journal("-p", "warning")] == ["file.damaged"]
assert json.loads(run(chronicler, "status", "--json"))["pid"] == int(show("MainPID"))
assert "file.archived" in run(chronicler, "logs")

config.write_text(config.read_text() + 'timezone = "Asia/Tokyo"\n')
run("systemctl", "--user", "reload", unit.name)
until(lambda: "18:00:00" in transcript.read_text())

beat = show("WatchdogTimestampMonotonic")
until(lambda: show("WatchdogTimestampMonotonic") != beat)
os.kill(int(show("MainPID")), 9)
until(lambda: len(logged("daemon.ready")) == 2 and show("ActiveState") == "active")

before = show("MainPID")
run(chronicler, "service", "install")
assert show("MainPID") not in ("0", before)
assert tomllib.loads(config.read_text())["archive"] == str(archive)

good = config.read_text()
config.write_text(good + "min_characters = -1\n")
run("systemctl", "--user", "restart", unit.name, status=1)
until(lambda: show("ActiveState") == "failed" and logged("daemon.failed"))
assert show("NRestarts") == "0"
config.write_text(good)

run(chronicler, "service", "uninstall")
assert not unit.exists() and show("LoadState") == "not-found" and transcript.exists()

(home / ".local/bin").mkdir(parents=True)
(home / ".local/bin/chronicler").symlink_to(chronicler)
shutil.copy(shipped_unit, unit)
run("systemctl", "--user", "enable", "--now", unit.name)
assert "running since" in run(chronicler, "status")
run(chronicler, "service", "uninstall")
assert "not running" in run(chronicler, "status", status=1)
print("all done")
