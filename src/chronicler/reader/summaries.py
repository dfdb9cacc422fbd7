"""Describe a rendered conversation for the index."""

from collections.abc import Sequence
from datetime import UTC, datetime

from chronicler import clients
from chronicler.archive.records import latest
from chronicler.clients.base import Reader, has_oversized
from chronicler.conversation import Passage, Role, format_time
from chronicler.reader import transcript_files
from chronicler.reader.render import Rendering, RenderInputs
from chronicler.search.summary import Skip, Summary
from chronicler.settings import Settings
from chronicler.transcript.filters import Filters


def only_in_transcript(path: str, parts: Sequence[bytes], settings: Settings) -> list[Passage]:
    """Return the text that the old transcript has and `parts` lack, so that search finds it."""
    if not transcript_files.front_matter(path):
        return []
    text = transcript_files.text_beyond(path, parts, settings.redact_patterns)
    return [(0, Role.MODEL.value, "", False, Filters(settings).safe(text))] if text else []


def summary_from_records(inputs: RenderInputs) -> Summary:
    raws = inputs.raws
    written = format_time(datetime.fromtimestamp(max(0, raws[-1].mtime_ns // 10**9), UTC))
    return Summary(
        name=inputs.name,
        fingerprint=inputs.fingerprint,
        client=clients.for_file(raws[-1].entry).name,
        title=raws[-1].entry,
        session=latest(raws, "session"),
        parent=latest(raws, "parent"),
        project=latest(raws, "project"),
        project_hash=latest(raws, "project_hash"),
        checkpoint=raws[-1].checkpoint,
        started=written,
        updated=written,
        files=tuple(raw.path for raw in raws),
        sources=inputs.sources,
    )


def summary_of(inputs: RenderInputs, reader: Reader, rendering: Rendering) -> Summary:
    summary, transcript = summary_from_records(inputs), rendering.transcript
    summary.title, summary.turns = transcript.title, transcript.turns
    summary.tokens, summary.changed = transcript.tokens, transcript.changed
    summary.unfinished_turns = transcript.unfinished_turns
    summary.session = reader.conversation.session or summary.session
    summary.is_subagent = reader.conversation.is_subagent
    summary.started = format_time(transcript.started) if transcript.started else summary.started
    summary.opened = (
        format_time(transcript.started, timespec="milliseconds") if transcript.started else ""
    )
    summary.updated = format_time(transcript.updated) if transcript.updated else summary.updated
    summary.marker, summary.marker_turn = transcript.marker or ("", 0)
    summary.skipped, summary.error = Skip(transcript.skipped), rendering.fault
    summary.damage = tuple(reader.damage)
    if summary.skipped is Skip.TOO_SHORT and has_oversized(summary.damage):
        summary.skipped = Skip.TOO_LARGE
    elif not summary.turns and not inputs.has_log:
        summary.skipped = Skip.NO_LOG
    return summary
