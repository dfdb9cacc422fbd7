"""Group a conversation's turns into sections, each under one heading, and cache the rendering.

Consecutive model turns share a section. Most other turns have one each.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import astuple

from chronicler.conversation import SUCCEEDED, TOOL, Passage, Role, Turn, parse_time
from chronicler.settings import Settings
from chronicler.transcript.elements import Section
from chronicler.transcript.filters import Filters
from chronicler.transcript.turns import RenderedTurn, TurnRenderer

_SPEAKERS = {
    Role.USER: "User",
    Role.MESSAGE: "Message",
    Role.WARNING: "Warning",
    Role.ERROR: "Error",
    Role.COMPRESSION: "Compression",
    Role.CANCELLATION: "Cancelled",
}
_LIST_LINE = re.compile(rb"[-+*] |[0-9]{1,9}[.)] | ")
"""This pattern matches the start of a list item, or of an indented line that may continue one."""
_UTC_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_SPEAKING_ROLES = (Role.USER, Role.MODEL)
_UNCACHED_GROUPS = 2
"""This many groups at the end stay out of the cached body, as they are likely to change."""
_revision = attrgetter("revision")
_answers = attrgetter("answers")


class Body(Struct):
    """A body holds a transcript's rendered sections, and the facts collected from its turns."""

    sections: list[bytes] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """The turn number of each entry of `sections`."""
    structure: list[Section] = field(default_factory=list)
    """The elements of each entry of `sections`, if the renderer was asked to keep them."""
    turn_numbers: list[range] = field(default_factory=list)
    """If `structure` is kept, each turn's number, and that of the answers to its dialog if any."""
    passages: list[Passage] = field(default_factory=list)
    models: dict[str, None] = field(default_factory=dict)
    """The names of the models, as keys in order of first use."""
    changed: dict[str, None] = field(default_factory=dict)
    """The files that successful tool calls changed, as keys in order of first change."""
    turns: int = 0
    """The number of headings that belong to the user or the model."""
    last_number: int = 0
    """The turn number of the latest prompt or answer, counting from 1.

    The numbering does not depend on the filter settings. Any other section, such as an error,
    shares the number of the turn before it.
    """
    last_prompt: int = 0
    """The turn number of the latest prompt."""
    updated: datetime | None = None
    """The time of the last prompt, reply or tool call."""

    def copy(self) -> "Body":
        """Return a copy that can be added to without changing this body."""
        return Body(*map(copy, astuple(self)))


class BodyRenderer:
    """Renders everything below a transcript's title, reusing earlier work as the turns grow."""

    def __init__(
        self, settings: Settings, filters: Filters, speaker: str, *, structured: bool = False
    ) -> None:
        """With `structured`, each body also has its `structure`, which takes much more memory."""
        self._is_structured = structured
        self._speakers = _SPEAKERS | {Role.MODEL: speaker}
        self._zone = settings.zone
        self._renderer = TurnRenderer(settings, filters, structured=structured)
        self._cached_body = Body()
        """Holds the rendering of all groups of turns but the last few."""
        self._cache_key: tuple[list[Turn], list[int]] = [], []
        """Holds the turns in `_cached_body` and the turn after them, with their revisions.

        The following turn is included because a change to it could make it join the last cached
        group.
        """
        self._recent_renderings: dict[Turn, tuple[int, RenderedTurn]] = {}
        """Maps each turn after the cached ones to its revision and its rendering at that revision.
        """

    def render(self, turns: list[Turn]) -> Body:
        """Render all of a conversation's turns. A change to a cached turn resets the cache."""
        if _with_revisions(turns[: len(self._cache_key[0])]) != self._cache_key:
            self._cached_body = Body()
            self._cache_key = [], []
        done = max(0, len(self._cache_key[0]) - 1)
        groups = list(_groups(turns[done:]))
        for group in groups[:-_UNCACHED_GROUPS]:
            self._add_group(self._cached_body, group)
            done += len(group)
            for turn in group:
                del self._recent_renderings[turn]
        if groups[:-_UNCACHED_GROUPS]:
            self._cache_key = _with_revisions(turns[: done + 1])
        body = self._cached_body.copy()
        for group in groups[-_UNCACHED_GROUPS:]:
            self._add_group(body, group)
        return body

    def _add_group(self, body: Body, group: Sequence[Turn]) -> None:
        """Add a group of turns to `body` as one section, and update the body's facts.

        If the user answered a dialog in the last turn, the answers follow as a user section.
        """
        first = group[0]
        _collect_models_and_files(body, group)
        if first.role in _SPEAKING_ROLES:
            if any(map(_has_more_than_thoughts, group)):
                body.last_number += 1
            _advance_updated(body, group)
        if first.role is Role.USER:
            body.last_prompt = body.last_number
        renderings = list(map(self._rendering, group))
        self._add_section(body, first.role, first.time, first.rewound, renderings)
        number = body.last_number or 1
        if group[-1].calls:
            self._add_answers(body, group[-1])
        if self._is_structured:
            body.turn_numbers += [range(number, max(number, body.last_number) + 1)] * len(group)

    def _rendering(self, turn: Turn) -> RenderedTurn:
        """Render a turn, unless it has been rendered at its current revision."""
        known = self._recent_renderings.get(turn)
        if known is not None and known[0] == turn.revision:
            return known[1]
        rendering = self._renderer.render(turn)
        self._recent_renderings[turn] = turn.revision, rendering
        return rendering

    def _add_answers(self, body: Body, turn: Turn) -> None:
        """Add a user section with the answers to the dialogs of a turn, if it has any."""
        answers = [answer for call in turn.calls for answer in call.answers]
        if not answers:
            return
        body.last_number += 1
        renderings = [self._renderer.render_answers(answers)]
        timestamp = turn.last_call_time or turn.time
        self._add_section(body, Role.USER, timestamp, turn.rewound, renderings)

    def _add_section(
        self, body: Body, role: Role, timestamp: str, rewound: bool, renderings: list[RenderedTurn]
    ) -> None:
        """Append a heading with the rendered turns to `body`, and add their search passages.

        No heading is added if the filters left no Markdown.
        """
        time = parse_time(timestamp)
        number = body.last_number or 1
        markdown = _separated(renderings)
        if markdown:
            heading = self._heading(role, time, timestamp, rewound)
            body.sections.append(b"".join([heading, *markdown]))
            body.numbers.append(number)
            if role in _SPEAKING_ROLES:
                body.turns += 1
            if self._is_structured:
                elements = [element for each in renderings for element in each.elements]
                local_time = time and time.astimezone(self._zone)
                body.structure.append(
                    Section(number, role, self._speakers[role], local_time, rewound, elements)
                )
        if not time or not timestamp.isascii():
            timestamp = ""
        body.passages += _passages(number, role, timestamp, rewound, renderings)

    def _heading(self, role: Role, time: datetime | None, timestamp: str, rewound: bool) -> bytes:
        when = f" · {self._heading_time(time, timestamp)}" if time else ""
        mark = " (rewound)" if rewound else ""
        return f"\n## {self._speakers[role]}{when}{mark}\n".encode()

    def _heading_time(self, time: datetime, timestamp: str) -> str:
        """Format a time for a heading, in the configured zone. `timestamp` is its original text."""
        # Slicing the client's text is several times quicker than formatting the time.
        if self._zone is UTC and _UTC_TIMESTAMP.fullmatch(timestamp):
            return f"{timestamp[:10]} {timestamp[11:19]}"
        return time.astimezone(self._zone).isoformat(" ")[:19]


