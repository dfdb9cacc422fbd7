"""Fill turns with what messages say. A message may be written many times; a turn only gains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import takewhile

from msgspec import Struct, field

from chronicler.clients.gemini import content, openings, prompts, wordings
from chronicler.clients.gemini.content import Content, Json, Response, items, string
from chronicler.clients.gemini.reissue import Addition
from chronicler.clients.gemini.tools import Calls
from chronicler.conversation import Role, Turn, moment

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

_USER, _MODEL = Role.USER, Role.MODEL  # an enum's members are slow to look up
_PROMPT_OR_COMPRESSION = (Role.USER, Role.COMPRESSION)
_CANCELLATIONS = openings.starts(openings.Kind.CANCELLATION)
_AT_ONCE = timedelta(seconds=0.5)
_TEMPLATE = 20  # characters that two expansions of one command share, at one end or the other


class Message(Struct, eq=False):
    """What one message id stands for: as a rule one turn, and none if the client added it."""

    key: str
    kind: str
    file: int
    is_context: bool
    """Or may be. The context has the same id in every session, even with a prompt joined to it."""
    turns: list[Turn] = field(default_factory=list)
    seen: set[int] = field(default_factory=set)
    """The hashes of the texts and attachments that it has had."""

    def has_identity(self, key: str) -> bool:
        """Whether another file with this id must be of the same conversation."""
        is_named = not key.startswith(NAMELESS) and not self.is_context
        return bool(self.turns) and is_named and self.kind != "info"


class TurnBuilder:
    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self.turns: list[Turn] = []
        self.calls = Calls(condense)
        self.added: list[Addition] = []
        """Since the history last dropped anything."""
        self.holders: dict[Turn, list[Message]] = {}
        """The messages that stand for each turn, oldest first."""
        self.retries: defaultdict[Turn, list[str]] = defaultdict(list)
        """The words with which hooks sent the model back to a prompt."""
        self._report = report
        self._keeps_thoughts = keeps_thoughts
        self._prompts: list[Turn] = []
        self._prompts_and_compressions: list[Turn] = []
        self._expects_media = False

    def take(self, message: Message, parts: Content, record: Json) -> None:
        role = ROLES.get(message.kind)
        if parts.is_doubtful and not message.turns:
            message.is_context = True
        expected_media, self._expects_media = self._expects_media, False
        if expected_media and parts.attachments and not parts.texts and not message.turns:
            self.calls.inject(parts.attachments)
            message.seen.update(map(hash, parts.attachments))
        elif role is _MODEL:
            self._take_reply(message, parts, record)
        elif role is _USER:
            if parts.texts or parts.summary or parts.attachments or "displayContent" in record:
                self._take_prompt(message, parts, record)
        elif role:
            self._say(message, role, parts.texts, record)
        elif message.kind == "info":
            self._take_notice(message, parts, record)
        elif message.kind in ("tool", "function") and parts.texts:
            identifier = string(record.get("tool_call_id"))
            name = string(record.get("function_name") or record.get("name"))
            parts.responses = [Response(identifier, name, parts.texts[0], [], [])]
        for response in parts.responses:
            entry = self.calls.find(response)
            if entry is None:  # its call was lost with the start of the file
                turn = self._turn(message, _MODEL, record)
                (entry,) = self.calls.add(turn, [{"id": response.id, "name": response.name}])
                self.calls.find(response)
            self.calls.respond(entry, response)

    def hold(self, message: Message, turn: Turn) -> None:
        """From now on the message stands for this turn too, which therefore is not rewound."""
        holders = self.holders[turn]
        if not holders or holders[-1] is not message:
            holders.append(message)
            message.turns.append(turn)
        if turn.rewound:
            mark([turn], rewound=False)

    def mark_compression(self, record: Json) -> None:
        """An empty notice is all that older clients leave of /compress; newer ones leave both."""
        last = self._latest(self._prompts_and_compressions)
        if last and last.role is _USER:
            self._begin(Role.COMPRESSION, record).texts.append("")

    def _take_notice(self, message: Message, parts: Content, record: Json) -> None:
        is_marked = message.turns or (self.turns and self.turns[-1].role is Role.CANCELLATION)
        if parts.texts and parts.texts[0] in _CANCELLATIONS and not is_marked:
            self._turn(message, Role.CANCELLATION, record)

    def _take_prompt(self, message: Message, parts: Content, record: Json) -> None:
        if parts.summary:
            self._say(message, Role.COMPRESSION, (parts.summary,), record)
        is_new, typed = not message.turns, ""
        if "displayContent" in record:
            shown = content.split(record["displayContent"], lambda _: None)
            typed = "" if shown.responses else prompts.without_steering("".join(shown.texts))
            last = self._latest(self._prompts)
            if is_new and last and _is_retry(parts, shown, typed, last):
                self.hold(message, last)
                self.retries[last] += parts.texts
                message.seen.update(map(hash, parts.texts))
                return
        new = [item for item in parts.attachments if hash(item) not in message.seen]
        if not (parts.texts or typed or (new and not parts.responses)):
            return
        if not parts.responses:
            self.calls.stop_waiting()
        self._say(message, _USER, parts.texts, record)
        turn = self._turn(message, _USER, record)
        if is_new and not parts.texts and not typed:
            self.added.append(Addition(message.key, turn, "", _is_reissue(record)))
        if new or (typed and not turn.typed):
            message.seen.update(map(hash, new))
            turn.attachments += new
            turn.typed = turn.typed or typed
            turn.revision += 1

    def _take_reply(self, message: Message, parts: Content, record: Json) -> None:
        if parts.thoughts and parts.thoughts == [openings.MEDIA_ACKNOWLEDGEMENT]:
            self._expects_media, parts.thoughts = True, []
        listed = record.get("toolCalls") or record.get("tool_calls")
        listed = items(listed, dict) if listed else []
        has_unlisted = parts.calls and not (listed and "name" in listed[0])
        unlisted = self._new_calls(message, parts) if has_unlisted else ()
        thoughts = record.get("thoughts")
        if not (
            parts.texts or listed or unlisted or thoughts or parts.thoughts or parts.attachments
        ):
            return
        if not message.turns and _is_reissue(record):
            self._disown_last_prompts(string(record.get("timestamp")))
        if parts.texts:
            self._say(message, _MODEL, parts.texts, record)
        if not message.turns:
            turn = self._turn(message, _MODEL, record)
            self.added.append(Addition(message.key, turn, "", _is_reissue(record)))
        turn = message.turns[0]
        if not turn.model and (model := string(record.get("model"))):
            turn.model = model
            turn.revision += 1
        if self._keeps_thoughts:
            _take_thoughts(turn, thoughts, parts)
        if parts.attachments and not turn.attachments:
            turn.attachments = list(parts.attachments)
            turn.revision += 1
        if unlisted:
            self._take_calls(turn, unlisted)
        if listed:
            self._take_calls(turn, listed)

    def _disown_last_prompts(self, time: str) -> None:
        """They are issued again with this reply, and were counted where they were typed."""
        now = moment(time)
        for turn in takewhile(lambda turn: turn.role is _USER and turn.id, reversed(self.turns)):
            if not (now and (then := moment(turn.time)) and abs(now - then) < _AT_ONCE):
                break
            turn.id = ""

    def _new_calls(self, message: Message, parts: Content) -> Sequence[Json]:
        """The calls in a message's content, but for those that an earlier message made."""
        if message.key.startswith(NAMELESS):
            return parts.calls
        new = []
        for call in parts.calls:
            owner = self.calls.owner(call)
            if owner is None or owner in message.turns[:1]:
                new.append(call)
            elif not message.turns and not parts.texts:
                self.hold(message, owner)
        return new

    def _take_calls(self, turn: Turn, records: Sequence[Json]) -> None:
        for position, entry in enumerate(self.calls.add(turn, records)):
            if result := records[position].get("result"):
                parts = content.split(result, self._report)
                if parts.responses:
                    self.calls.respond_with_own(entry, parts.responses, position)
                else:
                    text = "".join(parts.texts)
                    self.calls.respond(entry, Response("", "", text, [], list(parts.attachments)))

    def _say(self, message: Message, role: Role, texts: Sequence[str], record: Json) -> None:
        """Add what is new in `texts`. An earlier wording gives way only to a fuller one."""
        new = _unsaid(message, role, texts) if message.turns else texts
        message.seen.update(map(hash, texts))
        for text in new:
            turn = self._turn(message, role, record)
            turn.texts.append(text)
            if role is _USER and (run := prompts.shell_run(text)):
                turn.runs[text] = run
            turn.revision += 1
            self.added.append(Addition(message.key, turn, text, _is_reissue(record)))

    def _turn(self, message: Message, role: Role, record: Json) -> Turn:
        for turn in reversed(message.turns):
            if turn.role is role:
                return turn
        turn = self._begin(role, record)
        self.holders[turn].append(message)
        message.turns.append(turn)
        if role is _USER:  # the time is the next best thing, and a checkpoint's copies have none
            turn.id = message.key if message.has_identity(message.key) else turn.time
        return turn

    def _begin(self, role: Role, record: Json) -> Turn:
        turn = Turn(role, string(record.get("timestamp")))
        self.turns.append(turn)
        self.holders[turn] = []
        if role is _USER:
            self._prompts.append(turn)
        if role in _PROMPT_OR_COMPRESSION:
            self._prompts_and_compressions.append(turn)
        return turn

    def _latest(self, turns: list[Turn]) -> Turn | None:
        """The last of these that has not turned out to be a repeat."""
        while turns and turns[-1] not in self.holders:
            turns.pop()
        return turns[-1] if turns else None


