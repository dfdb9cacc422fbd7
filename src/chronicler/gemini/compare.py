"""Whether one file contains another, and whether two files are one conversation."""

import os
import re
from functools import cached_property
from itertools import takewhile

from chronicler import files
from chronicler.conversation import ToolCall, Turn
from chronicler.gemini import layout
from chronicler.gemini.reader import Reader
from chronicler.gemini.records import BAD_LINE, TOO_LARGE, Unparsable
from chronicler.gemini.replay import Replay
from chronicler.settings import Settings

_HEAD = 2000
_WINDOW = 1 << 20
_VOLATILE = re.compile(rb'"(?:lastUpdated|summary)":\s*"(?:[^"\\]|\\.)*"')


class Contents:
    """A file that is to be compared. It is parsed only if its bytes do not settle the question."""

    def __init__(self, path: str, name: str, settings: Settings) -> None:
        self.path = path
        self.size = os.path.getsize(path)
        self._name = name
        self._settings = settings

    @cached_property
    def _reader(self) -> Reader | None:
        reader = Reader(self._settings, _fingerprint)
        try:
            reader.read(self.path, self._name)
        except Unparsable:
            return None
        return reader if reader.replay.shape.is_conversation else None

    def begins_with(self, other: "Contents") -> bool:
        with files.opened(self.path) as mine, files.opened(other.path) as theirs:
            return other.size <= self.size and files.same_start(mine, theirs, other.size)

    def contains(self, other: "Contents") -> bool:
        """Whether nothing would be lost with `other`."""
        if self.begins_with(other):
            return True
        if self._is_oversized() and other._is_oversized():
            return _has_grown_from(self, other)
        if not self._reader or not other._reader or other._has_unread_bytes():
            return False
        return _holds_all(self._reader.replay, other._reader.replay)

    def is_same_conversation(self, other: "Contents") -> bool:
        """For two files of one name."""
        if self.begins_with(other) or other.begins_with(self):
            return True
        if not self._reader or not other._reader:
            return self.contains(other) or other.contains(self)
        mine, theirs = self._reader.replay, other._reader.replay
        sessions = {mine.conversation.session, theirs.conversation.session}
        if len(sessions - {""}) > 1:
            return False
        if mine.history.first_id and theirs.history.first_id:
            return self.shares_a_message(other)
        pairs = zip(_outline(mine), _outline(theirs), strict=False)
        return all(first == second for first, second in pairs)

    def shares_a_message(self, other: "Contents") -> bool:
        return not self._ids.isdisjoint(other._ids)

    @cached_property
    def _ids(self) -> set[str]:
        messages = self._reader.replay.history.messages if self._reader else {}
        return {key for key, message in messages.items() if message.has_identity(key)}

    def _is_oversized(self) -> bool:
        return not layout.is_log(self._name) and self.size > self._settings.max_document_mb * 1e6

    def _has_unread_bytes(self) -> bool:
        assert self._reader
        return self._reader.is_unfinished(self.size) or any(
            kind in (TOO_LARGE, BAD_LINE) for _, kind in self._reader.damage
        )


def _fingerprint(result: str) -> str:
    return result if len(result) <= _HEAD else f"{result[:_HEAD]}{hash(result)}"


def _outline(replay: Replay) -> list[tuple[str, str]]:
    return [
        (turn.role, said)
        for turn in replay.history.turns
        for said in (*turn.texts, *(call.name for call in turn.calls))
    ]


def _holds_all(new: Replay, old: Replay) -> bool:
    if not old.history.scribe.opaque <= new.history.scribe.opaque:
        return False
    for key, message in old.history.messages.items():
        if message.turns or message.kind == "info":
            twin = new.history.messages.get(key)
            if twin is None or not all(_holds_turn(twin.turns, turn) for turn in message.turns):
                return False
    return True


def _holds_turn(turns: tuple[Turn, ...], old: Turn) -> bool:
    def texts(turn: Turn) -> list[str]:
        return [*turn.texts, turn.typed, *turn.thoughts, *(a.text for a in turn.attachments)]

    held = [text for turn in turns for text in texts(turn)]
    calls = [call for turn in turns for call in turn.calls]
    return all(any(text in other for other in held) for text in texts(old) if text) and all(
        any(_holds_call(call, wanted) for call in calls) for wanted in old.calls
    )


def _holds_call(new: ToolCall, old: ToolCall) -> bool:
    if (new.name, new.command, new.arguments) != (old.name, old.command, old.arguments):
        return False
    extends = new.fullness > old.fullness and new.result.startswith(old.result[:_HEAD])
    return extends or old.result in new.result


def _has_grown_from(new: Contents, old: Contents) -> bool:
    """Containment for documents too large to parse.

    From the start of their message lists they must agree until the old one is nearly over, and
    each string in what remains of it must come soon after in the new one.
    """
    with open(new.path, "rb") as newer, open(old.path, "rb") as older:
        for file in (newer, older):
            start = re.search(rb'"(?:messages|history)"\s*:\s*\[|\A\s*\[', file.read(_WINDOW))
            if not start:
                return False
            file.seek(start.end())
        while (before := older.read(_WINDOW)) == (after := newer.read(_WINDOW)):
            if not before:
                return True
        before += older.read(_WINDOW)
        if older.read(1):
            return False
        after += newer.read(4 * _WINDOW)
    same = sum(
        1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    )
    if len(before) - same > _WINDOW:
        return False
    start_of_string = before.rfind(b'"', 0, same) + 1
    strings = _VOLATILE.sub(b"", before)[start_of_string:].split(b'"')
    rest = after[start_of_string:]
    return all(string in rest for string in set(strings) if string.strip(b" \t\r\n,:[]{}"))
