"""What following Antigravity costs."""

import itertools
import os
import random
import time
import uuid
from contextlib import closing
from pathlib import Path
from statistics import median

from tests.benchmarks import workload
from tests.benchmarks.rig import Chronicler, Meter, append_prompt, clear, memory_mb, until
from tests.support.antigravity import Conversation, command, prompt, reply, result
from tests.support.world import watches

_numbers = itertools.count(10**6)


def conversation(home, seed, size):
    session = workload.Session(seed, "")
    chat, number = Conversation(home / ".gemini", session.new_id()), 0
    while not chat.full.exists() or chat.full.stat().st_size < size:
        chat.append(
            prompt(number, session.text(workload.PROSE, 150), "Gemini 3.1 Pro"),
            reply(
                number + 1, "", command("pytest -q"), thinking=session.text(workload.PROSE, 2000)
            ),
            result(number + 2, session.text(workload.CODE, 9000)),
            reply(number + 3, session.text(workload.PROSE, 500)),
        )
        number += 4
    return chat.save(f"/projects/{seed % 40}", steps=[random.randbytes(100_000)])


def lag(ours, chat):
    """Of one prompt, which goes to the database too."""
    word, transcript = uuid.uuid4().hex, Path(f"antigravity-{chat.id}.jsonl")
    with closing(chat.open("/projects/shop", steps=[word])):
        start = time.perf_counter()
        chat.append(prompt(next(_numbers), f"Explain {word} please. " * 5))
        until(lambda: ours.has(transcript, word))
        return time.perf_counter() - start


def many(folder, report):
    ours = Chronicler(folder / "antigravity-many")
    chats = [conversation(ours.home, seed, 200_000) for seed in range(500)]
    for number in range(5000):
        (chats[-1].brain / f".system_generated/worktrees/shop/{number}").mkdir(parents=True)
    gemini, pairs = workload.write_long_session(ours.home, 200_000), []
    clear()
    with ours.watching() as process:
        for _ in range(15):
            time.sleep(1)
            start, word = time.perf_counter(), append_prompt(gemini)
            until(lambda word=word: ours.has(gemini, word))
            theirs = time.perf_counter() - start
            time.sleep(1)
            pairs.append((lag(ours, chats[-1]), theirs))
        mine, theirs = (1000 * median(each) for each in zip(*pairs, strict=True))
        report("Antigravity: append, 200 KB", f"{mine:.1f} ms; Gemini CLI {theirs:.1f} ms")
        new = [Conversation(ours.home / ".gemini", uuid.uuid4().hex) for _ in range(10)]
        for kind, some in ("new", new), ("resumed", chats[:10]):
            report(f"  first turn, {kind}", f"within {max(lag(ours, c) for c in some):.2f} s")
        time.sleep(30)
        meter = Meter(process)
        time.sleep(125)
        cpu, written = meter.rates()
        threads = len(os.listdir(f"/proc/{process.pid}/task"))
        figures = f"{len(watches(process))} watches, {threads} threads, {memory_mb(process):.1f} MB"
        report("  idle with 500", f"{figures}, {cpu:.3f}% CPU, {written:.0f} B/s written")


def large(folder, report):
    ours = Chronicler(folder / "antigravity-large")
    chat = conversation(ours.home, 0, 62_000_000)
    chat.save(steps=(random.randbytes(20_000) for _ in range(7000)))
    clear()

    def snapshots():
        return (ours.home / "log").read_text().count(f'"source": "{chat.database}"')

    start = time.monotonic()
    with ours.watching() as process:
        first, delays = time.monotonic() - start, []
        for _ in range(30):
            time.sleep(2)
            delays.append(lag(ours, chat))
        busy, start = snapshots(), time.monotonic()
        until(lambda: snapshots() > busy, 0.05)
        quiet, peak = time.monotonic() - start, memory_mb(process, "VmHWM")
    report("  a 62 MB log", f"imported in {first:.1f} s, peak {peak:.0f} MB")
    report("  a turn in it", f"first {delays[0]:.2f} s, median {median(delays):.3f} s")
    size = chat.database.stat().st_size / 1e6
    report(f"  its {size:.0f} MB database", f"{busy - 1} copies in 30 turns; {quiet:.1f} s after")
