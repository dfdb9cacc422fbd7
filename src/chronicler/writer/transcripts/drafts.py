"""Prepare drafts. A draft is a new transcript, and the decision about the one that is in `md/`.

The transcript in `md/` may be the only remaining copy of some text, so it is replaced only if the
raw files can reproduce it. This module writes nothing but temporary files, so `sync` can run it in
other processes while it holds the lock.
"""

import os
from collections.abc import Mapping, Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import TranscriptRecord
from chronicler.errors import REPAIR
from chronicler.reader import transcript_files
from chronicler.reader.render import RenderCache, Rendering, RenderInputs
from chronicler.reader.summaries import (
    only_in_transcript,
    summary_of,
    update_after_failure,
)
from chronicler.search import revision
from chronicler.search.index_rows import Update
from chronicler.search.summary import Skip
from chronicler.settings import Settings
from chronicler.writer.store import temporary_path
from chronicler.writer.transcripts import kept, markdown_files


class SetAsideReason(StrEnum):
    """Each value is a reason why a transcript may hold text that the raw files no longer give."""

    FOREIGN = "foreign"
    EDITED = "edited"
    RAW_DAMAGED = "raw_damaged"
    UNVERIFIED = "unverified"


class Action(Enum):
    """An action says what is to be done with the file that has a transcript's name in `md/`."""

    LEAVE = auto()
    """The file stays, and so does its record, because it is better than the new transcript."""
    POSTPONE = auto()
    """The transcript is outdated, but a read-only command must not replace it."""
    CONFIRM = auto()
    """The file is the same as the new transcript, so only its record is updated."""
    REDACT = auto()
    """The file stays as with LEAVE, but loses the matches of `redact_patterns`."""
    WRITE = auto()
    REMOVE = auto()


class Draft(NamedTuple):
    """All that `publish.py` needs to bring one conversation up to date."""

    inputs: RenderInputs
    update: Update
    """The conversation's new rows for the index."""
    action: Action = Action.LEAVE
    set_aside_reason: SetAsideReason | None = None
    """If there is a reason, the old transcript is moved to `versions/md/` before the action."""
    staged: str = ""
    """The temporary file with the new transcript, if the action is WRITE or REDACT."""
    record: TranscriptRecord | None = None
    """The record of the new transcript, unless the old record is to stay."""
    damage: tuple[tuple[tuple[str, str], int | None], ...] = ()
    """Each entry and kind of damage that the reader stepped over, with its first line's number."""
    remedy: str = REPAIR
    """The advice for the user if the summary has an error."""


def prepare_all(
    batch: Sequence[RenderInputs],
    settings: Settings,
    caches: Mapping[str, RenderCache],
    *,
    may_replace: bool,
) -> dict[str, Draft | OSError]:
    """Return each conversation's draft, or the error that kept it from being written."""
    results: dict[str, Draft | OSError] = {}
    for inputs in batch:
        cache = caches.get(inputs.name) or RenderCache(settings.archive, settings)
        try:
            draft = _prepare(inputs, cache, settings, may_replace)
            if draft.action is Action.LEAVE:
                draft = _with_redaction(draft, settings, may_replace)
            results[inputs.name] = draft
        except OSError as error:
            results[inputs.name] = error
    return results


def _prepare(
    inputs: RenderInputs, cache: RenderCache, settings: Settings, may_replace: bool
) -> Draft:
    path = folder.transcript(settings.archive, inputs.name)
    try:
        rendering = cache.render(inputs)
    except Exception as error:
        update = update_after_failure(inputs, error, settings)
        return Draft(inputs, update, remedy=getattr(error, "remedy", "Run `chronicler verify`."))
    summary, transcript = summary_of(inputs, cache.reader, rendering), rendering.transcript
    update = Update(summary, transcript.passages, cache.usage(inputs), cache.previous)
    cache.previous, parts = (inputs.fingerprint, transcript.passages), transcript.parts
    action, reason = _decide(inputs, rendering, path, is_wanted=not summary.skipped)
    if action is Action.LEAVE and rendering.fault and transcript_files.front_matter(path):
        # The raw files may now be too short, but the transcript is not.
        summary.skipped = Skip.NONE
        passages = [*transcript.passages, *only_in_transcript(path, parts, settings)]
        update, cache.previous = Update(summary, passages, update.usage), None
    if action in (Action.WRITE, Action.REMOVE) and os.path.lexists(path) and not may_replace:
        action = Action.POSTPONE
    staged, record = "", None
    if action is Action.WRITE:
        markdown_files.write(staged := temporary_path(settings.archive), parts, settings.mask)
    if action in (Action.WRITE, Action.CONFIRM):
        record = replace(inputs.transcript, basis=rendering.basis, inputs=inputs.checksums)
        record = replace(record, crc32=transcript_files.crc32(parts))
        summary.revision = revision.of_parts(parts)
    elif not summary.skipped:
        summary.revision = revision.of_file(path)
    return Draft(inputs, update, action, reason, staged, record, tuple(cache.reader.damage.items()))


def _with_redaction(draft: Draft, settings: Settings, may_replace: bool) -> Draft:
    """Turn the draft for a transcript that stays into one that redacts it, if a pattern matches."""
    path = folder.transcript(settings.archive, draft.inputs.name)
    old = draft.inputs.transcript
    if not os.path.isfile(path) or (not old.basis and transcript_files.is_foreign(path)):
        return draft
    staged = kept.stage_redacted(path, settings)
    if not staged:
        return draft
    if not may_replace:
        return draft._replace(action=Action.POSTPONE, staged=staged)
    draft.update.summary.revision = revision.of_file(staged)
    # A transcript that the user has edited keeps its record, so that it still counts as edited.
    record = None
    if transcript_files.is_as_written(path, old):
        record = replace(old, crc32=files.crc32(staged))
    return draft._replace(action=Action.REDACT, staged=staged, record=record)


def _decide(
    inputs: RenderInputs, rendering: Rendering, path: str, *, is_wanted: bool
) -> tuple[Action, SetAsideReason | None]:
    """Decide what becomes of the file at `path`. `is_wanted` is False if a filter skips it."""
    record, parts = inputs.transcript, rendering.transcript.parts if is_wanted else []
    action = Action.WRITE if is_wanted else Action.REMOVE
    if not os.path.isfile(path):
        return action, SetAsideReason.FOREIGN if is_wanted and os.path.isdir(path) else None
    if is_wanted and transcript_files.equals(path, parts):
        return Action.CONFIRM, None
    if rendering.is_superset and transcript_files.is_as_written(path, record):
        return action, None
    if not record.basis and transcript_files.is_foreign(path):
        return (action, SetAsideReason.FOREIGN) if is_wanted else (Action.LEAVE, None)
    if rendering.is_superset:
        return action, SetAsideReason.EDITED
    is_within = transcript_files.is_within(path, parts)
    if not rendering.fault:
        return action, None if is_within else SetAsideReason.UNVERIFIED
    if not is_within and (record.inputs == inputs.checksums or not is_wanted):
        return Action.LEAVE, None  # Nothing has been said since, so a new one could only be worse.
    return action, SetAsideReason.RAW_DAMAGED
