"""Every turn that was ever in a session, once each, in the order it was said."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from chronicler.conversation import Role, Turn
from chronicler.gemini import content
from chronicler.gemini.content import Content, Json, string
from chronicler.gemini.reissue import find_reissued
from chronicler.gemini.scribe import NAMELESS, ROLES, Message, Scribe, mark

_OTHER_KINDS = ("info", "system", "tool", "function")


class History:
    def __init__(self, condense: Callable[[str], str], report: Callable[[str], None]) -> None:
        self.scribe = Scribe(condense, report)
        self.turns = self.scribe.turns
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

    def begin_file(self) -> None:
        self._file += 1
        self._placed = len(self.turns)
        self._nameless.clear()
        self.scribe.added.clear()
        self.scribe.calls.stop_waiting()

    def start_afresh(self) -> None:
        """A file with a header tells the client all it knows; one without goes on from the last."""
        self.live = {key: m for key, m in self.live.items() if m.file == self._file}

    def write(self, record: Json) -> None:
        """Take in a message, new or written again."""
        kind = string(record.get("type") or record.get("role"))
        if kind not in ROLES and kind not in _OTHER_KINDS:
            name = kind if re.fullmatch(r"[\w.-]{1,30}", kind, re.ASCII) else "no name"
            self._report(f"an unknown type of message ({name})")
            self.scribe.remember(record)
            kind = "system"
        body = record["content"] if "content" in record else record.get("parts")
        parts = content.split(body, self._report, prompt=kind == "user")
        key = string(record.get("id")) or self._name(kind, parts, record)
        message = self.messages.get(key)
        if message is None:
            message = self.messages[key] = Message(kind, self._file, parts.has_context)
            if kind == "info" and not body:
                self.scribe.mark_compression(record)
        else:
            if self._in_snapshot or message.file != self._file:
                message.file = self._file
                self._place_before(message)
            if key not in self.live:
                mark(message.turns, rewound=False)
        self.live[key] = message
        self.scribe.take(key, message, parts, record)
        if not self.first_id and message.has_identity(key):
            self.first_id = key

    def update(self, update: Json) -> None:
        key = string(update.get("id"))
        if message := self.messages.get(key):
            prompt = message.kind == "user"
            parts = content.split(update.get("content"), self._report, prompt=prompt)
            self.scribe.take(key, message, parts, update)

    def rewind(self, target: str) -> None:
        """Drop a message and all after it. To the client, an unknown id means everything."""
        while self.live:
            key, message = self.live.popitem()
            mark(message.turns, rewound=True)
            if key == target:
                break
        self.scribe.added.clear()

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
        tools = tuple(string(part.get("name")) for part in (*parts.calls, *parts.responses))
        calls = content.dump([call.get("args") for call in parts.calls] or record.get("tool_calls"))
        likeness = hash((ROLES.get(kind, kind), parts.texts, parts.summary, tools, calls))
        self._nameless[likeness] += 1
        return f"{NAMELESS}{likeness}:{self._nameless[likeness]}"

    def _place_before(self, message: Message) -> None:
        """New turns that a file or a snapshot lists before a known message were said before it."""
        if not message.turns:
            return
        new = self.turns[self._placed :]
        if new and message.turns[0] not in new:
            del self.turns[self._placed :]
            place = self.turns.index(message.turns[0])
            self.turns[place:place] = [turn for turn in new if turn.role is not Role.COMPRESSION]
            self.turns += [turn for turn in new if turn.role is Role.COMPRESSION]
        self._placed = len(self.turns)

    def _merge_reissued(self, dropped: dict[str, Message]) -> None:
        def hidden() -> list[Turn]:
            shown = {turn for message in self.live.values() for turn in message.turns}
            return [turn for turn in self.turns if turn not in shown]

        repeats = set()
        gone = {key: message.turns for key, message in dropped.items()}
        for (key, repeat, text, _), original in find_reissued(self.scribe.added, gone, hidden):
            message = self.messages[key]
            if text:
                repeat.texts.remove(text)
                repeat.revision += 1
            if not repeat.texts:
                self.scribe.calls.merge(repeat, original)
                repeats.add(repeat)
            message.turns += (original,)
            mark([original], rewound=False)
        if repeats:
            self._placed -= sum(turn in repeats for turn in self.turns[: self._placed])
            self.turns[:] = [turn for turn in self.turns if turn not in repeats]
            for message in self.messages.values():
                message.turns = tuple(turn for turn in message.turns if turn not in repeats)
        self.scribe.added.clear()
