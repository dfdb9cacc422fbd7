"""The second stage: render a conversation, and judge what may become of the transcript that is
there, which may be the last holder of something. It needs no lock."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.records import TranscriptRecord
from chronicler.clients.base import has_oversized
from chronicler.conversation import Passage, Role, iso
from chronicler.errors import REPAIR, ChroniclerError, explain
from chronicler.logs import trace
from chronicler.search.index_rows import Update
from chronicler.search.summary import Skip, Summary
from chronicler.settings import Settings
from chronicler.transcript.filters import Filters
from chronicler.writer import transcripts
from chronicler.writer.draft import Reading, RenderCache, RenderInputs
from chronicler.writer.store import temporary


class SetAsideReason(StrEnum):
    """Why a transcript may hold something that the raw files no longer give."""

    FOREIGN = "foreign"
    EDITED = "edited"
    RAW_DAMAGED = "raw_damaged"
    UNVERIFIED = "unverified"


class Action(Enum):
    LEAVE = auto()
    """Whatever is in md/ stays, and so does its record."""
    PUT_OFF = auto()
    """The same, though it is out of date: that is for a command that writes."""
    CONFIRM = auto()
    """It is right already."""
    WRITE = auto()
    REMOVE = auto()


class Derived(NamedTuple):
    plan: RenderInputs
    update: Update
    seen: str
    """The stamp of the transcript that was judged."""
    action: Action = Action.LEAVE
    doubt: SetAsideReason | None = None
    """If there is one, the old transcript is set aside first."""
    staged: str = ""
    """The new transcript, if it is to be written."""
    record: TranscriptRecord | None = None
    """Of the new transcript."""
    damage: tuple[tuple[tuple[str, str], int | None], ...] = ()
    """Each entry and kind of damage that was stepped over, with its first line."""
    remedy: str = ""


def derive_all(
    root: str,
    settings: Settings,
    plans: Sequence[RenderInputs],
    drafts: Callable[[str], RenderCache] | None = None,
    *,
    may_replace: bool,
) -> dict[str, Derived | OSError]:
    """Render each plan and stage the result, or give the error that kept it from being written."""
    results: dict[str, Derived | OSError] = {}
    for plan in plans:
        try:
            draft = drafts(plan.name) if drafts else RenderCache(root, settings)
            derived = _derive(plan, root, draft, settings, may_replace)
        except OSError as error:
            results[plan.name] = error
            continue
        if not drafts:  # let go of the draft, which cannot be sent to another process either
            usage = [*derived.update.usage()]
            derived = derived._replace(update=derived.update._replace(usage=usage.copy))
        results[plan.name] = derived
    return results


def _derive(
    plan: RenderInputs, root: str, draft: RenderCache, settings: Settings, may_replace: bool
) -> Derived:
    path = folder.transcript(root, plan.name)
    seen = files.stamp_of(path)
    try:
        # Only checksums that hold in this very read may cost a transcript its place.
        reading = draft.render(plan._replace(just_copied=()) if seen else plan)
    except Exception as error:
        summary = _summary(plan)
        summary.skipped = Skip.FAILED if plan.readable else Skip.BROKEN
        is_expected = isinstance(error, ChroniclerError | OSError)
        summary.error = explain(error) if is_expected else trace(error)
        remedy = getattr(error, "remedy", "Run `chronicler verify`.")
        if updated_with := transcripts.front_matter(path):
            summary.skipped, summary.title = Skip.NONE, updated_with.get("title", summary.title)
        return Derived(plan, Update(summary, _left_over(path, [], settings)), seen, remedy=remedy)
    summary, transcript = _read_summary(plan, draft, reading), reading.transcript
    update = Update(summary, transcript.passages, reading.usage, draft.previous)
    parts = transcript.parts
    draft.previous = plan.fingerprint, transcript.passages
    action, doubt = _judge(plan, reading, path, is_wanted=not summary.skipped)
    if action is Action.LEAVE and reading.fault and transcripts.front_matter(path):
        summary.skipped = Skip.NONE  # the raw files may now be too short, but the transcript is not
        passages = [*transcript.passages, *_left_over(path, parts, settings)]
        update = Update(summary, passages, reading.usage)
        draft.previous = None
    if action in (Action.WRITE, Action.REMOVE) and seen and not may_replace:
        action = Action.PUT_OFF
    staged, record = "", None
    if action is Action.WRITE:  # first, so that the disk is at work during the checksum
        transcripts.write(staged := temporary(root), parts)
    if action in (Action.WRITE, Action.CONFIRM):
        crc32 = transcripts.crc32(parts)
        record = replace(plan.published, crc32=crc32, basis=reading.basis, inputs=plan.inputs)
    damage = tuple(draft.reader.damage.items())
    return Derived(plan, update, seen, action, doubt, staged, record, damage, REPAIR)


def _judge(
    plan: RenderInputs, reading: Reading, path: str, *, is_wanted: bool
) -> tuple[Action, SetAsideReason | None]:
    published, parts = plan.published, reading.transcript.parts if is_wanted else []
    action = Action.WRITE if is_wanted else Action.REMOVE
    if not os.path.isfile(path):
        return action, None
    if is_wanted and transcripts.equals(path, parts):
        return Action.CONFIRM, None
    is_reproducible = bool(published.basis) and set(published.basis) <= set(reading.basis)
    if is_reproducible and transcripts.is_as_written(path, published):
        return action, None
    if not published.basis and transcripts.is_foreign(path):
        return (action, SetAsideReason.FOREIGN) if is_wanted else (Action.LEAVE, None)
    if is_reproducible:
        return action, SetAsideReason.EDITED
    is_within = transcripts.is_within(path, parts)
    if not reading.fault:
        return action, None if is_within else SetAsideReason.UNVERIFIED
    if not is_within and (published.inputs == plan.inputs or not is_wanted):
        return Action.LEAVE, None  # nothing has been said since, so a new one could only be worse
    return action, SetAsideReason.RAW_DAMAGED


def _left_over(path: str, parts: Sequence[bytes], settings: Settings) -> list[Passage]:
    """What only the transcript has, so that search still finds it."""
    text = transcripts.beyond(path, parts) if transcripts.front_matter(path) else ""
    return [(0, Role.MODEL.value, "", False, Filters(settings).safe(text))] if text else []


def _summary(plan: RenderInputs) -> Summary:
    """What is known without reading the files."""
    written = iso(datetime.fromtimestamp(max(0, plan.raws[-1].mtime_ns // 10**9), UTC))
    return Summary(
        name=plan.name,
        fingerprint=plan.fingerprint,
        client=clients.of(plan.raws[-1].entry).name,
        title=plan.raws[-1].entry,
        session=plan.latest("session"),
        parent=plan.latest("parent"),
        project=plan.latest("project"),
        project_hash=plan.latest("project_hash"),
        checkpoint=plan.raws[-1].checkpoint,
        started=written,
        updated=written,
        files=tuple(raw.path for raw in plan.raws),
        sources=plan.sources,
    )


def _read_summary(plan: RenderInputs, draft: RenderCache, reading: Reading) -> Summary:
    summary, transcript = _summary(plan), reading.transcript
    summary.title, summary.turns = transcript.title, transcript.turns
    summary.tokens, summary.changed = transcript.tokens, transcript.changed
    summary.in_hand = transcript.in_hand
    summary.session = draft.reader.conversation.session or summary.session
    summary.started = iso(transcript.started) if transcript.started else summary.started
    summary.opened = iso(transcript.started, timespec="milliseconds") if transcript.started else ""
    summary.updated = iso(transcript.updated) if transcript.updated else summary.updated
    summary.marker, summary.marker_turn = transcript.marker or ("", 0)
    summary.skipped, summary.error = Skip(transcript.skipped), reading.fault
    summary.damage = tuple(draft.reader.damage)
    if summary.skipped is Skip.TOO_SHORT and has_oversized(summary.damage):
        summary.skipped = Skip.TOO_LARGE
    elif not summary.turns and not any(raw.size for raw in plan.raws):
        summary.skipped = Skip.NO_LOG
    return summary
