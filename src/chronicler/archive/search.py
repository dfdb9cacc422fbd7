"""Full-text search. Nothing that is typed is query syntax, but for "a phrase" and a prefix*."""

import os
import re
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chronicler.archive.index import GAP, POSITION_BITS, Selection, read_summary, spaced
from chronicler.archive.summary import Summary
from chronicler.text import clean

START, END = "\x02", "\x03"
"""Around each match in a snippet. Indexed text holds no control characters."""

_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
_CONTEXT = 80
_TELLING_PROMPT = 12  # characters: "yes" and "go on" are in every conversation


class Match(NamedTuple):
    role: str
    time: str
    rewound: bool
    snippet: str


class Query:
    """Every term must be in the same turn. A term is a run of words, as `foo-bar` is."""

    def __init__(self, typed: str) -> None:
        text = unicodedata.normalize("NFC", clean(typed))
        terms = [term for phrase, word in _TERM.findall(text) if (term := (phrase or word).strip())]
        worded = [term for term in terms if any(map(str.isalnum, term))]
        self._match = " ".join(_phrase(spaced(t)) + "*" * t.endswith("*") for t in worded)
        # FTS5 sees no punctuation, so `C++`, and `->` on its own, are looked for letter by letter.
        self._literals = [t for t in worded if t.endswith(("+", "#"))] if worded else terms

    def conversations(
        self, db: sqlite3.Connection, selection: Selection
    ) -> Iterator[tuple[Summary, int]]:
        """The conversations that match, best first, each with the rowid of its best turn."""
        conditions = ["passages MATCH ?"] if self._match else []
        conditions += ["instr(lower(text), lower(?))"] * len(self._literals)
        if not conditions:
            return
        values = [*filter(None, [self._match]), *map(spaced, self._literals)]
        order = "bm25(passages), rowid DESC" if self._match else "rowid DESC"
        query = f"SELECT rowid FROM passages WHERE {' AND '.join(conditions)} ORDER BY {order}"
        wanted = f"SELECT summary FROM conversations WHERE id = ? AND {selection.condition}"
        seen = set()
        for (rowid,) in db.execute(query, values):
            if (number := rowid >> POSITION_BITS) not in seen:
                seen.add(number)
                for (data,) in db.execute(wanted, [number, *selection.values]).fetchall():
                    yield read_summary(data), rowid

    def match(self, db: sqlite3.Connection, rowid: int) -> Match:
        columns = "SELECT role, time, rewound"
        if self._literals:
            query = f"{columns}, text FROM passages WHERE rowid = ?"
            role, time, rewound, text = db.execute(query, [rowid]).fetchone()
            snippet = _around(text.replace(GAP, ""), self._literals[0])
        else:
            query = (
                f"{columns}, snippet(passages, 3, ?, ?, '…', 24) FROM passages(?) WHERE rowid = ?"
            )
            role, time, rewound, text = db.execute(
                query, [START, END, self._match, rowid]
            ).fetchone()
            snippet = text.replace(GAP, "").replace(END + START, "")
        return Match(role, time, bool(rewound), " ".join(snippet.split()))


def sharing_prompts(db: sqlite3.Connection, names: Iterable[str]) -> set[str]:
    """The names of the conversations that hold a prompt of one of these, themselves included."""
    query = f"""
        SELECT text FROM conversations JOIN passages
        ON passages.rowid >= id << {POSITION_BITS} AND passages.rowid < (id + 1) << {POSITION_BITS}
        WHERE name = ? AND role = 'user'"""
    by_start = defaultdict(set)
    for name in names:
        prompts = {text for (text,) in db.execute(query, [os.fsencode(name)])}
        shortest = min(_TELLING_PROMPT, max(map(len, prompts), default=0))
        for prompt in prompts:
            if len(prompt) >= shortest:
                by_start[_phrase(" ".join(prompt.split(None, 20)[:20]))].add(prompt)
    query = f"""
        SELECT name, text FROM passages(?) JOIN conversations
        ON id = passages.rowid >> {POSITION_BITS} WHERE role = 'user'"""
    return {
        os.fsdecode(other)
        for start, prompts in by_start.items()
        for other, text in db.execute(query, [start])
        if text in prompts or any(prompt in text for prompt in prompts)
    }


def _phrase(text: str) -> str:
    return '"{}"'.format(text.replace('"', " "))


def _around(text: str, literal: str) -> str:
    found = re.search(re.escape(literal), text, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    before, after = text[:start], text[end:]
    before = f"…{before[-_CONTEXT:]}" if len(before) > _CONTEXT else before
    after = f"{after[:_CONTEXT]}…" if len(after) > _CONTEXT else after
    return f"{before}{START}{text[start:end]}{END}{after}"