def _collect_models_and_files(body: Body, group: Sequence[Turn]) -> None:
    for turn in group:
        body.models[turn.model] = None
        if turn.calls:
            body.changed.update(dict.fromkeys(changed_files(turn)))


def changed_files(turn: Turn) -> list[str]:
    """Return the files that a turn's successful tool calls changed."""
    return [path for call in turn.calls if call.status in SUCCEEDED for path in call.changed_files]


def _advance_updated(body: Body, group: Sequence[Turn]) -> None:
    """Move the body's `updated` forward to the latest valid time in a group."""
    timestamps: list[str] = []
    for turn in group:
        timestamps += turn.time, turn.last_call_time
    # The timestamps come from one client and have one format, so they sort as text.
    timestamps.sort(reverse=True)
    for timestamp in timestamps:
        time = parse_time(timestamp)
        if time:
            if not body.updated or time >= body.updated:
                body.updated = time
            return


def _separated(renderings: list[RenderedTurn]) -> list[bytes]:
    """Return each turn's Markdown, with a rule between two that would otherwise form one list."""
    markdown: list[bytes] = []
    for rendering in renderings:
        if not rendering.markdown:
            continue
        if markdown and _could_join(markdown[-1], rendering.markdown):
            markdown.append(b"\n___\n")
        markdown.append(rendering.markdown)
    return markdown


def _passages(
    number: int, role: Role, timestamp: str, rewound: bool, renderings: list[RenderedTurn]
) -> list[Passage]:
    """Return one passage for all that a section says, and then one for each tool's result."""
    texts = []
    passages: list[Passage] = []
    for rendering in renderings:
        if rendering.searchable:
            texts.append(rendering.searchable)
        for output in rendering.outputs:
            passages.append((number, TOOL, timestamp, rewound, output))
    if texts:
        passages.insert(0, (number, str(role), timestamp, rewound, "\n".join(texts)))
    return passages


def _could_join(before: bytes, after: bytes) -> bool:
    """Return True if the Markdown `after` could continue a list at the end of `before`."""
    return after[1] in b" \t" or bool(
        _LIST_LINE.match(after, 1) and _LIST_LINE.match(before, before.rfind(b"\n", 0, -1) + 1)
    )


def _has_more_than_thoughts(turn: Turn) -> bool:
    return bool(turn.texts or turn.calls or turn.typed or turn.attachments)


def _with_revisions(turns: list[Turn]) -> tuple[list[Turn], list[int]]:
    return turns, list(map(_revision, turns))


def _groups(turns: Sequence[Turn]) -> Iterator[list[Turn]]:
    """Yield the turns in groups, each of which shares one heading.

    Consecutive model turns form one group, unless only some of them are rewound. A dialog that the
    user answers ends the group. Every other turn is a group of its own.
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
