"""Fill turns with what messages say. A message may be written many times; a turn only gains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import takewhile

from msgspec import Struct, field

from chronicler.clients.gemini import content, openings, prompts, wordings
from chronicler.clients.gemini.content import Content, Json, Response, items, string
from chronicler.clients.gemini.reissue import Addition
from chronicler.clients.gemini.tools import CallTracker
from chronicler.conversation import Role, Turn, moment

ROLES = {
    "user": Role.USER,
    "gemini": Role.MODEL,
    "model": Role.MODEL,
    "assistant": Role.MODEL,
    "warning": Role.WARNING,
    "error": Role.ERROR,
}
GENERATED_ID_PREFIX = "\0"
"""Starts the id that a message without one is given."""

_USER, _MODEL = Role.USER, Role.MODEL  # an enum's members are slow to look up
_PROMPT_OR_COMPRESSION = (Role.USER, Role.COMPRESSION)
_CANCELLATIONS = openings.starts(openings.TextKind.CANCELLATION)
_REISSUE_WINDOW = timedelta(seconds=0.5)
_TEMPLATE_LENGTH = (
    20  # characters that two expansions of one command share, at one end or the other
)


class Message(Struct, eq=False):
    """What one message id stands for: as a rule one turn, and none if the client added it."""

    key: str
    kind: str
    file_number: int
    may_be_client_text: bool
    """Or may be. The context has the same id in every session, even with a prompt joined to it."""
    turns: list[Turn] = field(default_factory=list)
    seen_hashes: set[int] = field(default_factory=set)
    """The hashes of the texts and attachments that it has had."""

    def has_identity(self, key: str) -> bool:
        """Whether another file with this id must be of the same conversation."""
        is_unique = not key.startswith(GENERATED_ID_PREFIX) and not self.may_be_client_text
        return bool(self.turns) and is_unique and self.kind != "info"


class TurnBuilder:
    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self.turns: list[Turn] = []
        self.calls = CallTracker(condense)
        self.additions: list[Addition] = []
        """Since the history last dropped anything."""
        self.turn_messages: dict[Turn, list[Message]] = {}
        """The messages that stand for each turn, oldest first."""
        self.retries: defaultdict[Turn, list[str]] = defaultdict(list)
        """The words with which hooks sent the model back to a prompt."""
        self._report = report
        self._keeps_thoughts = keeps_thoughts
        self._prompts: list[Turn] = []
        self._prompts_and_compressions: list[Turn] = []
        self._expects_media = False

    def apply(self, message: Message, parts: Content, record: Json) -> None:
        role = ROLES.get(message.kind)
        if parts.may_be_client_text and not message.turns:
            message.may_be_client_text = True
        expected_media, self._expects_media = self._expects_media, False
        if expected_media and parts.attachments and not parts.texts and not message.turns:
            self.calls.attach_late_media(parts.attachments)
            message.seen_hashes.update(map(hash, parts.attachments))
        elif role is _MODEL:
            self._apply_reply(message, parts, record)
        elif role is _USER:
            if parts.texts or parts.summary or parts.attachments or "displayContent" in record:
                self._apply_prompt(message, parts, record)
        elif role:
            self._add_texts(message, role, parts.texts, record)
        elif message.kind == "info":
            self._apply_notice(message, parts, record)
        elif message.kind in ("tool", "function") and parts.texts:
            identifier = string(record.get("tool_call_id"))
            name = string(record.get("function_name") or record.get("name"))
            parts.responses = [Response(identifier, name, parts.texts[0], [], [])]
        for response in parts.responses:
            entry = self.calls.match_response(response)
            if entry is None:  # its call was lost with the start of the file
                turn = self._turn_for(message, _MODEL, record)
                (entry,) = self.calls.add(turn, [{"id": response.id, "name": response.name}])
                self.calls.match_response(response)
            self.calls.apply_response(entry, response)

    def link(self, message: Message, turn: Turn) -> None:
        """From now on the message stands for this turn too, which therefore is not rewound."""
        messages = self.turn_messages[turn]
        if not messages or messages[-1] is not message:
            messages.append(message)
            message.turns.append(turn)
        if turn.rewound:
            set_rewound([turn], rewound=False)

    def mark_compression(self, record: Json) -> None:
        """An empty notice is all that older clients leave of /compress; newer ones leave both."""
        last = self._latest(self._prompts_and_compressions)
        if last and last.role is _USER:
            self._new_turn(Role.COMPRESSION, record).texts.append("")

    def _apply_notice(self, message: Message, parts: Content, record: Json) -> None:
        is_marked = message.turns or (self.turns and self.turns[-1].role is Role.CANCELLATION)
        if parts.texts and parts.texts[0] in _CANCELLATIONS and not is_marked:
            self._turn_for(message, Role.CANCELLATION, record)

    def _apply_prompt(self, message: Message, parts: Content, record: Json) -> None:
        if parts.summary:
            self._add_texts(message, Role.COMPRESSION, (parts.summary,), record)
        is_new, typed = not message.turns, ""
        if "displayContent" in record:
            displayed = content.split(record["displayContent"], lambda _: None)
            typed = (
                "" if displayed.responses else prompts.without_steering("".join(displayed.texts))
            )
            last = self._latest(self._prompts)
            if is_new and last and _is_retry(parts, displayed, typed, last):
                self.link(message, last)
                self.retries[last] += parts.texts
                message.seen_hashes.update(map(hash, parts.texts))
                return
        new = [item for item in parts.attachments if hash(item) not in message.seen_hashes]
        if not (parts.texts or typed or (new and not parts.responses)):
            return
        if not parts.responses:
            self.calls.stop_waiting()
        self._add_texts(message, _USER, parts.texts, record)
        turn = self._turn_for(message, _USER, record)
        if is_new and not parts.texts and not typed:
            self.additions.append(Addition(message.key, turn, "", _is_reissue(record)))
        if new or (typed and not turn.typed):
            message.seen_hashes.update(map(hash, new))
            turn.attachments += new
            turn.typed = turn.typed or typed
            turn.revision += 1

    def _apply_reply(self, message: Message, parts: Content, record: Json) -> None:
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
            self._clear_ids_of_reissued_prompts(string(record.get("timestamp")))
        if parts.texts:
            self._add_texts(message, _MODEL, parts.texts, record)
        if not message.turns:
            turn = self._turn_for(message, _MODEL, record)
            self.additions.append(Addition(message.key, turn, "", _is_reissue(record)))
        turn = message.turns[0]
        if not turn.model and (model := string(record.get("model"))):
            turn.model = model
            turn.revision += 1
        if self._keeps_thoughts:
            _apply_thoughts(turn, thoughts, parts)
        if parts.attachments and not turn.attachments:
            turn.attachments = list(parts.attachments)
            turn.revision += 1
        if unlisted:
            self._apply_calls(turn, unlisted)
        if listed:
            self._apply_calls(turn, listed)

    def _clear_ids_of_reissued_prompts(self, time: str) -> None:
        """They are issued again with this reply, and were counted where they were typed."""
        now = moment(time)
        for turn in takewhile(lambda turn: turn.role is _USER and turn.id, reversed(self.turns)):
            if not (now and (then := moment(turn.time)) and abs(now - then) < _REISSUE_WINDOW):
                break
            turn.id = ""

    def _new_calls(self, message: Message, parts: Content) -> Sequence[Json]:
        """The calls in a message's content, but for those that an earlier message made."""
        if message.key.startswith(GENERATED_ID_PREFIX):
            return parts.calls
        new = []
        for call in parts.calls:
            owner = self.calls.turn_of(call)
            if owner is None or owner in message.turns[:1]:
                new.append(call)
            elif not message.turns and not parts.texts:
                self.link(message, owner)
        return new

    def _apply_calls(self, turn: Turn, records: Sequence[Json]) -> None:
        for position, entry in enumerate(self.calls.add(turn, records)):
            if result := records[position].get("result"):
                parts = content.split(result, self._report)
                if parts.responses:
                    self.calls.apply_own_response(entry, parts.responses, position)
                else:
                    text = "".join(parts.texts)
                    self.calls.apply_response(
                        entry, Response("", "", text, [], list(parts.attachments))
                    )

    def _add_texts(self, message: Message, role: Role, texts: Sequence[str], record: Json) -> None:
        """Add what is new in `texts`. An earlier wording gives way only to a fuller one."""
        new = _new_texts(message, role, texts) if message.turns else texts
        message.seen_hashes.update(map(hash, texts))
        for text in new:
            turn = self._turn_for(message, role, record)
            turn.texts.append(text)
            if role is _USER and (run := prompts.shell_run(text)):
                turn.shell_runs[text] = run
            turn.revision += 1
            self.additions.append(Addition(message.key, turn, text, _is_reissue(record)))

    def _turn_for(self, message: Message, role: Role, record: Json) -> Turn:
        for turn in reversed(message.turns):
            if turn.role is role:
                return turn
        turn = self._new_turn(role, record)
        self.turn_messages[turn].append(message)
        message.turns.append(turn)
        if role is _USER:  # the time is the next best thing, and a checkpoint's copies have none
            turn.id = message.key if message.has_identity(message.key) else turn.time
        return turn

    def _new_turn(self, role: Role, record: Json) -> Turn:
        turn = Turn(role, string(record.get("timestamp")))
        self.turns.append(turn)
        self.turn_messages[turn] = []
        if role is _USER:
            self._prompts.append(turn)
        if role in _PROMPT_OR_COMPRESSION:
            self._prompts_and_compressions.append(turn)
        return turn

    def _latest(self, turns: list[Turn]) -> Turn | None:
        """The last of these that has not turned out to be a repeat."""
        while turns and turns[-1] not in self.turn_messages:
            turns.pop()
        return turns[-1] if turns else None


