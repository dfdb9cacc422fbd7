"""The transcript of a conversation."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from chronicler import codec, files
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.clients.base import Reader, has_oversized
from chronicler.errors import REPAIR, ChroniclerError, UsageError
from chronicler.logs import log
from chronicler.search.summary import Skip, Summary
from chronicler.transcript.render import Transcript
from chronicler.writer import side_files
from chronicler.writer.draft import Reading, RenderCache, RenderInputs


def read(view: ArchiveView, identifier: str, *, full: bool, brief: bool) -> str:
    summary, _ = view.find(identifier)
    if summary.skipped is Skip.NO_LOG:
        raise ChroniclerError(
            f"{summary.name} has no transcript (no_log)",
            "Its client left no log. `chronicler restore` hands back what it did leave.",
        )
    (plan,) = view.plans([summary.name])
    path = folder.transcript(view.root, summary.name)
    is_current = (plan.fingerprint, files.stamp_of(path)) == (summary.fingerprint, summary.stamp)
    if is_current and not (full or brief or summary.skipped):
        return _stored(path)
    try:
        reading, reader = _render(view, plan, full=full, brief=brief)
    except ChroniclerError:
        if os.path.isfile(path):  # it is all that is left
            return _stored(path)
        raise
    is_better_stored = reading.fault and plan.published.inputs == plan.inputs
    if is_better_stored and not (full or brief) and os.path.isfile(path):
        return _stored(path)
    return as_markdown(reading.transcript, reader, summary.name)


def read_turns(view: ArchiveView, identifier: str, turns: str, *, full: bool, brief: bool) -> str:
    """The head of the transcript, and these turns."""
    first, last = _span(turns)
    summary, _ = view.find(identifier)
    (_, head), *rest = sections(view, summary, full=full, brief=brief)
    if not (wanted := [text for number, text in rest if first <= number <= last]):
        highest = rest[-1][0] if rest else 0
        raise ChroniclerError(
            f"{summary.id} has no turn {turns}",
            f"Its last is {highest}." if first > highest else "A filter hides it: add --full.",
        )
    return head + "".join(wanted)


def sections(
    view: ArchiveView, summary: Summary, *, full: bool = False, brief: bool
) -> list[tuple[int, str]]:
    """The Markdown of each after the number of its turn. The first is the head, as turn 0."""
    (plan,) = view.plans([summary.name])
    reading, reader = _render(view, plan, full=full, brief=brief)
    transcript = reading.transcript
    _require_shown(transcript, reader, summary.name)
    return [*zip([0, *transcript.numbers], map(bytes.decode, transcript.parts), strict=True)]


def _span(turns: str) -> tuple[int, float]:
    found = re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", turns.strip())
    first = int(found[1]) if found else 0
    last = float(found[3] or "inf") if found and found[2] else first
    if not 0 < first <= last:
        raise UsageError(
            f"--turns {turns!r} names no turns", "Write 7, 7-12 or 7-; the first is 1."
        )
    return first, last


def _render(
    view: ArchiveView, plan: RenderInputs, *, full: bool, brief: bool
) -> tuple[Reading, Reader]:
    settings = view.settings.unfiltered() if full else view.settings
    if brief:  # which must not make it too short to show
        settings = replace(settings, tool_calls="brief", min_characters=0)
    if full:
        side_files.sound(view.root, plan.sides)  # what is left of one is shown all the same
    draft = RenderCache(view.root, settings)
    reading = draft.render(plan, with_sides=full)
    if reading.fault:
        log.warning("file.damaged", source=plan.name, error=reading.fault, remedy=REPAIR)
    return reading, draft.reader


def _stored(path: str) -> str:
    return codec.text(Path(path).read_bytes(), "replace")


def as_markdown(transcript: Transcript, reader: Reader, name: str) -> str:
    _require_shown(transcript, reader, name)
    return b"".join(transcript.parts).decode()


def _require_shown(transcript: Transcript, reader: Reader, name: str) -> None:
    if not transcript.turns and has_oversized(reader.damage):
        raise ChroniclerError(
            f"{name} has no transcript (too_large)", "Raise max_document_mb in the config file."
        )
    if transcript.skipped:
        raise ChroniclerError(
            f"{name} has no transcript ({transcript.skipped})", "Add --full to see it all the same."
        )
