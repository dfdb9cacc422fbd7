"""Keep each tool call once, however often the client repeats it, and give it its own result."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from chronicler.clients.gemini import arguments, results
from chronicler.clients.gemini.content import Json, Response, string
from chronicler.conversation import Attachment, ToolCall, Turn

_MADE_UP_ID = "synth_"  # given later to a call that had none; its response may have another


class Entry(Struct, eq=False):
    turn: Turn
    call: ToolCall
    likeness: int
    is_waiting: bool = False
    """For a response that cannot name it by an id."""
    fullness: tuple[bool, int] = (False, -1)
    """Whether the result is the real one, and its length before it was condensed."""
    original: "Entry | None" = None
    """The call that this one turned out to repeat."""


class Calls:
    def __init__(self, condense: Callable[[str], str]) -> None:
        self._condense = condense
        self._by_id: dict[str, Entry] = {}
        """An id may be used again, and then means the later call."""
        self._in_turn: dict[tuple[Turn, str], Entry] = {}
        self._alike: defaultdict[tuple[Turn, int], list[Entry]] = defaultdict(list)
        self._entries: dict[ToolCall, Entry] = {}
        self._waiting: defaultdict[str, deque[Entry]] = defaultdict(deque)
        self._lacking_media: deque[Entry] = deque()
        self._last: Entry | None = None

    def owner(self, record: Json) -> Turn | None:
        """The turn that made this very call, if one did."""
        entry = self._known(string(record.get("id")))
        if not entry and record.get("name") == "activate_skill" and not _real_id(record):
            entry = self._last  # a skill that the user runs is written with its id, then without
        return (
            entry.turn
            if entry and entry.likeness == _likeness(arguments.new_call(record))
            else None
        )

    def add(self, turn: Turn, records: Iterable[Json]) -> list[Entry]:
        """Take in the calls that one writing of a message lists, or updates."""
        entries = []
        met: dict[int, int] = {}
        for record in records:
            identifier = string(record.get("id"))
            entry = self._in_turn.get((turn, identifier))
            if not entry and "name" not in record and "function_name" not in record:
                entry = self._known(identifier)
            if not entry:
                call = arguments.new_call(record)
                call.id = _real_id(record)
                entry = self._place(Entry(turn, call, _likeness(call)), turn, met)
            else:
                met[entry.likeness] = met.get(entry.likeness, 0) + 1
            if identifier:
                self._by_id[identifier] = self._in_turn[turn, identifier] = entry
            if not entry.is_waiting and (not identifier or identifier.startswith(_MADE_UP_ID)):
                entry.is_waiting = True
                self._waiting[entry.call.name].append(entry)
            self._note_state(entry, record)
            entries.append(entry)
        return entries

    def find(self, response: Response) -> Entry | None:
        """The call that a response answers: by id, or else the oldest unanswered of its name."""
        entry = self._known(response.id)
        while not entry and self._waiting.get(response.name):
            if (oldest := self._waiting[response.name].popleft()).is_waiting:
                oldest.is_waiting = False
                entry = oldest.original or oldest
        if entry:
            entry.is_waiting = False
            if response.id:
                self._by_id[response.id] = entry
        return entry

    def stop_waiting(self) -> None:
        """A new prompt has come, so earlier calls get nothing any more that does not name them."""
        for entries in self._waiting.values():
            for entry in entries:
                entry.is_waiting = False
        self._waiting.clear()
        self._lacking_media.clear()

    def respond_with_own(self, entry: Entry, responses: Sequence[Response], position: int) -> None:
        """Once the client has synced its history, each call holds the responses of its batch."""
        is_named = False
        for response in responses:
            if self._known(response.id) is entry:
                is_named = True
                self.respond(entry, response)
        if not is_named:
            for response in responses[position : position + 1] if len(responses) > 1 else responses:
                if not self._known(response.id):
                    self.respond(entry, response)

    def respond(self, entry: Entry, response: Response) -> None:
        call, text = entry.call, results.text_of(response)
        if not call.status and (status := results.status_of(response)):
            call.status = status
            entry.turn.revision += 1
        if response.media:
            self._attach(entry, response.media)
        elif text.startswith("Binary content ("):
            self._lacking_media.append(entry)
        self.offer(entry, text)

    def inject(self, media: Iterable[Attachment]) -> None:
        """Sound and video follow the responses that announce them, in a message of their own."""
        shares: defaultdict[Entry, list[Attachment]] = defaultdict(list)
        entry = None
        for item in media:
            if entry := self._lacking_media.popleft() if self._lacking_media else entry:
                shares[entry].append(item)
        for entry, share in shares.items():
            self._attach(entry, share)

    def offer(self, entry: Entry, result: str, *, is_real: bool = True) -> None:
        """Make this the call's result if it is the fullest so far."""
        if entry.fullness >= (True, len(result)):
            return
        fullness = (is_real and bool(result) and not results.is_stand_in(result), len(result))
        if fullness > entry.fullness:
            output, entry.call.answers = results.unwrap(result, entry.call)
            entry.call.result, entry.fullness = self._condense(output), fullness
            entry.turn.revision += 1

    def merge(self, repeat: Turn, original: Turn) -> None:
        """Hand the calls of a re-issued turn over to the turn that it repeats."""
        met: dict[int, int] = {}
        for call in repeat.calls:
            entry = self._entries[call]
            twin = self._in_turn.get((original, call.id))
            if twin:
                met[twin.likeness] = met.get(twin.likeness, 0) + 1
            else:
                twin = self._place(entry, original, met, is_repeat=True)
            if call.id:
                self._in_turn[original, call.id] = twin
            if twin is not entry:
                entry.original = twin
                self._attach(twin, call.media)
                if entry.fullness > twin.fullness:
                    twin.call.result, twin.call.answers = call.result, call.answers
                    twin.fullness = entry.fullness
            original.revision += 1
        repeat.calls = []

    def _known(self, identifier: str) -> Entry | None:
        entry = self._by_id.get(identifier)
        while entry and entry.original:
            entry = entry.original
        return entry

    def _place(
        self, entry: Entry, turn: Turn, met: dict[int, int], *, is_repeat: bool = False
    ) -> Entry:
        """The turn's like call of the same rank, as `met` counts; or else this, added to it."""
        alike = self._alike[turn, entry.likeness]
        rank = met.get(entry.likeness, 0)
        met[entry.likeness] = rank + 1
        if rank < len(alike) and (is_repeat or not (entry.call.id and alike[rank].call.id)):
            return alike[rank]
        alike.append(entry)
        entry.turn = turn
        turn.calls.append(entry.call)
        turn.revision += 1
        self._entries[entry.call] = self._last = entry
        return entry

    def _note_state(self, entry: Entry, record: Json) -> None:
        turn, call = entry.turn, entry.call
        if (status := string(record.get("status"))) and status != call.status:
            call.status = status
            turn.revision += 1
        if (time := string(record.get("timestamp"))) > turn.last_call_time:
            turn.last_call_time = time
            turn.revision += 1
        if not (display := record.get("resultDisplay")):
            return
        if isinstance(display, dict) and (diff := arguments.shown_diff(display)):
            turn.revision += diff != call.diff
            call.diff = diff
        elif isinstance(display, str) and not record.get("result"):
            self.offer(entry, display, is_real=False)

    def _attach(self, entry: Entry, media: Sequence[Attachment]) -> None:
        if media and not entry.call.media:
            entry.call.media = tuple(media)
            entry.turn.revision += 1


def _real_id(record: Json) -> str:
    identifier = string(record.get("id"))
    return "" if identifier.startswith(_MADE_UP_ID) else identifier


def _likeness(call: ToolCall) -> int:
    """Leaves out the text of an edit, which the user may change before it is made."""
    return hash((call.name, call.command, call.todos, frozenset(call.arguments.items())))