def _apply_thoughts(turn: Turn, listed: object, parts: Content) -> None:
    if isinstance(listed, list) and len(listed) > len(turn.thoughts):
        turn.thoughts = content.thoughts(listed)
        turn.revision += 1
    elif parts.thoughts and not turn.thoughts:
        turn.thoughts = tuple(parts.thoughts)
        turn.revision += 1


def _new_texts(message: Message, role: Role, texts: Sequence[str]) -> list[str]:
    known = [turn for turn in message.turns[-2:] if turn.role is role]
    unseen = (text for text in texts if hash(text) not in message.seen_hashes)
    return [
        text for text in unseen if not any(wordings.merge_wording(turn, text) for turn in known)
    ]


def _is_reissue(record: Json) -> bool:
    """A reply as it first arrives has its text in one string, and names its model."""
    return "model" not in record and isinstance(record.get("content"), list)


def _is_retry(parts: Content, displayed: Content, typed: str, last: Turn) -> bool:
    """Whether the client or a hook sent the model back, and shows what it last sent itself."""
    if parts.responses or parts.attachments:
        return False
    if displayed.responses:
        return bool(parts.texts)
    if not typed or typed not in (last.text, *last.texts[-1:]):
        return False
    if not parts.texts:
        return True
    sent, before = "".join(parts.texts), "".join(last.texts[-len(parts.texts) :])
    if sent.startswith(typed):
        return False
    is_expanded_again = sent[:_TEMPLATE_LENGTH] == before[:_TEMPLATE_LENGTH] or sent.endswith(
        before[-_TEMPLATE_LENGTH:]
    )
    return not (last.typed and is_expanded_again)


def set_rewound(turns: Iterable[Turn], *, rewound: bool) -> None:
    for turn in turns:
        if turn.rewound != rewound:
            turn.rewound = rewound
            turn.revision += 1
