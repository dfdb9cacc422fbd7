"""Run a command in a fork of a process that has already imported chronicler.

Starting Python and importing the package is most of what a command costs on a small archive. A
fork skips that, and still has its own environment, folder, streams, locks and exit status.
"""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chronicler
from chronicler.cli import main

_READ_AT_STARTUP = ("PYTHON", "LANG", "LC_", "LD_")
_STARTED_WITH = dict(os.environ)


def can_fork_with(env):
    """Return whether a fork would obey `env`. Some variables act only when Python starts."""
    differences = env.items() ^ _STARTED_WITH.items()
    return not any(name.startswith(_READ_AT_STARTUP) for name, _ in differences)


def preload(module):
    """Have a module imported before the forks. Call this when a test module is imported."""
    _PRELOADED.append(module)
    _SERVER.set_forkserver_preload(_PRELOADED)


def start_forked(args, env, cwd, stdin, stdout, stderr, mounts_of=None):
    """Start `chronicler` with `args` and with its streams on these paths. Return the process.

    `mounts_of` is the ID of a process whose mount namespace the command enters.
    """
    streams = (stdin, stdout, stderr)
    process = _SERVER.Process(target=_command, args=(args, env, cwd, streams, mounts_of))
    process.start()
    return process


def run_forked(args, *, env, cwd, input, timeout, mounts_of):
    """Run `chronicler` with `args`, and return what `subprocess.run` would."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input)
        process = start_forked(args, env, cwd, stdin, stdout, stderr, mounts_of)
        try:
            process.join(timeout)
            if process.is_alive():
                raise subprocess.TimeoutExpired(args, timeout)
        finally:
            process.kill()
            process.join()
        return subprocess.CompletedProcess(
            args, process.exitcode, stdout.read_text(), stderr.read_text()
        )


def _command(args, env, cwd, streams, mounts_of):
    if mounts_of:
        _enter_mounts(mounts_of)
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    stdin, stdout, stderr = streams
    sys.stdin = _redirect(0, stdin, "r")
    sys.stdout = _redirect(1, stdout, "a")
    sys.stderr = _redirect(2, stderr, "a")
    sys.argv = ["chronicler", *args]
    main()


def _enter_mounts(pid):
    # Python has `os.setns` only from 3.12.
    with open(f"/proc/{pid}/ns/mnt") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), "cannot enter the mount namespace")


def _redirect(descriptor, path, mode):
    with path.open(mode) as file:
        os.dup2(file.fileno(), descriptor)
    return open(descriptor, mode, closefd=False)


def _modules():
    """Return the package's modules, except those that import the heavy packages of an extra."""
    package = Path(chronicler.__file__).parent
    # The pattern leaves out each `__init__.py`, and `__main__.py`, which would run the program.
    paths = [path.relative_to(package.parent) for path in package.rglob("[a-z]*.py")]
    names = [".".join(path.with_suffix("").parts) for path in paths]
    heavy = ("mcp.", "meaning.download", "meaning.runtime", "meaning.similarity")
    return sorted(name for name in names if not name.removeprefix("chronicler.").startswith(heavy))


_SERVER = multiprocessing.get_context("forkserver")
# multiprocessing imports the main script in each fork, and that script imports pytest.
_PRELOADED = [*_modules(), "pytest", __name__]
_SERVER.set_forkserver_preload(_PRELOADED)
