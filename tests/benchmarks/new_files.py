"""Measure how long a new session must exist for the daemon to keep it.

    python -m tests.benchmarks.new_files [--tries N] [--busy PROCESSES]

Each session is written whole to a watched folder, and deleted after its lifetime. It counts as kept
if its prompt reaches the raw copy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.benchmarks import workload
from tests.benchmarks.harness import Installation, ends_with_word, seconds_to_arrive

LIFETIMES_MS = (0, 1, 2, 5, 10, 20, 50)
_PAUSE = 0.05  # This lets the daemon finish one session before the next begins.


@contextmanager
def busy_processes(count):
    """Keep this many processes spinning, at the daemon's own priority."""
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def write_and_delete(chats, seed, lifetime_ms):
    """Write a new session and delete it after its lifetime. Return its name and a word in it."""
    session = workload.Session(seed, "/home/dev/projects/project-0")
    word = workload.unique_word()
    prompt = session.message("user", [{"text": f"Explain {word} please"}])
    path = chats / f"{session.stem}.jsonl"
    path.write_text(workload.dump(session.header) + workload.dump(prompt))
    if lifetime_ms:
        time.sleep(lifetime_ms / 1000)
    path.unlink()
    return path.stem, word


def count_kept(folder, tries, busy):
    """Return the number of sessions that are kept for each lifetime. The lifetimes take turns."""
    home = folder / "home"
    live = workload.LiveSession(home, 0, 1000)
    installation = Installation(home, folder / "installation")
    written = []
    with installation.watching():
        with busy_processes(busy):
            for seed, lifetime in enumerate(LIFETIMES_MS * tries, start=1):
                written.append((lifetime, *write_and_delete(live.path.parent, seed, lifetime)))
                time.sleep(_PAUSE)
        # When this turn arrives, all sessions are queued. The daemon copies them before it stops.
        seconds_to_arrive(installation.raw_copy(live.name), live.append_turn(), 0)
    kept = dict.fromkeys(LIFETIMES_MS, 0)
    for lifetime, name, word in written:
        kept[lifetime] += ends_with_word(installation.raw_copy(name), word)
    return kept


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tries", type=int, default=50, help="sessions for each lifetime")
    parser.add_argument("--busy", type=int, default=0, help="processes that spin meanwhile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        kept = count_kept(Path(folder), options.tries, options.busy)
    print(f"{options.busy} busy processes, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for lifetime, count in kept.items():
        print(f"New sessions kept, when deleted after {lifetime} ms: {count} of {options.tries}")


if __name__ == "__main__":
    main()
