"""Recognise the turns that the client writes again under new ids.

It does so when it rebuilds its history, just before or while it drops the old ids. Only text that
arrives then is compared, and only with turns that have gone, so a prompt typed twice stays twice.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from chronicler.conversation import Role, Turn


class Addition(NamedTuple):
    """Text that a message brought to a turn; "" for one that only calls tools or sends media."""

    message: str
    turn: Turn
    text: str
    looks_reissued: bool


def find_reissued(
    added: Sequence[Addition],
    dropped: Mapping[str, Sequence[Turn]],
    hidden: Callable[[], Iterable[Turn]],
) -> list[tuple[Addition, Turn]]:
    """Pair each addition that repeats a turn with that turn, from the last to the first."""
    latest = list(takewhile(lambda addition: addition.message not in dropped, reversed(added)))
    if not latest:
        return []
    originals: Iterable[Turn] = dict.fromkeys(turn for turns in dropped.values() for turn in turns)
    replies = [addition for addition in latest if addition.turn.role is Role.MODEL]
    if replies and all(reply.looks_reissued for reply in replies):
        # Nothing here is newly said. `/chat resume` can bring back turns that went long ago.
        originals = dict.fromkeys([*(t for t in hidden() if t not in originals), *originals])
    by_text = defaultdict(list)
    for turn in originals:
        for text in turn.texts or [""]:
            by_text[_likeness(turn, text)].append(turn)
    pairs, repeats = [], {addition.turn for addition in latest}
    for addition in latest:
        intact = addition.text in addition.turn.texts if addition.text else not addition.turn.texts
        candidates = by_text.get(_likeness(addition.turn, addition.text))
        if intact and candidates and candidates[-1] not in repeats:
            pairs.append((addition, candidates.pop()))
    return pairs


def _likeness(turn: Turn, text: str) -> tuple[Role, object]:
    if text:
        return turn.role, text.strip()
    return turn.role, (turn.attachments, *((c.name, c.command, c.paths) for c in turn.calls))
