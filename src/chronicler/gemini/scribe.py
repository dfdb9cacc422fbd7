"""Fill turns with what messages say. A message may be written many times; a turn only gains."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from chronicler.conversation import Role, Turn
from chronicler.gemini import content
from chronicler.gemini.content import Content, Json, string
from chronicler.gemini.reissue import Addition
from chronicler.gemini.tools import Calls

ROLES = {
    "user": Role.USER,
    "gemini": Role.MODEL,
    "model": Role.MODEL,
    "assistant": Role.MODEL,
    "warning": Role.WARNING,
    "error": Role.ERROR,
}
NAMELESS = "\0"
"""Starts the id that a message without one is given."""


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
        return bool(self.turns) and not key.startswith(NAMELESS) and not self.is_context


class Scribe:
    def __init__(self, condense: Callable[[str], str], report: Callable[[str], None]) -> None:
        self.turns: list[Turn] = []
        self.calls = Calls(condense)
        self.added: list[Addition] = []
        """Since the history last dropped anything."""
        self.opaque: set[int] = set()
        """Hashes of what was read but is in no turn."""
        self._report = report

    def remember(self, value: object) -> None:
        self.opaque.add(hash(content.dump(value)))

    def take(self, key: str, message: Message, parts: Content, record: Json) -> None:
        for part in parts.opaque:
            self.remember(part)
        role = ROLES.get(message.kind)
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
            found = self.calls.find(response)
            if found is None:  # its call was lost with the start of the file
                turn = self._turn(message, Role.MODEL, record)
                found = turn, self.calls.add(turn, response | {"args": None}, len(turn.calls))
                self.calls.find(response)
            media = () if parts.texts or response is not parts.responses[-1] else parts.attachments
            self.calls.respond(*found, response, media)

    def _take_prompt(self, key: str, message: Message, parts: Content, record: Json) -> None:
        if parts.summary:
            self._say(key, message, Role.COMPRESSION, (parts.summary,), record)
        typed = content.typed(record["displayContent"]) if "displayContent" in record else ""
        if not (parts.texts or typed or (parts.attachments and not parts.responses)):
            return
        if not parts.responses:
            self.calls.stop_waiting()
        is_new = not message.turns
        if is_new and typed and not parts.texts:
            # The client nudges the model, and shows the prompt that it is still working on.
            last = next((turn for turn in reversed(self.turns) if turn.role is Role.USER), None)
            if last and last.text == typed:
                message.turns = (last,)
                mark([last], rewound=False)
                return
        self._say(key, message, Role.USER, parts.texts, record)
        turn = self._turn(message, Role.USER, record)
        if is_new and not parts.texts and not typed:
            self.added.append(Addition(key, turn, "", _is_reissue(record)))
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
                owner = None if key.startswith(NAMELESS) else self.calls.owner(call)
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
            self.added.append(Addition(key, turn, "", _is_reissue(record)))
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
        found = self.calls.find(record) if is_update else None
        turn, call = found or (turn, self.calls.add(turn, record, position))
        if result := record.get("result"):
            parts = content.split(result, self._report)
            for part in parts.opaque:
                self.remember(part)
            for response in parts.responses:
                self.calls.respond(turn, call, response, parts.attachments)
            for text in parts.texts:
                self.calls.offer(turn, call, text)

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
            self.added.append(Addition(key, turn, text, _is_reissue(record)))

    def _turn(self, message: Message, role: Role, record: Json) -> Turn:
        for turn in message.turns:
            if turn.role is role:
                return turn
        turn = Turn(role, string(record.get("timestamp")))
        message.turns += (turn,)
        self.turns.append(turn)
        return turn

    def mark_compression(self, record: Json) -> None:
        """An empty notice is all that older clients leave of /compress; newer ones leave both."""
        for turn in reversed(self.turns):
            if turn.role is Role.COMPRESSION:
                return
            if turn.role is Role.USER and turn.texts:
                break
        else:
            return
        self.turns.append(Turn(Role.COMPRESSION, string(record.get("timestamp")), [""]))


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


def mark(turns: Iterable[Turn], *, rewound: bool) -> None:
    for turn in turns:
        if turn.rewound != rewound:
            turn.rewound = rewound
            turn.revision += 1
