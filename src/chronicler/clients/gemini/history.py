"""Keep every turn that was ever in a Gemini CLI session, once each and in its original order.

The client drops messages when it rewinds or compresses, and reissues some: it writes them again
under new ids. This module follows which messages the client still has, marks rewound turns, and
merges reissued turns into their originals.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile

from chronicler.clients.gemini import content, tokens, wordings
from chronicler.clients.gemini.content import Content, Json, string
from chronicler.clients.gemini.reissue import DroppedTurns
from chronicler.clients.gemini.turn_builder import (
    GENERATED_ID_PREFIX,
    ROLES,
    Message,
    TurnBuilder,
    set_rewound,
)
from chronicler.conversation import Role, Turn, Usage

_OTHER_KINDS = ("info", "system", "tool", "function")
_RECENT_MESSAGES = 4
"""Only this many of a turn's latest messages are checked for being live.

A turn gains a message at each compression, and only the last ones can still be live.
"""


class History:
    """Applies a session's messages, updates, rewinds and removals to its list of turns.

    Tool results pass through `condense`, and `report` is called for records of an unknown kind.
    """

    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self._builder = TurnBuilder(condense, report, keeps_thoughts=keeps_thoughts)
        self.turns = self._builder.turns
        self.usage: dict[str, Usage] = {}
        self.messages: dict[str, Message] = {}
        """Maps the id of every message seen so far to the message, including dropped ones."""
        self.live: dict[str, Message] = {}
        """The messages that the client would still have on loading the session, in its order."""
        self.first_id = ""
        """The id of the first message that identifies the conversation, or "" if none does yet."""
        self._report = report
        self._file_number = 0
        self._generated_id_counts: Counter[int] = Counter()
        self._first_unplaced = 0
        """The turns from this index on are new, and may have to move before a known message."""
        self._in_snapshot = False
        self._dropped_turns = DroppedTurns(self._builder.retries)
        self._last_found = 0
        self._rewinds = 0

    def begin_file(self) -> None:
        """Prepare for the records of the conversation's next file."""
        self._file_number += 1
        self._first_unplaced = len(self.turns)
        self._generated_id_counts.clear()
        self._builder.additions.clear()
        self._builder.calls.stop_waiting()

    def drop_earlier_files(self) -> None:
        """Remove from `live` the messages that only earlier files have. Their turns are kept.

        This is called at a file's first header. The client loads such a file on its own, whereas a
        file without a header continues the previous one.
        """
        self._dropped_turns.add(
            _turns_of(m for m in self.live.values() if m.file_number != self._file_number)
        )
        self.live = {key: m for key, m in self.live.items() if m.file_number == self._file_number}

    def apply_message(self, record: Json) -> None:
        """Apply a message record, which adds a new message or writes a known one again."""
        kind = string(record.get("type") or record.get("role"))
        if kind not in ROLES and kind not in _OTHER_KINDS:
            self._report_unknown_kind(kind)
            kind = "system"
        body = record["content"] if "content" in record else record.get("parts")
        parts = content.split(body, self._report, is_prompt=kind == "user")
        key = string(record.get("id")) or self._generate_id(kind, parts, record)
        message = self.messages.get(key)
        if message is None:
            message = Message(key, kind, self._file_number, parts.has_context)
            self.messages[key] = message
            if kind == "info" and not body:
                self._builder.mark_compression(record)
        else:
            self._revisit(message)
        self.live[key] = message
        self._builder.apply(message, parts, record)
        if "tokens" in record:
            tokens.record_usage(record, self.usage)
        if not self.first_id and message.has_identity(key):
            self.first_id = key

    def apply_update(self, update: Json) -> None:
        """Apply one update of a `$patch` record to its message. An unknown id is ignored."""
        message = self.messages.get(string(update.get("id")))
        if message:
            is_prompt = message.kind == "user"
            parts = content.split(update.get("content"), self._report, is_prompt=is_prompt)
            self._builder.apply(message, parts, update)

    def rewind(self, target: str) -> None:
        """Drop the message `target` and all later ones, and mark their turns as rewound.

        If the id is unknown, every message is dropped, as the client does.
        """
        dropped = []
        while self.live:
            key, message = self.live.popitem()
            dropped.append(message)
            if key == target:
                break
        turns = [turn for turn in _turns_of(reversed(dropped)) if not self._is_live(turn)]
        set_rewound(turns, rewound=True)
        self._rewinds += 1
        for turn in turns:
            turn.rewind_number = self._rewinds
        self._dropped_turns.add(turns)
        self._builder.additions.clear()

    def remove(self, keys: Iterable[str]) -> None:
        """Drop these messages from `live`, keeping their turns and merging any reissues."""
        dropped = {key: self.messages[key] for key in keys if key in self.messages}
        for key in dropped:
            self.live.pop(key, None)
        self._merge_reissued(dropped)

    def reorder(self, keys: Iterable[str]) -> None:
        """Move these messages to the end of `live`, in this order. The turns do not move."""
        for key in keys:
            if key in self.live:
                self.live[key] = self.live.pop(key)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make the messages applied inside this `with` block replace all of the live messages."""
        before = self.live
        self.live = {}
        self._in_snapshot = True
        self._first_unplaced = len(self.turns)
        yield
        self._in_snapshot = False
        self._merge_reissued({key: m for key, m in before.items() if key not in self.live})

    def _report_unknown_kind(self, kind: str) -> None:
        """Report a message's type, naming it only if it cannot be text of the conversation."""
        name = kind if re.fullmatch(r"[\w.-]{1,30}", kind, re.ASCII) else "no name"
        self._report(f"an unknown type of message ({name})")

    def _revisit(self, message: Message) -> None:
        """Update the order of the turns, and their rewound marks, as a known message recurs."""
        if self._in_snapshot or message.file_number != self._file_number:
            message.file_number = self._file_number
            self._place_before(message)
        if message.key not in self.live:
            set_rewound(message.turns, rewound=False)

    def _generate_id(self, kind: str, parts: Content, record: Json) -> str:
        """Generate an id for a message that has none, from its content and its repetition count.

        The same message in another file of the conversation gets the same id.
        """
        tools = [string(call.get("name")) for call in parts.calls]
        tools += (response.name for response in parts.responses)
        calls = content.dump([call.get("args") for call in parts.calls] or record.get("tool_calls"))
        fingerprint = hash((ROLES.get(kind, kind), *parts.texts, parts.summary, *tools, calls))
        self._generated_id_counts[fingerprint] += 1
        return f"{GENERATED_ID_PREFIX}{fingerprint}:{self._generated_id_counts[fingerprint]}"

    def _place_before(self, message: Message) -> None:
        """Move the newly added turns in front of the first turn of a known message.

        Turns that a file or a snapshot lists before a known message happened before that message.
        Compression turns stay at the end.
        """
        if not message.turns:
            return
        new = self.turns[self._first_unplaced :]
        if new and message.turns[0] not in new:
            del self.turns[self._first_unplaced :]
            position = self._position_of(message.turns[0])
            self.turns[position:position] = [
                turn for turn in new if turn.role is not Role.COMPRESSION
            ]
            self.turns += [turn for turn in new if turn.role is Role.COMPRESSION]
        self._first_unplaced = len(self.turns)

    def _position_of(self, turn: Turn) -> int:
        """Return a turn's index in `self.turns`.

        The search widens from the index that was found last, since the next turn is seldom far from
        it.
        """
        reach = 8
        while reach < len(self.turns):
            start = max(0, self._last_found - reach)
            near = self.turns[start : self._last_found + reach]
            if turn in near:
                self._last_found = start + near.index(turn)
                return self._last_found
            reach *= 4
        self._last_found = self.turns.index(turn)
        return self._last_found

    def _is_live(self, turn: Turn) -> bool:
        """Return True if the client still has one of the turn's messages.

        A turn that was merged into its original also counts as live, since it has not been dropped.
        """
        messages = self._builder.turn_messages.get(turn)
        return messages is None or any(m.key in self.live for m in messages[-_RECENT_MESSAGES:])

    def _merge_reissued(self, dropped: dict[str, Message]) -> None:
        """Merge the latest turns into the turns of the `dropped` messages that they repeat."""
        latest = takewhile(
            lambda each: each.message_id not in dropped, reversed(self._builder.additions)
        )
        gone = _turns_of(dropped.values())
        duplicate_texts: defaultdict[Turn, Counter[str]] = defaultdict(Counter)
        originals: dict[Turn, Turn] = {}
        pairs = self._dropped_turns.match([*latest][::-1], gone, self._is_live)
        for addition, original in pairs:
            duplicate = addition.turn
            text = addition.text
            duplicate_texts[duplicate][text] += 1
            originals[duplicate] = original
            self._builder.link(self.messages[addition.message_id], original)
            if text and original.role is Role.MODEL and not wordings.merge_wording(original, text):
                original.texts.append(text)
                original.revision += 1
        for duplicate, texts in duplicate_texts.items():
            _remove_texts(texts, duplicate)
            if not duplicate.texts:
                self._replace_duplicate(duplicate, originals[duplicate])
        self._dropped_turns.add(gone)
        self._builder.additions.clear()

    def _replace_duplicate(self, duplicate: Turn, original: Turn) -> None:
        """Delete a reissued turn, and hand its tool calls and its messages to the original."""
        self._builder.calls.merge(duplicate, original)
        position = self._position_of(duplicate)
        del self.turns[position]
        if position < self._first_unplaced:
            self._first_unplaced -= 1
        for message in self._builder.turn_messages.pop(duplicate):
            message.turns = [turn for turn in message.turns if turn is not duplicate]
            if not message.turns:
                self._builder.link(message, original)


def _turns_of(messages: Iterable[Message]) -> list[Turn]:
    return [turn for message in messages for turn in message.turns]


def _remove_texts(texts: Counter[str], turn: Turn) -> None:
    """Remove each text from the turn as many times as `texts` counts it. This changes `texts`."""
    kept = []
    for text in turn.texts:
        texts[text] -= 1
        if texts[text] < 0:
            kept.append(text)
    turn.texts = kept
    turn.revision += 1
