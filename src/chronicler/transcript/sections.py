"""Group turns under headings, redoing only what has changed since the last time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from chronicler.conversation import Passage, Role, Turn, moment
from chronicler.settings import Settings
from chronicler.transcript.turns import RenderedTurn, TurnRenderer

_SPEAKERS = {
    Role.USER: "User",
    Role.MODEL: "Gemini",
    Role.WARNING: "Warning",
    Role.ERROR: "Error",
    Role.COMPRESSION: "Compression",
}
_OPEN = 2  # the last sections, which the client is likely to change again
_revision = attrgetter("revision")


@dataclass(slots=True)
class Body:
    sections: list[bytes] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    models: dict[str, None] = field(default_factory=dict)
    turns: int = 0
    """The headings of the user and the model."""

    def copy(self) -> "Body":
        return Body(self.sections.copy(), self.passages.copy(), self.models.copy(), self.turns)


class Sections:
    def __init__(self, settings: Settings) -> None:
        self._zone = settings.zone
        self._renderer = TurnRenderer(settings)
        self._settled = Body()
        self._basis: tuple[list[Turn], list[int]] = [], []
        """The turns in `_settled`, and the next, which must not join them; and their revisions."""
        self._open: dict[Turn, RenderedTurn] = {}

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
        markdown, searchable, first = [], [], group[0]
        for turn in group:
            rendered = self._open.get(turn)
            if rendered is None or rendered.revision != turn.revision:
                rendered = self._open[turn] = self._renderer.render(turn)
            markdown.append(rendered.markdown)
            searchable.append(rendered.searchable)
            body.models[turn.model] = None
        time = moment(first.time)
        if any(markdown):
            when = f" · {time.astimezone(self._zone).isoformat(' ')[:19]}" if time else ""
            heading = f"\n## {_SPEAKERS[first.role]}{when}{' (rewound)' * first.rewound}\n"
            body.sections.append(b"".join([heading.encode(), *markdown]))
            body.turns += first.role in (Role.USER, Role.MODEL)
        if text := "\n".join(filter(None, searchable)):
            written = first.time if time and first.time.isascii() else ""
            body.passages.append((first.role.value, written, first.rewound, text))


def _basis(turns: list[Turn]) -> tuple[list[Turn], list[int]]:
    return turns, list(map(_revision, turns))


def _groups(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """The steps of one answer, tool calls and then the reply, go together."""
    group: list[Turn] = []
    for turn in turns:
        if group and not (
            turn.role is group[0].role is Role.MODEL and turn.rewound == group[0].rewound
        ):
            yield group
            group = []
        group.append(turn)
    if group:
        yield group
