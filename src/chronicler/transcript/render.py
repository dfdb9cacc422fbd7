"""Render a whole conversation: its front matter, title, turns and search passages."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from chronicler import codec
from chronicler.conversation import (
    RECALL_MARKER,
    TITLE,
    Conversation,
    Passage,
    Role,
    Turn,
    format_time,
    kind,
    parse_time,
)
from chronicler.files import short_hash
from chronicler.redaction.known import KnownValues
from chronicler.settings import Settings
from chronicler.transcript import echo, title, verbatim
from chronicler.transcript.elements import Section
from chronicler.transcript.filters import Filters
from chronicler.transcript.meta import Marker, find_marker
from chronicler.transcript.sections import Body, BodyRenderer, changed_files

VERSION = 7
"""Raise this number whenever the same input renders differently. That rebuilds all transcripts."""

_MAX_PATHS_BYTES = 32_000
"""The list of changed files is limited, so that one read gets all of the front matter.

chronicler recognises a transcript by its front matter.
"""
_ACTIVE = re.compile(r"<|\[(?<=!\[)|%(?<=%%)")
"""This pattern matches the characters that would start HTML, an image or a `%%` comment."""
_SETTINGS = (
    *("timezone", "thoughts", "attachments", "max_document_mb", "max_jsonl_mb", "meta_markers"),
    *("meta_turns", "meta_any_occurrence", "always_keep", "noise", "redact"),
    *("max_block_characters", "min_characters", "tool_calls", "redact_patterns"),
)
"""These are the settings that affect a transcript."""


class Origin(NamedTuple):
    """An origin holds the facts about a conversation that do not come from its own records."""

    source: str
    """The name of the file that the transcript gives as its source."""
    project: str = ""
    parent: str = ""
    """The id of the session that ran this conversation as a subagent, or ""."""
    names: tuple[str, ...] = ()
    """The names of all of the conversation's files, to be checked against `always_keep`."""
    client: str = ""
    is_checkpoint: bool = False
    title: str = ""
    """The conversation's title, if the client stores one outside the log."""
    model: str = ""
    """The model's name, which is used only if the conversation's records name no model."""
    has_gaps: bool = False
    """This is True if the client's database gave turns that come after a logged one."""
    earlier: tuple[tuple[int, str], ...] = ()
    """The number of turns at each move to another folder, with the folder that was left."""


class PlacedTurn(NamedTuple):
    """An unfiltered turn, with the facts about it that depend on its place in the conversation."""

    turn: Turn
    numbers: range
    """The number that `--turns` takes, and that of the answers to the turn's dialog if any."""
    changed: list[str]
    """The turn's share of `Transcript.changed`."""


class Transcript(Struct):
    """A transcript holds a conversation's Markdown, with the data that the search index needs."""

    title: str
    started: datetime | None
    updated: datetime | None
    """The time of the last prompt, reply or tool call, or else the start time."""
    parts: list[bytes]
    """The Markdown in UTF-8: first the front matter and title, then one part for each heading."""
    numbers: list[int]
    """The turn number of each entry of `parts[1:]`."""
    passages: list[Passage]
    """The texts for the search index. The first is always the title."""
    turns: int
    """The number of headings that belong to the user or the model."""
    unfinished_turns: tuple[int, ...]
    """The turn numbers of the last prompt and of the last turn, if the model is still answering.

    This is empty once the answer is finished.
    """
    changed: tuple[str, ...]
    """The files that successful tool calls wrote or edited."""
    tokens: int | None
    """The total tokens of all requests, or None if the records have no counts."""
    structure: list[Section]
    """The elements of each entry of `parts[1:]`. Only a `structured` renderer fills this list."""
    models: tuple[str, ...]
    """The redacted names of the models, in order of first use."""
    project: str
    """The redacted path of the project's folder, or "" if it is not known."""
    settings: Settings
    """The settings that the transcript was rendered with."""
    known: KnownValues
    """The secrets that are hidden throughout the transcript."""
    note: str = ""
    """A sentence that says which turns came from the client's database, or "" if none did."""
    skipped: str = ""
    """The reason to write no transcript file: "meta_session" or "too_short". "" means write it."""
    marker: Marker | None = None
    """The phrase that made the conversation a meta-session, if it is one."""
    placed_turns: Sequence[PlacedTurn] = ()
    """The turns from which exchanges are made. Only a `structured` renderer gives them."""


