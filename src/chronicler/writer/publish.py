"""The last stage: put transcripts in place, update the index, and say what was left out."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder, ids, markdown
from chronicler.archive.records import Removal, TranscriptRecord
from chronicler.clients.base import TOO_LARGE
from chronicler.logs import log
from chronicler.search.summary import Skip, Summary
from chronicler.writer import transcripts
from chronicler.writer.derive import Action, Derived, SetAsideReason
from chronicler.writer.draft import RenderInputs
from chronicler.writer.store import Archive


class Rendered(NamedTuple):
    """What came of a conversation that was to be brought up to date."""

    summary: Summary | None = None
    """None if it has no files any more, or if its transcript could not be written."""
    was_redone: bool = False
    is_newly_faulty: bool = False
    error: OSError | None = None


def publish(
    archive: Archive, recipe: str, results: Sequence[Derived], erasures: str
) -> dict[str, Rendered]:
    """Leaves out those that were overtaken meanwhile, and so must be rendered again.

    `erasures` is the stamp that the list of what is forgotten had when they were planned.
    """
    files.flush([derived.staged for derived in results if derived.staged])
    placed = archive.in_turns(partial(_place, archive, recipe, erasures), results)
    rendered, done = {}, []
    for derived, result in zip(results, placed, strict=True):
        if isinstance(result, OSError):
            rendered[derived.plan.name] = Rendered(error=result)
        elif result is not None:
            done.append((derived, result))
    before: dict[str, Summary | None] = {}
    error = None
    try:
        before = _index(archive, done, erasures) if done else {}
    except OSError as problem:
        error = problem
    for derived, _ in done:
        summary, earlier = derived.update.summary, before.get(derived.plan.name)
        is_faulty = bool(summary.error) and not (earlier and earlier.error == summary.error)
        rendered[summary.name] = Rendered(summary, True, is_faulty, error)
        if not error:  # or it would be logged again when the index is back
            _report(archive, derived, earlier)
    return rendered


def retire(archive: Archive, names: Sequence[str], *, may_remove: bool) -> None:
    """Deal with what is left of conversations that have no files: as a rule, they have merged."""
    ledger = archive.ledger
    by_lineage = {str(raw.lineage_id): raw for raw in list(ledger.raws.values())}
    for name in names if may_remove else ():
        path, published = folder.transcript(archive.root, name), ledger.of(name)
        heirs = [by_lineage[line] for line in published.basis if line in by_lineage]
        seen = files.stamp_of(path)
        is_spare = (
            os.path.isfile(path)
            and len(heirs) == len(published.basis)
            and transcripts.is_as_written(path, published)
            and all(os.path.isfile(archive.path(raw)) for raw in heirs)
            and all(raw.is_start_of(archive.path(raw)) for raw in heirs)
        )
        with archive.lock():
            if name in ledger.conversations or files.stamp_of(path) != seen:
                continue
            if heirs and is_spare:
                os.unlink(path)
            elif heirs and seen:
                _set_aside(archive, name, heirs[0].conversation, SetAsideReason.UNVERIFIED)
            ledger.put(Removal(published.path))
    with archive.index.lock():
        gone = [name for name in names if name not in ledger.conversations]
        archive.index.write([], gone, len(ledger.conversations))


def _place(archive: Archive, recipe: str, erasures: str, derived: Derived) -> str | OSError | None:
    """Returns the stamp that the transcript is left with; None if the result has been overtaken."""
    ledger, plan, summary = archive.ledger, derived.plan, derived.update.summary
    path = folder.transcript(archive.root, plan.name)
    if (archive.tombstones.stamp, files.stamp_of(path)) != (erasures, derived.seen):
        return None
    if replace(ledger.of(plan.name), ids=plan.published.ids) != plan.published:
        return None
    # A copy may have come since, and its own rendering will follow. But if it has put another
    # file in the place of one that was being read, what was read is no good.
    lines = {raw.lineage_id for raw in ledger.conversations[plan.name]}
    if not lines.issuperset(raw.lineage_id for raw in plan.raws) or (
        summary.error and RenderInputs.of(plan.name, ledger, recipe).fingerprint != plan.fingerprint
    ):
        return None
    published = _with_id(archive, plan, summary)
    try:
        if derived.doubt and derived.action in (Action.WRITE, Action.REMOVE):
            _set_aside(archive, plan.name, plan.name, derived.doubt)
        if derived.action is Action.REMOVE:
            if os.path.isfile(path):
                os.unlink(path)
            published = TranscriptRecord(path=published.path, ids=published.ids)
        elif derived.record:
            published = replace(derived.record, ids=published.ids, stamp="")
            if derived.staged:
                archive.make_folder("md")
                with archive.changing(published):
                    os.replace(derived.staged, path)
            published = replace(published, stamp=files.stamp_of(path))
    except OSError as error:
        return error
    ledger.put(published if published.basis else replace(published, inputs=plan.inputs))
    stamp = files.stamp_of(path)
    summary.ids = published.ids or (ids.for_name(plan.name),)
    summary.stamp = "" if derived.action is Action.PUT_OFF else stamp
    return stamp


def _with_id(archive: Archive, plan: RenderInputs, summary: Summary) -> TranscriptRecord:
    """An empty session goes by its name, so that its twin can have the start of their id."""
    ledger, published = archive.ledger, archive.ledger.of(plan.name)
    if published.ids or not (summary.turns or summary.checkpoint):
        return published

    raw = plan.raws[-1]
    stem = clients.parse(raw.entry).stem

    def is_taken(identifier: str) -> bool:
        is_others = identifier != plan.name and identifier in ledger.conversations
        return is_others or identifier in ledger.ids or archive.tombstones.is_retired(identifier)

    return replace(published, ids=(ids.choose(plan.name, stem, raw, summary.session, is_taken),))


def _set_aside(archive: Archive, name: str, owner: str, doubt: SetAsideReason) -> None:
    kept = markdown.set_aside(archive.root, name, owner)
    path = folder.transcript(archive.root, name)
    log.warning("transcript.set_aside", markdown=path, kept=kept, reason=doubt.value)


def _index(
    archive: Archive, done: list[tuple[Derived, str]], erasures: str
) -> dict[str, Summary | None]:
    """Returns the summaries that were there before."""
    ledger, index = archive.ledger, archive.index
    with index.lock():
        archive.refresh()
        before = {derived.plan.name: index.get(derived.plan.name) for derived, _ in done}
        lines = {raw.lineage_id for name in before for raw in ledger.conversations[name]}
        updates = [
            derived.update
            for derived, stamp in done
            # If another has been published since, so will its rows be.
            if files.stamp_of(folder.transcript(archive.root, derived.plan.name)) == stamp
            and (archive.tombstones.stamp == erasures or derived.plan.raws[-1].lineage_id in lines)
        ]
        index.write(updates, [], len(ledger.conversations))
    return before


def _report(archive: Archive, derived: Derived, before: Summary | None) -> None:
    plan, summary = derived.plan, derived.update.summary
    sources = {raw.entry: raw.origin or archive.path(raw) for raw in plan.raws}
    source = sources[plan.raws[-1].entry]
    for (entry, kind), line in derived.damage:
        if before and (entry, kind) in before.damage:
            continue
        if kind == TOO_LARGE:
            remedy = "It is copied. To have it parsed, raise max_document_mb or max_jsonl_mb."
            log.warning("file.skipped", source=sources[entry], reason="too_large", remedy=remedy)
        else:
            remedy = "The raw copy keeps it. If the client's format is new, upgrade chronicler."
            log.warning("file.damaged", source=sources[entry], error=kind, line=line, remedy=remedy)
    if before and (before.skipped, before.error) == (summary.skipped, summary.error):
        return
    if summary.error and not (summary.skipped is Skip.BROKEN and plan.sources):
        log.error("file.failed", source=source, error=summary.error, remedy=derived.remedy)
    elif summary.skipped is Skip.META_SESSION:
        marker, turn = summary.marker, summary.marker_turn
        log.info("file.skipped", source=source, reason="meta_session", marker=marker, turn=turn)
    elif summary.skipped in (Skip.TOO_SHORT, Skip.NO_LOG):
        log.info("file.skipped", source=source, reason=summary.skipped.value)
