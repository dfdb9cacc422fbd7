"""Put steps in order. They are logged as they finish, with gaps, and may be written again."""

from bisect import bisect, bisect_left
from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from chronicler.clients.antigravity.steps import Kind, Step
from chronicler.conversation import Turn

_number = attrgetter("number")


@dataclass(slots=True, eq=False)
class Slot:
    """One step, however often it is written."""

    number: int
    rewinds: int
    """How many came before it."""
    kind: Kind
    time: str
    file_number: int
    """The last in which it was met."""
    fingerprint: int = 0
    quality: tuple[bool, int] = (False, -1)
    is_finished: bool = True
    is_rewound: bool = False
    turn: Turn | None = None


class History:
    def __init__(self, turns: list[Turn]) -> None:
        self._turns = turns
        self._sort_keys: list[tuple[int, int]] = []  # of the turns
        self._live: list[Slot] = []  # by number
        self._by_number_time_kind: defaultdict[tuple[int, str, Kind], list[Slot]] = defaultdict(
            list
        )
        self._before_prompt: list[Slot] = []  # since a rewind whose prompt is yet to be logged
        self._rewinds = self._file_number = 0
        self._is_replaying = True

    def begin_file(self) -> None:
        self._file_number += 1
        self._is_replaying = True

    def place(self, step: Step) -> Slot | None:
        """None if the step adds nothing to what was written before."""
        calls = repr(step.record.get("tool_calls", ""))
        fingerprint = hash((step.text, calls))
        slot = self._find_existing(step, fingerprint)
        self._is_replaying = slot is not None
        slot = slot or self._add(step)
        slot.file_number = self._file_number
        is_finished = step.field("status") != "RUNNING"
        quality = not step.is_short, (len(step.text) + len(calls)) + (is_finished << 40)
        if quality <= slot.quality:
            return None
        slot.fingerprint, slot.quality, slot.is_finished = fingerprint, quality, is_finished
        return slot

    def live_slot(self, number: int) -> Slot | None:
        """Of the steps that are not rewound."""
        found = self._live[
            (position := bisect_left(self._live, number, key=_number)) : position + 1
        ]
        return found[0] if found and found[0].number == number else None

    def set_turn(self, slot: Slot, turn: Turn | None) -> None:
        """Have a step stand for this turn, or for none."""
        position = bisect(self._sort_keys, sort_key := (slot.rewinds, slot.number))
        if slot.turn:
            position -= 1
            del self._sort_keys[position], self._turns[position]
        if turn:
            self._sort_keys.insert(position, sort_key)
            self._turns.insert(position, turn)
            turn.rewound = slot.is_rewound
        slot.turn = turn

    def _find_existing(self, step: Step, fingerprint: int) -> Slot | None:
        """The same step in another file, or replayed in this one. A rewind has new times."""
        slots = self._by_number_time_kind.get((step.number, step.time, step.kind), ())
        for slot in sorted(slots, key=lambda slot: slot.file_number == self._file_number):
            is_same = (
                slot.fingerprint == fingerprint
                or slot.quality[0] == step.is_short
                or step.kind not in (Kind.PROMPT, Kind.REPLY)
                or (step.kind is Kind.REPLY and _has_grown(slot.turn, step))
            )
            if is_same and (self._is_replaying or not slot.is_rewound):
                return slot
        live = self.live_slot(step.number) if step.kind is not Kind.PROMPT else None
        is_again = (
            live
            and live.kind is step.kind
            and (live.fingerprint == fingerprint or not live.is_finished)
        )
        return live if is_again else None

    def _add(self, step: Step) -> Slot:
        is_rewind = self.live_slot(step.number) is not None
        if step.kind is Kind.PROMPT and self._live and not self._before_prompt:
            last = self._live[-1]  # a fork's log lacks the steps that it may go back to
            is_rewind |= step.number < last.number and step.time > last.time
        if is_rewind:
            self._rewind(step.number)
        slot = Slot(step.number, self._rewinds, step.kind, step.time, self._file_number)
        if step.kind is Kind.PROMPT:
            self._before_prompt = []
        elif is_rewind or self._before_prompt:
            self._before_prompt.append(slot)
        self._live.insert(bisect(self._live, slot.number, key=_number), slot)
        self._by_number_time_kind[step.number, step.time, step.kind].append(slot)
        return slot

    def _rewind(self, number: int) -> None:
        """A number that comes again is all that shows it."""
        if not self._before_prompt or number >= self._before_prompt[0].number:
            self._rewinds += 1
            self._before_prompt = []
        position, before_prompt = (
            bisect_left(self._live, number, key=_number),
            set(self._before_prompt),
        )
        later = self._live[position:]
        self._live[position:] = [
            slot for slot in later if slot in before_prompt and slot.number > number
        ]
        for slot in later:
            slot.is_rewound = slot not in before_prompt or slot.number == number
            if slot.turn and slot.is_rewound:
                slot.turn.rewound = True
                slot.turn.revision += 1


def _has_grown(turn: Turn | None, step: Step) -> bool:
    return not turn or (not turn.calls and step.text.startswith(turn.text))
