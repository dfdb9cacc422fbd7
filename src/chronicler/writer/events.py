"""Log what became of each source and rendering, and give each job its final status."""

import time

from chronicler.archive import folder
from chronicler.archive.contents import Archive
from chronicler.archive.records import Reason, SideRecord, latest
from chronicler.logs import log
from chronicler.search.summary import Skip
from chronicler.writer.jobs import Outcome, RenderJob, Status
from chronicler.writer.transcripts.publish import Rendered


def log_skip_or_failure(outcome: Outcome) -> None:
    """Log why a source was not copied, unless that has been logged before."""
    if not outcome.is_news:
        return
    source = outcome.job
    if outcome.reason is Reason.TOO_LARGE:
        remedy = "It is not copied. To have it, raise max_side_file_mb."
        log.warning("file.skipped", source=source, reason="too_large", remedy=remedy)
    elif outcome.reason is Reason.UNKNOWN_LOG:
        log.warning("file.skipped", source=source, reason="unknown_log", error=outcome.error)
    elif outcome.status is Status.SKIPPED:
        log.info("file.skipped", source=source, reason=outcome.reason.value)
    elif outcome.status is Status.FAILED:
        log.error("file.failed", source=source, error=outcome.error, remedy=outcome.remedy)


def conclude(archive: Archive, name: str, job: RenderJob, result: Rendered) -> Outcome | None:
    """Log what became of a job whose rendering is over, and return its final outcome.

    `name` is that of the job's conversation. Return None for a job that was only to render and was
    blocked, because it is not over.
    """
    markdown = None
    if result.summary and not result.summary.skipped:
        markdown = folder.transcript(archive.root, result.summary.name)
    if job.copied:
        _log_copy(job.copied, result, markdown, _identity(archive, name))
        return job.copied._replace(status=_status_of_copy(job.copied, result), conversations=())
    if result.error:
        return None
    if not result.was_rendered:
        return Outcome(job)
    if markdown:
        log.debug("transcript.rebuilt", markdown=markdown)
    return Outcome(job, _status(result))


def _identity(archive: Archive, name: str) -> dict[str, str | None]:
    """Return the fields `id` and `project`. They come from the ledger, as `gather` has no index."""
    ids = archive.ledger.transcript(name).ids
    raws = archive.ledger.conversations[name]
    return {"id": ids[0] if ids else None, "project": latest(raws, "project") or None}


def _log_copy(
    copied: Outcome, result: Rendered, markdown: str | None, identity: dict[str, str | None]
) -> None:
    """Log that a source was archived or deleted."""
    if _is_filed(copied) and copied.change:
        log.info(
            "file.archived",
            source=copied.job,
            name=copied.entry,
            **identity,
            copy=copied.change.value,
            markdown=markdown,
            bytes=copied.size,
            duration_ms=round((time.monotonic() - copied.started) * 1000, 1),
        )
    # Clients clear away the sessions in which nothing was said, which is no news to the user.
    summary = result.summary
    is_empty = summary and summary.skipped is Skip.TOO_SHORT and not summary.turns
    if copied.deleted_entry and not is_empty:
        name = copied.deleted_entry
        log.info("source.deleted", source=copied.job, name=name, **identity, markdown=markdown)


def _status_of_copy(copied: Outcome, result: Rendered) -> Status:
    """Return a source's status, which is its conversation's if the job was about that."""
    if not _is_filed(copied):
        return copied.status
    if copied.change:
        is_side_file = SideRecord.is_side_path(copied.entry)
        return copied.status if is_side_file else _status(result)
    return _status(result) if result.was_rendered else copied.status


def _is_filed(copied: Outcome) -> bool:
    return bool(copied.entry) and not copied.reason


def _status(result: Rendered) -> Status:
    if result.is_newly_faulty:
        return Status.FAILED
    return Status.SKIPPED if result.summary and result.summary.skipped else Status.ARCHIVED
