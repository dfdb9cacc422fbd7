"""Recognise the turns that the client writes again under new ids.

It does so when it rebuilds its history, just before or while it drops the old ids. Only text that
arrives then is compared, and only with turns that have gone, so a prompt typed twice stays twice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from chronicler.clients.gemini.wordings import normalise
from chronicler.conversation import Role, Turn

_Index = defaultdict[tuple[Role, object], list[Turn]]


class Addition(Struct, frozen=True):
    """Text that a message brought to a turn; "" for one that only calls tools or sends media."""

    message_id: str
    turn: Turn
    text: str
    looks_reissued: bool


class DroppedTurns:
    """The turns that the client has dropped, by what they say."""

    def __init__(self, retries: Mapping[Turn, list[str]]) -> None:
        self._retries = retries
        self._earlier: _Index = defaultdict(list)
        self._not_indexed: list[Turn] = []

    def add(self, dropped: Iterable[Turn]) -> None:
        self._not_indexed += dropped

    def match(
        self, additions: Sequence[Addition], dropped: list[Turn], is_live: Callable[[Turn], bool]
    ) -> list[tuple[Addition, Turn]]:
        """Pair each addition that repeats a turn with that turn, in order."""
        if not additions:
            return []
        just_dropped = self._add_to_index(dropped, defaultdict(list))
        replies = [addition for addition in additions if addition.turn.role is Role.MODEL]
        # If nothing here is newly said, it may be `/chat resume`, which brings back older turns.
        may_be_resume = bool(replies) and all(reply.looks_reissued for reply in replies)
        if may_be_resume:
            self._add_to_index(self._not_indexed, self._earlier)
            self._not_indexed.clear()
        unmatched = {
            turn: Counter(turn.texts or [""]) for turn in {each.turn for each in additions}
        }
        pairs, recent = [], set(dropped)
        taken: set[tuple[Turn, object]] = set()
        for addition in reversed(additions):
            if not unmatched[addition.turn][addition.text]:
                continue
            fingerprint = _fingerprint(addition.turn, addition.text)
            original = just_dropped[fingerprint].pop() if just_dropped.get(fingerprint) else None
            while not original and may_be_resume and self._earlier.get(fingerprint):
                earlier = self._earlier[fingerprint].pop()
                is_free = (earlier, fingerprint) not in taken and earlier not in recent
                if is_free and not is_live(earlier):
                    original = earlier
            if original and original not in unmatched:
                unmatched[addition.turn][addition.text] -= 1
                taken.add((original, fingerprint))
                pairs.append((addition, original))
        return pairs[::-1]

    def _add_to_index(self, turns: list[Turn], index: _Index) -> _Index:
        for turn in dict.fromkeys(turns):
            for text in (*(turn.texts or [""]), *self._retries.get(turn, ())):
                index[_fingerprint(turn, text)].append(turn)
        return index


def _fingerprint(turn: Turn, text: str) -> tuple[Role, object]:
    if text := normalise(text, turn.role):
        return turn.role, text
    return turn.role, (*turn.attachments, *((c.name, c.command, c.paths) for c in turn.calls))
