"""The `status` command reports on the daemon and on what the archive holds."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from rich.filesize import decimal

from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.cli.output import Row
from chronicler.cli.progress import command_row, encrypted_rows
from chronicler.errors import RELOAD, REPAIR, RESTART, UsageError, explain_skip
from chronicler.log_lines import describe_encrypted
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.text import count

_MOST_ROWS = 6  # A terminal gets at most this many rows of each list of paths.
_REMEDIES = {
    "broken": "Repair or delete the file. It is read again when it changes.",
    "unreadable": "Check the file's permissions and its disk.",
}
"""These are the remedies for a source that has failed. Any other failure is in the archive."""


@command
def status_command(options: Options, as_json: AsJson = False) -> int:
    """Show whether the daemon is working, and what the archive holds.

    The exit status is 1 if the daemon is not running, or if a file, a folder or the archive has a
    problem.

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
    elif sys.stdout.isatty():
        output.print_rows(_terminal_rows(report, chronicle.settings, options), sys.stdout)
    else:
        output.print_rows(_pipe_rows(report, chronicle.settings), sys.stdout)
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
    if failure := report["cleaning_failed"]:
        text = f"Redacted text may remain, because cleaning failed ({failure['error']})."
        yield Row("Cleaning", f"{text} {failure['remedy']}", output.RED)


def _terminal_rows(report: dict[str, Any], settings: Settings, options: Options) -> Iterator[Row]:
    short = output.home_relative
    if report["running"]:
        since = output.when(report["since"] or "", settings.local_zone)
        yield Row(
            "Daemon", f"It has been running since {since} (pid {report['pid']}).", output.GREEN
        )
        if report["needs_restart"]:
            text = f"It runs another release ({report['version']}) than this command. {RESTART}"
            yield Row("Daemon", text, output.YELLOW)
        backlog = count(report["backlog"], "file") if report["backlog"] else "nothing"
        yield Row("Daemon", f"It has {backlog} waiting to be archived.")
        folders = report["watching"] or ["No .gemini directory has been found yet."]
        yield from _first_few([Row("Watching", short(path)) for path in folders])
    else:
        yield Row("Daemon", "It is not running, so new conversations are not archived.", output.RED)
        yield Row("Daemon", "Start it with `chronicler service install` or `chronicler watch`.")
    for place in report["degraded"]:
        text = f"{short(place['path'])} cannot be watched ({place['error']}). {place['remedy']}"
        yield Row("Problem", text, output.YELLOW)
    yield from _settings_rows(report)
    yield Row("Archive", short(report["archive"]))
    if outage := report["outage"]:
        text = f"The archive cannot be used ({outage['error']}). {outage['remedy']}"
        yield Row("Archive", text, output.RED)
    elif not report["files"]:
        yield Row("Contents", "The archive is empty.")
    if report["files"]:
        totals = " and ".join(count(report[k], k[:-1]) for k in ("conversations", "transcripts"))
        yield Row("Contents", f"The archive has {totals}.")
        if number := report["only_in_archive"]:
            yield Row(
                "Contents", f"It keeps {count(number, 'conversation')} that a client deleted."
            )
        yield Row("Disk", f"The archive takes {decimal(sum(report['disk'].values()))} on disk:")
        for part, size in report["disk"].items():
            yield Row("Disk", f"{decimal(size):>11}  {part.replace('_', ' ')}")
    if last := report["last_archived"]:
        time = output.when(last["time"], settings.local_zone)
        yield Row("Latest", f"{os.path.basename(last['name'])} was archived at {time}.")
    yield from _problem_rows(report, options)
    yield from encrypted_rows(report["encrypted"])


def _problem_rows(report: dict[str, Any], options: Options) -> Iterator[Row]:
    """Say which files have failed or were skipped, and why. Short files are only counted."""
    failed, skipped = [], []
    for each in report["failed"]:
        path, cause = output.home_relative(each["source"]), each["error"] or each["reason"]
        remedy = _REMEDIES.get(each["reason"], REPAIR)
        failed.append(Row("Failed", f"{path} could not be read: {cause}. {remedy}", output.RED))
    for each in report["skipped"]:
        if each["reason"] != "too_short":
            path = output.home_relative(each["source"])
            skipped.append(Row("Skipped", explain_skip(path, each["reason"])))
    yield from _first_few(failed)
    yield from _first_few(skipped)
    if number := len(report["skipped"]) - len(skipped):
        files = f"{count(number, 'file')} {'is' if number == 1 else 'are'}"
        yield Row(
            "Skipped", f"{files} archived, but too short for a transcript. To list them, run:"
        )
        yield command_row("Skipped", options, "list --all")


def _first_few(rows: list[Row]) -> list[Row]:
    """Replace the end of a long list of rows with one row that counts them."""
    if len(rows) <= _MOST_ROWS:
        return rows
    more = f"There are {len(rows) - _MOST_ROWS + 1:,} more. Add --json to see them all."
    return [*rows[: _MOST_ROWS - 1], Row(rows[0].label, more)]


def _pipe_rows(report: dict[str, Any], settings: Settings) -> Iterator[Row]:
    """Yield the report for a pipe. Scripts may parse these rows, so their text must not change."""
    when = partial(output.when, zone=settings.zone, with_zone=False)
    if report["running"]:
        since = f"{when(report['since'] or '')} {settings.zone}"
        yield Row("Daemon", f"running since {since} (pid {report['pid']})")
        if report["needs_restart"]:
            yield Row("Daemon", f"is of another release ({report['version']})")
            yield Row("Daemon", RESTART)
        for path in report["watching"] or ["no .gemini directory yet"]:
            yield Row("Watching", path)
        yield Row("Backlog", count(report["backlog"], "file") if report["backlog"] else "none")
    else:
        advice = "start it with `chronicler service install` or `chronicler watch`"
        yield Row("Daemon", f"not running: {advice}")
    for place in report["degraded"]:
        yield Row("Degraded", f"{place['path']}: {place['error']}")
        yield Row("Degraded", f"  {place['remedy']}")
    yield from _settings_rows(report)
    yield Row("Archive", report["archive"])
    if outage := report["outage"]:
        yield Row("Archive", f"unavailable: {outage['error']}")
        yield Row("Archive", outage["remedy"])
    elif not report["files"]:
        yield Row("Holds", "nothing yet: the archive is empty")
    if report["files"]:
        totals = [count(report[key], key[:-1]) for key in ("conversations", "transcripts")]
        size = f"{count(report['files'], 'raw file')} of {decimal(report['bytes'])}"
        yield Row("Holds", ", ".join([*totals, size]))
        yield Row("Holds", f"{report['only_in_archive']:,} now only in the archive")
        parts = (f"{part.replace('_', ' ')} {decimal(n)}" for part, n in report["disk"].items())
        yield Row("Disk", ", ".join(parts))
    if last := report["last_archived"]:
        yield Row("Last", f"{last['name']} at {when(last['time'])}")
    for key in ("failed", "skipped"):
        listed = [each for each in report[key] if each["reason"] != "too_short"]
        if number := len(report[key]) - len(listed):
            yield Row(
                "Skipped", f"{count(number, 'file')} too_short for a transcript (`list --all`)"
            )
        for each in listed:
            yield Row(key.title(), f"{each['source']}: {each['error'] or each['reason']}")
    if report["encrypted"]:
        yield Row("Encrypted", describe_encrypted(report["encrypted"]))
