"""Build turns from Gemini CLI's messages.

The client may write a message many times, and a later record may hold less than an earlier one.
Each record therefore only adds to its turn. `history.py` handles order, rewinds and reissues.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from itertools import takewhile

from msgspec import Struct, field

from chronicler.clients.gemini import content, openings, prompts, wordings
from chronicler.clients.gemini.content import Content, Json, Response, items, string
from chronicler.clients.gemini.reissue import Addition
from chronicler.clients.gemini.tools import CallTracker
from chronicler.conversation import Role, Turn, parse_time

ROLES = {
    "user": Role.USER,
    "gemini": Role.MODEL,
    "model": Role.MODEL,
    "assistant": Role.MODEL,
    "warning": Role.WARNING,
    "error": Role.ERROR,
}
GENERATED_ID_PREFIX = "\0"
"""This prefix starts the id that chronicler generates for a message that has none."""

# These aliases exist because an enum's members are slow to look up.
_USER = Role.USER
_MODEL = Role.MODEL
_PROMPT_OR_COMPRESSION = (Role.USER, Role.COMPRESSION)
_CANCELLATIONS = openings.starts(openings.TextKind.CANCELLATION)
_REISSUE_WINDOW = timedelta(seconds=0.5)
"""A prompt that was written this close to a reissued reply was reissued with it."""
_TEMPLATE_LENGTH = 20
"""Two expansions of one slash command share this many characters at their start or end."""


class Message(Struct, eq=False):
    """Holds what is known about one message id, across all records with that id.

    A message usually has one turn. It has none if it holds only text that the client made up.
    """

    key: str
    """The message's id, which chronicler generates if the record has none."""
    kind: str
    """The record's `type` or `role`, such as "user", "gemini" or "info"."""
    file_number: int
    """The number of the last file in which the message appeared."""
    may_be_client_text: bool
    """True if the message holds the session context, or resembles another text of the client's.

    The context message has the same id in every session, even when a prompt is joined to it.
    """
    turns: list[Turn] = field(default_factory=list)
    seen_hashes: set[int] = field(default_factory=set)
    """The hashes of the texts and attachments that the message's records have had so far."""

    def has_identity(self, key: str) -> bool:
        """Return True if any other file with the message id `key` must be the same conversation."""
        is_unique = not key.startswith(GENERATED_ID_PREFIX) and not self.may_be_client_text
        return bool(self.turns) and is_unique and self.kind != "info"


