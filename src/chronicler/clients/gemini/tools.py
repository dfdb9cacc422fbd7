"""Track a session's tool calls, so that each appears once and gets its own result.

Gemini CLI writes a call several times. A copy may lack the id, and an id may be used again for a
different call. Calls are therefore matched by id where possible, and otherwise by their name,
arguments and order.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from chronicler.clients.gemini import arguments, results
from chronicler.clients.gemini.content import Json, Response, string
from chronicler.conversation import Attachment, ToolCall, Turn

_SYNTHETIC_ID_PREFIX = "synth_"
"""This prefix marks an id that the client gave afterwards to a call that had none.

The call's response may have a different id.
"""


class CallEntry(Struct, eq=False):
    """A call entry holds one tool call with the state needed to match later records to it."""

    turn: Turn
    call: ToolCall
    fingerprint: int
    """A hash of the call's name and arguments."""
    is_waiting: bool = False
    """True while a call without a usable id waits for a response with its tool's name."""
    result_quality: tuple[bool, int] = (False, -1)
    """Ranks the current result, so that only a better one replaces it.

    The fields are whether the result is the real output rather than a placeholder, and its length
    before it was condensed.
    """
    original: "CallEntry | None" = None
    """The entry of the earlier call, if this call turned out to be a reissued copy of it."""


