"""Tests the embedding that the daemon starts, and that nothing but a download uses the network."""

import os
import re
import shutil
import signal
import sys
from pathlib import Path

from tests.support import meaning
from tests.support.meaning import BREAD, DOG, PUPPY, SOURDOUGH, append_chat, found, write_chat
from tests.support.world import can_unshare, require, until

# The daemon, with a shorter wait for the conversations to go quiet.
IMPATIENT = [
    *(sys.executable, "-c"),
    "import chronicler.cli as cli, chronicler.daemon.embedding_process as process\n"
    "import chronicler.daemon.main as main\n"
    "process._QUIET_SECONDS = main._TICK = 0.1; cli.main()",
]


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def test_a_crash_of_the_embedding_process_does_not_affect_the_daemon(world):
    write_chat(world, "bread", *SOURDOUGH)
    meaning.enable(world)
    daemon = world.watch(program=IMPATIENT)
    append_chat(world, "bread", "Go on", " ".join(f"word{n}" for n in range(20_000)))
    (child,) = until(lambda: children(daemon.process.pid))
    until(lambda: os.getpriority(os.PRIO_PROCESS, child) == 19)
    os.kill(child, signal.SIGKILL)
    assert "signal 9" in daemon.wait_for("meaning.failed")["error"]
    world.forget("bread")
    write_chat(world, "puppy", *PUPPY)
    until(lambda: found(world, DOG) == ["puppy"])
    assert not re.search("numpy|onnx", Path(f"/proc/{daemon.process.pid}/maps").read_text())
    daemon.stop()


def test_no_command_opens_a_connection_and_an_idle_daemon_starts_no_process(world):
    folder = meaning.model_folder()
    require(shutil.which("strace") and can_unshare("-n"), "needs root and strace")
    world.env.pop("ORT_DISABLE_TELEMETRY", None)
    trace = world.root / "trace"
    traced = ["unshare", "-n", "strace", "-f", "--seccomp-bpf", "-e", "trace=socket,execve"]
    traced += ["-A", "-o", str(trace)]
    write_chat(world, "bread", *SOURDOUGH)
    world.sync()
    world.run("meaning", "enable", "--model", folder, prefix=traced)
    append_chat(world, "bread", "And rye?", "Slower.")
    world.run("sync", prefix=traced)
    assert "sourdough" in world.run("search", "--any", BREAD, prefix=traced).stdout
    world.run("status", prefix=traced, status=1)

    def processes():
        return trace.read_text().count('"chronicler.daemon.embed"')

    assert processes() == 1
    world.configure(scan_interval=1, log_level="debug")
    daemon = world.watch(prefix=traced, program=IMPATIENT)
    (pid,) = children(daemon.process.pid)
    try:
        daemon.wait_for("scan.finished", times=3)
        assert processes() == 1
        write_chat(world, "puppy", *PUPPY)
        until(lambda: found(world, DOG) == ["puppy"])
        daemon.wait_for("scan.finished", times=len(daemon.events("scan.finished")) + 2)
        assert processes() == 2
    finally:
        os.kill(pid, signal.SIGTERM)
    assert daemon.process.wait() == 0
    assert "AF_INET" not in trace.read_text()
    assert not (world.home / ".cache").exists()
