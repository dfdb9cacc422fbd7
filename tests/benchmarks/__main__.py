"""Measure what docs/performance.md reports. Linux only; it needs about 10 GB in the temp folder.

    python -m tests.benchmarks [--agentsview PROGRAM] [MEASURE ...]

Each ratio is of medians, taken side by side in this one run.
"""

import argparse
import compileall
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median

import chronicler
from tests.benchmarks import antigravity, finding, workload
from tests.benchmarks.rig import (
    CHRONICLER,
    Chronicler,
    Meter,
    Peer,
    append_prompt,
    clear,
    memory_mb,
    timed,
    until,
)
from tests.support.releases import format_1

RUNS = 5
_seeds = itertools.count(10**6)
FLOOR = Path(__file__).with_name("floor.py")


def report(measure, figures):
    print(f"{measure:46} {figures}", flush=True)


def lag(tool, source):
    start = time.perf_counter()
    word = append_prompt(source)
    until(lambda: tool.has(source, word))
    return time.perf_counter() - start


def lags(tool, source, calm, runs):
    """The median delay of an append to a quiet file, and of one 200 ms after the last."""
    quiet, second = [], []
    with tool.watching():
        for _ in range(runs):
            time.sleep(calm)
            quiet.append(lag(tool, source))
            time.sleep(calm)
            append_prompt(source)
            time.sleep(0.2)
            second.append(lag(tool, source))
    return median(quiet), median(second)


def worst_wait(ours, is_over):
    """Until then: write a new session, append to it, and do the same with a .json."""
    delays, scratch = [], ours.home.with_name("scratch")
    while not is_over():
        seed = next(_seeds)
        for legacy, size in itertools.product((False, True), (50_000, 200_000)):
            made = workload.write_session(scratch, 2 * seed + legacy, size, legacy=legacy)
            source, data = ours.home / made.relative_to(scratch), made.read_bytes()
            source.parent.mkdir(parents=True, exist_ok=True)
            copy, start = ours.output / source.name, time.perf_counter()
            source.write_bytes(data)
            until(lambda copy=copy, data=data: copy.exists() and copy.stat().st_size == len(data))
            delays.append(time.perf_counter() - start)
            if size == 200_000:
                source.unlink()
            time.sleep(0.05)
    return f"within {max(delays):.2f} s; median of {len(delays)} {median(delays):.3f} s"


def bare_write(data, folder):
    time.sleep(0.5)
    start = time.perf_counter()
    with (folder / "new").open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    (folder / "new").rename(folder / "bare")
    return time.perf_counter() - start


