"""The forms of a word: those in the index that have the same Porter stem.

The index itself is not stemmed, or it could not tell an exact match.
"""

import sqlite3
from contextlib import closing

from chronicler.archive.index import TABLES

_SHORTEST = 3  # letters; the stemmer leaves shorter words alone
_STEMMER = """
CREATE VIRTUAL TABLE words USING fts5(word, tokenize = porter);
CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance);
"""


def forms(db: sqlite3.Connection, word: str) -> tuple[str, ...]:
    """`word` is in lower case, and is among them."""
    if len(word) < _SHORTEST or not word.isascii():
        return (word,)
    stem = _stems([word])[word]
    start = stem
    if len(stem) >= _SHORTEST and stem.endswith(("e", "i", "l")):
        start = stem[:-1]  # the stemmer may have put that there: "hoping", "happy", "ability"
    query = " UNION ".join(
        f"SELECT term FROM {table}_words WHERE term BETWEEN :start AND :start || '~'"
        for table in TABLES
    )
    near = _stems([word, *(term for (term,) in db.execute(query, {"start": start}))])
    return tuple(sorted(other for other in near if near[other] == stem))


def _stems(words: list[str]) -> dict[str, str]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(_STEMMER)
        db.executemany("INSERT INTO words (rowid, word) VALUES (?, ?)", enumerate(words))
        return {words[place]: stem for place, stem in db.execute("SELECT doc, term FROM stems")}
