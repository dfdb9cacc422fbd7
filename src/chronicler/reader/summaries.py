"""Describe a rendered conversation for the index."""

from collections.abc import Sequence
from datetime import UTC, datetime

from chronicler import clients
from chronicler.archive import folder
from chronicler.archive.records import Place, RawRecord, latest
from chronicler.clients.base import Reader, has_oversized
from chronicler.conversation import Passage, Role, format_time
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import trace
from chronicler.reader import transcript_files
from chronicler.reader.render import RenderCache, Rendering, RenderInputs
from chronicler.search import revision
from chronicler.search.index_rows import Update
from chronicler.search.summary import Skip, Summary
from chronicler.settings import Settings
from chronicler.transcript.filters import Filters


def index_update(inputs: RenderInputs, settings: Settings) -> Update:
    """Render a conversation, and return its rows for the index."""
    cache = RenderCache(settings.archive, settings)
    try:
        rendering = cache.render(inputs)
    except Exception as error:
        return update_after_failure(inputs, error, settings)
    summary = summary_of(inputs, cache.reader, rendering)
    return Update(summary, rendering.transcript.passages, cache.usage(inputs))


def update_after_failure(inputs: RenderInputs, error: Exception, settings: Settings) -> Update:
    """Return the rows for a conversation that cannot be rendered, from any transcript it has."""
    path = folder.transcript(settings.archive, inputs.name)
    summary = _summary_from_records(inputs)
    summary.skipped = Skip.FAILED if inputs.readable else Skip.BROKEN
    summary.error = explain(error) if isinstance(error, ChroniclerError | OSError) else trace(error)
    fields = transcript_files.front_matter(path, settings.redact_patterns)
    if fields:
        summary.skipped = Skip.NONE
        summary.title = Filters(settings).safe(fields.get("title", summary.title))
        summary.revision = revision.of_file(path)
    return Update(summary, only_in_transcript(path, [], settings))


def only_in_transcript(path: str, parts: Sequence[bytes], settings: Settings) -> list[Passage]:
    """Return the text that the old transcript has and `parts` lack, so that search finds it."""
    if not transcript_files.front_matter(path):
        return []
    text = transcript_files.text_beyond(path, parts, settings.redact_patterns)
    return [(0, Role.MODEL.value, "", False, Filters(settings).safe(text))] if text else []


def _summary_from_records(inputs: RenderInputs) -> Summary:
    raws = inputs.raws
    written = format_time(datetime.fromtimestamp(max(0, raws[-1].mtime_ns // 10**9), UTC))
    places = _places(raws)
    return Summary(
        name=inputs.name,
        fingerprint=inputs.fingerprint,
        client=clients.for_file(raws[-1].entry).name,
        title=raws[-1].entry,
        session=latest(raws, "session"),
        parent=latest(raws, "parent"),
        project=latest(raws, "project"),
        project_hash=latest(raws, "project_hash"),
        places=places,
        moves={raw.path: (raw.place, raw.earlier) for raw in raws} if len(places) > 1 else {},
        checkpoint=raws[-1].checkpoint,
        started=written,
        updated=written,
        files=tuple(raw.path for raw in raws),
        sources=inputs.sources,
    )


def _places(raws: Sequence[RawRecord]) -> tuple[Place, ...]:
    """Return each place in which a conversation ran, with that of its `project` last."""
    named = [raw for raw in raws if raw.project]
    last = named[-1].place if named else Place(hash=latest(raws, "project_hash"))
    others = dict.fromkeys(place for raw in named for place in raw.places if place != last)
    return (*others, last)


def summary_of(inputs: RenderInputs, reader: Reader, rendering: Rendering) -> Summary:
    """Return the summary of a conversation that `reader` has read for this rendering."""
    transcript = rendering.transcript
    summary = _summary_from_records(inputs)
    summary.title = transcript.title
    summary.turns = transcript.turns
    summary.tokens = transcript.tokens
    summary.changed = transcript.changed
    summary.unfinished_turns = transcript.unfinished_turns
    summary.session = reader.conversation.session or summary.session
    summary.is_subagent = reader.conversation.is_subagent
    if transcript.started:
        summary.started = format_time(transcript.started)
        summary.opened = format_time(transcript.started, timespec="milliseconds")
    if transcript.updated:
        summary.updated = format_time(transcript.updated)
    if transcript.marker:
        summary.marker, summary.marker_turn = transcript.marker
    summary.skipped = Skip(transcript.skipped)
    summary.error = rendering.fault
    summary.damage = tuple(reader.damage)
    if summary.skipped is Skip.TOO_SHORT and has_oversized(summary.damage):
        summary.skipped = Skip.TOO_LARGE
    elif not summary.turns and not inputs.has_log:
        summary.skipped = Skip.NO_LOG
    return summary