def recipe(settings: Settings) -> str:
    """Return a string that changes whenever the renderer's version or a relevant setting does.

    A transcript that was made with a different recipe is out of date.
    """
    values = (getattr(settings, key) for key in _SETTINGS)
    return repr([VERSION, *(float(v) if isinstance(v, int) else v for v in values)])


def redaction_key(settings: Settings) -> int:
    """Return a positive number that changes with the redaction settings and the built-in rules."""
    return int(short_hash(repr((VERSION, settings.redact, settings.redact_patterns)), 7), 16) + 1


def is_transcript(start: bytes) -> bool:
    """Return True if a file that starts with these bytes is a transcript written by chronicler."""
    return bool(re.match(rb'---\ntitle: ".*\n(?:\w+: .*\n)*source: ".*\n---\n\n# Session: ', start))


class Renderer:
    """Renders one conversation, and on later calls renders only the turns that may have changed.

    `speaker` is the name that the model has in the headings. With `structured`, each transcript
    also has the `structure` from which messages and the HTML page are made.

    A secret is hidden from the moment that it is added to `known`. If `known` has changed during
    reading or rendering, earlier text may still have the secret, or half of it where a tool's
    result was truncated. The caller must then read again, with a new renderer and the same `known`.
    """

    def __init__(
        self,
        settings: Settings,
        speaker: str,
        known: KnownValues | None = None,
        *,
        structured: bool = False,
    ) -> None:
        self._settings = settings
        self._known = known or KnownValues()
        self._filters = Filters(settings, self._known)
        self._body_renderer = BodyRenderer(settings, self._filters, speaker, structured=structured)
        self._absolute_path = cache(partial(_absolute_path, self._filters))

    def condense(self, result: str) -> str:
        """Reduce a tool's result to what the transcript will show, for a reader to store.

        The result is cleaned, redacted and truncated. An answer from chronicler's own MCP server is
        reduced to its marker line.
        """
        return RECALL_MARKER if echo.is_recall_result(result) else self._filters.code(result)

    def render(self, conversation: Conversation, origin: Origin) -> Transcript:
        """Render the conversation in its current state, and decide whether it should be skipped."""
        turns = conversation.turns
        body = self._body_renderer.render(turns)
        started = _start(conversation, body)
        chosen = title.choose(origin.title or conversation.summary, turns, self._filters)
        changed = (self._absolute_path(*each) for each in _changes(turns, body, origin))
        models = [*filter(None, body.models)] or filter(None, [origin.model])
        is_unfinished = is_answer_unfinished(turns)
        transcript = Transcript(
            title=chosen or self._filters.safe(origin.source),
            started=started,
            updated=body.updated or started,
            parts=body.sections,
            numbers=body.numbers,
            passages=body.passages,
            turns=body.turns,
            unfinished_turns=(body.last_prompt, body.last_number) if is_unfinished else (),
            changed=tuple(dict.fromkeys(changed)),
            tokens=sum(map(attrgetter("total"), conversation.usage.values())) or None,
            structure=body.structure,
            models=tuple(map(self._filters.safe, models)),
            project=self._filters.safe(origin.project),
            settings=self._settings,
            known=self._known,
            note=_note(conversation, origin),
        )
        if body.turn_numbers:
            transcript.placed_turns = list(self._placed(turns, body, origin))
        # The title is added even when it is empty, because the index finds passages by position.
        transcript.passages.insert(0, (1, TITLE, "", False, chosen))
        if not self._is_always_kept(origin):
            transcript.marker = find_marker(turns, self._settings)
        if transcript.marker:
            transcript.skipped = "meta_session"
        elif _is_shorter(body.sections, self._settings.min_characters):
            transcript.skipped = "too_short"
        header = self._header(conversation, body.models, origin, transcript)
        transcript.parts.insert(0, header.encode())
        return transcript

    def _placed(self, turns: Sequence[Turn], body: Body, origin: Origin) -> Iterator[PlacedTurn]:
        for (folder, turn), numbers in zip(
            _in_folders(turns, origin), body.turn_numbers, strict=True
        ):
            changed = [self._absolute_path(folder, path) for path in changed_files(turn)]
            yield PlacedTurn(turn, numbers, changed)

    def _is_always_kept(self, origin: Origin) -> bool:
        """Return True if `always_keep` names one of a conversation's files, with any extension."""
        kept = {os.path.splitext(name)[0] for name in self._settings.always_keep}
        return any(os.path.splitext(name)[0] in kept for name in (origin.source, *origin.names))

    def _header(
        self,
        conversation: Conversation,
        models: Iterable[str],
        origin: Origin,
        transcript: Transcript,
    ) -> str:
        """Return the transcript's YAML front matter, without empty fields, and its title."""
        names = ", ".join(self._quoted(model) for model in models if model)
        names = names or self._quoted(origin.model)
        is_subagent = conversation.is_subagent or bool(origin.parent)
        own_kind = kind(is_checkpoint=origin.is_checkpoint, is_subagent=is_subagent)
        fields = {
            "title": self._quoted(transcript.title) or '""',
            "client": self._quoted(origin.client),
            "kind": f'"{own_kind}"',
            "session": self._quoted(conversation.session),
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
        note = transcript.note and f"\n*{transcript.note}*\n"
        return f"---\n{front}---\n\n# Session: {heading}\n{note}"

    def _path_list(self, paths: Iterable[str]) -> str:
        """Format as many of the paths as fit in the front matter as a YAML list, or return ""."""
        quoted = []
        room = _MAX_PATHS_BYTES
        for path in map(self._quoted, paths):
            room -= len(path.encode()) + len(", ")
            if room < 0:
                break
            quoted.append(path)
        return f"[{', '.join(quoted)}]" if quoted else ""

    def _quoted(self, text: str) -> str:
        """Redact a text and quote it as a YAML string. An empty text gives "".

        HTML, images and comments are escaped, since some viewers render front matter as Markdown.
        """
        if not text:
            return ""
        quoted = codec.dumps(self._filters.safe(text)).decode()
        return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)

    def _time(self, time: datetime | None) -> str:
        return format_time(time, self._settings.zone) if time else ""


