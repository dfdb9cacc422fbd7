"""Applies `--during`: finds the conversations and the passages that belong to a period.

The index stores a passage's time as the client wrote it, with any offset, so each has to be parsed.
Both queries therefore read only the conversations that cross an end of the period.
"""

import sqlite3
from typing import TYPE_CHECKING

from chronicler.conversation import TITLE, TOOL, Role

if TYPE_CHECKING:
    from chronicler.search.selection import Selection

_OWN_ROW = "id >= first_rowid(conversations.id) AND id < first_rowid(conversations.id + 1)"
_IN_PERIOD = "BETWEEN seconds(?) AND seconds(?)"


def condition(first: str, last: str) -> tuple[str, list[str]]:
    """Return the SQL and its parameters that keep the conversations of a period.

    An answer has the time at which it began. Its token usage shows whether it ran on into the
    period.
    """
    sql = f"""updated >= ? AND started <= ? AND (
        updated <= ?
        OR EXISTS (
            SELECT 1 FROM texts WHERE {_OWN_ROW}
            AND role IN ('{Role.USER}', '{Role.MODEL}', '{TOOL}') AND seconds(time) {_IN_PERIOD}
        )
        OR EXISTS (
            SELECT 1 FROM usage WHERE {_OWN_ROW} AND (first {_IN_PERIOD} OR last {_IN_PERIOD})
        )
    )"""
    period = [first, last]
    return sql, [*period, last, *period, *period, *period]


def passages_outside(db: sqlite3.Connection, selection: "Selection") -> set[int]:
    """Return the rowids of the selected conversations' passages that a search has to ignore.

    A title belongs to the start of its conversation. Any other passage without a time belongs to
    the last update, as a message without a time does in `stats`.
    """
    if not selection.during:
        return set()
    query = f"""
        SELECT texts.id FROM (
            SELECT id, started, updated FROM conversations
            WHERE (started < ? OR updated > ?) AND {selection.condition}
        ) AS crossing
        CROSS JOIN texts
        WHERE texts.id >= first_rowid(crossing.id) AND texts.id < first_rowid(crossing.id + 1)
        AND coalesce(
            seconds(time), seconds(CASE role WHEN '{TITLE}' THEN started ELSE updated END)
        ) NOT {_IN_PERIOD}"""
    values = [*selection.during, *selection.values, *selection.during]
    return {rowid for (rowid,) in db.execute(query, values)}
