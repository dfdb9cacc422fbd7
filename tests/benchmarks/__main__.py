"""Measure chronicler against its performance targets.

    python -m tests.benchmarks [--scale FRACTION] [MEASUREMENT ...]

The benchmark runs on Linux only, and needs about 7 GB in the temporary folder. It exits with
status 1 if a target is missed.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from tests.benchmarks import antigravity, workload
from tests.benchmarks.harness import (
    Installation,
    ends_with_word,
    seconds_to_arrive,
    wait_until,
)

FLOOR = Path(__file__).with_name("floor.py")
REUSE_VECTORS = [sys.executable, Path(__file__).with_name("reuse_vectors.py")]
MEASUREMENTS = [
    *("latency", "backlog", "sync", "idle", "idle-antigravity", "delete", "queries"),
    *("changes", "browse", "show", "hostile-html", "forget", "meaning"),
]


class Benchmark:
    """The measurements. Each is a method that writes its own data into an empty folder."""

    def __init__(self, folder, scale):
        self._folder, self._home = folder, folder / "home"
        self._scale = scale
        self.has_missed_a_target = False

    def latency(self):
        """Measure how long an appended turn takes to reach its transcript."""
        clients = {"Gemini CLI": workload.LiveSession, "Antigravity": antigravity.Conversation}
        cases = (200_000, 0.1, 0.1), (self._scaled(20_000_000, 200_000), 0.25, 1)
        for client, write_conversation in clients.items():
            for size, target, first_target in cases:
                shutil.rmtree(self._home, ignore_errors=True)
                first, quiet, busy = self._time_turns(write_conversation(self._home, 0, size))
                label = f"Turn to transcript, {client}, {size / 1e6:g} MB"
                for case, delays in ("after a pause", quiet), ("0.2 s after another", busy):
                    note = f"median of {len(delays)}; worst {max(delays):.3f} s"
                    self._report(f"{label}, {case}", median(delays), "s", target, note)
                self._report(f"{label}, first after start", first, "s", first_target)

    def _time_turns(self, conversation):
        """Return the delay of the first turn, of turns after a pause, and of turns in quick pairs.

        The first turn is kept apart, because the daemon has to parse the whole log for it.
        """
        installation = self._install()
        installation.run("sync")

        def delay_after(pause):
            time.sleep(pause)
            start, transcript = time.perf_counter(), installation.transcript(conversation.name)
            return seconds_to_arrive(transcript, conversation.append_turn(), start)

        with installation.watching():
            first = delay_after(2)
            pairs = [(delay_after(2), delay_after(0.2)) for _ in range(self._scaled(15))]
        return first, *zip(*pairs, strict=True)

    def backlog(self):
        """Measure how long a live file waits for its raw copy during a first import."""
        sessions, delays = self._write_sessions(1000), []
        installation = self._install()
        with installation.watching("daemon.ready") as daemon:
            while not daemon.has_logged("scan.finished"):
                start = time.perf_counter()
                if len(delays) % 4 == 0:  # One sample is a new session, and three are appends.
                    live = workload.LiveSession(self._home, sessions + len(delays), 50_000)
                raw_copy = installation.raw_copy(live.name)
                delays.append(seconds_to_arrive(raw_copy, live.append_turn(), start))
                time.sleep(0.1)
        if not delays:
            raise SystemExit("The import ended before a live file was written. Raise --scale.")
        note = f"worst of {len(delays)}; median {median(delays):.3f} s"
        self._report(f"Live file copied, importing {sessions:,}", max(delays), "s", 0.5, note)

    def sync(self):
        """Compare the time of a first `sync` with that of only copying and parsing the sessions."""
        for suffix, target in (".jsonl", 8), (".json", 15):
            shutil.rmtree(self._home, ignore_errors=True)
            sessions = self._write_sessions(1000, legacy=suffix == ".json")
            sync_times = []
            floor_times = []
            for _ in range(1 + self._scaled(5)):
                floor_times.append(self._time_floor())
                installation = self._install()
                sync_times.append(installation.time("sync"))
            if installation.count_transcripts() != sessions:
                raise SystemExit(f"`sync` did not write {sessions} transcripts.")
            # The first round is left out: it compiles the bytecode and fills the caches.
            seconds = median(sync_times[1:])
            floor = median(floor_times[1:])
            label = f"First sync of {sessions:,} {suffix} against copying and parsing"
            note = f"{seconds:.2f} s against {floor:.2f} s; medians of {len(sync_times) - 1}"
            self._report(label, seconds / floor, "times", target, note)

    def _time_floor(self):
        out = self._folder / "floor"
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        start = time.perf_counter()
        subprocess.run([sys.executable, FLOOR, self._home, out], check=True)
        return time.perf_counter() - start

    def idle(self):
        """Measure the idle daemon after it has imported Gemini CLI sessions."""
        self._measure_idle(self._write_sessions(1000), "Gemini CLI sessions")

    def idle_antigravity(self):
        """Measure the idle daemon after it has imported Antigravity conversations."""
        for seed in range(count := self._scaled(1000)):
            antigravity.Conversation(self._home, seed, 200_000)
        self._measure_idle(count, "Antigravity conversations")

    def _measure_idle(self, count, kind):
        installation = self._install()
        with installation.watching() as daemon:
            time.sleep(self._scaled(30))
            start, cpu_before, memory = time.monotonic(), daemon.cpu_seconds(), []
            # With the default settings, 240 s cover four scans and one search for new folders.
            for _ in range(self._scaled(240)):
                time.sleep(1)
                memory.append(daemon.memory_mb())
            seconds = time.monotonic() - start
            percent = 100 * (daemon.cpu_seconds() - cpu_before) / seconds
        if (found := installation.count_transcripts()) != count:
            raise SystemExit(f"The daemon wrote {found} transcripts for {count} {kind}.")
        label = f"Idle with {count:,} {kind}"
        self._report(f"{label}, memory", max(memory), "MB", 60, f"highest in {seconds:.0f} s")
        self._report(f"{label}, CPU", percent, "% of a core", 0.5, f"mean of {seconds:.0f} s")

    def delete(self):
        """Count the turns that are archived although their session is deleted at once."""
        self._write_sessions(1)
        installation, tries, turns = self._install(), 15, []

        def count_kept():
            return sum(
                ends_with_word(installation.raw_copy(name), word)
                and ends_with_word(installation.transcript(name), word)
                for name, word in turns
            )

        with installation.watching():
            for number in range(tries):
                live = workload.LiveSession(self._home, 1000 + number, 50_000)
                seconds_to_arrive(installation.transcript(live.name), live.append_turn(), 0)
                time.sleep(0.5)
                word = live.append_turn()
                live.path.unlink()
                turns.append((live.name, word))
            wait_until(lambda: count_kept() == tries, timeout=10, interval=0.1)
        kept = count_kept()
        verdict = self._verdict(kept == tries, f"{tries} of {tries}")
        print(f"Turn kept, when a delete follows at once: {kept} of {tries}{verdict}", flush=True)

    def queries(self):
        """Time `list`, `search`, `show` and `stats` on a large archive.

        Only the search with a typo and `stats --cost` have targets.
        """
        sessions, installation = self._write_sessions(10_000), self._install()
        installation.run("sync")
        newest = json.loads(installation.run("list", "--limit", "1", "--json"))[0]["id"]
        ranked = Counter(re.findall(r"[a-z]{2,}", workload.PROSE)).most_common()
        six_words = [ranked[rank][0] for rank in (50, 100, 200, 400, 800, 1600)]
        commands = {
            "list": ["list"],
            "list --limit 20": ["list", "--limit", "20"],
            "search, the 500th most common word": ["search", ranked[499][0]],
            "search, the most common word": ["search", ranked[0][0]],
            "search --any, six words": ["search", "--any", *six_words],
            "show": ["show", newest],
        }
        for label, args in commands.items():
            times = [installation.time(*args) for _ in range(self._scaled(15))]
            note = f"median of {len(times)}"
            self._report(f"{label}, {sessions:,} sessions", median(times), "s", note=note)
        word = next(word for word, _ in ranked[499:] if len(word) == 8)
        searches = [["search", "--any", each] for each in (f"{word[:5]}{word[6:]}", word)]
        label = f"search --any with a typo against none, {sessions:,} sessions"
        self._report_ratio(label, installation, *searches, target=2)
        label = f"stats --cost against stats, {sessions:,} sessions"
        self._report_ratio(label, installation, ["stats", "--cost"], ["stats"], target=3)

    def changes(self):
        """Compare the time of `changes`, when nothing is new, with that of `list --json`."""
        sessions, installation = self._write_sessions(10_000), self._install()
        installation.run("sync")
        changes = ["changes", "--state", str(self._folder / "state.json")]
        if (added := installation.run(*changes).count(b"\n")) != installation.count_transcripts():
            raise SystemExit(f"The first run of `changes` printed {added} lines.")
        if installation.run(*changes):
            raise SystemExit("The second run of `changes` found something new.")
        label = f"changes with nothing new against list --json, {sessions:,} sessions"
        self._report_ratio(label, installation, changes, ["list", "--json"], target=1.5)

    def show(self):
        """Check that the time of `show --json` and `show --html` is linear in the log's size.

        The time for a tiny log is subtracted, so that starting Python cannot hide a steeper growth.
        """
        small = self._scaled(5_000_000, 1_000_000)
        sizes = [1, small, 4 * small]
        names = [workload.write_session(self._home, n, size).stem for n, size in enumerate(sizes)]
        installation = self._install()
        installation.run("sync")
        for flag in ("--json", "--html"):
            commands = [["show", name, flag] for name in names]
            start, shorter, longer = self._time_side_by_side(installation, *commands)
            label = f"show {flag}, {sizes[2] / 1e6:g} MB against {small / 1e6:g} MB"
            note = f"{longer:.2f} s and {shorter:.2f} s, each less {start:.2f} s; 4 is linear"
            self._report(label, (longer - start) / (shorter - start), "times", 5, note)

    def hostile_html(self):
        """Check that the time of `show --html` is linear for replies that are made to be slow."""
        sizes = [16, 4_000, 16_000]
        paths = [
            workload.write_hostile_replies(self._home, n, size) for n, size in enumerate(sizes)
        ]
        installation = self._install()
        installation.run("sync")
        commands = [["show", path.stem, "--html", "--full"] for path in paths]
        start, shorter, longer = self._time_side_by_side(installation, *commands)
        note = f"{longer:.2f} s and {shorter:.2f} s, each less {start:.2f} s; 4 is linear"
        label = "show --html, hostile replies of 16 KB against 4 KB"
        self._report(label, (longer - start) / (shorter - start), "times", 5, note)

    def browse(self):
        """Time the browser's first list of conversations, and the opening of a large one."""
        sessions = self._write_sessions(10_000)
        size = self._scaled(20_000_000, 200_000)
        workload.write_session(self._home, sessions, size)
        installation = self._install()
        installation.run("sync")
        (large,) = json.loads(installation.run("list", "--sort", "size", "--limit", "1", "--json"))
        large_first = ["--project", large["project"], "--until", large["updated"]]
        starts, openings = [], []
        for _ in range(self._scaled(15, 3)):
            start = time.perf_counter()
            with installation.on_a_terminal("browse") as terminal:
                terminal.wait_for("1 of ")
                starts.append(time.perf_counter() - start)
            with installation.on_a_terminal("browse", *large_first) as terminal:
                terminal.wait_for(large["id"])
                start = time.perf_counter()
                terminal.type("\r")
                terminal.wait_for("turn 1 of ")
                openings.append(time.perf_counter() - start)
        note = f"median of {len(starts)}"
        self._report(f"browse, first screen, {sessions:,} sessions", median(starts), "s", 1, note)
        self._report(f"browse, opening {size / 1e6:g} MB", median(openings), "s", 2, note)

    def forget(self):
        """Compare a dry run of `forget` with the import of all that it selects."""
        sessions = self._write_sessions(10_000)
        self._compare_dry_runs(f"{sessions:,} sessions")
        shutil.rmtree(self._home)
        prompts = self._scaled(20_000, 20)
        workload.write_prompts(self._home, prompts)
        self._compare_dry_runs(f"a session of {prompts:,} prompts")

    def _compare_dry_runs(self, subject):
        installation = self._install()
        importing = installation.time("sync")
        listed = json.loads(installation.run("list", "--all", "--json"))
        selections = {
            "--until": ["--until", "2099-01"],
            "--under": ["--under", "/home/dev/projects"],
            "--containing": ["--containing", "projectHash"],  # Each session's header has this.
            "by ID": [each["id"] for each in listed],
        }
        for label, selection in selections.items():
            seconds = median(installation.time("forget", *selection, "--dry-run") for _ in range(3))
            note = f"{seconds:.2f} s, median of 3, against one import of {importing:.2f} s"
            self._report(
                f"Dry run of forget {label}, {subject}", seconds / importing, "times", 0.5, note
            )

    def meaning(self):
        """Measure embedding on a sample, and compare a search by meaning with one by words.

        This needs the extra `meaning`, and the model's folder in CHRONICLER_TEST_MODEL.
        """
        model = os.environ.get("CHRONICLER_TEST_MODEL")
        if not model:
            print("Search by meaning is not measured, because CHRONICLER_TEST_MODEL is not set.")
            return
        enable = ["meaning", "enable", "--model", os.path.abspath(model)]
        sample = self._write_sessions(40)
        installation = self._install()
        installation.run("sync")
        usage = installation.usage(*enable)
        minutes = (usage.ru_utime + usage.ru_stime) / 60 * 1000 / sample
        self._report("CPU time to embed 1,000 sessions", minutes, "min", note=f"from {sample}")
        shutil.rmtree(self._home)
        sessions = self._write_sessions(10_000)
        installation = self._install()
        self._compare_searches(installation, enable, f"{sessions:,} sessions")
        long_sessions = self._scaled(25)
        for seed in range(long_sessions):
            workload.write_session(self._home, sessions + seed, 20_000_000)
        self._compare_searches(installation, enable, f"and {long_sessions} sessions of 20 MB")

    def _compare_searches(self, installation, enable, subject):
        """Embed the archive, and compare the time of two searches with and without meaning."""
        ranked = Counter(re.findall(r"[a-z]{2,}", workload.PROSE)).most_common()
        # No turn has all the words of either query, so both need the model.
        queries = {
            "six words": [ranked[rank][0] for rank in (50, 100, 200, 400, 800, 1600)],
            "two rare words": [ranked[rank][0] for rank in (3200, 8000)],
        }
        installation.run("sync")
        installation.usage(*enable, program=REUSE_VECTORS)
        os.sync()
        stored = sum(path.stat().st_size for path in installation.archive.glob("*/vectors/*"))
        for name, words in queries.items():
            search = ["search", "--any", *words]
            by_words, by_meaning = self._time_without_and_with_meaning(installation, search)
            note = f"{by_meaning:.2f} s against {by_words:.2f} s; {stored / 1e6:.0f} MB of vectors"
            label = f"search --any by meaning against by words, {name}, {subject}"
            self._report(label, by_meaning / by_words, "times", 3, note)
            memory = installation.usage(*search).ru_maxrss * 1024 / 1e6
            self._report(f"Memory of that search, {subject}", memory, "MB", 250)
        installation.run("meaning", "disable")  # Otherwise the next `sync` would really embed.

    def _time_without_and_with_meaning(self, installation, search):
        """Return a search's median seconds both ways, from runs that are taken in turn."""
        record = installation.archive / ".chronicler/meaning.json"
        by_words, by_meaning = [], []
        for _ in range(self._scaled(9, 3)):
            hidden = record.rename(self._folder / record.name)
            by_words.append(installation.time(*search))
            hidden.rename(record)
            by_meaning.append(installation.time(*search))
        return median(by_words), median(by_meaning)

    def _report_ratio(self, label, installation, command, reference, *, target):
        """Report how many times as long one command takes as another."""
        seconds, reference_seconds = self._time_side_by_side(installation, command, reference)
        note = f"{seconds:.3f} s against {reference_seconds:.3f} s"
        self._report(label, seconds / reference_seconds, "times", target, note)

    def _time_side_by_side(self, installation, *commands):
        """Run the commands in turn several times, and return the median seconds of each."""
        rounds = [
            [installation.time(*args) for args in commands] for _ in range(self._scaled(9, 3))
        ]
        return [median(times) for times in zip(*rounds, strict=True)]

    def _scaled(self, amount, minimum=1):
        return max(minimum, round(amount * self._scale))

    def _write_sessions(self, count, *, legacy=False):
        """Write `count` Gemini CLI sessions, less at a small scale, and return how many."""
        count = self._scaled(count, minimum=min(count, 20))
        workload.write_home(self._home, count, legacy=legacy)
        return count

    def _install(self):
        return Installation(self._home, self._folder / "installation")

    def _report(self, label, value, unit, target=None, note=""):
        line = f"{label}: {value:.3g} {unit}" + (f" ({note})" if note else "")
        if target is not None:
            line += self._verdict(value <= target, f"at most {target:g} {unit}")
        print(line, flush=True)

    def _verdict(self, is_met, target):
        self.has_missed_a_target |= not is_met
        return f". Target {target}: {'met' if is_met else 'MISSED'}"


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        metavar="FRACTION",
        help="Shrink the data, the repeats and the waits, to check that the benchmark works.",
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="MEASUREMENT",
        help=f"Run only these, of: {', '.join(MEASUREMENTS)}.",
    )
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in MEASUREMENTS]:
        parser.error(f"there is no measurement {unknown[0]!r}; give {', '.join(MEASUREMENTS)}")
    if args.scale != 1:
        print(f"The scale is {args.scale:g}, so these figures say nothing about the targets.")
    has_missed_a_target = False
    for name in args.names or MEASUREMENTS:
        with tempfile.TemporaryDirectory(prefix="chronicler-benchmark-") as folder:
            benchmark = Benchmark(Path(folder), args.scale)
            getattr(benchmark, name.replace("-", "_"))()
            has_missed_a_target |= benchmark.has_missed_a_target
    return int(has_missed_a_target)


if __name__ == "__main__":
    sys.exit(main())
