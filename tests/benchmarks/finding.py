"""What a search and `stats` cost, as commands."""

import sqlite3
import sys
from contextlib import closing
from statistics import median

from tests.benchmarks.rig import timed

BARE = [sys.executable, "-c", "import typer, sqlite3"]
SIX_WORDS = (
    (0.001, 0.003, 0.01, 0.02, 0.05, 0.1),
    (0.05, 0.06, 0.07, 0.08, 0.09, 0.1),
    (0.1, 0.15, 0.2, 0.25, 0.3, 0.4),
)
"""The share of the turns that has each."""


def measure(ours, report):
    def compare(name, *args):
        rows = [(timed(BARE), timed(ours.command(*args), ours.env)) for _ in range(15)]
        floor, mine = map(median, zip(*rows, strict=True))
        report(name, f"{mine * 1000:.0f} ms; imports {floor * 1000:.0f} ms: {mine / floor:.2f}x")

    ours.sync()
    index = ours.output / ".chronicler/index.db"
    with closing(sqlite3.connect(index)) as db:
        (turns,) = db.execute("SELECT count(*) FROM passages_docsize").fetchone()
        shares = {term: n / turns for term, n in db.execute("SELECT term, doc FROM passages_words")}

    def word(share):
        return min(shares, key=lambda term: abs(shares[term] - share))

    for one in map(word, (0.001, 0.019, 0.1, 1)):
        compare(f"search, a word in {shares[one]:.1%} of {turns:,} turns", "search", one)
    for six in SIX_WORDS:
        name = f"search --any, six in {six[0]:.1%} to {six[-1]:.0%}"
        compare(name, "search", "--any", *map(word, six))
    compare("stats", "stats")
    raw, md = (sum(p.stat().st_size for p in ours.output.glob(g)) for g in ("*.jsonl", "md/*"))
    sizes = index.stat().st_size / 1e6, raw / 1e6, md / 1e6
    report("the index", "{:.0f} MB; raw copies {:.0f} MB, transcripts {:.0f} MB".format(*sizes))
