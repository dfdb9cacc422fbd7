"""Divide a conversation's turns into exchanges, and give each exchange a lasting key.

This works on the turns and not on the transcript's sections, so no filter can move a boundary or
change a key.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from chronicler.conversation import Role, Turn
from chronicler.files import short_hash
from chronicler.transcript.render import PlacedTurn

_KEY_LENGTH = 24


@dataclass(eq=False)
class ExchangeTurns:
    """The turns of one exchange, before any filter."""

    opening: list[PlacedTurn]
    """The user's `!` commands, and then the prompt. It is empty if the log starts in mid-answer."""
    response: list[PlacedTurn] = field(default_factory=list)
    """The replies and notices that came before the next prompt."""
    previous: "ExchangeTurns | None" = None
    """The exchange that the user had before them when they typed the prompt."""

    @property
    def all(self) -> list[PlacedTurn]:
        return self.opening + self.response

    @property
    def head(self) -> PlacedTurn:
        """The turn that gives the exchange its number and its time. Normally it is the prompt."""
        return self.opening[-1] if self.opening else self.response[0]

    @property
    def rewound(self) -> bool:
        return self.head.turn.rewound

    @property
    def awaits_prompt(self) -> bool:
        """True if the exchange so far has only commands that the user ran with `!`."""
        return not self.response and _is_only_shell(self.head.turn)


def divide(turns: Sequence[PlacedTurn]) -> list[ExchangeTurns]:
    """Return the exchanges in the order of their prompts, including the rewound ones."""
    exchanges: list[ExchangeTurns] = []
    last_live: ExchangeTurns | None = None
    for placed in turns:
        turn = placed.turn
        if turn.role is Role.USER:
            if exchanges and exchanges[-1].awaits_prompt:
                exchanges[-1].opening.append(placed)
            else:
                exchanges.append(ExchangeTurns([placed]))
        elif not exchanges:
            if turn.role is not Role.MODEL:
                continue
            exchanges.append(ExchangeTurns([], [placed]))
        elif exchanges[-1].awaits_prompt and turn.role is not Role.MODEL:
            continue
        elif turn.rewound == exchanges[-1].rewound:
            exchanges[-1].response.append(placed)
        elif not turn.rewound and last_live:
            # A rewind went back into an earlier answer, and the agent went on from there.
            last_live.response.append(placed)
        if not exchanges[-1].rewound:
            last_live = exchanges[-1]
    _link_previous(exchanges)
    return exchanges


def keys(exchanges: Sequence[ExchangeTurns], session: str, conversation_id: str) -> Iterator[str]:
    """Yield the key of each exchange. No text goes into a key, so none can be guessed from it.

    A key comes from the `session` and the anchor or the time of the exchange's first turn, because
    a merge may change the conversation's ID and the positions. A checkpoint has only those two.
    """
    seen: Counter[tuple[str, ...]] = Counter()
    for exchange in exchanges:
        first = exchange.all[0].turn
        mark = first.anchor or first.time
        identity = (session if mark else conversation_id, first.role.value, mark)
        seen[identity] += 1
        yield short_hash(repr((*identity, seen[identity])), _KEY_LENGTH)


def _is_only_shell(turn: Turn) -> bool:
    if turn.typed or not turn.shell_runs:
        return False
    return all(text in turn.shell_runs for text in turn.texts)


def _link_previous(exchanges: Sequence[ExchangeTurns]) -> None:
    """Give each exchange the nearest earlier one that was not rewound before it was."""
    branch: list[ExchangeTurns] = []
    for exchange in exchanges:
        while branch and _dropped_at(branch[-1]) < _dropped_at(exchange):
            branch.pop()
        if branch:
            exchange.previous = branch[-1]
        branch.append(exchange)


def _dropped_at(exchange: ExchangeTurns) -> float:
    return exchange.head.turn.rewind_number if exchange.rewound else math.inf
