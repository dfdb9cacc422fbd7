"""Join the turns of a conversation's logs with those that only its database has."""

import heapq
import math
from itertools import takewhile
from typing import NamedTuple

from chronicler.clients.antigravity.history import History
from chronicler.conversation import Role, Turn


class Entry(NamedTuple):
    """An entry holds a turn with the number of its step and the place that it came from."""

    number: int
    turn: Turn
    is_logged: bool


def merge(log: History, database: History) -> list[Entry]:
    """Return the turns of both in order, and mark those that the other one shows to be rewound.

    A turn of the database is left out only if the log has the same step. A number alone does not
    prove that, because a rewind uses it again, so the time or the text must agree too.
    """
    logged = [Entry(number, turn, is_logged=True) for number, turn in log.numbered_turns()]
    texts = {(each.number, each.turn.text.strip()) for each in logged}
    unlogged = [
        Entry(number, turn, is_logged=False)
        for number, turn in database.numbered_turns()
        if not log.has(number, turn.time) and (number, turn.text.strip()) not in texts
    ]
    first = min((each.number for each in logged), default=math.inf)
    entries = list(takewhile(lambda each: each.number < first, unlogged))
    entries += heapq.merge(logged, unlogged[len(entries) :], key=_order)
    _mark_rewound(entries)
    return entries


def _order(entry: Entry) -> tuple[bool, str, int]:
    """Order the entries by time. A turn of the database that has no time comes after the log's."""
    return not (entry.is_logged or entry.turn.time), entry.turn.time, entry.number


def _mark_rewound(entries: list[Entry]) -> None:
    """Mark each turn that a later prompt from the other place has gone back to or beyond."""
    lowest = {True: math.inf, False: math.inf}
    for number, turn, is_logged in reversed(entries):
        if number >= lowest[not is_logged] and not turn.rewound:
            turn.rewound = True
            turn.revision += 1
        if turn.role is Role.USER:
            lowest[is_logged] = min(lowest[is_logged], number)
