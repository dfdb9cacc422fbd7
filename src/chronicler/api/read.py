"""Return a conversation or some of its turns, as Markdown or in structured form."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.clients.base import Reader, has_oversized
from chronicler.errors import REPAIR, ChroniclerError, UsageError, explain_skip
from chronicler.logs import log
from chronicler.reader import raw_files, transcript_files
from chronicler.reader.render import RenderCache, Rendering, RenderInputs
from chronicler.search.summary import Skip, Summary
from chronicler.transcript.elements import Section
from chronicler.transcript.filters import redactor_for
from chronicler.transcript.render import Transcript

_T = TypeVar("_T")
_Parts = list[tuple[int, str]]


def read(view: ArchiveView, identifier: str, *, full: bool, brief: bool) -> str:
    """Return the stored transcript if it is current and is what was asked for, or render one."""
    summary, _ = view.find(identifier)
    _require_log(summary)
    (inputs,) = view.render_inputs([summary.name])
    path = folder.transcript(view.root, summary.name)
    is_current = inputs.is_current(view.root, summary.fingerprint, summary.stamp)
    if is_current and not (full or brief or summary.skipped or summary.error):
        return _stored(path)
    parts, kept = _sections_or_kept(view, inputs, full=full, brief=brief)
    return _joined(parts) if kept is None else kept


def read_turns(view: ArchiveView, identifier: str, turns: str, *, full: bool, brief: bool) -> str:
    """Return the transcript's header and the turns in a range such as "7", "7-12" or "7-"."""
    _, parts = sections_in_range(view, identifier, turns, full=full, brief=brief)
    return _joined(parts)


def sections_in_range(
    view: ArchiveView, identifier: str, turns: str, *, full: bool, brief: bool
) -> tuple[Summary, _Parts]:
    """Return a conversation's summary, and its header and those `sections` that are in a range."""
    _span(turns)  # A wrong range is reported before the archive is read.
    summary, _ = view.find(identifier)
    head, *rest = sections(view, summary, full=full, brief=brief)
    numbered = [(number, (number, markdown)) for number, markdown in rest]
    return summary, [head, *_select(numbered, turns, summary)]


def sections_or_kept(
    view: ArchiveView, summary: Summary, *, full: bool, brief: bool
) -> tuple[_Parts, str | None]:
    """Return the `sections` that the raw files give, and the stored transcript if it is better."""
    _require_log(summary)
    (inputs,) = view.render_inputs([summary.name])
    return _sections_or_kept(view, inputs, full=full, brief=brief)


def _sections_or_kept(
    view: ArchiveView, inputs: RenderInputs, *, full: bool, brief: bool
) -> tuple[_Parts, str | None]:
    path = folder.transcript(view.root, inputs.name)
    try:
        rendering, reader = _render(view, inputs, full=full, brief=brief)
    except ChroniclerError:
        if os.path.isfile(path):  # The transcript is all that is left.
            return [], _redacted_stored(view, path)
        raise
    if not (full or brief) and _is_better_stored(inputs, rendering, path):
        return _parts(rendering.transcript), _redacted_stored(view, path)
    _require_shown(rendering.transcript, reader, inputs.name)
    return _parts(rendering.transcript), None


def read_structure(
    view: ArchiveView, identifier: str, turns: int | str | None, *, full: bool, brief: bool
) -> tuple[Summary, Transcript, list[Section]]:
    """Return a conversation's summary, its transcript, and the sections in the range `turns`.

    Raise ChroniclerError if a raw file is damaged and the stored transcript has better text. A
    program that imported the damaged text would not be told when the file has been repaired.
    """
    if turns is not None:
        _span(str(turns))  # A wrong range is reported before the archive is read.
    summary, _ = view.find(identifier)
    _require_log(summary)
    (inputs,) = view.render_inputs([summary.name])
    rendering, reader = _render(view, inputs, full=full, brief=brief, structured=True)
    transcript = rendering.transcript
    path = folder.transcript(view.root, summary.name)
    if not (full or brief) and _is_better_stored(inputs, rendering, path):
        raise ChroniclerError(
            f"the messages of {summary.id} cannot all be read, because {rendering.fault}",
            f"{REPAIR} Until then, plain `show` prints the stored transcript, "
            "and --full gives what is left of the messages.",
        )
    _require_shown(transcript, reader, summary.name)
    if turns is None:
        return summary, transcript, transcript.structure
    numbered = [(section.turn, section) for section in transcript.structure]
    return summary, transcript, _select(numbered, str(turns), summary)


