"""Put Antigravity's steps in order, and detect repeated steps and rewinds.

The client logs each step when it finishes, so step numbers come out of order and with gaps. A step
may be written again, in the same file or in another. A rewind has no record of its own: it shows
only in that a step number is used again for a different step.
"""

from bisect import bisect, bisect_left
from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from chronicler.clients.antigravity.layout import LogKind
from chronicler.clients.antigravity.steps import Step, StepKind
from chronicler.conversation import Turn

_number = attrgetter("number")
_SPEECH = (StepKind.PROMPT, StepKind.REPLY)


@dataclass(slots=True, eq=False)
class Slot:
    """A slot holds the state of one step, across all the records in which the step is written."""

    number: int
    rewinds: int
    """The number of rewinds that happened before this step."""
    kind: StepKind
    time: str
    file_number: int
    """The number of the last file in which the step appeared."""
    log: LogKind
    """The kind of log that the step's best record so far came from."""
    opening: str = ""
    """The start of the text of that record, if the step is a prompt or a reply."""
    fingerprint: int = 0
    """A hash of the text and the tool calls of the step's best record so far."""
    quality: tuple[bool, int] = (False, -1)
    """Ranks the step's best record so far, so that only a better one replaces it.

    A record from the full log beats one from another log. After that, a finished step beats a
    running one, and a longer one beats a shorter one.
    """
    is_finished: bool = True
    is_rewound: bool = False
    turn: Turn | None = None
    """The turn that shows this step, or None if the step has no turn of its own."""


