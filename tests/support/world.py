"""A throw-away home with a .gemini directory and an archive, and ways to run chronicler on it."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from chronicler import Chronicle
from tests.support.forking import can_fork_with, run_forked
from tests.support.sessions import NAME

CHRONICLER = [sys.executable, "-m", "chronicler"]
PATIENCE = 60
# Root without its capabilities obeys permissions like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def until(condition, what=lambda: ""):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while True:
        started = time.monotonic()
        value = condition()
        if value:
            return value
        now = time.monotonic()
        assert now < deadline, f"gave up waiting: {what()}"
        # A costly check is repeated less often, which leaves the CPU to the process under test.
        time.sleep(min(0.01 + 3 * (now - started), 0.5))


def require(is_there, reason):
    """Skip where something is missing; CI installs it all, so there that is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("CHRONICLER_TEST_ALL") else pytest.skip)(reason)


def can_unshare(*flags):
    return (
        os.geteuid() == 0
        and shutil.which("unshare")
        and subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode == 0
    )


def watches(process):
    """Return the inode of each folder on which a process holds an inotify watch."""
    inodes = []
    for info in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # it closes other files meanwhile
            inodes += re.findall(r"^inotify wd:\w+ ino:(\w+)", info.read_text(), re.MULTILINE)
    return [int(inode, 16) for inode in inodes]


def waits_for_a_lock(process):
    return re.search(rf"-> FLOCK +\w+ +\w+ +{process.pid} ", Path("/proc/locks").read_text())


def open_paths(process):
    """Return the path of each file that a process has open. A deleted one ends in " (deleted)"."""
    paths = []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append(os.readlink(link))
    return paths


