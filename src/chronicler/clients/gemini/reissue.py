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

_Index = defaultdict[tuple[Role, object], list[Turn]]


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
        replies = [addition for addition in additions if addition.turn.role is Role.MODEL]
        # If no reply here is new, this may be `/chat resume`, which brings back older turns.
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
        """Add turns to `index` under the fingerprint of each of their texts, and return `index`."""
        for turn in dict.fromkeys(turns):
            for text in (*(turn.texts or [""]), *self._retries.get(turn, ())):
                index[_fingerprint(turn, text)].append(turn)
        return index


def _fingerprint(turn: Turn, text: str) -> tuple[Role, object]:
    """Return a key that is equal for a turn's text and for a reissued copy of that text.

    If the text is empty, the key is made from the turn's attachments and tool calls.
    """
    if text := normalise(text, turn.role):
        return turn.role, text
    return turn.role, (*turn.attachments, *((c.name, c.command, c.paths) for c in turn.calls))
