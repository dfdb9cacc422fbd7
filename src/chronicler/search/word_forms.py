"""Finds the other forms of an English word, such as "fixed" for "fix" and "wrote" for "write".

The regular forms are the indexed words that have the same Porter stem, and the irregular forms come
from a list. The index itself is not stemmed, because it then could not recognize an exact match.
"""

import sqlite3
from contextlib import closing

from chronicler.search.index import TABLES

_MIN_STEMMED_LENGTH = 3  # The stemmer does not change a word with fewer letters than this.
_IRREGULAR = """
begin-began-begun break-broke-broken bring-brought build-built buy-bought catch-caught
child-children choose-chose-chosen come-came draw-drew-drawn drive-drove-driven eat-ate-eaten
fall-fell-fallen feel-felt find-found fly-flew-flown forget-forgot-forgotten freeze-froze-frozen
get-got-gotten give-gave-given go-goes-going-went-gone grow-grew-grown hang-hung hear-heard
hide-hid-hidden hold-held index-indices keep-kept know-knew-known lead-led leave-left lose-lost
make-made mean-meant meet-met override-overrode-overridden overwrite-overwrote-overwritten pay-paid
rebuild-rebuilt rewrite-rewrote-rewritten run-ran say-said see-saw-seen sell-sold send-sent
sleep-slept speak-spoke-spoken spend-spent stick-stuck take-took-taken teach-taught tell-told
think-thought throw-threw-thrown understand-understood win-won write-wrote-written
"""
_STEMMER = """
CREATE VIRTUAL TABLE words USING fts5(word, tokenize = porter);
CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance);
"""


def forms(db: sqlite3.Connection, word: str) -> tuple[str, ...]:
    """Return all the forms of a lower-case word, including the word itself."""
    found = set(_regular_forms(db, word))
    for irregular_forms in (each.split("-") for each in _IRREGULAR.split()):
        if found.intersection(irregular_forms):
            found.update(irregular_forms, _regular_forms(db, irregular_forms[0]))
    return tuple(sorted(found))


def _regular_forms(db: sqlite3.Connection, word: str) -> tuple[str, ...]:
    """Return the word, and the words in the index that have the same Porter stem."""
    if len(word) < _MIN_STEMMED_LENGTH or not word.isascii():
        return (word,)
    stem = stems([word])[word]
    prefix = stem
    if len(stem) >= _MIN_STEMMED_LENGTH and stem.endswith(("e", "i", "l")):
        # The stemmer may have added the last letter, as it does for "hoping", "happy" and
        # "ability", so a word with this stem need not have that letter.
        prefix = stem[:-1]
    query = " UNION ".join(
        f"SELECT term FROM {table}_words WHERE term BETWEEN :start AND :start || '~'"
        for table in TABLES
    )
    candidates = stems([word, *(term for (term,) in db.execute(query, {"start": prefix}))])
    return tuple(other for other in candidates if candidates[other] == stem)


def stems(words: list[str]) -> dict[str, str]:
    """Return the Porter stem of each word, using SQLite's stemmer on a table in memory."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(_STEMMER)
        db.executemany("INSERT INTO words (rowid, word) VALUES (?, ?)", enumerate(words))
        return {
            words[position]: stem for position, stem in db.execute("SELECT doc, term FROM stems")
        }