class CallTracker:
    """Adds tool calls to their turns without duplicates, and matches responses to the calls.

    Each result passes through `condense` before it is stored.
    """

    def __init__(self, condense: Callable[[str], str]) -> None:
        self._condense = condense
        self._by_id: dict[str, CallEntry] = {}
        """Maps a call id to its entry. An id that is used again refers to the later call."""
        self._by_turn_and_id: dict[tuple[Turn, str], CallEntry] = {}
        self._by_fingerprint: defaultdict[tuple[Turn, int], list[CallEntry]] = defaultdict(list)
        self._entries: dict[ToolCall, CallEntry] = {}
        self._waiting: defaultdict[str, deque[CallEntry]] = defaultdict(deque)
        """Maps a tool's name to its calls that wait for a response, oldest first."""
        self._lacking_media: deque[CallEntry] = deque()
        """Holds the calls whose responses announced media that have not arrived yet."""
        self._last: CallEntry | None = None

    def turn_of(self, record: Json) -> Turn | None:
        """Return the turn that already has the call in `record`, or None if the call is new.

        Both the id and the arguments must match.
        """
        entry = self._entry_for_id(string(record.get("id")))
        if not entry and record.get("name") == "activate_skill" and not _real_id(record):
            # A skill that the user runs is written twice: first with its id, then without.
            entry = self._last
        if entry and entry.fingerprint == _fingerprint(arguments.new_call(record)):
            return entry.turn
        return None

    def add(self, turn: Turn, records: Iterable[Json]) -> list[CallEntry]:
        """Add or update the calls that one record of a message lists, and return their entries."""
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
                new_entry = CallEntry(turn, call, _fingerprint(call))
                entry = self._match_or_append(new_entry, turn, occurrences)
            else:
                occurrences[entry.fingerprint] = occurrences.get(entry.fingerprint, 0) + 1
            if identifier:
                self._by_id[identifier] = entry
                self._by_turn_and_id[turn, identifier] = entry
            lacks_real_id = not identifier or identifier.startswith(_SYNTHETIC_ID_PREFIX)
            if lacks_real_id and not entry.is_waiting:
                entry.is_waiting = True
                self._waiting[entry.call.name].append(entry)
            self._update_state(entry, record)
            entries.append(entry)
        return entries

    def match_response(self, response: Response) -> CallEntry | None:
        """Return the entry of the call that a response answers, or None if there is no such call.

        The call is found by id, or else it is the oldest waiting call of the same tool. It stops
        waiting.
        """
        entry = self._entry_for_id(response.id)
        while not entry and self._waiting.get(response.name):
            oldest = self._waiting[response.name].popleft()
            if oldest.is_waiting:
                oldest.is_waiting = False
                entry = oldest.original or oldest
        if entry:
            entry.is_waiting = False
            if response.id:
                self._by_id[response.id] = entry
        return entry

    def stop_waiting(self) -> None:
        """Stop matching the calls so far with responses by tool name, and with late media.

        This is called when a new prompt or file begins. A response can still reach a call by its
        id.
        """
        for entries in self._waiting.values():
            for entry in entries:
                entry.is_waiting = False
        self._waiting.clear()
        self._lacking_media.clear()

    def apply_own_response(
        self, entry: CallEntry, responses: Sequence[Response], position: int
    ) -> None:
        """Pick a call's own response from those in its `result` field, and apply it to the call.

        Once the client has synced its history, each call holds the responses of its whole batch.
        The response is picked by id, or else by the call's `position` in the batch.
        """
        is_matched_by_id = False
        for response in responses:
            if self._entry_for_id(response.id) is entry:
                is_matched_by_id = True
                self.apply_response(entry, response)
        if is_matched_by_id:
            return
        index = position if len(responses) > 1 else 0
        if index < len(responses) and not self._entry_for_id(responses[index].id):
            self.apply_response(entry, responses[index])

    def apply_response(self, entry: CallEntry, response: Response) -> None:
        """Update a call's status, media and result from its response."""
        text = results.text_of(response)
        entry.call.has_result = True
        if not entry.call.status:
            entry.call.status = results.status_of(response)
            if entry.call.status:
                entry.turn.revision += 1
        if response.media:
            self._attach(entry, response.media)
        elif text.startswith("Binary content ("):
            self._lacking_media.append(entry)
        self.offer_result(entry, text)

    def attach_late_media(self, media: Iterable[Attachment]) -> None:
        """Attach media to the calls whose responses announced them, in order.

        The client sends audio and video after the responses, in a message of their own. Any surplus
        goes to the last of those calls.
        """
        shares: defaultdict[CallEntry, list[Attachment]] = defaultdict(list)
        entry = None
        for item in media:
            if self._lacking_media:
                entry = self._lacking_media.popleft()
            if entry:
                shares[entry].append(item)
        for entry, share in shares.items():
            self._attach(entry, share)

    def offer_result(self, entry: CallEntry, result: str, *, is_real: bool = True) -> None:
        """Store `result` as the call's result if it is better than the one that the call has.

        Real output is better than a placeholder, and otherwise longer is better. `is_real` is False
        for text that the client only showed on the screen.
        """
        if entry.result_quality >= (True, len(result)):
            return
        is_output = is_real and bool(result) and not results.is_placeholder(result)
        result_quality = (is_output, len(result))
        if result_quality > entry.result_quality:
            output, entry.call.answers = results.unwrap(result, entry.call)
            entry.call.result = self._condense(output)
            entry.result_quality = result_quality
            entry.turn.revision += 1

    def merge(self, duplicate: Turn, original: Turn) -> None:
        """Move the calls of a reissued turn to the original turn, merging those that both have."""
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
                counterpart.call.has_result |= call.has_result
                self._attach(counterpart, call.media)
                if entry.result_quality > counterpart.result_quality:
                    counterpart.call.result = call.result
                    counterpart.call.answers = call.answers
                    counterpart.result_quality = entry.result_quality
            original.revision += 1
        duplicate.calls = []

    def _entry_for_id(self, identifier: str) -> CallEntry | None:
        """Return the entry for a call id, or that of its original if the call was reissued."""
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
        """Return the turn's existing entry for this call, or append `entry` and return it.

        A turn can have several identical calls. `occurrences` counts, by fingerprint, those that
        the current record has listed so far, so that its nth copy matches the turn's nth. Two calls
        that both have an id match only if `is_duplicate` says that the turn was reissued.
        """
        alike = self._by_fingerprint[turn, entry.fingerprint]
        occurrence = occurrences.get(entry.fingerprint, 0)
        occurrences[entry.fingerprint] = occurrence + 1
        if occurrence < len(alike):
            known = alike[occurrence]
            both_have_ids = entry.call.id and known.call.id
            if is_duplicate or not both_have_ids:
                return known
        alike.append(entry)
        entry.turn = turn
        turn.calls.append(entry.call)
        turn.revision += 1
        self._entries[entry.call] = entry
        self._last = entry
        return entry

    def _update_state(self, entry: CallEntry, record: Json) -> None:
        """Copy the status, the timestamp and the displayed diff or result from a call's record."""
        turn = entry.turn
        call = entry.call
        status = string(record.get("status"))
        if status and status != call.status:
            call.status = status
            turn.revision += 1
        time = string(record.get("timestamp"))
        if time > turn.last_call_time:
            turn.last_call_time = time
            turn.revision += 1
        display = record.get("resultDisplay")
        if not display:
            return
        if isinstance(display, dict):
            diff = arguments.displayed_diff(display)
            if diff and diff != call.diff:
                call.diff = diff
                turn.revision += 1
        elif isinstance(display, str) and not record.get("result"):
            self.offer_result(entry, display, is_real=False)

    def _attach(self, entry: CallEntry, media: Sequence[Attachment]) -> None:
        if media and not entry.call.media:
            entry.call.media = tuple(media)
            entry.turn.revision += 1


def _real_id(record: Json) -> str:
    """Return a call's id, or "" if it has none or the client made one up afterwards."""
    identifier = string(record.get("id"))
    return "" if identifier.startswith(_SYNTHETIC_ID_PREFIX) else identifier


def _fingerprint(call: ToolCall) -> int:
    """Hash a call's name and arguments, to recognise copies of the call.

    The text of an edit is left out, because the user may change it before the edit is made.
    """
    return hash((call.name, call.command, call.todos, frozenset(call.arguments.items())))
