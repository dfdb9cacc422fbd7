"""The last stage: put transcripts in place, update the index, and say what was left out."""

import os
from collections.abc import Mapping, Sequence

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.store import Archive
from chronicler.archive.summary import Summary
from chronicler.gemini.records import TOO_LARGE
from chronicler.logs import log
from chronicler.pipeline.derive import Derived, Plan
from chronicler.pipeline.transcripts import is_foreign


def publish(
    archive: Archive, recipe: str, results: Mapping[str, Derived], emptied: Sequence[str]
) -> dict[str, OSError]:
    """Returns the errors of the transcripts that could not be placed."""
    errors, published = {}, []
    files.flush([derived.staged for derived in results.values() if derived.staged])
    with archive.lock():
        ledger = archive.ledger
        for name, derived in results.items():
            plan = Plan.of(name, ledger, recipe)
            # If the files have changed since, whoever changed them is rendering them too.
            if plan.fingerprint == derived.update.summary.fingerprint:
                try:
                    _place(archive, plan, derived)
                except OSError as error:
                    errors[name] = error
                else:
                    published.append((plan, derived, archive.index.get(name)))
        removed = [name for name in emptied if not ledger.conversations[name]]
        for name in removed:
            if not is_foreign(path := folder.transcript(archive.root, name)):
                files.remove(path)
        updates = [derived.update for _, derived, _ in published]
        archive.index.write(updates, removed, len(ledger.conversations))
    for plan, derived, before in published:
        _report(archive, plan, derived, before)
    return errors


def _place(archive: Archive, plan: Plan, derived: Derived) -> None:
    summary, path = derived.update.summary, folder.transcript(archive.root, plan.name)
    is_others = any(raw.inherited for raw in plan.raws) and is_foreign(path)
    if derived.staged:
        if is_others:
            archive.set_transcript_aside(plan.name)
        archive.place_transcript(derived.staged, plan.name)
        derived.staged, summary.stamp = "", files.stamp_of(path)
    elif summary.skipped and not summary.error:
        if not is_others and os.path.isfile(path):
            os.unlink(path)
        summary.stamp = files.stamp_of(path)


def _report(archive: Archive, plan: Plan, derived: Derived, before: Summary | None) -> None:
    summary = derived.update.summary
    sources = {raw.entry: raw.origin or archive.path(raw) for raw in plan.raws}
    source = sources[plan.raws[-1].entry]
    for (entry, kind), line in derived.damage.items():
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
    if summary.skipped == "meta_session":
        marker, turn = summary.marker, summary.marker_turn
        log.info("file.skipped", source=source, reason="meta_session", marker=marker, turn=turn)
    elif summary.skipped == "too_short":
        log.info("file.skipped", source=source, reason="too_short")
    elif summary.error and not (summary.skipped == "broken" and plan.sources):
        log.error("file.failed", source=source, error=summary.error, remedy=derived.remedy)
