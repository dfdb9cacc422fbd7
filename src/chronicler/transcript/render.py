"""Render a whole conversation."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from chronicler.conversation import Conversation, Passage, iso, moment
from chronicler.settings import Settings
from chronicler.transcript import title, verbatim
from chronicler.transcript.filters import Filters
from chronicler.transcript.meta import Marker, find_marker
from chronicler.transcript.sections import Sections

VERSION = 3
"""Raise this when the same input comes to give other Markdown; all transcripts are then rebuilt."""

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


@dataclass(slots=True)
class Transcript:
    title: str
    started: datetime | None
    updated: datetime | None
    """When something was last said."""
    parts: list[bytes]
    """The Markdown, in pieces."""
    passages: list[Passage]
    turns: int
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
        self._sections = Sections(settings, speaker)

    def condense(self, result: str) -> str:
        """What the reader is to keep of a tool's result."""
        return self._filters.code(result)

    def render(self, conversation: Conversation, origin: Origin) -> Transcript:
        turns = conversation.turns
        body = self._sections.render(turns)
        times = (conversation.started, *(turn.time for turn in turns[:1] + turns[-1:]))
        known = filter(None, (*map(moment, times), body.updated))
        started = min(known, default=None) or moment(conversation.updated)
        transcript = Transcript(
            title.choose(origin.title or conversation.summary, turns, self._filters)
            or self._filters.safe(origin.source),
            started,
            body.updated or started,
            body.sections,
            body.passages,
            body.turns,
        )
        kept = {os.path.splitext(name)[0] for name in self._settings.always_keep}
        if not any(os.path.splitext(name)[0] in kept for name in (origin.source, *origin.names)):
            transcript.marker = find_marker(turns, self._settings)
            if transcript.marker:
                transcript.skipped = "meta_session"
        if not transcript.skipped and _is_shorter(body.sections, self._settings.min_characters):
            transcript.skipped = "too_short"
        head = self._head(conversation.session, body.models, origin, transcript)
        transcript.parts.insert(0, head.encode())
        return transcript

    def _head(
        self, session: str, models: Iterable[str], origin: Origin, transcript: Transcript
    ) -> str:
        names = ", ".join(self._quoted(model) for model in models if model)
        names = names or self._quoted(origin.model)
        fields = {
            "title": self._quoted(transcript.title) or '""',
            "session": self._quoted(session),
            "parent": self._quoted(origin.parent),
            "project": self._quoted(origin.project),
            "started": self._time(transcript.started),
            "updated": self._time(transcript.updated),
            "models": names and f"[{names}]",
            "source": self._quoted(origin.source),
        }
        front = "".join(f"{key}: {value}\n" for key, value in fields.items() if value)
        heading = re.sub(r"(?<!\S)(#+)$", r"\\\1", verbatim.line(transcript.title))
        return f"---\n{front}---\n\n# Session: {heading}\n"

    def _quoted(self, text: str) -> str:
        """A YAML string, inert also for a viewer that takes the front matter for Markdown."""
        if not text:
            return ""
        quoted = json.dumps(self._filters.safe(text), ensure_ascii=False)
        return re.sub(r"<|(?<=!)\[|(?<=%)%", lambda match: f"\\u{ord(match[0]):04x}", quoted)

    def _time(self, time: datetime | None) -> str:
        return iso(time, self._settings.zone) if time else ""


def _is_shorter(parts: list[bytes], characters: int) -> bool:
    for part in parts:
        if characters <= 0:
            break
        characters -= len(part.decode())
    return characters > 0
