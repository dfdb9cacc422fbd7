"""Recognise the turns that Gemini CLI reissues, that is, writes again under new message ids.

The client reissues turns when it rebuilds its history, as after `/compress`, just before or while
it drops the old ids. Only text that arrives at that moment is compared, and only with dropped
turns. A prompt that the user really typed twice therefore still appears twice.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from chronicler.clients.gemini.wordings import normalise
from chronicler.conversation import Role, Turn

_Fingerprint = tuple[Role, object]
_Index = defaultdict[_Fingerprint, list[Turn]]


class Addition(Struct, frozen=True):
    """An addition records that a message added a text to a turn, perhaps as a reissue."""

    message_id: str
    turn: Turn
    text: str
    """The added text, or "" if the message only calls tools or sends media."""
    looks_reissued: bool
    """True if the record has the shape of a reissued reply: a list of parts, and no model name."""


class DroppedTurns:
    """Remembers the turns that the client has dropped, and finds the originals of reissued text.

    `retries` maps a prompt's turn to the texts with which the client or a hook retried that prompt.
    """

    def __init__(self, retries: Mapping[Turn, list[str]]) -> None:
        self._retries = retries
        self._earlier: _Index = defaultdict(list)
        self._not_indexed: list[Turn] = []

    def add(self, dropped: Iterable[Turn]) -> None:
        """Remember dropped turns, so that a later `/chat resume` can be matched with them."""
        self._not_indexed += dropped

    def match(
        self, additions: Sequence[Addition], dropped: list[Turn], is_live: Callable[[Turn], bool]
    ) -> list[tuple[Addition, Turn]]:
        """Return each addition that repeats a dropped turn, paired with that turn, in order.

        `dropped` are the turns that the client is dropping now. Turns that were dropped earlier are
        considered only if every reply among the additions looks reissued.
        """
        if not additions:
            return []
        just_dropped = self._add_to_index(dropped, defaultdict(list))
        may_be_resume = _may_be_resume(additions)
        if may_be_resume:
            self._add_to_index(self._not_indexed, self._earlier)
            self._not_indexed.clear()
        added_to = {addition.turn for addition in additions}
        unmatched = {turn: Counter(turn.texts or [""]) for turn in added_to}
        recent = set(dropped)
        taken: set[tuple[Turn, _Fingerprint]] = set()

        def take_original(fingerprint: _Fingerprint) -> Turn | None:
            """Remove the latest dropped turn with this fingerprint from its index."""
            if just_dropped.get(fingerprint):
                return just_dropped[fingerprint].pop()
            while may_be_resume and self._earlier.get(fingerprint):
                earlier = self._earlier[fingerprint].pop()
                is_free = (earlier, fingerprint) not in taken and earlier not in recent
                if is_free and not is_live(earlier):
                    return earlier
            return None

        pairs = []
        for addition in reversed(additions):
            if not unmatched[addition.turn][addition.text]:
                continue
            fingerprint = _fingerprint(addition.turn, addition.text)
            original = take_original(fingerprint)
            if original and original not in added_to:
                unmatched[addition.turn][addition.text] -= 1
                taken.add((original, fingerprint))
                pairs.append((addition, original))
        pairs.reverse()
        return pairs

    def _add_to_index(self, turns: list[Turn], index: _Index) -> _Index:
        """Add turns to `index` under the fingerprint of each of their texts, and return `index`."""
        for turn in dict.fromkeys(turns):
            for text in (*(turn.texts or [""]), *self._retries.get(turn, ())):
                index[_fingerprint(turn, text)].append(turn)
        return index


def _may_be_resume(additions: Sequence[Addition]) -> bool:
    """Return True if there are replies and none is new, as after `/chat resume`."""
    replies = [addition for addition in additions if addition.turn.role is Role.MODEL]
    return bool(replies) and all(reply.looks_reissued for reply in replies)


def _fingerprint(turn: Turn, text: str) -> _Fingerprint:
    """Return a key that is equal for a turn's text and for a reissued copy of that text.

    If the text is empty, the key is made from the turn's attachments and tool calls.
    """
    normalised = normalise(text, turn.role)
    if normalised:
        return turn.role, normalised
    calls = [(call.name, call.command, call.paths) for call in turn.calls]
    return turn.role, (*turn.attachments, *calls)