class History:
    """Assigns each step to a slot, and keeps the given list of turns in conversation order."""

    def __init__(self, turns: list[Turn]) -> None:
        self._turns = turns
        self._sort_keys: list[tuple[int, int]] = []
        """Holds the rewind count and step number of each turn, in the order of `_turns`."""
        self._live: list[Slot] = []
        """Holds the slots that have not been rewound, sorted by step number."""
        self._by_number_time_kind: defaultdict[tuple[int, str, StepKind], list[Slot]] = defaultdict(
            list
        )
        self._before_prompt: list[Slot] = []
        """Holds the slots added since a rewind whose new prompt has not been logged yet."""
        self._rewinds = 0
        self._file_number = 0
        self._is_replaying = True
        """True at the start of a file, and whenever the last record repeated a known step."""

    def begin_file(self) -> None:
        """Prepare for the steps of the conversation's next file."""
        self._file_number += 1
        self._is_replaying = True

    def place(self, step: Step) -> tuple[Slot, bool]:
        """Find or create the step's slot, and return it with whether this record is its best.

        The record is not the best if the slot already has one that is at least as good.
        """
        calls = repr(step.record.get("tool_calls", ""))
        fingerprint = hash((step.text, calls))
        slot = self._find_existing(step, fingerprint)
        self._is_replaying = slot is not None
        slot = slot or self._add(step)
        slot.file_number = self._file_number
        is_finished = step.field("status") != "RUNNING"
        quality = not step.is_short, (len(step.text) + len(calls)) + (is_finished << 40)
        if quality <= slot.quality:
            return slot, False
        slot.fingerprint = fingerprint
        slot.quality = quality
        slot.is_finished = is_finished
        slot.log = step.log
        slot.opening = step.opening if step.kind in _SPEECH else ""
        return slot, True

    def live_slot(self, number: int) -> Slot | None:
        """Return the slot with this step number that has not been rewound, or None."""
        position = bisect_left(self._live, number, key=_number)
        if position < len(self._live) and self._live[position].number == number:
            return self._live[position]
        return None

    @property
    def end(self) -> int:
        """This is the highest step number that has not been rewound, or -1."""
        return self._live[-1].number if self._live else -1

    def has(self, number: int, time: str) -> bool:
        """Return True if a step with this number and time was seen, even if it was rewound."""
        return any(self._by_number_time_kind.get((number, time, kind)) for kind in StepKind)

    def numbered_turns(self) -> list[tuple[int, Turn]]:
        """Return each turn, rewound or not, with the number of its step."""
        pairs = zip(self._sort_keys, self._turns, strict=True)
        return [(number, turn) for (_, number), turn in pairs]

    def set_turn(self, slot: Slot, turn: Turn | None) -> None:
        """Set the turn that shows a slot, and insert it at its place in the conversation.

        Any turn that the slot had is removed. Passing None only removes it.
        """
        sort_key = slot.rewinds, slot.number
        position = bisect(self._sort_keys, sort_key)
        if slot.turn:
            position -= 1
            del self._sort_keys[position], self._turns[position]
        if turn:
            self._sort_keys.insert(position, sort_key)
            self._turns.insert(position, turn)
            turn.rewound = slot.is_rewound
        slot.turn = turn

    def _find_existing(self, step: Step, fingerprint: int) -> Slot | None:
        """Return the slot of the same step from an earlier record, or None if the step is new.

        The earlier record may be in another file or in this one. A step that reuses a number after
        a rewind has a new timestamp, which tells it from a repeated record.
        """
        slots = self._by_number_time_kind.get((step.number, step.time, step.kind), ())
        for slot in sorted(slots, key=lambda slot: slot.file_number == self._file_number):
            may_repeat = self._is_replaying or not slot.is_rewound
            if may_repeat and _is_same_step(slot, step, fingerprint):
                return slot
        return self._find_with_new_time(step, fingerprint)

    def _find_with_new_time(self, step: Step, fingerprint: int) -> Slot | None:
        """Return the live slot with a step's number, if the step is the same despite its time."""
        live = self.live_slot(step.number)
        if not live or live.kind is not step.kind:
            return None
        if self._is_replaying and live.log is LogKind.OVERVIEW and _is_in_another_log(live, step):
            # A newer log that starts with the overview's steps may have given them new times.
            return live
        is_again = live.fingerprint == fingerprint or not live.is_finished
        return live if is_again and step.kind is not StepKind.PROMPT else None

    def _add(self, step: Step) -> Slot:
        """Create the slot for a new step, first applying the rewind that its number may reveal."""
        is_rewind = self.live_slot(step.number) is not None
        if step.kind is StepKind.PROMPT and self._live and not self._before_prompt:
            # A fork's log lacks the earlier steps, so a rewind to one of them repeats no number. It
            # shows as a prompt with a lower number and a later time.
            last = self._live[-1]
            is_rewind |= step.number < last.number and step.time > last.time
        if is_rewind:
            self._rewind(step.number)
        slot = Slot(step.number, self._rewinds, step.kind, step.time, self._file_number, step.log)
        if step.kind is StepKind.PROMPT:
            self._before_prompt = []
        elif is_rewind or self._before_prompt:
            self._before_prompt.append(slot)
        self._live.insert(bisect(self._live, slot.number, key=_number), slot)
        self._by_number_time_kind[step.number, step.time, step.kind].append(slot)
        return slot

    def _rewind(self, number: int) -> None:
        """Mark the live steps from `number` on as rewound, because that number was used again.

        Steps that belong after the rewind but were logged ahead of its prompt stay live.
        """
        if not self._before_prompt or number >= self._before_prompt[0].number:
            self._rewinds += 1
            self._before_prompt = []
        position = bisect_left(self._live, number, key=_number)
        before_prompt = set(self._before_prompt)
        later = self._live[position:]
        self._live[position:] = [
            slot for slot in later if slot in before_prompt and slot.number > number
        ]
        for slot in later:
            slot.is_rewound = slot not in before_prompt or slot.number == number
            if slot.turn and slot.is_rewound:
                slot.turn.rewound = True
                slot.turn.rewind_number = self._rewinds
                slot.turn.revision += 1


def _is_same_step(slot: Slot, step: Step, fingerprint: int) -> bool:
    """Return True if a step is the slot's own, given that its number, time and kind agree."""
    if slot.fingerprint == fingerprint or step.kind not in _SPEECH:
        return True
    if _is_in_another_log(slot, step):
        return True
    return step.kind is StepKind.REPLY and _has_grown(slot.turn, step)


def _is_in_another_log(slot: Slot, step: Step) -> bool:
    """Return True if a step may be the slot's own, as another kind of log has recorded it."""
    if slot.log is step.log:
        return False
    return step.opening.startswith(slot.opening) or slot.opening.startswith(step.opening)


def _has_grown(turn: Turn | None, step: Step) -> bool:
    """Return True if a reply step may be a longer record of the reply that `turn` shows."""
    return not turn or (not turn.calls and step.text.startswith(turn.text))