def rot(path, word):
    """Change a word's bytes, and neither the file's size nor its mtime."""
    status, data = path.stat(), path.read_bytes()
    assert word.encode() in data
    path.write_bytes(data.replace(word.encode(), b"?" * len(word)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def events_in(text, name=None):
    events = [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]
    return [event for event in events if name in (None, event["event"])]


def on_a_terminal(world, *args, **env):
    master, slave = pty.openpty()
    env = world.env | {"TERM": "xterm", "PAGER": "cat", "COLUMNS": "100", "NO_COLOR": ""} | env
    process = subprocess.Popen([*CHRONICLER, *args], env=env, stdout=slave, stderr=slave)
    os.close(slave)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(master, 4096):
            shown += chunk
    os.close(master)
    process.wait()
    return shown.decode()


class World:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.gemini = self.home / ".gemini"
        self.archive = root / "archive"
        self.config = self.home / ".config/chronicler/config.toml"
        self.config.parent.mkdir(parents=True)
        self.gemini.mkdir()
        self.env = os.environ | {"HOME": str(self.home)}
        self.prefix = []
        self._mounts_of = None
        self._daemons = []
        self._clock = time.time() - 100_000
        self.configure()

    def configure(self, **settings):
        places = {"roots": [self.home], "archive": self.archive, "sandboxes": []}
        settings = places | {"retry_attempts": 2} | settings
        lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items())
        self.config.write_text("".join(lines))

    def path(self, name=f"{NAME}.jsonl", project="shop"):
        directory = self.gemini / "tmp" / project
        directory.mkdir(parents=True, exist_ok=True)
        if len(project) != 64 and not (directory / ".project_root").exists():
            (directory / ".project_root").write_bytes(os.fsencode(f"/projects/{project}"))
        path = directory / ("" if name.startswith("checkpoint") else "chats") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, data, name=f"{NAME}.jsonl", project="shop", *, back=0):
        """Write a source, a minute later than the last; or `back` seconds before that."""
        path = self.path(name, project)
        path.write_bytes(data)
        self._clock += 60
        os.utime(path, (self._clock - back, self._clock - back))
        return path

    def append(self, data, name=f"{NAME}.jsonl", project="shop"):
        with self.path(name, project).open("ab") as file:
            file.write(data)

    def enter_mounts_of(self, process):
        """Run the later commands in the mount namespace of a process."""
        self._mounts_of = process.pid
        self.prefix = _nsenter(process.pid)

    def run(self, *args, status=0, fresh=False, **options):
        """Run a command in a fork, or in a new Python if it is to be `fresh` or needs one.

        The command has no controlling terminal, so it cannot ask whoever runs the tests.
        """
        args = [str(arg) for arg in args]
        prefix = options.pop("prefix", self.prefix)
        # A fork enters the namespace by itself, and has no need of `nsenter`.
        mounts_of = self._mounts_of if prefix == _nsenter(self._mounts_of) else None
        defaults = {"env": self.env, "cwd": self.home, "input": "", "timeout": PATIENCE * 3}
        options = defaults | options
        is_plain = (mounts_of or not prefix) and options.keys() == defaults.keys()
        if is_plain and not fresh and can_fork_with(options["env"]):
            result = run_forked(args, mounts_of=mounts_of, **options)
        else:
            command = [*prefix, *CHRONICLER, *args]
            options |= {"capture_output": True, "text": True, "start_new_session": True}
            result = subprocess.run(command, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert status in (None, result.returncode), result.stdout + result.stderr
        return result

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    @property
    def chronicle(self):
        """The class behind the commands, which runs them in this process and so more quickly."""
        return Chronicle(config=self.config)

    def sync(self):
        return self.chronicle.sync(lambda *_: None).counts

    def gather(self):
        return self.chronicle.gather([str(self.home)], lambda *_: None).counts

    def forget(self, identifier):
        return self.chronicle.forget(identifier, lambda *_: True)

    def watch(self, *args, ready=True, **options):
        daemon = Daemon(self, self.root / f"watch-{len(self._daemons)}.log", args, **options)
        self._daemons.append(daemon)
        if ready:
            daemon.wait_for("scan.finished")
        return daemon

    def copies(self):
        return {name: data for name, data in _read(self.archive).items() if name != ".gitignore"}

    def versions(self):
        return _read(self.archive / "versions")

    def raw(self):
        return b"\n".join([*self.copies().values(), *self.versions().values()])

    def asides(self):
        return {name: data.decode() for name, data in _read(self.archive / "versions/md").items()}

    def holders(self, word):
        """Return the files in the archive that hold a word, including the private ones."""
        found = []
        for path in self.archive.rglob("*"):
            if path == self.archive / ".chronicler/reserve":
                continue  # Its random bytes hold a short word by chance.
            with suppress(IsADirectoryError, FileNotFoundError):  # a daemon's WAL comes and goes
                if word.encode() in path.read_bytes():
                    found.append(str(path.relative_to(self.archive)))
        return sorted(found)

    @property
    def ledger(self):
        return self.archive / ".chronicler/ledger.jsonl"

    def lose_index(self):
        for path in self.archive.glob(".chronicler/index.db*"):
            path.unlink()

    def transcripts(self):
        return {name: data.decode() for name, data in _read(self.archive / "md").items()}

    def text(self):
        return "".join(self.transcripts().values())

    def wait_for_text(self, text):
        until(lambda: text in self.text(), lambda: f"{text!r}\n" + self._daemons[-1].log())

    def faults(self):
        return self.chronicle.verify().faults

    def assert_rebuilds_the_same(self):
        """Assert that the checksums hold, and that the raw files alone give the transcripts."""
        assert not self.faults()
        before = self.transcripts()
        shutil.rmtree(self.archive / "md")
        (self.archive / ".chronicler/index.db").unlink()
        self.chronicle.list()
        assert self.transcripts() == before

    def close(self):
        for daemon in self._daemons:
            daemon.kill()


class Daemon:
    def __init__(self, world, log, args, prefix=(), program=CHRONICLER):
        self._log = log
        with log.open("wb") as stream:
            command = [*prefix, *program, "watch", *map(str, args)]
            self.process = subprocess.Popen(command, env=world.env, stderr=stream, cwd=world.root)

    def log(self):
        return self._log.read_text()

    def events(self, name=None, /, **fields):
        return [event for event in events_in(self.log(), name) if fields.items() <= event.items()]

    def wait_for(self, name, /, times=1, **fields):
        def happened():
            has_ended = self.process.poll() is not None
            found = self.events(name, **fields)[times - 1 :]
            assert found or not has_ended, self.log()
            return found

        return until(happened, self.log)[0]

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log()
        assert len(self.events()) == self.log().count("\n"), "a line of the log is not JSON"

    def kill(self):
        self.process.kill()
        self.process.wait()


def _nsenter(pid):
    return ["nsenter", "-m", "-t", str(pid)]


def _read(directory: Path):
    found = {}
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        try:
            found[path.name] = path.read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            continue
    return found
