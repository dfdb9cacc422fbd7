"""Every turn that was ever in a session, once each, in the order it was said."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from chronicler.clients.gemini import content, tokens, wordings
from chronicler.clients.gemini.content import Content, Json, string
from chronicler.clients.gemini.reissue import Originals
from chronicler.clients.gemini.turn_builder import NAMELESS, ROLES, Message, TurnBuilder, mark
from chronicler.conversation import Role, Turn, Usage

_OTHER_KINDS = ("info", "system", "tool", "function")
_RECENT_HOLDERS = 4  # a turn gains one at each compression, and only the last can still be live


class History:
    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self._builder = TurnBuilder(condense, report, keeps_thoughts=keeps_thoughts)
        self.turns = self._builder.turns
        self.usage: dict[str, Usage] = {}
        self.messages: dict[str, Message] = {}
        self.live: dict[str, Message] = {}
        """The messages that the client itself would still have, in its order."""
        self.first_id = ""
        """Of the first message that has an identity."""
        self._report = report
        self._file = 0
        self._nameless: Counter[int] = Counter()
        self._placed = 0  # turns from here on may belong before a message that is known
        self._in_snapshot = False
        self._originals = Originals(self._builder.retries)
        self._last_found = 0

    def begin_file(self) -> None:
        self._file += 1
        self._placed = len(self.turns)
        self._nameless.clear()
        self._builder.added.clear()
        self._builder.calls.stop_waiting()

    def start_afresh(self) -> None:
        """A file with a header tells the client all it knows; one without goes on from the last."""
        self._originals.note(_turns_of(m for m in self.live.values() if m.file != self._file))
        self.live = {key: m for key, m in self.live.items() if m.file == self._file}

    def write(self, record: Json) -> None:
        """Take in a message, new or written again."""
        kind = string(record.get("type") or record.get("role"))
        if kind not in ROLES and kind not in _OTHER_KINDS:
            name = kind if re.fullmatch(r"[\w.-]{1,30}", kind, re.ASCII) else "no name"
            self._report(f"an unknown type of message ({name})")
            kind = "system"
        body = record["content"] if "content" in record else record.get("parts")
        parts = content.split(body, self._report, prompt=kind == "user")
        key = string(record.get("id")) or self._name(kind, parts, record)
        message = self.messages.get(key)
        if message is None:
            message = self.messages[key] = Message(key, kind, self._file, parts.has_context)
            if kind == "info" and not body:
                self._builder.mark_compression(record)
        else:
            if self._in_snapshot or message.file != self._file:
                message.file = self._file
                self._place_before(message)
            if key not in self.live:
                mark(message.turns, rewound=False)
        self.live[key] = message
        self._builder.take(message, parts, record)
        if "tokens" in record:
            tokens.note(record, self.usage)
        if not self.first_id and message.has_identity(key):
            self.first_id = key

    def update(self, update: Json) -> None:
        key = string(update.get("id"))
        if message := self.messages.get(key):
            prompt = message.kind == "user"
            parts = content.split(update.get("content"), self._report, prompt=prompt)
            self._builder.take(message, parts, update)

    def rewind(self, target: str) -> None:
        """Drop a message and all after it. To the client, an unknown id means everything."""
        dropped = []
        while self.live:
            key, message = self.live.popitem()
            dropped.append(message)
            if key == target:
                break
        turns = [turn for turn in _turns_of(reversed(dropped)) if not self._is_live(turn)]
        mark(turns, rewound=True)
        self._originals.note(turns)
        self._builder.added.clear()

    def remove(self, keys: Iterable[str]) -> None:
        dropped = {key: self.messages[key] for key in keys if key in self.messages}
        for key in dropped:
            self.live.pop(key, None)
        self._merge_reissued(dropped)

    def reorder(self, keys: Iterable[str]) -> None:
        for key in keys:
            if key in self.live:
                self.live[key] = self.live.pop(key)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The messages written in this block take the place of all that the client has."""
        before, self.live = self.live, {}
        self._in_snapshot, self._placed = True, len(self.turns)
        yield
        self._in_snapshot = False
        self._merge_reissued({key: m for key, m in before.items() if key not in self.live})

    def _name(self, kind: str, parts: Content, record: Json) -> str:
        """An id for a message without one. The same message in another file gets the same."""
        tools = [string(call.get("name")) for call in parts.calls]
        tools += (response.name for response in parts.responses)
        calls = content.dump([call.get("args") for call in parts.calls] or record.get("tool_calls"))
        likeness = hash((ROLES.get(kind, kind), *parts.texts, parts.summary, *tools, calls))
        self._nameless[likeness] += 1
        return f"{NAMELESS}{likeness}:{self._nameless[likeness]}"

    def _place_before(self, message: Message) -> None:
        """New turns that a file or a snapshot lists before a known message were said before it."""
        if not message.turns:
            return
        new = self.turns[self._placed :]
        if new and message.turns[0] not in new:
            del self.turns[self._placed :]
            place = self._index(message.turns[0])
            self.turns[place:place] = [turn for turn in new if turn.role is not Role.COMPRESSION]
            self.turns += [turn for turn in new if turn.role is Role.COMPRESSION]
        self._placed = len(self.turns)

    def _index(self, turn: Turn) -> int:
        """Searches outwards from the turn that was sought last, since the next is seldom far."""
        reach = 8
        while reach < len(self.turns):
            start = max(0, self._last_found - reach)
            if turn in (near := self.turns[start : self._last_found + reach]):
                self._last_found = start + near.index(turn)
                return self._last_found
            reach *= 4
        self._last_found = self.turns.index(turn)
        return self._last_found

    def _is_live(self, turn: Turn) -> bool:
        """Also true of a turn that was merged into another: either way, it has not been dropped."""
        holders = self._builder.holders.get(turn)
        return holders is None or any(m.key in self.live for m in holders[-_RECENT_HOLDERS:])

    def _merge_reissued(self, dropped: dict[str, Message]) -> None:
        latest = takewhile(lambda each: each.message not in dropped, reversed(self._builder.added))
        gone = _turns_of(dropped.values())
        repeated: defaultdict[Turn, Counter[str]] = defaultdict(Counter)
        originals: dict[Turn, Turn] = {}
        pairs = self._originals.match([*latest][::-1], gone, self._is_live)
        for addition, original in pairs:
            repeat, text = addition.turn, addition.text
            repeated[repeat][text] += 1
            originals[repeat] = original
            self._builder.hold(self.messages[addition.message], original)
            if text and original.role is Role.MODEL and not wordings.absorb(original, text):
                original.texts.append(text)
                original.revision += 1
        for repeat, texts in repeated.items():
            _take_out(texts, repeat)
            if not repeat.texts:
                self._replace(repeat, originals[repeat])
        self._originals.note(gone)
        self._builder.added.clear()

    def _replace(self, repeat: Turn, original: Turn) -> None:
        self._builder.calls.merge(repeat, original)
        place = self._index(repeat)
        del self.turns[place]
        self._placed -= place < self._placed
        for message in self._builder.holders.pop(repeat):
            message.turns = [turn for turn in message.turns if turn is not repeat]
            if not message.turns:
                self._builder.hold(message, original)


def _turns_of(messages: Iterable[Message]) -> list[Turn]:
    return [turn for message in messages for turn in message.turns]


def _take_out(texts: Counter[str], turn: Turn) -> None:
    kept = []
    for text in turn.texts:
        texts[text] -= 1
        if texts[text] < 0:
            kept.append(text)
    turn.texts = kept
    turn.revision += 1