class Measures:
    def __init__(self, folder, peer):
        self._folder, self._peer = folder, peer
        self._home = cache(self._write_home)

    def _write_home(self, sessions, legacy=False):
        home = self._folder / f"home-{sessions}-{legacy}"
        workload.write_home(home, sessions, legacy=legacy)
        return home

    def _session(self, size, **options):
        home = Path(tempfile.mkdtemp(dir=self._folder))
        source = workload.write_long_session(home, size, **options)
        clear()
        return Chronicler(home), source

    def latency(self):
        ours, source = self._session(200_000)
        times = lags(ours, source, 3, 9)
        peers = lags(Peer(self._peer, ours.home), source, 7, RUNS) if self._peer else (0, 0)
        for when, mine, theirs in zip(("quiet", "200 ms after"), times, peers, strict=True):
            beside = f"; agentsview {theirs * 1000:.0f} ms: 1/{theirs / mine:.0f}" if theirs else ""
            report(f"append, 200 KB, {when}", f"{mine * 1000:.1f} ms{beside}")
        ours, source = self._session(20_000_000)
        times = lags(ours, source, 3, 9)
        data = (ours.output / "md" / f"{source.stem}.md").read_bytes()
        bare = median(bare_write(data, ours.home) for _ in range(10))
        for when, mine in zip(("quiet", "200 ms after"), times, strict=True):
            beside = (
                f"bare write of {len(data) / 1e6:.1f} MB {bare * 1000:.1f} ms: {mine / bare:.2f}x"
            )
            report(f"append, 20 MB, {when}", f"{mine * 1000:.1f} ms; {beside}")

    def sync(self):
        for legacy in (False, True):
            home, rows = self._home(1000, legacy), []
            ours, copies = Chronicler(home), self._folder / "floor"
            peer = self._peer and Peer(self._peer, home)
            for _ in range(RUNS + 2):
                clear(copies, ours.output)
                floor = timed([sys.executable, FLOOR, home, copies])
                clear(copies)
                rows.append((floor, ours.sync(), ours.sync()))
            floor, first, again = map(median, zip(*rows, strict=True))
            kind = ".json" if legacy else ".jsonl"
            report(
                f"first sync, 1,000 {kind}",
                f"{first:.2f} s; floor {floor:.2f} s: {first / floor:.2f}x",
            )
            report("  again", f"{again:.2f} s: {again / first:.2f} of the first")
            if peer:
                theirs = median(clear(peer.output) or peer.sync() for _ in range(RUNS))
                report("  agentsview", f"{theirs:.1f} s: {theirs / floor:.1f}x")

    def scale(self):
        small, large = Chronicler(self._home(1000)), Chronicler(self._home(10_000))
        rows = [[clear(each.output) or each.sync() for each in (small, large)] for _ in range(RUNS)]
        few, many = map(median, zip(*rows, strict=True))
        report("first sync, 10,000", f"{many:.1f} s; 1,000 {few:.2f} s: {many / few:.1f}x")
        self.search()

    def search(self):
        finding.measure(Chronicler(self._home(10_000)), report)

    def release(self):
        previous = format_1(self._folder / "previous")
        compileall.compile_dir(self._folder / "previous", quiet=1)
        for legacy in (False, True):
            ours = Chronicler(self._home(1000, legacy))
            flags = ["sync", "--root", ours.home, "--archive", ours.output]
            rows = [
                [
                    clear(ours.output) or timed([*each, *flags], ours.env)
                    for each in (previous, CHRONICLER)
                ]
                for _ in range(RUNS + 2)
            ]
            then, now = map(median, zip(*rows, strict=True))
            report(
                f"first sync, 1,000 {'.json' if legacy else '.jsonl'}",
                f"{now:.2f} s; 0.1.0 {then:.2f} s: {now / then:.2f}x",
            )

    def idle(self):
        home = self._home(1000)
        for tool in filter(None, (Chronicler(home), self._peer and Peer(self._peer, home))):
            clear(tool.output)
            with tool.watching() as process:
                time.sleep(5)
                meter = Meter(process)
                time.sleep(125)
                cpu, written = meter.rates()
                figures = f"{memory_mb(process):.1f} MB, {cpu:.3f}% CPU, {written:.0f} B/s written"
                report(f"idle after import, {type(tool).__name__}", figures)

    def temporary(self):
        ours, _ = self._session(200_000)
        (folder := ours.home / "temporary").mkdir()
        ours.sandboxes, costs, delays = folder, [], []
        with ours.watching() as process:
            time.sleep(5)
            for files_a_second in (0, 500):
                meter, start = Meter(process), time.monotonic()
                for number in range(15 * files_a_second):
                    (folder / str(number)).touch()
                    time.sleep(max(0, start + number / files_a_second - time.monotonic()))
                time.sleep(max(0, start + 15 - time.monotonic()))
                costs.append(meter.rates()[0])
            for number in range(10):
                made = workload.write_session(ours.home / "made", number, 20_000)
                source = folder / f"gemini-sandbox-{number}/tmp/shop/chats" / made.name
                start = time.perf_counter()
                source.parent.mkdir(parents=True)
                made.rename(source)
                until((ours.output / source.name).exists)
                delays.append(time.perf_counter() - start)
        report("a temporary folder, quiet and busy", "{:.3f}% and {:.3f}% CPU".format(*costs))
        report("  a new sandbox's first copy", f"within {max(delays):.2f} s")

    def busy(self):
        for size in (200_000, 20_000_000):
            ours, source = self._session(size)
            with ours.watching() as process:
                meter, waiting, worst, start = Meter(process), [], 0, time.monotonic()
                for number in range(2000):
                    time.sleep(max(0, start + number / 100 - time.monotonic()))
                    waiting.append((time.monotonic(), append_prompt(source).encode()))
                    tail = ours.tail(source)
                    shown = max(
                        (n for n, (_, word) in enumerate(waiting, 1) if word in tail), default=0
                    )
                    worst = max(worst, time.monotonic() - waiting[0][0])
                    del waiting[:shown]
                cpu, written = meter.rates()
            figures = f"{cpu:.1f}% CPU, {written / 1e6:.1f} MB/s, at most {worst:.2f} s behind"
            report(f"100 appends a second, {size / 1e6:g} MB", figures)

    def antigravity(self):
        antigravity.many(self._folder, report)
        antigravity.large(self._folder, report)

    def huge(self):
        ours, live = self._session(200_000)
        session, messages = workload.Session(7, "/projects/huge"), {}
        source = live.with_name(f"{session.stem}.jsonl")
        with source.open("w") as file:
            file.write(workload.dump(session.header))
            while file.tell() < 900e6:
                messages |= {record["id"]: record for record in session.turn()}
                file.write(workload.dump({"$set": {"messages": [*messages.values()]}}))
        clear()
        with ours.watching("daemon.ready") as process:
            start, delays = time.monotonic(), []
            while not ours.tail(source):
                time.sleep(0.2)
                delays.append(lag(ours, live))
            figures = f"{time.monotonic() - start:.1f} s, peak {memory_mb(process, 'VmHWM'):.0f} MB"
        report(
            "900 MB of snapshots", f"{figures}; a live session at most {max(delays):.2f} s behind"
        )
        clear(ours.home, ours.output)

    def oversized(self):
        ours, source = self._session(400_000_000, legacy=True)
        with ours.watching() as process:
            assert (ours.output / source.name).exists() and "too_large" in (
                ours.home / "log"
            ).read_text()
            peak = memory_mb(process, "VmHWM")
        report(f"a .json of {source.stat().st_size / 1e6:.0f} MB", f"peak {peak:.0f} MB")
        clear(ours.home, ours.output)

    def waits(self):
        """The worst delay of a copy, beside each kind of slow work."""
        ours = Chronicler(self._home(1000))
        clear(ours.output)
        with ours.watching("daemon.ready"):
            worst = worst_wait(ours, lambda: "scan.finished" in (ours.home / "log").read_text())
        report("a copy, during a first import", worst)

        ours, source = self._session(50_000_000)
        with ours.watching():
            word = append_prompt(source)
            worst = worst_wait(ours, lambda: ours.has(source, word))
        report("  the first parse of a 50 MB session", worst)

        ours, source = self._session(53_000_000, legacy=True)
        document = json.loads(source.read_bytes())
        document["messages"][-2:] = [{"id": "new", "type": "user", "content": "needle"}]
        data = json.dumps(document, ensure_ascii=False, indent=2).encode()
        with ours.watching():
            source.write_bytes(data)
            worst = worst_wait(ours, lambda: ours.has(source, "needle"))
        report(f"  a comparison of two {len(data) / 1e6:.0f} MB .json", worst)

        ours = Chronicler(self._home(10_000))
        ours.sync()
        name = next(ours.output.glob("*.jsonl")).name
        with ours.watching():
            start, command = time.monotonic(), ours.command("forget", name, "--yes")
            with subprocess.Popen(command, env=ours.env, stdout=subprocess.DEVNULL) as forget:
                worst = worst_wait(ours, lambda: forget.poll() is not None)
        assert forget.returncode == 0
        report(f"  forget on 10,000 ({time.monotonic() - start:.0f} s)", worst)


def main():
    names = ["latency", "sync", "release", "idle", "temporary", "antigravity", "busy", "huge"]
    names += ["oversized", "scale", "waits"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--agentsview", metavar="PROGRAM", help="measure the peer too; needs root")
    parser.add_argument("measures", nargs="*", default=names, help=", ".join([*names, "search"]))
    args = parser.parse_args()
    if args.agentsview:  # it gets a network of its own, with nothing in it but loopback
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            os.execvp("unshare", ["unshare", "-n", sys.executable, *sys.orig_argv[1:]])
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    compileall.compile_dir(chronicler.__path__[0], quiet=1)  # as an install does
    with tempfile.TemporaryDirectory() as folder:
        measures = Measures(Path(folder), args.agentsview)
        for name in args.measures:
            getattr(measures, name)()


if __name__ == "__main__":
    main()
