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
            self._cached_body, self._cache_key = Body(), ([], [])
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
        renderings, first, last = [], group[0], group[-1]
        times: list[str] = []
        for turn in group:
            known = self._recent_renderings.get(turn)
            if known is None or known[0] != turn.revision:
                known = self._recent_renderings[turn] = turn.revision, self._renderer.render(turn)
            renderings.append(known[1])
            body.models[turn.model] = None
            times += turn.time, turn.last_call_time
            for call in turn.calls:
                if call.changed_files and call.status in SUCCEEDED:
                    body.changed.update(dict.fromkeys(call.changed_files))
        if first.role in _SPEAKING_ROLES:
            body.last_number += any(map(_has_more_than_thoughts, group))
            # The timestamps come from one client and have one format, so they sort as text.
            times.sort(reverse=True)
            for timestamp in times:
                if time := parse_time(timestamp):
                    if not body.updated or time >= body.updated:
                        body.updated = time
                    break
        if first.role is Role.USER:
            body.last_prompt = body.last_number
        self._add_section(body, first.role, first.time, first.rewound, renderings)
        if last.calls and (answers := [answer for call in last.calls for answer in call.answers]):
            renderings = [self._renderer.render_answers(answers)]
            body.last_number += 1
            self._add_section(
                body, Role.USER, last.last_call_time or last.time, last.rewound, renderings
            )

    def _add_section(
        self, body: Body, role: Role, timestamp: str, rewound: bool, renderings: list[RenderedTurn]
    ) -> None:
        """Append a heading with the rendered turns to `body`, and add their search passages.

        No heading is added if the filters left no Markdown.
        """
        time, number = parse_time(timestamp), body.last_number or 1
        markdown: list[bytes] = []
        texts: list[str] = []
        outputs: list[str] = []
        for rendering in renderings:
            outputs += rendering.outputs
            if rendering.markdown:
                if markdown and _could_join(markdown[-1], rendering.markdown):
                    markdown.append(b"\n___\n")
                markdown.append(rendering.markdown)
            if rendering.searchable:
                texts.append(rendering.searchable)
        if markdown:
            when = f" · {self._heading_time(time, timestamp)}" if time else ""
            heading = f"\n## {self._speakers[role]}{when}{' (rewound)' * rewound}\n"
            body.sections.append(b"".join([heading.encode(), *markdown]))
            body.numbers.append(number)
            body.turns += role in _SPEAKING_ROLES
            if self._is_structured:
                elements = [element for each in renderings for element in each.elements]
                local_time = time and time.astimezone(self._zone)
                body.structure.append(
                    Section(number, role, self._speakers[role], local_time, rewound, elements)
                )
        timestamp = timestamp if time and timestamp.isascii() else ""
        if texts:
            body.passages.append((number, str(role), timestamp, rewound, "\n".join(texts)))
        body.passages += [(number, TOOL, timestamp, rewound, output) for output in outputs]

    def _heading_time(self, time: datetime, timestamp: str) -> str:
        """Format a time for a heading, in the configured zone. `timestamp` is its original text."""
        # Slicing the client's text is several times quicker than formatting the time.
        if self._zone is UTC and _UTC_TIMESTAMP.fullmatch(timestamp):
            return f"{timestamp[:10]} {timestamp[11:19]}"
        return time.astimezone(self._zone).isoformat(" ")[:19]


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