def _start(conversation: Conversation, body: Body) -> datetime | None:
    """Return the earliest time of the header, the first and last turn, and the last activity."""
    ends = conversation.turns[:1] + conversation.turns[-1:]
    timestamps = [conversation.started, *(turn.time for turn in ends)]
    times = [*map(parse_time, timestamps), body.updated]
    return min(filter(None, times), default=None) or parse_time(conversation.updated)


def _note(conversation: Conversation, origin: Origin) -> str:
    """Return the sentence for `Transcript.note`."""
    if not (conversation.recovered_turns or origin.has_gaps):
        return ""
    if origin.has_gaps:
        subject = "Part of this transcript"
    elif conversation.recovered_turns == len(conversation.turns):
        subject = "This transcript"
    else:
        subject = "The start of this transcript"
    return f"{subject} comes from the client's database instead of a log, and has no tool calls."


def _changes(turns: Sequence[Turn], body: Body, origin: Origin) -> Iterator[tuple[str, str]]:
    """Yield the path of each changed file, after the folder in which the client then ran."""
    if not origin.earlier:
        yield from ((origin.project, path) for path in body.changed)
        return
    for folder, turn in _in_folders(turns, origin):
        yield from ((folder, path) for path in changed_files(turn))


def _in_folders(turns: Sequence[Turn], origin: Origin) -> Iterator[tuple[str, Turn]]:
    """Yield each turn once, after the folder in which the client then ran."""
    start = 0
    for end, folder in [*origin.earlier, (len(turns), origin.project)]:
        yield from ((folder, turn) for turn in turns[start:end])
        start = max(start, end)


def _absolute_path(filters: Filters, project: str, path: str) -> str:
    """Resolve a path against the project folder, if that is known, and redact the result."""
    return filters.safe(os.path.normpath(os.path.join(project, path)))


def is_answer_unfinished(turns: Sequence[Turn]) -> bool:
    """Return True if the model still owes a final reply, with no cancellation or error since."""
    for turn in reversed(turns):
        if turn.role is Role.MODEL:
            return bool(turn.calls) or not turn.texts
        if turn.role in (Role.USER, Role.CANCELLATION, Role.ERROR):
            return turn.role is Role.USER
    return False


def _is_shorter(parts: list[bytes], characters: int) -> bool:
    """Return True if the UTF-8 parts together have fewer than this many characters."""
    for part in parts:
        if characters <= 0:
            break
        characters -= len(part.decode())
    return characters > 0
