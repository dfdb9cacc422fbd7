"""Finds the passages that contain all of a query's terms, exactly as they were typed.

A passage is one indexed text, such as a prompt or a reply. Its rowid is its conversation's row
number in the high bits, and its position in that conversation in the low bits.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import msgspec

from chronicler.search import during, index
from chronicler.search.index import MESSAGES, POSITION_BITS
from chronicler.search.selection import Selection
from chronicler.search.terms import Term


def best_first(
    db: sqlite3.Connection, terms: Sequence[Term], selection: Selection
) -> Iterator[int]:
    """Yield the rowid of the best matching passage of each conversation, best match first.

    Conversations that match equally well come in the order of `list`: by last update, then by
    transcript name, both descending. Row numbers must not decide, because they depend on the
    order in which files were archived. Within a conversation, the later of two equal passages wins.
    """
    if not terms:
        return
    outside = during.passages_outside(db, selection)
    if not terms[0].spellings:  # A query of only punctuation has no score, so all matches tie.
        for conversation_id in _newest_first(db, selection):
            rowids = _messages_with(db, terms, conversation_id) - outside
            if rowids:
                yield max(rowids)
        return
    query, values = _query_for_all_terms(MESSAGES, terms, f", bm25({MESSAGES}) AS score")
    rows = db.execute(f"{query} ORDER BY score, id DESC", values)
    lookup = f"SELECT updated, name FROM conversations WHERE id = ? AND {selection.condition}"
    seen = set()
    for _, same_score in groupby(rows, key=itemgetter(1)):
        tied = []
        for rowid, _ in same_score:
            conversation_id = rowid >> POSITION_BITS
            if conversation_id in seen or rowid in outside:
                continue
            seen.add(conversation_id)
            tie_break = db.execute(lookup, [conversation_id, *selection.values]).fetchone()
            if tie_break:
                tied.append((tie_break, rowid))
        yield from (rowid for _, rowid in sorted(tied, reverse=True))


def in_turn_order(
    db: sqlite3.Connection, terms: Sequence[Term], selection: Selection
) -> Iterator[int]:
    """Yield the rowid of every matching passage: newest conversation first, then in turn order."""
    outside = during.passages_outside(db, selection)
    for conversation_id in _newest_first(db, selection):
        yield from sorted(_messages_with(db, terms, conversation_id) - outside)


def _messages_with(db: sqlite3.Connection, terms: Sequence[Term], conversation_id: int) -> set[int]:
    return set(rowids_with(db, terms, MESSAGES, *index.rowids(conversation_id)))


def rowids_with(
    db: sqlite3.Connection, terms: Sequence[Term], table: str, first: int, last: int
) -> list[int]:
    """Return the passages of a full-text table that contain all the terms, as rowids.

    Only the rowids from `first` to `last`, inclusive, are searched.
    """
    if not terms:
        return []
    query, values = _query_for_all_terms(table, terms)
    # The rowids are fetched as one string, because Python takes several times as long to fetch a
    # row as FTS5 takes to find it.
    query = f"SELECT group_concat(id) FROM ({query} AND id BETWEEN ? AND ?)"
    (rowids,) = db.execute(query, [*values, first, last]).fetchone()
    return msgspec.json.decode(f"[{rowids or ''}]", type=list[int])


def _newest_first(db: sqlite3.Connection, selection: Selection) -> list[int]:
    query = f"""SELECT id FROM conversations WHERE {selection.condition}
        ORDER BY updated DESC, name DESC"""
    return [conversation_id for (conversation_id,) in db.execute(query, selection.values)]


def _query_for_all_terms(
    table: str, terms: Sequence[Term], extra_columns: str = ""
) -> tuple[str, list[str]]:
    """Build the SQL and its parameters that select the `id` of each passage with all the terms.

    The SQL ends inside its WHERE clause, so that the caller can add conditions.
    """
    literals = [term.literal for term in terms if term.literal]
    literal_tests = " AND instr(lower(texts.text), lower(?))" * len(literals)
    if not terms[0].spellings:
        return f"SELECT id FROM texts WHERE {index.TABLES[table]}{literal_tests}", literals
    query = f"SELECT rowid AS id{extra_columns} FROM {table} WHERE {table} MATCH ?"
    if literals:
        query += f" AND EXISTS (SELECT 1 FROM texts WHERE texts.id = {table}.rowid{literal_tests})"
    expression = " AND ".join(f"({term.expression()})" for term in terms)
    return query, [expression, *literals]
