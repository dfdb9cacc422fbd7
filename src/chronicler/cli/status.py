"""The `status` command reports on the daemon and on what the archive holds."""

import os
import sys
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from rich.filesize import decimal

from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.output import Row
from chronicler.cli.progress import command_row, encrypted_rows
from chronicler.errors import RELOAD, REPAIR, RESTART, UsageError, explain_skip
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.text import count

_MOST_ROWS = 6  # Each list of paths has at most this many rows.
_REMEDIES = {
    "broken": "Repair or delete the file. It is read again when it changes.",
    "unreadable": "Check the file's permissions and its disk.",
}
"""These are the remedies for a source that has failed. Any other failure is in the archive."""


@command
def status_command(options: Options, as_json: AsJson = False) -> int:
    """Show whether the daemon is working, and what the archive holds.

    The exit status is 1 if the daemon is not running, or if its config file, a source, a folder or
    the archive has a problem.

    \b
    Examples:
      chronicler status
      chronicler status --json | jq .failed
    """
    try:
        chronicle = open_chronicle(options)
    except UsageError as error:
        _print_without_settings(options, error, as_json=as_json)
        raise
    report = chronicle.status()
    if as_json:
        output.as_json(report)
    else:
        output.print_rows(_rows(report, chronicle.settings, options), sys.stdout)
    return 0 if report["healthy"] else 1


def _print_without_settings(options: Options, error: UsageError, *, as_json: bool) -> None:
    """Say what a running daemon does about a config file that this command cannot load either."""
    from chronicler.api.status import status_without_settings

    report = status_without_settings(options.path, error)
    if report is None:
        return
    if as_json:
        output.as_json(report)
    else:
        output.print_rows(_settings_rows(report), sys.stdout)


def _settings_rows(report: dict[str, Any]) -> Iterator[Row]:
    """Say what keeps the config file from being in force, if anything does."""
    config = report["config"] or {}
    if config.get("error"):
        path = output.home_relative(config["path"])
        text = f"{path} is broken or missing, so the running daemon keeps its settings."
        yield Row("Settings", text, output.RED)
        yield Row("Settings", f"Correct what `chronicler config` reports. {RELOAD}")
    elif config.get("awaiting_reload"):
        keys = ", ".join(f"`{key}`" for key in config["awaiting_reload"])
        text = f"The changes to {keys} await a reload. Check the file. {RELOAD}"
        yield Row("Settings", text, output.YELLOW)
    failure = report["cleaning_failed"]
    if failure:
        text = f"Redacted text may remain, because cleaning failed ({failure['error']})."
        yield Row("Cleaning", f"{text} {failure['remedy']}", output.RED)


def _rows(report: dict[str, Any], settings: Settings, options: Options) -> Iterator[Row]:
    zone = output.zone(settings)
    yield from _daemon_rows(report, zone)
    for place in report["degraded"]:
        path = output.home_relative(place["path"])
        text = f"{path} cannot be watched ({place['error']}). {place['remedy']}"
        yield Row("Problem", text, output.YELLOW)
    yield from _settings_rows(report)
    yield from _archive_rows(report)
    if report["meaning"]:
        yield from _meaning_rows(report["meaning"])
    last = report["last_archived"]
    if last:
        time = output.when(last["time"], zone)
        yield Row("Latest", f"{os.path.basename(last['name'])} was archived at {time}.")
    yield from _first_few([_failure_row(each) for each in report["failed"]])
    yield from _skipped_rows(report["skipped"], options)
    yield from encrypted_rows(report["encrypted"])


def _daemon_rows(report: dict[str, Any], zone: tzinfo | None) -> Iterator[Row]:
    if not report["running"]:
        yield Row("Daemon", "It is not running, so new conversations are not archived.", output.RED)
        yield Row("Daemon", "Start it with `chronicler service install` or `chronicler watch`.")
        return
    since = output.when(report["since"] or "", zone)
    yield Row("Daemon", f"It has been running since {since} (pid {report['pid']}).", output.GREEN)
    if report["needs_restart"]:
        text = f"It runs another release ({report['version']}) than this command. {RESTART}"
        yield Row("Daemon", text, output.YELLOW)
    backlog = count(report["backlog"], "file") if report["backlog"] else "nothing"
    yield Row("Daemon", f"It has {backlog} waiting to be archived.")
    if not report["watching"]:
        yield Row("Watching", "No .gemini directory has been found yet.")
    folders = map(output.home_relative, report["watching"])
    yield from _first_few([Row("Watching", folder) for folder in folders])


def _archive_rows(report: dict[str, Any]) -> Iterator[Row]:
    """Say where the archive is, what it holds, and how much of the disk it takes."""
    yield Row("Archive", output.home_relative(report["archive"]))
    outage = report["outage"]
    if outage:
        text = f"The archive cannot be used ({outage['error']}). {outage['remedy']}"
        yield Row("Archive", text, output.RED)
    if not report["files"]:
        if not outage:
            yield Row("Contents", "The archive is empty.")
        return
    conversations = count(report["conversations"], "conversation")
    transcripts = count(report["transcripts"], "transcript")
    yield Row("Contents", f"The archive has {conversations} and {transcripts}.")
    if report["only_in_archive"]:
        deleted = count(report["only_in_archive"], "conversation")
        yield Row("Contents", f"It keeps {deleted} that a client deleted.")
    yield Row("Disk", f"The archive takes {decimal(sum(report['disk'].values()))} on disk:")
    for part, size in report["disk"].items():
        if size or part != "vectors":
            yield Row("Disk", f"{decimal(size):>11}  {part.replace('_', ' ')}")


def _meaning_rows(meaning: dict[str, Any]) -> Iterator[Row]:
    """Say how much of the archive can be searched by meaning."""
    if meaning["model"]:
        share = f"{meaning['embedded']:,} of {count(meaning['conversations'], 'conversation')}"
        yield Row("Meaning", f"{output.home_relative(meaning['model'])} has embedded {share}.")
    problem = meaning["problem"]
    if problem:
        text = f"Only words are searched: {problem['error']}. {problem['remedy']}"
        yield Row("Meaning", text, output.YELLOW)


def _failure_row(failure: dict[str, Any]) -> Row:
    path = output.home_relative(failure["source"])
    cause = failure["error"] or failure["reason"]
    remedy = _REMEDIES.get(failure["reason"], REPAIR)
    return Row("Failed", f"{path} could not be read: {cause}. {remedy}", output.RED)


def _skipped_rows(skipped: list[dict[str, Any]], options: Options) -> Iterator[Row]:
    """Say which files were skipped, and why. Those that are too short are only counted."""
    explained = []
    for each in skipped:
        if each["reason"] != "too_short":
            path = output.home_relative(each["source"])
            explained.append(Row("Skipped", explain_skip(path, each["reason"])))
    yield from _first_few(explained)
    too_short = len(skipped) - len(explained)
    if too_short:
        verb = "is" if too_short == 1 else "are"
        text = f"{count(too_short, 'file')} {verb} archived, but too short for a transcript."
        yield Row("Skipped", f"{text} To list them, run:")
        yield command_row("Skipped", options, "list --all")


def _first_few(rows: list[Row]) -> list[Row]:
    """Replace the end of a long list of rows with one row that counts them."""
    if len(rows) <= _MOST_ROWS:
        return rows
    more = f"There are {len(rows) - _MOST_ROWS + 1:,} more. Add --json to see them all."
    return [*rows[: _MOST_ROWS - 1], Row(rows[0].label, more)]
