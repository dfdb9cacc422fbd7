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
from chronicler.archive.contents import Archive
from chronicler.archive.records import RawRecord, TranscriptRecord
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
from chronicler.settings.protection import confirmed_patterns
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
    """The transcript is outdated, but a read-only command or a new pattern must not change it."""
    CONFIRM = auto()
    """The file is the same as the new transcript, so only its record is updated."""
    REDACT = auto()
    """The file stays as with LEAVE, but loses the matches of `redact_patterns`."""
    WRITE = auto()
    REMOVE = auto()


_Decision = tuple[Action, SetAsideReason | None]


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
    summary = summary_of(inputs, cache.reader, rendering)
    parts = rendering.transcript.parts
    passages = rendering.transcript.passages
    update = Update(summary, passages, cache.usage(inputs), cache.previous)
    cache.previous = (inputs.fingerprint, passages)
    action, reason = _decide(inputs, rendering, path, is_wanted=not summary.skipped)
    if action is Action.LEAVE and rendering.fault and transcript_files.front_matter(path):
        # The raw files may now be too short, but the transcript is not.
        summary.skipped = Skip.NONE
        passages = [*passages, *only_in_transcript(path, parts, settings)]
        update = Update(summary, passages, update.usage)
        cache.previous = None
    if action in (Action.WRITE, Action.REMOVE) and os.path.lexists(path) and not may_replace:
        action = Action.POSTPONE
    staged = ""
    if action is Action.WRITE:
        staged = temporary_path(settings.archive)
        markdown_files.write(staged, parts, settings.mask)
    record = None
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
    if confirmed_patterns(settings) != settings.redact_patterns:
        # Each scan comes back to this transcript, until the other patterns are confirmed too.
        draft.update.summary.fingerprint = ""
        draft = draft._replace(action=Action.POSTPONE)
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


def _decide(inputs: RenderInputs, rendering: Rendering, path: str, *, is_wanted: bool) -> _Decision:
    """Decide what becomes of the file at `path`. `is_wanted` is False if a filter skips it."""
    if is_wanted:
        return _decide_on_replacing(inputs, rendering, path)
    return _decide_on_removing(inputs, rendering, path)


def _decide_on_replacing(inputs: RenderInputs, rendering: Rendering, path: str) -> _Decision:
    parts = rendering.transcript.parts
    if os.path.isdir(path):
        return Action.WRITE, SetAsideReason.FOREIGN
    if not os.path.isfile(path):
        return Action.WRITE, None
    if transcript_files.equals(path, parts):
        return Action.CONFIRM, None
    reason = _doubt(inputs.transcript, rendering, path)
    if reason is SetAsideReason.UNVERIFIED and transcript_files.is_within(path, parts):
        return Action.WRITE, None
    # If nothing has been said since, a transcript from damaged files could only be worse.
    may_be_worse = reason is SetAsideReason.RAW_DAMAGED and not inputs.has_new_raw_bytes
    if may_be_worse and not transcript_files.is_within(path, parts):
        return Action.LEAVE, None
    return Action.WRITE, reason


def _decide_on_removing(inputs: RenderInputs, rendering: Rendering, path: str) -> _Decision:
    if not os.path.isfile(path):
        return Action.REMOVE, None
    reason = _doubt(inputs.transcript, rendering, path)
    is_empty = not os.path.getsize(path)
    if reason is SetAsideReason.UNVERIFIED and is_empty:
        return Action.REMOVE, None
    if reason is SetAsideReason.FOREIGN or (reason is SetAsideReason.RAW_DAMAGED and not is_empty):
        return Action.LEAVE, None
    return Action.REMOVE, reason


def is_reproducible(
    archive: Archive, record: TranscriptRecord, made_from: Sequence[RawRecord]
) -> bool:
    """Return True if the transcript of a conversation that has merged into another may be deleted.

    It has to be unedited, and all the raw files that it was made from have to be undamaged.
    """
    path = folder.transcript(archive.root, record.name)
    if len(made_from) != len(set(record.basis)) or not os.path.isfile(path):
        return False
    if not transcript_files.is_as_written(path, record):
        return False
    for raw in made_from:
        location = archive.path(raw)
        if not os.path.isfile(location) or not raw.is_start_of(location):
            return False
    return True


def _doubt(record: TranscriptRecord, rendering: Rendering, path: str) -> SetAsideReason | None:
    """Return why the file at `path` may have text that the raw files do not give, if it may."""
    if rendering.is_superset:
        return None if transcript_files.is_as_written(path, record) else SetAsideReason.EDITED
    if not record.basis and transcript_files.is_foreign(path):
        return SetAsideReason.FOREIGN
    return SetAsideReason.RAW_DAMAGED if rendering.fault else SetAsideReason.UNVERIFIED
