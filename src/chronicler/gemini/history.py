"""Every turn that was ever in a session, once each, in the order it was said."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from chronicler.conversation import Role, Turn
from chronicler.gemini import content
from chronicler.gemini.content import Content, Json, string
from chronicler.gemini.reissue import Addition, find_reissued
from chronicler.gemini.tools import Calls

_ROLES = {
    "user": Role.USER,
    "gemini": Role.MODEL,
    "model": Role.MODEL,
    "assistant": Role.MODEL,
    "warning": Role.WARNING,
    "error": Role.ERROR,
}
_OTHER_KINDS = ("info", "system", "tool", "function")
_NAMELESS = "\0"


@dataclass(slots=True)
class Message:
    """What one message id stands for: as a rule one turn, and none if the client added it."""

    kind: str
    file: int
    is_context: bool
    """The context has the same id in every session, even once a prompt is joined to it."""
    turns: tuple[Turn, ...] = ()

    def has_identity(self, key: str) -> bool:
        """Whether another file with this id must be of the same conversation."""
        return bool(self.turns) and not key.startswith(_NAMELESS) and not self.is_context


class History:
    def __init__(self, condense: Callable[[str], str], report: Callable[[str], None]) -> None:
        self.turns: list[Turn] = []
        self.messages: dict[str, Message] = {}
        self.live: dict[str, Message] = {}
        """The messages that the client itself would still have, in its order."""
        self.first_id = ""
        """Of the first message that has an identity."""
        self.opaque: set[int] = set()
        """Hashes of what was read but is in no turn."""
        self._calls = Calls(condense)
        self._report = report
        self._added: list[Addition] = []
        self._file = 0
        self._nameless: Counter[int] = Counter()
        self._placed = 0  # turns from here on may belong before a message that is known
        self._in_snapshot = False

    def begin_file(self) -> None:
        self._file += 1
        self._placed = len(self.turns)
        self._nameless.clear()
        self._added.clear()
        self._calls.stop_waiting()

    def start_afresh(self) -> None:
        """A file with a header tells the client all it knows; one without goes on from the last."""
        self.live = {key: m for key, m in self.live.items() if m.file == self._file}

    def remember(self, value: object) -> None:
        self.opaque.add(hash(content.dump(value)))

    def write(self, record: Json) -> None:
        """Take in a message, new or written again."""
        kind = string(record.get("type") or record.get("role"))
        if kind not in _ROLES and kind not in _OTHER_KINDS:
            name = kind if re.fullmatch(r"[\w.-]{1,30}", kind, re.ASCII) else "no name"
            self._report(f"an unknown type of message ({name})")
            self.remember(record)
            kind = "system"
        body = record["content"] if "content" in record else record.get("parts")
        parts = content.split(body, self._report, prompt=kind == "user")
        key = string(record.get("id")) or self._name(kind, parts, record)
        message = self.messages.get(key)
        if message is None:
            message = self.messages[key] = Message(kind, self._file, parts.has_context)
            if kind == "info" and not body:
                self._mark_compression(record)
        else:
            if self._in_snapshot or message.file != self._file:
                message.file = self._file
                self._place_before(message)
            if key not in self.live:
                _mark(message.turns, rewound=False)
        self.live[key] = message
        self._take(key, message, parts, record)
        if not self.first_id and message.has_identity(key):
            self.first_id = key

    def update(self, update: Json) -> None:
        key = string(update.get("id"))
        if message := self.messages.get(key):
            prompt = message.kind == "user"
            parts = content.split(update.get("content"), self._report, prompt=prompt)
            self._take(key, message, parts, update)

    def rewind(self, target: str) -> None:
        """Drop a message and all after it. To the client, an unknown id means everything."""
        while self.live:
            key, message = self.live.popitem()
            _mark(message.turns, rewound=True)
            if key == target:
                break
        self._added.clear()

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
        likeness = hash((_ROLES.get(kind, kind), parts.texts, parts.summary, tools, calls))
        self._nameless[likeness] += 1
        return f"{_NAMELESS}{likeness}:{self._nameless[likeness]}"

    def _take(self, key: str, message: Message, parts: Content, record: Json) -> None:
        for part in parts.opaque:
            self.remember(part)
        role = _ROLES.get(message.kind)
        if role is Role.USER:
            self._take_prompt(key, message, parts, record)
        elif role is Role.MODEL:
            self._take_reply(key, message, parts, record)
        elif role:
            self._say(key, message, role, parts.texts, record)
        elif message.kind in ("tool", "function") and parts.texts:
            name = record.get("function_name") or record.get("name")
            response = {"id": record.get("tool_call_id"), "name": name, "response": parts.texts[0]}
            parts.responses += (response,)
        for response in parts.responses:
            found = self._calls.find(response)
            if found is None:  # its call was lost with the start of the file
                turn = self._turn(message, Role.MODEL, record)
                found = turn, self._calls.add(turn, response | {"args": None}, len(turn.calls))
                self._calls.find(response)
            media = () if parts.texts or response is not parts.responses[-1] else parts.attachments
            self._calls.respond(*found, response, media)

    def _take_prompt(self, key: str, message: Message, parts: Content, record: Json) -> None:
        if parts.summary:
            self._say(key, message, Role.COMPRESSION, (parts.summary,), record)
        typed = content.typed(record["displayContent"]) if "displayContent" in record else ""
        if not (parts.texts or typed or (parts.attachments and not parts.responses)):
            return
        if not parts.responses:
            self._calls.stop_waiting()
        is_new = not message.turns
        if is_new and typed and not parts.texts:
            # The client nudges the model, and shows the prompt that it is still working on.
            last = next((turn for turn in reversed(self.turns) if turn.role is Role.USER), None)
            if last and last.text == typed:
                message.turns = (last,)
                _mark([last], rewound=False)
                return
        self._say(key, message, Role.USER, parts.texts, record)
        turn = self._turn(message, Role.USER, record)
        if is_new and not parts.texts and not typed:
            self._added.append(Addition(key, turn, "", _is_reissue(record)))
        turn.shell = bool(turn.texts) and turn.texts[-1].startswith(content.SHELL_COMMAND)
        new = tuple(item for item in parts.attachments if item not in turn.attachments)
        if new or (typed and not turn.typed):
            turn.attachments += new
            turn.typed = turn.typed or typed
            turn.revision += 1

    def _take_reply(self, key: str, message: Message, parts: Content, record: Json) -> None:
        listed = record.get("toolCalls") or record.get("tool_calls")
        calls = (
            [call for call in listed if isinstance(call, dict)] if isinstance(listed, list) else []
        )
        is_new = not message.turns
        if parts.calls and not (is_new and calls):
            for call in parts.calls:
                owner = None if key.startswith(_NAMELESS) else self._calls.owner(call)
                if owner is None and not (calls and "name" in calls[0]):
                    calls.append(call)
                elif owner and not message.turns and not parts.texts:
                    message.turns = (owner,)
        thoughts = record.get("thoughts")
        if not (parts.texts or calls or thoughts or parts.thoughts or parts.attachments):
            return
        if parts.texts:
            self._say(key, message, Role.MODEL, parts.texts, record)
        elif not message.turns:
            turn = self._turn(message, Role.MODEL, record)
            self._added.append(Addition(key, turn, "", _is_reissue(record)))
        turn = message.turns[0]
        if not turn.model and (model := string(record.get("model"))):
            turn.model = model
            turn.revision += 1
        if isinstance(thoughts, list) and len(thoughts) > len(turn.thoughts):
            turn.thoughts = content.thoughts(thoughts)
            turn.revision += 1
        elif parts.thoughts and not turn.thoughts:
            turn.thoughts = parts.thoughts
            turn.revision += 1
        if parts.attachments and not turn.attachments:
            turn.attachments = parts.attachments
            turn.revision += 1
        for position, call in enumerate(calls):
            self._take_call(turn, call, position)

    def _take_call(self, turn: Turn, record: Json, position: int) -> None:
        is_update = "name" not in record and "function_name" not in record
        found = self._calls.find(record) if is_update else None
        turn, call = found or (turn, self._calls.add(turn, record, position))
        if result := record.get("result"):
            parts = content.split(result, self._report)
            for part in parts.opaque:
                self.remember(part)
            for response in parts.responses:
                self._calls.respond(turn, call, response, parts.attachments)
            for text in parts.texts:
                self._calls.offer(turn, call, text)

    def _say(
        self, key: str, message: Message, role: Role, texts: tuple[str, ...], record: Json
    ) -> None:
        """Add what is new in `texts`. An earlier wording gives way only to one that extends it."""
        new = (
            [text for text in texts if not _absorb(message, role, text)] if message.turns else texts
        )
        for text in new:
            turn = self._turn(message, role, record)
            turn.texts.append(text)
            turn.revision += 1
            self._added.append(Addition(key, turn, text, _is_reissue(record)))

    def _turn(self, message: Message, role: Role, record: Json) -> Turn:
        for turn in message.turns:
            if turn.role is role:
                return turn
        turn = Turn(role, string(record.get("timestamp")))
        message.turns += (turn,)
        self.turns.append(turn)
        return turn

    def _mark_compression(self, record: Json) -> None:
        """An empty notice is all that older clients leave of /compress; newer ones leave both."""
        for turn in reversed(self.turns):
            if turn.role is Role.COMPRESSION:
                return
            if turn.role is Role.USER and turn.texts:
                break
        else:
            return
        self.turns.append(Turn(Role.COMPRESSION, string(record.get("timestamp")), [""]))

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
        for (key, repeat, text, _), original in find_reissued(self._added, gone, hidden):
            message = self.messages[key]
            if text:
                repeat.texts.remove(text)
                repeat.revision += 1
            if not repeat.texts:
                self._calls.merge(repeat, original)
                repeats.add(repeat)
            message.turns += (original,)
            _mark([original], rewound=False)
        if repeats:
            self._placed -= sum(turn in repeats for turn in self.turns[: self._placed])
            self.turns[:] = [turn for turn in self.turns if turn not in repeats]
            for message in self.messages.values():
                message.turns = tuple(turn for turn in message.turns if turn not in repeats)
        self._added.clear()


def _is_reissue(record: Json) -> bool:
    """A reply as it first arrives has its text in one string, and names its model."""
    return isinstance(record.get("content"), list) and "model" not in record


def _absorb(message: Message, role: Role, text: str) -> bool:
    for turn in message.turns:
        for position, known in enumerate(turn.texts if turn.role is role else ()):
            if text in known:
                return True
            if text.startswith(known):
                turn.texts[position] = text
                turn.revision += 1
                return True
    return False


def _mark(turns: Iterable[Turn], *, rewound: bool) -> None:
    for turn in turns:
        if turn.rewound != rewound:
            turn.rewound = rewound
            turn.revision += 1