def _take_thoughts(turn: Turn, listed: object, parts: Content) -> None:
    if isinstance(listed, list) and len(listed) > len(turn.thoughts):
        turn.thoughts = content.thoughts(listed)
        turn.revision += 1
    elif parts.thoughts and not turn.thoughts:
        turn.thoughts = tuple(parts.thoughts)
        turn.revision += 1


def _unsaid(message: Message, role: Role, texts: Sequence[str]) -> list[str]:
    known = [turn for turn in message.turns[-2:] if turn.role is role]
    unseen = (text for text in texts if hash(text) not in message.seen)
    return [text for text in unseen if not any(wordings.absorb(turn, text) for turn in known)]


def _is_reissue(record: Json) -> bool:
    """A reply as it first arrives has its text in one string, and names its model."""
    return "model" not in record and isinstance(record.get("content"), list)


def _is_retry(parts: Content, shown: Content, typed: str, last: Turn) -> bool:
    """Whether the client or a hook sent the model back, and shows what it last sent itself."""
    if parts.responses or parts.attachments:
        return False
    if shown.responses:
        return bool(parts.texts)
    if not typed or typed not in (last.text, *last.texts[-1:]):
        return False
    if not parts.texts:
        return True
    sent, before = "".join(parts.texts), "".join(last.texts[-len(parts.texts) :])
    if sent.startswith(typed):
        return False
    is_expanded_again = sent[:_TEMPLATE] == before[:_TEMPLATE] or sent.endswith(before[-_TEMPLATE:])
    return not (last.typed and is_expanded_again)


def mark(turns: Iterable[Turn], *, rewound: bool) -> None:
    for turn in turns:
        if turn.rewound != rewound:
            turn.rewound = rewound
            turn.revision += 1
