"""Render a whole conversation."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from chronicler import codec
from chronicler.conversation import (
    RECALLED,
    TITLE,
    Conversation,
    Passage,
    Role,
    Turn,
    iso,
    kind,
    moment,
)
from chronicler.settings import Settings
from chronicler.transcript import echo, title, verbatim
from chronicler.transcript.filters import Filters
from chronicler.transcript.meta import Marker, find_marker
from chronicler.transcript.sections import BodyRenderer

VERSION = 4
"""Raise this when the same input comes to give other Markdown; all transcripts are then rebuilt."""

_MAX_PATHS_BYTES = 32_000  # bytes: a transcript is known by its front matter, in one read
_ACTIVE = re.compile(r"<|\[(?<=!\[)|%(?<=%%)")
_SETTINGS = (
    *("timezone", "thoughts", "attachments", "max_document_mb", "max_jsonl_mb", "meta_markers"),
    *("meta_turns", "meta_any_occurrence", "always_keep", "noise", "redact"),
    *("max_block_characters", "min_characters", "tool_calls", "redact_patterns"),
)


class Origin(NamedTuple):
    """What is known about a conversation from outside its records."""

    source: str
    project: str = ""
    parent: str = ""
    names: tuple[str, ...] = ()
    """Every name that its files have had."""
    client: str = ""
    is_checkpoint: bool = False
    title: str = ""
    """That the client keeps elsewhere."""
    model: str = ""
    """For a conversation whose records name none."""


class Transcript(Struct):
    title: str
    started: datetime | None
    updated: datetime | None
    """When something was last said."""
    parts: list[bytes]
    """The Markdown, in pieces."""
    numbers: list[int]
    """For each piece but the first, which is the head: the number of its turn."""
    passages: list[Passage]
    turns: int
    in_hand: tuple[int, ...]
    """If the last answer is unfinished: the last prompt's turn, and the last of all."""
    changed: tuple[str, ...]
    tokens: int | None
    skipped: str = ""
    """Why the Markdown is not to be kept: "meta_session" or "too_short"."""
    marker: Marker | None = None


def recipe(settings: Settings) -> str:
    """Everything besides the input that a transcript depends on."""
    values = (getattr(settings, key) for key in _SETTINGS)
    return repr([VERSION, *(float(v) if isinstance(v, int) else v for v in values)])


def is_transcript(start: bytes) -> bool:
    """Whether a file that starts with these bytes was written by this module."""
    return bool(re.match(rb'---\ntitle: ".*\n(?:\w+: .*\n)*source: ".*\n---\n\n# Session: ', start))


class Renderer:
    """Renders one conversation again as it grows, redoing only the turns that changed."""

    def __init__(self, settings: Settings, speaker: str) -> None:
        self._settings = settings
        self._filters = Filters(settings)
        self._body_renderer = BodyRenderer(settings, speaker)
        self._absolute_path = cache(partial(_absolute_path, self._filters))

    def condense(self, result: str) -> str:
        """What the reader is to keep of a tool's result."""
        return RECALLED if echo.is_recall_result(result) else self._filters.code(result)

    def render(self, conversation: Conversation, origin: Origin) -> Transcript:
        turns = conversation.turns
        body = self._body_renderer.render(turns)
        times = (conversation.started, *(turn.time for turn in turns[:1] + turns[-1:]))
        known = filter(None, (*map(moment, times), body.updated))
        started = min(known, default=None) or moment(conversation.updated)
        chosen = title.choose(origin.title or conversation.summary, turns, self._filters)
        transcript = Transcript(
            chosen or self._filters.safe(origin.source),
            started,
            body.updated or started,
            body.sections,
            body.numbers,
            body.passages,
            body.turns,
            (body.last_prompt, body.last_number) if _is_answer_unfinished(turns) else (),
            tuple(
                dict.fromkeys(self._absolute_path(origin.project, path) for path in body.changed)
            ),
            sum(map(attrgetter("total"), conversation.usage.values())) or None,
        )
        # Also when it is empty, for the index knows a passage by its position.
        transcript.passages.insert(0, (1, TITLE, "", False, chosen))
        kept = {os.path.splitext(name)[0] for name in self._settings.always_keep}
        if not any(os.path.splitext(name)[0] in kept for name in (origin.source, *origin.names)):
            transcript.marker = find_marker(turns, self._settings)
            if transcript.marker:
                transcript.skipped = "meta_session"
        if not transcript.skipped and _is_shorter(body.sections, self._settings.min_characters):
            transcript.skipped = "too_short"
        header = self._header(conversation.session, body.models, origin, transcript)
        transcript.parts.insert(0, header.encode())
        return transcript

    def _header(
        self, session: str, models: Iterable[str], origin: Origin, transcript: Transcript
    ) -> str:
        names = ", ".join(self._quoted(model) for model in models if model)
        names = names or self._quoted(origin.model)
        fields = {
            "title": self._quoted(transcript.title) or '""',
            "client": self._quoted(origin.client),
            "kind": f'"{kind(is_checkpoint=origin.is_checkpoint, parent=origin.parent)}"',
            "session": self._quoted(session),
            "parent": self._quoted(origin.parent),
            "project": self._quoted(origin.project),
            "started": self._time(transcript.started),
            "updated": self._time(transcript.updated),
            "models": names and f"[{names}]",
            "tokens": transcript.tokens,
            "changed": self._path_list(transcript.changed),
            "source": self._quoted(origin.source),
        }
        front = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
        heading = re.sub(r"(?<!\S)(#+)$", r"\\\1", verbatim.line(transcript.title))
        return f"---\n{front}---\n\n# Session: {heading}\n"

    def _path_list(self, paths: Iterable[str]) -> str:
        """A YAML list of as many as there is room for."""
        quoted, room = [], _MAX_PATHS_BYTES
        for path in map(self._quoted, paths):
            if (room := room - len(path.encode()) - 2) < 0:
                break
            quoted.append(path)
        return f"[{', '.join(quoted)}]" if quoted else ""

    def _quoted(self, text: str) -> str:
        """A YAML string, inert also for a viewer that takes the front matter for Markdown."""
        if not text:
            return ""
        quoted = codec.dumps(self._filters.safe(text)).decode()
        return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)

    def _time(self, time: datetime | None) -> str:
        return iso(time, self._settings.zone) if time else ""


def _absolute_path(filters: Filters, project: str, path: str) -> str:
    return filters.safe(os.path.normpath(os.path.join(project, path)))


def _is_answer_unfinished(turns: Sequence[Turn]) -> bool:
    """Whether the model has yet to give its last word, and has not been stopped."""
    for turn in reversed(turns):
        if turn.role is Role.MODEL:
            return bool(turn.calls) or not turn.texts
        if turn.role in (Role.USER, Role.CANCELLATION, Role.ERROR):
            return turn.role is Role.USER
    return False


def _is_shorter(parts: list[bytes], characters: int) -> bool:
    for part in parts:
        if characters <= 0:
            break
        characters -= len(part.decode())
    return characters > 0
