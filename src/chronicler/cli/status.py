import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal

from chronicler.archive import folder, index
from chronicler.archive.store import Archive
from chronicler.cli import catalog, output
from chronicler.cli.common import AsJson, as_problem, command, load
from chronicler.config import Options
from chronicler.conversation import iso
from chronicler.daemon.instance import RESTART, daemon_report, is_of_another_release
from chronicler.errors import ChroniclerError, UsageError
from chronicler.gemini.reader import has_oversized
from chronicler.settings import Settings
from chronicler.text import count

Json = dict[str, Any]

_LINES_ON_A_SCREEN = 6
_FAILURES = ("broken", "unreadable")


@command
def status_command(options: Options, as_json: AsJson = False) -> int:
    """Say whether it is working.

    Exits with 1 if the daemon is down or something needs attention.

    \b
    Examples:
      chronicler status
      chronicler status --json | jq .failed
    """
    settings = load(options)
    daemon = daemon_report(settings.archive)
    said = daemon or {}
    report: Json = {
        "running": daemon is not None,
        **{key: said.get(key) for key in ("pid", "since", "version", "outage")},
        "needs_restart": is_of_another_release(daemon),
        "archive": settings.archive,
        "watching": said.get("watching", []),
        "degraded": said.get("degraded", []),
        "backlog": said.get("backlog", 0),
        "last_archived": None,
        **dict.fromkeys(("conversations", "transcripts", "only_in_archive", "files", "bytes"), 0),
        "failed": [],
        "skipped": [],
    }
    try:
        if daemon or folder.exists(settings.archive):
            report |= _holdings(settings)
    except UsageError:
        raise
    except (ChroniclerError, OSError) as error:
        problem = as_problem(error)
        report["outage"] = report["outage"] or {"error": str(problem), "remedy": problem.remedy}
    is_well = report["running"] and not any(report[key] for key in ("outage", "degraded", "failed"))
    if as_json:
        output.as_json({"healthy": is_well, **report})
    else:
        previous = ""
        for label, text, colour in _lines(report, settings):
            shown = output.paint(f"{label if label != previous else '':10}", output.BOLD)
            print(shown + output.paint(text, colour))
            previous = label
    return 0 if is_well else 1


def _holdings(settings: Settings) -> Json:
    summaries = catalog.consult(settings, index.summaries)
    archive = Archive(settings.archive)
    with archive.lock():
        raws, sources = archive.ledger.raws, list(archive.ledger.sources.values())
    problems = {
        source.path: {"source": source.path, "reason": source.reason, "error": source.error or None}
        for source in sources
        if source.reason and os.path.lexists(source.path)
    }
    failed = [problem for problem in problems.values() if problem["reason"] in _FAILURES]
    skipped = [problem for problem in problems.values() if problem["reason"] not in _FAILURES]
    for summary in summaries:
        reason = summary.skipped or ("too_large" if has_oversized(summary.damage) else "")
        reason = "failed" if summary.error and reason != "broken" else reason
        path = summary.sources[-1] if summary.sources else f"{settings.archive}/{summary.files[-1]}"
        is_litter = reason == "too_short" and not summary.turns and summary.is_deleted
        if reason and path not in problems and not is_litter:
            problem = {"source": path, "reason": reason, "error": summary.error or None}
            (failed if reason == "failed" else skipped).append(problem)
    spoken = [summary for summary in summaries if summary.turns or summary.skipped != "too_short"]
    last = max(sources, key=lambda source: source.archived_ns, default=None)
    return {
        "last_archived": {
            "source": last.path,
            "name": last.entry,
            "time": iso(datetime.fromtimestamp(last.archived_ns / 1e9, UTC), UTC),
        }
        if last and last.archived_ns
        else None,
        "conversations": len(spoken),
        "transcripts": sum(not summary.skipped for summary in summaries),
        "only_in_archive": sum(summary.is_deleted for summary in spoken),
        "files": len(raws),
        "bytes": sum(raw.size for raw in raws.values()),
        "failed": failed,
        "skipped": skipped,
    }


def _lines(report: Json, settings: Settings) -> Iterator[tuple[str, str, str]]:
    short = output.home_relative
    if report["running"]:
        since = f"{output.when(report['since'] or '', settings.zone)} {settings.timezone}"
        yield "Daemon", f"running since {since} (pid {report['pid']})", output.GREEN
        if report["needs_restart"]:
            yield "Daemon", f"is of another release ({report['version']})", output.YELLOW
            yield "Daemon", RESTART, ""
        for line in _on_a_screen([short(path) for path in report["watching"]]):
            yield "Watching", line, ""
        if not report["watching"]:
            yield "Watching", "no .gemini directory yet", ""
        yield "Backlog", count(report["backlog"], "file") if report["backlog"] else "none", ""
    else:
        advice = "start it with `chronicler service install` or `chronicler watch`"
        yield "Daemon", f"not running: {advice}", output.RED
    for place in report["degraded"]:
        yield "Degraded", f"{short(place['path'])}: {place['error']}", output.YELLOW
        yield "Degraded", f"  {place['remedy']}", ""
    yield "Archive", short(report["archive"]), ""
    if outage := report["outage"]:
        yield "Archive", f"unavailable: {outage['error']}", output.RED
        yield "Archive", outage["remedy"], ""
    elif not report["files"]:
        yield "Holds", "nothing yet: the archive is empty", ""
    if report["files"]:
        totals = [count(report[key], key[:-1]) for key in ("conversations", "transcripts")]
        size = f"{count(report['files'], 'raw file')} of {decimal(report['bytes'])}"
        yield "Holds", ", ".join([*totals, size]), ""
        yield "Holds", f"{report['only_in_archive']:,} now only in the archive", ""
    if last := report["last_archived"]:
        yield "Last", f"{last['name']} at {output.when(last['time'], settings.zone)}", ""
    for key, colour in (("failed", output.RED), ("skipped", "")):
        listed = [each for each in report[key] if each["reason"] != "too_short"]
        lines = [f"{short(each['source'])}: {each['error'] or each['reason']}" for each in listed]
        if number := len(report[key]) - len(listed):
            yield "Skipped", f"{count(number, 'file')} too_short: `chronicler list --all`", ""
        for line in _on_a_screen(lines):
            yield key.title(), line, colour


def _on_a_screen(lines: list[str]) -> list[str]:
    if len(lines) <= _LINES_ON_A_SCREEN or not sys.stdout.isatty():
        return lines
    shown = lines[: _LINES_ON_A_SCREEN - 1]
    return [
        *shown,
        f"and {len(lines) - len(shown):,} more: `chronicler status | less` has them all",
    ]
