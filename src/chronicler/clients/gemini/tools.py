"""Keep each tool call once, however often the client repeats it, and give it its own result."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from chronicler.clients.gemini import arguments, results
from chronicler.clients.gemini.content import Json, Response, string
from chronicler.conversation import Attachment, ToolCall, Turn

_SYNTHETIC_ID_PREFIX = (
    "synth_"  # given later to a call that had none; its response may have another
)


class CallEntry(Struct, eq=False):
    turn: Turn
    call: ToolCall
    fingerprint: int
    is_waiting: bool = False
    """For a response that cannot name it by an id."""
    result_quality: tuple[bool, int] = (False, -1)
    """Whether the result is the real one, and its length before it was condensed."""
    original: "CallEntry | None" = None
    """The call that this one turned out to repeat."""


class CallTracker:
    def __init__(self, condense: Callable[[str], str]) -> None:
        self._condense = condense
        self._by_id: dict[str, CallEntry] = {}
        """An id may be used again, and then means the later call."""
        self._by_turn_and_id: dict[tuple[Turn, str], CallEntry] = {}
        self._by_fingerprint: defaultdict[tuple[Turn, int], list[CallEntry]] = defaultdict(list)
        self._entries: dict[ToolCall, CallEntry] = {}
        self._waiting: defaultdict[str, deque[CallEntry]] = defaultdict(deque)
        self._lacking_media: deque[CallEntry] = deque()
        self._last: CallEntry | None = None

    def turn_of(self, record: Json) -> Turn | None:
        """The turn that made this very call, if one did."""
        entry = self._entry_for_id(string(record.get("id")))
        if not entry and record.get("name") == "activate_skill" and not _real_id(record):
            entry = self._last  # a skill that the user runs is written with its id, then without
        return (
            entry.turn
            if entry and entry.fingerprint == _fingerprint(arguments.new_call(record))
            else None
        )

    def add(self, turn: Turn, records: Iterable[Json]) -> list[CallEntry]:
        """Take in the calls that one writing of a message lists, or updates."""
        entries = []
        occurrences: dict[int, int] = {}
        for record in records:
            identifier = string(record.get("id"))
            entry = self._by_turn_and_id.get((turn, identifier))
            if not entry and "name" not in record and "function_name" not in record:
                entry = self._entry_for_id(identifier)
            if not entry:
                call = arguments.new_call(record)
                call.id = _real_id(record)
                entry = self._match_or_append(
                    CallEntry(turn, call, _fingerprint(call)), turn, occurrences
                )
            else:
                occurrences[entry.fingerprint] = occurrences.get(entry.fingerprint, 0) + 1
            if identifier:
                self._by_id[identifier] = self._by_turn_and_id[turn, identifier] = entry
            if not entry.is_waiting and (
                not identifier or identifier.startswith(_SYNTHETIC_ID_PREFIX)
            ):
                entry.is_waiting = True
                self._waiting[entry.call.name].append(entry)
            self._update_state(entry, record)
            entries.append(entry)
        return entries

    def match_response(self, response: Response) -> CallEntry | None:
        """The call that a response answers: by id, or else the oldest unanswered of its name."""
        entry = self._entry_for_id(response.id)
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

    def apply_own_response(
        self, entry: CallEntry, responses: Sequence[Response], position: int
    ) -> None:
        """Once the client has synced its history, each call holds the responses of its batch."""
        is_matched_by_id = False
        for response in responses:
            if self._entry_for_id(response.id) is entry:
                is_matched_by_id = True
                self.apply_response(entry, response)
        if not is_matched_by_id:
            for response in responses[position : position + 1] if len(responses) > 1 else responses:
                if not self._entry_for_id(response.id):
                    self.apply_response(entry, response)

    def apply_response(self, entry: CallEntry, response: Response) -> None:
        call, text = entry.call, results.text_of(response)
        if not call.status and (status := results.status_of(response)):
            call.status = status
            entry.turn.revision += 1
        if response.media:
            self._attach(entry, response.media)
        elif text.startswith("Binary content ("):
            self._lacking_media.append(entry)
        self.offer_result(entry, text)

    def attach_late_media(self, media: Iterable[Attachment]) -> None:
        """Sound and video follow the responses that announce them, in a message of their own."""
        shares: defaultdict[CallEntry, list[Attachment]] = defaultdict(list)
        entry = None
        for item in media:
            if entry := self._lacking_media.popleft() if self._lacking_media else entry:
                shares[entry].append(item)
        for entry, share in shares.items():
            self._attach(entry, share)

    def offer_result(self, entry: CallEntry, result: str, *, is_real: bool = True) -> None:
        """Make this the call's result if it is the fullest so far."""
        if entry.result_quality >= (True, len(result)):
            return
        result_quality = (
            is_real and bool(result) and not results.is_placeholder(result),
            len(result),
        )
        if result_quality > entry.result_quality:
            output, entry.call.answers = results.unwrap(result, entry.call)
            entry.call.result, entry.result_quality = self._condense(output), result_quality
            entry.turn.revision += 1

    def merge(self, duplicate: Turn, original: Turn) -> None:
        """Hand the calls of a re-issued turn over to the turn that it repeats."""
        occurrences: dict[int, int] = {}
        for call in duplicate.calls:
            entry = self._entries[call]
            counterpart = self._by_turn_and_id.get((original, call.id))
            if counterpart:
                occurrences[counterpart.fingerprint] = (
                    occurrences.get(counterpart.fingerprint, 0) + 1
                )
            else:
                counterpart = self._match_or_append(entry, original, occurrences, is_duplicate=True)
            if call.id:
                self._by_turn_and_id[original, call.id] = counterpart
            if counterpart is not entry:
                entry.original = counterpart
                self._attach(counterpart, call.media)
                if entry.result_quality > counterpart.result_quality:
                    counterpart.call.result, counterpart.call.answers = call.result, call.answers
                    counterpart.result_quality = entry.result_quality
            original.revision += 1
        duplicate.calls = []

    def _entry_for_id(self, identifier: str) -> CallEntry | None:
        entry = self._by_id.get(identifier)
        while entry and entry.original:
            entry = entry.original
        return entry

    def _match_or_append(
        self,
        entry: CallEntry,
        turn: Turn,
        occurrences: dict[int, int],
        *,
        is_duplicate: bool = False,
    ) -> CallEntry:
        """The turn's like call of the same rank, as `met` counts; or else this, added to it."""
        alike = self._by_fingerprint[turn, entry.fingerprint]
        occurrence = occurrences.get(entry.fingerprint, 0)
        occurrences[entry.fingerprint] = occurrence + 1
        if occurrence < len(alike) and (
            is_duplicate or not (entry.call.id and alike[occurrence].call.id)
        ):
            return alike[occurrence]
        alike.append(entry)
        entry.turn = turn
        turn.calls.append(entry.call)
        turn.revision += 1
        self._entries[entry.call] = self._last = entry
        return entry

    def _update_state(self, entry: CallEntry, record: Json) -> None:
        turn, call = entry.turn, entry.call
        if (status := string(record.get("status"))) and status != call.status:
            call.status = status
            turn.revision += 1
        if (time := string(record.get("timestamp"))) > turn.last_call_time:
            turn.last_call_time = time
            turn.revision += 1
        if not (display := record.get("resultDisplay")):
            return
        if isinstance(display, dict) and (diff := arguments.displayed_diff(display)):
            turn.revision += diff != call.diff
            call.diff = diff
        elif isinstance(display, str) and not record.get("result"):
            self.offer_result(entry, display, is_real=False)

    def _attach(self, entry: CallEntry, media: Sequence[Attachment]) -> None:
        if media and not entry.call.media:
            entry.call.media = tuple(media)
            entry.turn.revision += 1


def _real_id(record: Json) -> str:
    identifier = string(record.get("id"))
    return "" if identifier.startswith(_SYNTHETIC_ID_PREFIX) else identifier


def _fingerprint(call: ToolCall) -> int:
    """Leaves out the text of an edit, which the user may change before it is made."""
    return hash((call.name, call.command, call.todos, frozenset(call.arguments.items())))
