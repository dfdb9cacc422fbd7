"""Run chronicler and its peer on throw-away homes, and watch what they cost."""

import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.benchmarks.workload import Session, dump

CHRONICLER = [sys.executable, "-m", "chronicler"]
_words = (f"needle{number}x" for number in itertools.count())


def until(condition, pause=0.0005):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


def timed(command, env=None):
    start = time.perf_counter()
    subprocess.run(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - start


def clear(*folders):
    """Start a measurement with nothing left for it to flush."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def append_prompt(source):
    """Append as the client does, and return a word that only this prompt has."""
    session, word = Session(0, ""), next(_words)
    for record in (
        session.message("user", [{"text": f"Explain {word} please"}]) | {"id": word},
        {"$set": {"lastUpdated": session.now()}},
    ):
        with source.open("a") as file:
            file.write(dump(record))
    return word


class Chronicler:
    def __init__(self, home):
        self.home, self.output = home, home.with_name(f"{home.name}-archive")
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "CHRONICLER_"))
        }
        self.env["HOME"], self.sandboxes = str(home), home

    def command(self, *args):
        config = self.home / "config.toml"  # as --root would leave the sandboxes out
        config.write_text(f'roots = ["{self.home}"]\nsandboxes = ["{self.sandboxes}"]')
        return [*CHRONICLER, *args, "--config", config, "--archive", self.output]

    def sync(self):
        return timed(self.command("sync"), self.env)

    @contextmanager
    def watching(self, event="scan.finished"):
        with _running(self.command("watch"), self.env, self.home / "log", event) as process:
            yield process

    def tail(self, source):
        try:
            with (self.output / "md" / f"{source.stem}.md").open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 16384))
                return file.read()
        except FileNotFoundError:
            return b""

    def has(self, source, word):
        return word.encode() in self.tail(source)


class Peer:
    """agentsview, with its telemetry and update check off."""

    def __init__(self, program, home):
        self.program, self.home, self.output = program, home, home.with_name(f"{home.name}-peer")
        self.env = {
            "HOME": str(self.output),
            "GEMINI_DIR": str(home / ".gemini"),
            "AGENTSVIEW_DATA_DIR": str(self.output / "data"),
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
        }

    def sync(self):
        return timed([self.program, "sync"], self.env | {"AGENTSVIEW_NO_DAEMON": "1"})

    @contextmanager
    def watching(self):
        command = [self.program, "serve", "--no-browser"]
        with _running(command, self.env, self.home / "peer-log", "listening at") as process:
            yield process

    def has(self, source, word):
        time.sleep(0.005)
        with closing(
            sqlite3.connect(f"file:{self.output}/data/sessions.db?mode=ro", uri=True)
        ) as db:
            return db.execute("SELECT 1 FROM messages WHERE instr(content, ?)", [word]).fetchone()


@contextmanager
def _running(command, env, log, sign):
    with (
        log.open("wb") as stream,
        subprocess.Popen(command, env=env, stdout=stream, stderr=stream) as process,
    ):
        try:
            until(lambda: sign in log.read_text() or process.poll() is not None, 0.05)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.terminate()


def memory_mb(process, field="VmRSS"):
    return _number(process, "status", field) * 1024 / 1e6


def _number(process, file, field):
    return int(Path(f"/proc/{process.pid}/{file}").read_text().split(f"\n{field}:")[1].split()[0])


class Meter:
    """A process's use of CPU and disk since the meter was made."""

    def __init__(self, process):
        self._process = process
        self._start = self._read()

    def _read(self):
        threads = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
        cpu = sum(int(path.read_text().split()[0]) for path in threads) / 1e9
        return time.monotonic(), cpu, _number(self._process, "io", "write_bytes")

    def rates(self):
        """Per cent of a core, and bytes written a second."""
        seconds, cpu, written = (b - a for a, b in zip(self._start, self._read(), strict=True))
        return 100 * cpu / seconds, written / seconds