def sections(view: ArchiveView, summary: Summary, *, full: bool = False, brief: bool) -> _Parts:
    """Return the number and the Markdown of each turn. The header comes first, as turn 0."""
    (inputs,) = view.render_inputs([summary.name])
    rendering, reader = _render(view, inputs, full=full, brief=brief)
    transcript = rendering.transcript
    _require_shown(transcript, reader, summary.name)
    return _parts(transcript)


def _parts(transcript: Transcript) -> _Parts:
    numbers = [0, *transcript.numbers]
    texts = [part.decode() for part in transcript.parts]
    return list(zip(numbers, texts, strict=True))


def _joined(parts: _Parts) -> str:
    return "".join(markdown for _, markdown in parts)


def _select(numbered: Sequence[tuple[int, _T]], turns: str, summary: Summary) -> list[_T]:
    """Return the items whose turn number is in the range. Raise ChroniclerError if none is."""
    first, last = _span(turns)
    wanted = [item for number, item in numbered if first <= number <= last]
    if wanted:
        return wanted
    problem = f"{summary.id} has no turn {turns}"
    highest = numbered[-1][0] if numbered else 0
    if first > highest:
        raise ChroniclerError(problem, f"Its last turn is number {highest}.")
    raise ChroniclerError(problem, "A filter hides that turn. Add --full to see it.")


def _span(turns: str) -> tuple[int, float]:
    """Return the first and the last number of a range such as "7", "7-12" or "7-"."""
    found = re.fullmatch(r"(\d{1,9})(-(\d{1,9})?)?", turns.strip())
    if found:
        first = int(found[1])
        last = float(found[3] or "inf") if found[2] else first
        if 0 < first <= last:
            return first, last
    raise UsageError(
        f"--turns {turns!r} is not a turn number or a range of turns",
        "Write it as 7, 7-12 or 7-. The first turn is number 1.",
    )


def _render(
    view: ArchiveView, inputs: RenderInputs, *, full: bool, brief: bool, structured: bool = False
) -> tuple[Rendering, Reader]:
    """Render a conversation from its raw files, and log a warning if one of them is damaged."""
    settings = view.settings.unfiltered() if full else view.settings
    if brief:  # Leaving out the results must not make the conversation too short to show.
        settings = replace(settings, tool_calls="brief", min_characters=0)
    if full:
        raw_files.sound(view.root, inputs.sides)  # This only warns. A damaged one is still used.
    cache = RenderCache(view.root, settings, structured=structured)
    with suppress(ChroniclerError):
        rendering = cache.render(inputs, with_sides=full)
        if not rendering.fault:
            return rendering, cache.reader
    # No lock is held, so what looked like damage may have been a writer replacing a file.
    (inputs,) = view.render_inputs([inputs.name], wait=True)
    cache = RenderCache(view.root, settings, structured=structured)
    rendering = cache.render(inputs, with_sides=full)
    if rendering.fault:
        log.warning("file.damaged", source=inputs.name, error=rendering.fault, remedy=REPAIR)
    return rendering, cache.reader


def _is_better_stored(inputs: RenderInputs, rendering: Rendering, path: str) -> bool:
    """Return True if the transcript at `path` was made from raw files that are damaged by now."""
    return (
        bool(rendering.fault)
        and not inputs.has_new_raw_bytes
        and os.path.isfile(path)
        and not transcript_files.equals(path, rendering.transcript.parts)
    )


def _stored(path: str) -> str:
    return Path(path).read_bytes().decode(errors="replace")


def _redacted_stored(view: ArchiveView, path: str) -> str:
    """Return a stored transcript, redacted again because it may predate the settings."""
    text = _stored(path)
    return redactor_for(view.settings, [text])(text)


def as_markdown(transcript: Transcript, reader: Reader, name: str) -> str:
    """Return a transcript as text. Raise ChroniclerError if a filter or a limit has skipped it."""
    _require_shown(transcript, reader, name)
    return b"".join(transcript.parts).decode()


def _require_log(summary: Summary) -> None:
    if summary.skipped is Skip.NO_LOG:
        raise ChroniclerError(
            explain_skip(summary.name, summary.skipped),
            "Run `chronicler restore` to give those files back to the client.",
        )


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
