"""Runs the `chronicler` command on a throw-away home folder, and observes it from outside.

Apart from `reuse_vectors.py`, nothing in the benchmark imports `chronicler`. It relies only on the
commands, the log events and the layout of the archive.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.benchmarks.terminal import Terminal

CHRONICLER = [sys.executable, "-m", "chronicler"]
_TAIL_BYTES = 65_536


def wait_until(condition, timeout=600, interval=0.001):
    """Poll until `condition()` is true. Return False if `timeout` seconds pass first."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(interval)
    return True


def ends_with_word(path, word):
    """Return whether the file exists and has `word` near its end."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return word.encode() in file.read()
    except FileNotFoundError:
        return False


def seconds_to_arrive(path, word, start):
    """Wait for `word` to reach the end of the file, and return the seconds since `start`."""
    if not wait_until(lambda: ends_with_word(path, word), timeout=120):
        raise SystemExit(f"A new turn did not reach {path} within two minutes.")
    return time.perf_counter() - start


class Installation:
    """chronicler with one home folder as its root, and a new, empty archive."""

    def __init__(self, home, folder):
        """Keep the archive, the config file and the log in `folder`, which is emptied first."""
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "tmp").mkdir(parents=True)
        self.archive = folder / "archive"
        self._log = folder / "log.jsonl"
        config = folder / "config.toml"
        # The root is set in the file, because `--root` would turn off the search for sandboxes.
        config.write_text(f'roots = ["{home}"]\narchive = "{self.archive}"\n')
        dropped = ("XDG_", "CHRONICLER_", "GEMINI_", "NOTIFY_SOCKET", "PYTHONDONTWRITEBYTECODE")
        self._env = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
        self._env |= {
            "HOME": str(home),
            "TMPDIR": str(folder / "tmp"),
            "XDG_STATE_HOME": str(folder / "state"),
            "CHRONICLER_CONFIG": str(config),
        }
        os.sync()  # Otherwise chronicler's first flush would also write out the generated data.

    def raw_copy(self, name):
        return self.archive / f"{name}.jsonl"

    def transcript(self, name):
        return self.archive / "md" / f"{name}.md"

    def count_transcripts(self):
        return len(list(self.archive.glob("md/*.md")))

    def run(self, *args):
        """Run a command that must succeed, and return its standard output."""
        done = subprocess.run([*CHRONICLER, *args], env=self._env, capture_output=True)
        if done.returncode:
            raise SystemExit(f"`chronicler {' '.join(args)}` failed:\n{done.stderr.decode()}")
        return done.stdout

    def time(self, *args):
        """Run a command that must succeed, and return the seconds that it took."""
        start = time.perf_counter()
        self.run(*args)
        return time.perf_counter() - start

    def usage(self, *args, program=CHRONICLER):
        """Run a command that must succeed, and return its use of the CPU and of memory."""
        process = subprocess.Popen([*program, *args], env=self._env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"`chronicler {' '.join(args)}` failed.")
        return usage

    def on_a_terminal(self, *args):
        """Start a full-screen command. The result is a context manager that ends it."""
        return closing(Terminal([*CHRONICLER, *args], self._env))

    @contextmanager
    def watching(self, ready_event="scan.finished"):
        """Run `chronicler watch`, and yield the daemon once it has logged `ready_event`."""
        with (
            self._log.open("wb") as output,
            self._log.open("rb") as log,
            subprocess.Popen([*CHRONICLER, "watch"], env=self._env, stderr=output) as process,
        ):
            try:
                daemon = Daemon(process, log)
                if not wait_until(lambda: daemon.has_logged(ready_event), interval=0.01):
                    raise SystemExit(f"The daemon did not log {ready_event} within ten minutes.")
                yield daemon
                daemon.require_running()
            finally:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(30)
                process.kill()


class Daemon:
    """A running `chronicler watch`. Its memory and CPU time include any child processes."""

    def __init__(self, process, log):
        self._process, self._log = process, log
        self._events, self._unfinished_line = set(), b""

    def require_running(self):
        if self._process.poll() is not None:
            self._log.seek(0)
            raise SystemExit(f"The daemon has exited:\n{self._log.read()[-2000:].decode()}")

    def has_logged(self, event):
        self.require_running()
        *lines, self._unfinished_line = (self._unfinished_line + self._log.read()).split(b"\n")
        self._events.update(json.loads(line)["event"] for line in lines if line.startswith(b"{"))
        return event in self._events

    def memory_mb(self):
        """Return the resident memory, in units of 1,000,000 bytes."""
        return self._add_up_stat_fields(24) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def cpu_seconds(self):
        """Return the user and system time so far, including that of threads that have ended."""
        return self._add_up_stat_fields(14, 15, 16, 17) / os.sysconf("SC_CLK_TCK")

    def _add_up_stat_fields(self, *numbers):
        """Add up fields of /proc/PID/stat, which are numbered as in proc(5)."""
        total, pids = 0, [self._process.pid]
        while pids:
            folder = Path(f"/proc/{pids.pop()}")
            with suppress(FileNotFoundError, ProcessLookupError):  # A child or thread has ended.
                fields = (folder / "stat").read_text().rpartition(")")[2].split()
                total += sum(int(fields[number - 3]) for number in numbers)
                for children in folder.glob("task/*/children"):
                    pids += children.read_text().split()
        return total
