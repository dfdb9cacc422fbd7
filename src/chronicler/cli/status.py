"""The `status` command reports on the daemon and on what the archive holds."""

import sys
from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from chronicler.cli import output
from chronicler.cli.chronicle import open_chronicle
from chronicler.cli.common import AsJson, command
from chronicler.errors import RESTART
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.text import count

_LINES_ON_A_SCREEN = 6


@command
def status_command(options: Options, as_json: AsJson = False) -> int:
    """Say whether it is working.

    Exits with 1 if the daemon is down or something needs attention.

    \b
    Examples:
      chronicler status
      chronicler status --json | jq .failed
    """
    chronicle = open_chronicle(options)
    report = chronicle.status()
    if as_json:
        output.as_json(report)
    else:
        previous = ""
        for label, text, colour in _lines(report, chronicle.settings):
            shown = output.paint(f"{label if label != previous else '':10}", output.BOLD)
            print(shown + output.paint(text, colour))
            previous = label
    return 0 if report["healthy"] else 1


def _lines(report: dict[str, Any], settings: Settings) -> Iterator[tuple[str, str, str]]:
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
            yield (
                "Skipped",
                f"{count(number, 'file')} too_short for a transcript (`list --all`)",
                "",
            )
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
