"""Format a log event as text: as `key=value` fields for a pipe, or as a sentence for a terminal."""

import json
import os
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any, TextIO

from chronicler.conversation import parse_time
from chronicler.errors import explain_skip
from chronicler.text import count, printable

PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}
"""This gives the syslog priority of each log level. A lower number is more severe."""
ARCHIVE_KEY = "_archive"
"""Only the log file has this field. It holds the real path of the event's archive."""
_COLOURS = {"warning": "33", "error": "31"}
_SENTENCES = {
    "daemon.ready": "chronicler has started, and is archiving to {}.",
    "daemon.reloaded": "The settings were reloaded. The archive is {}.",
    "daemon.settings_added": "The config file has a new pattern or exclusion, which now applies.",
    "daemon.reload_failed": "The settings could not be reloaded.",
    "daemon.stopped": "chronicler has stopped.",
    "daemon.failed": "chronicler cannot continue.",
    "watch.added": "Started watching {}.",
    "watch.removed": "Stopped watching {}.",
    "watch.degraded": "Changes in {} may be archived late, or not at all.",
    "archive.unavailable": "chronicler cannot write to the archive.",
    "archive.recovered": "chronicler can write to the archive again.",
    "archive.cleaning_failed": "Text that is now redacted could not be removed from the archive.",
    "archive.cleaned": "Text that is now redacted has been removed from the archive.",
    "file.archived new": "Archived {}.",
    "file.archived updated": "Archived changes to {}.",
    "file.archived versioned": "Archived changes to {}, and kept its old contents as a version.",
    "file.archived kept": "Kept the raw copy of {}. Anything new in the source became a version.",
    "file.damaged": "Some of {} could not be read.",
    "file.retrying": "{} could not be read yet, and will be tried again.",
    "file.failed": "{} could not be processed.",
    "source.deleted": "{} was deleted by its client. The archive still has it.",
    "transcript.rebuilt": "Rebuilt the transcript {}.",
    "transcript.set_aside": "The transcript {} may hold text that its raw copy lacks.",
    "metadata.unreadable": "A conversation's project or title could not be looked up.",
    "library.warning": "A library that chronicler uses has reported a problem.",
}
"""This gives the sentence for each event. `{}` stands for the event's file or folder."""


def has_colour(stream: TextIO) -> bool:
    """Return True if a stream is a terminal that shows colour, and the user has not refused it."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def for_pipe(event: Mapping[str, Any]) -> str:
    """Format all of an event's fields. Scripts read this format, and structlog cannot write it."""
    fields = dict(event)
    time = str(fields.pop("timestamp", ""))[:19].replace("T", " ")
    words = [time, f"{fields.pop('level', ''):7}", str(fields.pop("event", ""))]
    for key, value in fields.items():
        bare = isinstance(value, str) and " " not in value
        words.append(f"{key}={value if bare else json.dumps(value, ensure_ascii=False)}")
    return printable(" ".join(words))


def for_terminal(event: Mapping[str, Any], colour: bool, zone: tzinfo | None) -> str:
    """Format an event as its time and a sentence. A problem's cause and remedy follow below."""

    def paint(text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    level = str(event.get("level"))
    time = parse_time(str(event.get("timestamp", "")))
    when = paint(time.astimezone(zone).strftime("%m-%d %H:%M:%S %Z") if time else "", "2")
    sentence = printable(_sentence(event))
    if level not in _COLOURS:
        return f"{when}  {sentence}"
    line = f"{when}  {paint(f'{level}:', _COLOURS[level])} {sentence}"
    return "\n    ".join([line, *map(printable, _details(event))])


def describe_counts(counts: Mapping[str, int]) -> str:
    """Say in a sentence how many of a scan's files were archived, unchanged, skipped or failed."""
    clauses = []
    for status in ("archived", "unchanged", "skipped", "failed"):
        number = counts.get(status)
        if number:
            verb = "was" if number == 1 else "were"
            outcome = "could not be read" if status == "failed" else f"{verb} {status}"
            clauses.append(f"{count(number, 'file')} {outcome}")
    if not clauses:
        return "There was nothing to archive."
    if len(clauses) > 1:
        clauses[-2:] = [" and ".join(clauses[-2:])]
    return ", ".join(clauses) + "."


def describe_encrypted(number: int) -> str:
    """Say in a sentence how many conversations are left out because they are encrypted."""
    return (
        f"An old version of Antigravity has left {count(number, 'conversation')} in encrypted "
        ".pb files, which chronicler can neither read nor keep."
    )


def with_tilde(path: object) -> str:
    """Write the home directory at the start of a path as `~`."""
    home = os.path.expanduser("~").rstrip("/")
    if home and f"{path}/".startswith(f"{home}/"):
        return "~" + str(path).removeprefix(home)
    return str(path)


def _sentence(event: Mapping[str, Any]) -> str:
    name = str(event.get("event", ""))
    subject = _subject(event)
    if name == "scan.finished":
        return f"Finished a scan. {describe_counts(event)}"
    if name == "scan.encrypted":
        return describe_encrypted(event.get("count", 0))
    if name == "file.skipped":
        return explain_skip(subject, str(event.get("reason")))
    key = f"{name} {event.get('copy')}" if name == "file.archived" else name
    if key in _SENTENCES:
        return _SENTENCES[key].format(subject) + _conversation(event)
    return f"{name} {subject}"


def _conversation(event: Mapping[str, Any]) -> str:
    """Return what an event has of its conversation's ID and project, to follow the sentence."""
    words = []
    if event.get("id"):
        words.append(str(event["id"]))
    if event.get("project"):
        words.append(f"in {with_tilde(event['project'])}")
    return f" ({' '.join(words)})" if words else ""


def _details(event: Mapping[str, Any]) -> list[str]:
    """Return the lines that give the cause and the remedy of a warning or an error."""
    details = []
    if event.get("error"):
        place = f" (line {event['line']})" if event.get("line") else ""
        details.append(f"Cause: {event['error']}{place}")
    if event.get("kept"):
        details.append(f"It was moved to {with_tilde(event['kept'])}.")
    if event.get("remedy"):
        details.append(str(event["remedy"]))
    return details


def _subject(event: Mapping[str, Any]) -> str:
    """Return the name of the file, or the path of the folder, that an event is about."""
    file = event.get("name") or event.get("source") or event.get("markdown")
    if file:
        # A link or a folder has no raw copy, so the user needs its whole path to find it.
        needs_path = event.get("reason") in ("not_regular", "unknown_log")
        return with_tilde(file) if needs_path else os.path.basename(str(file))
    return with_tilde(event.get("path") or event.get("archive") or "")