class TurnBuilder:
    """Creates turns from message records, and adds to a turn when its message is written again.

    Tool results pass through `condense`, and `report` is called for content of an unknown kind.
    """

    def __init__(
        self, condense: Callable[[str], str], report: Callable[[str], None], *, keeps_thoughts: bool
    ) -> None:
        self.turns: list[Turn] = []
        self.calls = CallTracker(condense)
        self.additions: list[Addition] = []
        """The texts that were added to turns since the client last dropped any messages."""
        self.turn_messages: dict[Turn, list[Message]] = {}
        """Maps each turn to its messages, oldest first. A reissued turn has more than one."""
        self.retries: defaultdict[Turn, list[str]] = defaultdict(list)
        """Maps a prompt's turn to the texts with which the client or a hook retried that prompt."""
        self._report = report
        self._keeps_thoughts = keeps_thoughts
        self._condense = condense
        self._last_thoughts: object = None
        self._prompts: list[Turn] = []
        self._prompts_and_compressions: list[Turn] = []
        self._expects_media = False

    def apply(self, message: Message, parts: Content, record: Json) -> None:
        """Add what is new in one record of a message to the message's turns and tool calls.

        `parts` is the record's content, as `content.split` returns it.
        """
        role = ROLES.get(message.kind)
        if parts.may_be_client_text and not message.turns:
            message.may_be_client_text = True
        expected_media = self._expects_media
        self._expects_media = False
        if expected_media and parts.attachments and not parts.texts and not message.turns:
            self.calls.attach_late_media(parts.attachments)
            message.seen_hashes.update(map(hash, parts.attachments))
        elif role is _MODEL:
            self._apply_reply(message, parts, record)
        elif role is _USER:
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
            self._apply_response(message, response, record)

    def link(self, message: Message, turn: Turn) -> None:
        """Record that a message represents an existing turn, and clear the turn's rewound mark."""
        messages = self.turn_messages[turn]
        if not messages or messages[-1] is not message:
            messages.append(message)
            message.turns.append(turn)
        if turn.rewound:
            set_rewound([turn], rewound=False)

    def mark_compression(self, record: Json) -> None:
        """Add a compression turn for an empty `info` message, which `/compress` leaves behind.

        Older clients leave no other trace. Newer ones also record the summary, so nothing is added
        unless there has been a prompt since the last compression.
        """
        last = self._latest(self._prompts_and_compressions)
        if last and last.role is _USER:
            self._new_turn(Role.COMPRESSION, record).texts.append("")

    def _apply_response(self, message: Message, response: Response, record: Json) -> None:
        """Give a tool's response to the call that it answers."""
        entry = self.calls.match_response(response)
        # The response's call was lost with the start of the file, so make one for it.
        if entry is None:
            turn = self._turn_for(message, _MODEL, record)
            (entry,) = self.calls.add(turn, [{"id": response.id, "name": response.name}])
            self.calls.match_response(response)
        self.calls.apply_response(entry, response)

    def _apply_notice(self, message: Message, parts: Content, record: Json) -> None:
        """Add a cancellation turn for an `info` message that reports one, unless one is there."""
        is_marked = message.turns or (self.turns and self.turns[-1].role is Role.CANCELLATION)
        if parts.texts and parts.texts[0] in _CANCELLATIONS and not is_marked:
            self._turn_for(message, Role.CANCELLATION, record)

    def _apply_prompt(self, message: Message, parts: Content, record: Json) -> None:
        """Add a user message's summary, texts and attachments to its turns.

        A message that only retries the previous prompt is linked to that prompt's turn instead.
        """
        if parts.summary:
            self._add_texts(message, Role.COMPRESSION, (parts.summary,), record)
        typed = ""
        if "displayContent" in record:
            displayed = content.split(record["displayContent"], lambda _: None)
            if not displayed.responses:
                typed = prompts.without_steering("".join(displayed.texts))
            last = self._latest(self._prompts)
            if not message.turns and last and _is_retry(parts, displayed, typed, last):
                self.link(message, last)
                self.retries[last] += parts.texts
                message.seen_hashes.update(map(hash, parts.texts))
                return
        if parts.texts or typed or parts.attachments:
            self._add_prompt(message, parts, typed, record)

    def _add_prompt(self, message: Message, parts: Content, typed: str, record: Json) -> None:
        """Add a prompt's new texts and attachments, and what the user typed, to its turn."""
        is_new = not message.turns
        has_text = bool(parts.texts or typed)
        attachments = [item for item in parts.attachments if hash(item) not in message.seen_hashes]
        if not has_text and (parts.responses or not attachments):
            return
        if not parts.responses:
            self.calls.stop_waiting()
        self._add_texts(message, _USER, parts.texts, record)
        turn = self._turn_for(message, _USER, record)
        if is_new and not has_text:
            self.additions.append(Addition(message.key, turn, "", _is_reissue(record)))
        if attachments or (typed and not turn.typed):
            message.seen_hashes.update(map(hash, attachments))
            turn.attachments += attachments
            turn.typed = turn.typed or typed
            turn.revision += 1

    def _apply_reply(self, message: Message, parts: Content, record: Json) -> None:
        """Add a model message's text, thoughts, attachments and tool calls to its turn."""
        if parts.thoughts and parts.thoughts == [openings.MEDIA_ACKNOWLEDGEMENT]:
            self._expects_media = True
            parts.thoughts = []
        listed, unlisted = self._calls_of(message, parts, record)
        thoughts = record.get("thoughts")
        has_content = parts.texts or parts.thoughts or parts.attachments
        if not (has_content or listed or unlisted or thoughts):
            return
        turn = self._reply_turn(message, parts, record)
        if thoughts or parts.thoughts:
            self._take_thoughts(turn, thoughts, parts)
        if parts.attachments and not turn.attachments:
            turn.attachments = list(parts.attachments)
            turn.revision += 1
        if unlisted:
            self._apply_calls(turn, unlisted)
        if listed:
            self._apply_calls(turn, listed)

    def _calls_of(
        self, message: Message, parts: Content, record: Json
    ) -> tuple[Sequence[Json], Sequence[Json]]:
        """Return the calls in a reply's list of tool calls, and those only in its content."""
        recorded = record.get("toolCalls") or record.get("tool_calls")
        listed = items(recorded, dict) if recorded else []
        if not parts.calls or (listed and "name" in listed[0]):
            return listed, ()
        return listed, self._new_calls(message, parts)

    def _reply_turn(self, message: Message, parts: Content, record: Json) -> Turn:
        """Return a reply's turn, created if need be, with the record's text and model added."""
        if not message.turns and _is_reissue(record):
            self._clear_ids_of_reissued_prompts(string(record.get("timestamp")))
        if parts.texts:
            self._add_texts(message, _MODEL, parts.texts, record)
        if not message.turns:
            turn = self._turn_for(message, _MODEL, record)
            self.additions.append(Addition(message.key, turn, "", _is_reissue(record)))
        turn = message.turns[0]
        if not turn.model:
            turn.model = string(record.get("model"))
            if turn.model:
                turn.revision += 1
        return turn

    def _take_thoughts(self, turn: Turn, thoughts: object, parts: Content) -> None:
        """Keep a reply's thoughts if they are wanted. `thoughts` is the record's own list."""
        if self._keeps_thoughts:
            _apply_thoughts(turn, thoughts, parts)
        elif parts.thoughts or (thoughts and thoughts != self._last_thoughts):
            self._last_thoughts = thoughts  # The client repeats them with each update of a message.
            # The result is dropped, but `condense` notes the secrets that the thoughts reveal.
            self._condense("\n\n".join((*content.thoughts(thoughts), *parts.thoughts)))

    def _clear_ids_of_reissued_prompts(self, time: str) -> None:
        """Clear the ids of the prompts written just before a reissued reply at this time.

        Those prompts were reissued too. The usage statistics have counted their originals, and do
        not count a prompt that has no id.
        """
        now = parse_time(time)
        for turn in takewhile(lambda turn: turn.role is _USER and turn.id, reversed(self.turns)):
            then = parse_time(turn.time)
            if not now or not then or abs(now - then) >= _REISSUE_WINDOW:
                break
            turn.id = ""

    def _new_calls(self, message: Message, parts: Content) -> Sequence[Json]:
        """Return the calls in a message's content, except those that an earlier message made.

        A message that only repeats an earlier call is linked to that call's turn.
        """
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
        """Add or update a turn's tool calls, and apply the results that their records hold."""
        for position, entry in enumerate(self.calls.add(turn, records)):
            result = records[position].get("result")
            if not result:
                continue
            parts = content.split(result, self._report)
            if parts.responses:
                self.calls.apply_own_response(entry, parts.responses, position)
            else:
                response = Response("", "", "".join(parts.texts), [], list(parts.attachments))
                self.calls.apply_response(entry, response)

    def _add_texts(self, message: Message, role: Role, texts: Sequence[str], record: Json) -> None:
        """Add the texts that are new to the message's turn of this role.

        Another wording of a known text replaces that text only if it is longer.
        """
        new = _new_texts(message, role, texts) if message.turns else texts
        message.seen_hashes.update(map(hash, texts))
        for text in new:
            turn = self._turn_for(message, role, record)
            turn.texts.append(text)
            run = prompts.shell_run(text) if role is _USER else None
            if run:
                turn.shell_runs[text] = run
            turn.revision += 1
            self.additions.append(Addition(message.key, turn, text, _is_reissue(record)))

    def _turn_for(self, message: Message, role: Role, record: Json) -> Turn:
        """Return the message's turn of this role, creating the turn if there is none."""
        for turn in reversed(message.turns):
            if turn.role is role:
                return turn
        turn = self._new_turn(role, record)
        self.turn_messages[turn].append(message)
        message.turns.append(turn)
        # Without a unique message id, the timestamp identifies the prompt. The copies in a
        # checkpoint have neither, and so are not counted.
        if role is _USER:
            turn.anchor = message.key if message.has_identity(message.key) else ""
            turn.id = turn.anchor or turn.time
        return turn

    def _new_turn(self, role: Role, record: Json) -> Turn:
        """Append an empty turn with the record's timestamp to the conversation, and return it."""
        turn = Turn(role, string(record.get("timestamp")))
        self.turns.append(turn)
        self.turn_messages[turn] = []
        if role is _USER:
            self._prompts.append(turn)
        if role in _PROMPT_OR_COMPRESSION:
            self._prompts_and_compressions.append(turn)
        return turn

    def _latest(self, turns: list[Turn]) -> Turn | None:
        """Return the last of `turns` that was not merged away as a duplicate, or None.

        Merged turns are removed from the end of the list on the way.
        """
        while turns and turns[-1] not in self.turn_messages:
            turns.pop()
        return turns[-1] if turns else None


