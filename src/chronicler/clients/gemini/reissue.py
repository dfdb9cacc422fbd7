"""Recognise the turns that the client writes again under new ids.

It does so when it rebuilds its history, just before or while it drops the old ids. Only text that
arrives then is compared, and only with turns that have gone, so a prompt typed twice stays twice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from chronicler.clients.gemini.wordings import gist
from chronicler.conversation import Role, Turn

_Index = defaultdict[tuple[Role, object], list[Turn]]


class Addition(Struct, frozen=True):
    """Text that a message brought to a turn; "" for one that only calls tools or sends media."""

    message: str
    turn: Turn
    text: str
    looks_reissued: bool


class Originals:
    """The turns that the client has dropped, by what they say."""

    def __init__(self, retries: Mapping[Turn, list[str]]) -> None:
        self._retries = retries
        self._earlier: _Index = defaultdict(list)
        self._unsorted: list[Turn] = []

    def note(self, dropped: Iterable[Turn]) -> None:
        self._unsorted += dropped

    def match(
        self, added: Sequence[Addition], dropped: list[Turn], is_live: Callable[[Turn], bool]
    ) -> list[tuple[Addition, Turn]]:
        """Pair each addition that repeats a turn with that turn, in order."""
        if not added:
            return []
        just_dropped = self._sort(dropped, defaultdict(list))
        replies = [addition for addition in added if addition.turn.role is Role.MODEL]
        # If nothing here is newly said, it may be `/chat resume`, which brings back older turns.
        looks_back = bool(replies) and all(reply.looks_reissued for reply in replies)
        if looks_back:
            self._sort(self._unsorted, self._earlier)
            self._unsorted.clear()
        texts = {turn: Counter(turn.texts or [""]) for turn in {each.turn for each in added}}
        pairs, recent = [], set(dropped)
        taken: set[tuple[Turn, object]] = set()
        for addition in reversed(added):
            if not texts[addition.turn][addition.text]:
                continue
            likeness = _likeness(addition.turn, addition.text)
            original = just_dropped[likeness].pop() if just_dropped.get(likeness) else None
            while not original and looks_back and self._earlier.get(likeness):
                earlier = self._earlier[likeness].pop()
                is_free = (earlier, likeness) not in taken and earlier not in recent
                if is_free and not is_live(earlier):
                    original = earlier
            if original and original not in texts:
                texts[addition.turn][addition.text] -= 1
                taken.add((original, likeness))
                pairs.append((addition, original))
        return pairs[::-1]

    def _sort(self, turns: list[Turn], index: _Index) -> _Index:
        for turn in dict.fromkeys(turns):
            for text in (*(turn.texts or [""]), *self._retries.get(turn, ())):
                index[_likeness(turn, text)].append(turn)
        return index


def _likeness(turn: Turn, text: str) -> tuple[Role, object]:
    if text := gist(text, turn.role):
        return turn.role, text
    return turn.role, (*turn.attachments, *((c.name, c.command, c.paths) for c in turn.calls))
