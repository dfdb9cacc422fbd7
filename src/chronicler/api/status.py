"""Report whether the daemon is working, what the archive holds, and what was left out."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from chronicler import clients
from chronicler.api import meaning
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.archive.contents import Archive
from chronicler.archive.records import Reason, SourceRecord
from chronicler.clients import encrypted
from chronicler.clients.base import has_oversized
from chronicler.clients.homes import Discovery
from chronicler.clients.sources import SideFile
from chronicler.conversation import format_time
from chronicler.daemon.instance import daemon_report, needs_restart, report_of_config
from chronicler.errors import ChroniclerError, UsageError, as_problem
from chronicler.reader import disk
from chronicler.search import index
from chronicler.search.summary import Skip, Summary

StatusReport = dict[str, Any]
"""A report has the fields of `status --json`, which docs/commands.md lists."""


class _Problem(NamedTuple):
    """One entry of the report's field `failed` or `skipped`."""

    source: str
    reason: str
    error: str
    is_failure: bool

    def as_dict(self) -> StatusReport:
        return {"source": self.source, "reason": str(self.reason), "error": self.error or None}


def status(view: ArchiveView) -> StatusReport:
    """Return the report. An archive that cannot be read is reported in the field `outage`."""
    daemon = daemon_report(view.root)
    report: StatusReport = {
        **_daemon_fields(daemon, view.root),
        "last_archived": None,
        **dict.fromkeys(("conversations", "transcripts", "only_in_archive", "files", "bytes"), 0),
        "disk": dict.fromkeys(disk.PARTS, 0),
        "meaning": None,
        "failed": [],
        "skipped": [],
    }
    homes = {*report["watching"], *Discovery(view.settings).homes()}
    try:
        if daemon or folder.exists(view.root):
            archive = Archive(view.root)
            report |= _contents(view, archive)
            report["meaning"] = meaning.report(view)
            homes |= {each.home for each in map(clients.classify, archive.ledger.sources) if each}
    except UsageError:
        raise
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        report["outage"] = report["outage"] or {"error": str(problem), "remedy": problem.remedy}
    report["encrypted"] = encrypted.count(homes, view.settings)
    return {"healthy": _is_healthy(report), **report}


def _is_healthy(report: StatusReport) -> bool:
    if not report["running"]:
        return False
    if report["config"] and report["config"]["error"]:
        return False
    return not any(report[key] for key in ("outage", "cleaning_failed", "degraded", "failed"))


def status_without_settings(config_file: Path, error: UsageError) -> StatusReport | None:
    """Return the fields about the daemon whose config file is wrong, or None if none is running.

    The archive is not read, because without the settings its secrets could not be redacted.
    """
    daemon = report_of_config(config_file)
    if daemon is None:
        return None
    report = {"healthy": False, **_daemon_fields(daemon, daemon["archive"])}
    report["config"] |= {"error": str(error)}  # The daemon may not have seen the file yet.
    return report


def _daemon_fields(daemon: dict[str, Any] | None, root: str) -> StatusReport:
    from_daemon = daemon or {}
    optional = "pid", "since", "version", "outage", "cleaning_failed", "config"
    return {
        "running": daemon is not None,
        **{key: from_daemon.get(key) for key in optional},
        "needs_restart": needs_restart(daemon),
        "archive": root,
        "watching": from_daemon.get("watching", []),
        "degraded": from_daemon.get("degraded", []),
        "backlog": from_daemon.get("backlog", 0),
    }


def _is_still_a_source(path: str) -> bool:
    """Return True if a path is a symbolic link, or still exists and is a client's file."""
    return os.path.islink(path) or (os.path.lexists(path) and bool(clients.classify(path)))


def _contents(view: ArchiveView, archive: Archive) -> StatusReport:
    """Return the fields that describe the archive's contents, after refreshing `archive`."""
    summaries = view.query_index(index.summaries)
    archive.refresh()
    raws = archive.ledger.raws
    sources = list(archive.ledger.sources.values())
    problems = list(_problems(view.root, sources, summaries))
    not_empty = [each for each in summaries if not _is_empty(each)]
    return {
        "last_archived": _last_archived(sources),
        "conversations": len(not_empty),
        "transcripts": sum(not summary.skipped for summary in summaries),
        "only_in_archive": sum(summary.is_deleted for summary in not_empty),
        "files": len(raws),
        "bytes": sum(raw.size for raw in raws.values()),
        "disk": disk.usage(view.root, raws),
        "failed": [each.as_dict() for each in problems if each.is_failure],
        "skipped": [each.as_dict() for each in problems if not each.is_failure],
    }


def _problems(
    root: str, sources: Sequence[SourceRecord], summaries: Sequence[Summary]
) -> Iterator[_Problem]:
    """Yield the sources that were not copied, and then the conversations that lack something."""
    not_copied = {
        each.path: each for each in sources if each.reason and _is_still_a_source(each.path)
    }
    for path, source in not_copied.items():
        if source.reason is Reason.FORGOTTEN and isinstance(clients.classify(path), SideFile):
            continue  # The forgotten session is reported, so its side files need not be.
        yield _Problem(path, source.reason, source.error, source.reason.is_failure)
    for summary in summaries:
        reason = _reason(summary)
        path = summary.sources[-1] if summary.sources else f"{root}/{summary.files[-1]}"
        if reason and path not in not_copied:
            yield _Problem(path, reason, summary.error, is_failure=reason is Skip.FAILED)


def _reason(summary: Summary) -> Skip:
    """Return why a conversation has no transcript or only part of one, if that is worth telling."""
    if summary.error and summary.skipped is not Skip.BROKEN:
        return Skip.FAILED
    if _is_empty(summary) and summary.is_deleted:
        return Skip.NONE
    if not summary.skipped and has_oversized(summary.damage):
        return Skip.TOO_LARGE
    return summary.skipped


def _is_empty(summary: Summary) -> bool:
    return summary.skipped is Skip.TOO_SHORT and not summary.turns


def _last_archived(sources: Sequence[SourceRecord]) -> StatusReport | None:
    last = max(sources, key=lambda source: source.archived_ns, default=None)
    if not last or not last.archived_ns:
        return None
    time = datetime.fromtimestamp(last.archived_ns / 1e9, UTC)
    return {"source": last.path, "name": last.entry, "time": format_time(time)}
