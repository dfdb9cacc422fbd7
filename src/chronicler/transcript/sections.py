"""Group turns under headings, redoing only what has changed since the last time."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import astuple

from chronicler.conversation import SUCCEEDED, TOOL, Passage, Role, Turn, moment
from chronicler.settings import Settings
from chronicler.transcript.turns import Rendered, TurnRenderer

_SPEAKERS = {
    Role.USER: "User",
    Role.MESSAGE: "Message",
    Role.WARNING: "Warning",
    Role.ERROR: "Error",
    Role.COMPRESSION: "Compression",
    Role.CANCELLATION: "Cancelled",
}
_ITEM = re.compile(rb"[-+*] |[0-9]{1,9}[.)] | ")
_CLIENTS_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_SAID = (Role.USER, Role.MODEL)
_OPEN = 2  # the last sections, which the client is likely to change again
_revision = attrgetter("revision")
_answers = attrgetter("answers")


class Body(Struct):
    sections: list[bytes] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """Of each section's turn."""
    passages: list[Passage] = field(default_factory=list)
    models: dict[str, None] = field(default_factory=dict)
    changed: dict[str, None] = field(default_factory=dict)
    turns: int = 0
    """The headings of the user and the model."""
    number: int = 0
    """Of the last turn. No filter changes it, and a note counts with the turn before it."""
    last_prompt: int = 0
    updated: datetime | None = None
    """When the user or the model last said or did something."""

    def copy(self) -> "Body":
        return Body(*map(copy, astuple(self)))


class Sections:
    def __init__(self, settings: Settings, speaker: str) -> None:
        self._speakers = _SPEAKERS | {Role.MODEL: speaker}
        self._zone = settings.zone
        self._renderer = TurnRenderer(settings)
        self._settled = Body()
        self._basis: tuple[list[Turn], list[int]] = [], []
        """The turns in `_settled`, and the next, which must not join them; and their revisions."""
        self._open: dict[Turn, tuple[int, Rendered]] = {}
        """The renderings of the later turns, each with the revision that it shows."""

    def render(self, turns: list[Turn]) -> Body:
        if _basis(turns[: len(self._basis[0])]) != self._basis:
            self._settled, self._basis = Body(), ([], [])
        done = max(0, len(self._basis[0]) - 1)
        groups = list(_groups(turns[done:]))
        for group in groups[:-_OPEN]:
            self._add(self._settled, group)
            done += len(group)
            for turn in group:
                del self._open[turn]
        if groups[:-_OPEN]:
            self._basis = _basis(turns[: done + 1])
        body = self._settled.copy()
        for group in groups[-_OPEN:]:
            self._add(body, group)
        return body

    def _add(self, body: Body, group: Sequence[Turn]) -> None:
        steps, first, last = [], group[0], group[-1]
        times: list[str] = []
        for turn in group:
            known = self._open.get(turn)
            if known is None or known[0] != turn.revision:
                known = self._open[turn] = turn.revision, self._renderer.render(turn)
            steps.append(known[1])
            body.models[turn.model] = None
            times += turn.time, turn.last_call_time
            for call in turn.calls:
                if call.changes and call.status in SUCCEEDED:
                    body.changed.update(dict.fromkeys(call.changes))
        if first.role in _SAID:
            body.number += any(map(_has_more_than_thoughts, group))
            times.sort(reverse=True)  # one client, so one format
            for written in times:
                if time := moment(written):
                    if not body.updated or time >= body.updated:
                        body.updated = time
                    break
        if first.role is Role.USER:
            body.last_prompt = body.number
        self._add_section(body, first.role, first.time, first.rewound, steps)
        if last.calls and (answers := [answer for call in last.calls for answer in call.answers]):
            steps = [self._renderer.render_answers(answers)]
            body.number += 1
            self._add_section(
                body, Role.USER, last.last_call_time or last.time, last.rewound, steps
            )

    def _add_section(
        self, body: Body, role: Role, written: str, rewound: bool, steps: list[Rendered]
    ) -> None:
        time, number = moment(written), body.number or 1
        markdown: list[bytes] = []
        texts: list[str] = []
        outputs: list[str] = []
        for step in steps:
            outputs += step.outputs
            if step.markdown:
                if markdown and _could_join(markdown[-1], step.markdown):
                    markdown.append(b"\n___\n")
                markdown.append(step.markdown)
            if step.searchable:
                texts.append(step.searchable)
        if markdown:
            when = f" · {self._clock(time, written)}" if time else ""
            heading = f"\n## {self._speakers[role]}{when}{' (rewound)' * rewound}\n"
            body.sections.append(b"".join([heading.encode(), *markdown]))
            body.numbers.append(number)
            body.turns += role in _SAID
        written = written if time and written.isascii() else ""
        if texts:
            body.passages.append((number, str(role), written, rewound, "\n".join(texts)))
        body.passages += [(number, TOOL, written, rewound, output) for output in outputs]

    def _clock(self, time: datetime, written: str) -> str:
        if self._zone is UTC and _CLIENTS_TIME.fullmatch(written):  # several times quicker
            return f"{written[:10]} {written[11:19]}"
        return time.astimezone(self._zone).isoformat(" ")[:19]


def _could_join(before: bytes, step: bytes) -> bool:
    """Whether a step could become part of a list in which the one before it ended."""
    return step[1] in b" \t" or bool(
        _ITEM.match(step, 1) and _ITEM.match(before, before.rfind(b"\n", 0, -1) + 1)
    )


def _has_more_than_thoughts(turn: Turn) -> bool:
    return bool(turn.texts or turn.calls or turn.typed or turn.attachments)


def _basis(turns: list[Turn]) -> tuple[list[Turn], list[int]]:
    return turns, list(map(_revision, turns))


def _groups(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """The steps of one answer, tool calls and then the reply, go together.

    A dialog that the user answers ends the group.
    """
    group: list[Turn] = []
    model = Role.MODEL
    for turn in turns:
        if group and not (turn.role is group[0].role is model and turn.rewound == group[0].rewound):
            yield group
            group = []
        group.append(turn)
        if turn.calls and any(map(_answers, turn.calls)):
            yield group
            group = []
    if group:
        yield group