def _apply_thoughts(turn: Turn, listed: object, parts: Content) -> None:
    """Set a turn's thoughts from the record's `thoughts` list, if it is longer than before.

    Thoughts in the message's content are used only if the turn has none yet.
    """
    if isinstance(listed, list) and len(listed) > len(turn.thoughts):
        turn.thoughts = content.thoughts(listed)
        turn.revision += 1
    elif parts.thoughts and not turn.thoughts:
        turn.thoughts = tuple(parts.thoughts)
        turn.revision += 1


def _new_texts(message: Message, role: Role, texts: Sequence[str]) -> list[str]:
    """Return the texts that a message has not had in any wording.

    As a side effect, a longer wording of a known text replaces that text in its turn.
    """
    known = [turn for turn in message.turns[-2:] if turn.role is role]
    unseen = (text for text in texts if hash(text) not in message.seen_hashes)
    return [
        text for text in unseen if not any(wordings.merge_wording(turn, text) for turn in known)
    ]


def _is_reissue(record: Json) -> bool:
    """Return True if a reply's record looks like a copy that the client wrote under a new id.

    An original reply has its text in one string and names its model. A copy does neither.
    """
    return "model" not in record and isinstance(record.get("content"), list)


def _is_retry(parts: Content, displayed: Content, typed: str, last: Turn) -> bool:
    """Return True if a user message is a retry of the prompt `last`, by the client or a hook.

    A retry has new content, but its `displayContent` repeats what the client sent before. `parts`
    is the content, `displayed` is the `displayContent`, and `typed` is the text of `displayed`.
    """
    if parts.responses or parts.attachments:
        return False
    if displayed.responses:
        return bool(parts.texts)
    if not typed or typed not in (last.text, *last.texts[-1:]):
        return False
    if not parts.texts:
        return True
    sent = "".join(parts.texts)
    before = "".join(last.texts[-len(parts.texts) :])
    if sent.startswith(typed):
        return False
    starts_alike = sent[:_TEMPLATE_LENGTH] == before[:_TEMPLATE_LENGTH]
    is_expanded_again = starts_alike or sent.endswith(before[-_TEMPLATE_LENGTH:])
    return not (last.typed and is_expanded_again)


def set_rewound(turns: Iterable[Turn], *, rewound: bool) -> None:
    """Mark turns as rewound or not, raising the revision of those that change."""
    for turn in turns:
        if turn.rewound != rewound:
            turn.rewound = rewound
            turn.revision += 1
