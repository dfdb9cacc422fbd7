"""Return a conversation's transcript, or some of its turns."""

import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from chronicler import codec, files
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.clients.base import Reader, has_oversized
from chronicler.errors import REPAIR, ChroniclerError, UsageError, explain_skip
from chronicler.logs import log
from chronicler.search.summary import Skip, Summary
from chronicler.transcript.render import Transcript
from chronicler.writer import side_files
from chronicler.writer.render import RenderCache, Rendering, RenderInputs


def read(view: ArchiveView, identifier: str, *, full: bool, brief: bool) -> str:
    """Return the stored transcript if it is current and is what was asked for, or render one."""
    summary, _ = view.find(identifier)
    if summary.skipped is Skip.NO_LOG:
        raise ChroniclerError(
            explain_skip(summary.name, summary.skipped),
            "Run `chronicler restore` to give those files back to the client.",
        )
    (inputs,) = view.render_inputs([summary.name])
    path = folder.transcript(view.root, summary.name)
    is_current = (inputs.fingerprint, files.stamp_of(path)) == (summary.fingerprint, summary.stamp)
    if is_current and not (full or brief or summary.skipped):
        return _stored(path)
    try:
        rendering, reader = _render(view, inputs, full=full, brief=brief)
    except ChroniclerError:
        if os.path.isfile(path):  # The transcript is all that is left.
            return _stored(path)
        raise
    is_better_stored = rendering.fault and inputs.transcript.inputs == inputs.checksums
    if is_better_stored and not (full or brief) and os.path.isfile(path):
        return _stored(path)
    return as_markdown(rendering.transcript, reader, summary.name)


def read_turns(view: ArchiveView, identifier: str, turns: str, *, full: bool, brief: bool) -> str:
    """Return the transcript's header and the turns in a range such as "7", "7-12" or "7-"."""
    first, last = _span(turns)
    summary, _ = view.find(identifier)
    (_, head), *rest = sections(view, summary, full=full, brief=brief)
    if not (wanted := [text for number, text in rest if first <= number <= last]):
        highest = rest[-1][0] if rest else 0
        raise ChroniclerError(
            f"{summary.id} has no turn {turns}",
            f"Its last turn is number {highest}."
            if first > highest
            else "A filter hides that turn. Add --full to see it.",
        )
    return head + "".join(wanted)


def sections(
    view: ArchiveView, summary: Summary, *, full: bool = False, brief: bool
) -> list[tuple[int, str]]:
    """Return the number and the Markdown of each turn. The header comes first, as turn 0."""
    (inputs,) = view.render_inputs([summary.name])
    rendering, reader = _render(view, inputs, full=full, brief=brief)
    transcript = rendering.transcript
    _require_shown(transcript, reader, summary.name)
    return [*zip([0, *transcript.numbers], map(bytes.decode, transcript.parts), strict=True)]


def _span(turns: str) -> tuple[int, float]:
    found = re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", turns.strip())
    first = int(found[1]) if found else 0
    last = float(found[3] or "inf") if found and found[2] else first
    if not 0 < first <= last:
        raise UsageError(
            f"--turns {turns!r} is not a turn number or a range of turns",
            "Write it as 7, 7-12 or 7-. The first turn is number 1.",
        )
    return first, last


def _render(
    view: ArchiveView, inputs: RenderInputs, *, full: bool, brief: bool
) -> tuple[Rendering, Reader]:
    settings = view.settings.unfiltered() if full else view.settings
    if brief:  # Leaving out the results must not make the conversation too short to show.
        settings = replace(settings, tool_calls="brief", min_characters=0)
    if full:
        side_files.sound(view.root, inputs.sides)  # This only warns. A damaged one is still used.
    cache = RenderCache(view.root, settings)
    with suppress(ChroniclerError):
        if not (rendering := cache.render(inputs, with_sides=full)).fault:
            return rendering, cache.reader
    # No lock is held, so what looked like damage may have been a writer replacing a file.
    (inputs,) = view.render_inputs([inputs.name], wait=True)
    cache = RenderCache(view.root, settings)
    if (rendering := cache.render(inputs, with_sides=full)).fault:
        log.warning("file.damaged", source=inputs.name, error=rendering.fault, remedy=REPAIR)
    return rendering, cache.reader


def _stored(path: str) -> str:
    return codec.text(Path(path).read_bytes(), "replace")


def as_markdown(transcript: Transcript, reader: Reader, name: str) -> str:
    """Return a transcript as text. Raise ChroniclerError if a filter or a limit has skipped it."""
    _require_shown(transcript, reader, name)
    return b"".join(transcript.parts).decode()


def _require_shown(transcript: Transcript, reader: Reader, name: str) -> None:
    if not transcript.turns and has_oversized(reader.damage):
        raise ChroniclerError(
            f"{name} is too large to have a transcript", "Raise max_document_mb in the config file."
        )
    if transcript.skipped:
        is_meta = transcript.skipped == Skip.META_SESSION
        cause = "it has a phrase from the setting `meta_markers`" if is_meta else "it is too short"
        raise ChroniclerError(
            f"{name} has no transcript, because {cause}", "Add --full to read it anyway."
        )
