"""A log event as a person reads it."""

import json
import os
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any

from chronicler.conversation import moment
from chronicler.text import printable

PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}
_COLOURS = {"debug": "2", "info": "32", "warning": "33", "error": "31"}
_COPIES = {"new": "archived", "updated": "updated", "versioned": "versioned", "kept": "kept"}
_WORDS = {
    "daemon.ready": "started",
    "daemon.reload_failed": "not reloaded",
    "watch.added": "watching",
    "watch.removed": "unwatched",
    "scan.finished": "scanned",
    "transcript.set_aside": "set aside",
    "library.warning": "warning",
}
_REASONS = {"too_short": "short so far", "too_large": "too large", "meta_session": "meta-session"}


def for_pipe(event: Mapping[str, Any]) -> str:
    """Every field. Scripts read this format, which none of structlog's renderers gives."""
    fields = dict(event)
    time = str(fields.pop("timestamp", ""))[:19].replace("T", " ")
    words = [time, f"{fields.pop('level', ''):7}", str(fields.pop("event", ""))]
    for key, value in fields.items():
        bare = isinstance(value, str) and " " not in value
        words.append(f"{key}={value if bare else json.dumps(value, ensure_ascii=False)}")
    return printable(" ".join(words))


def for_terminal(event: Mapping[str, Any], colour: bool, zone: tzinfo) -> str:
    """One short line, and under a warning its cause and remedy."""

    def paint(text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    when, word, subject, details = _brief(event, zone)
    shown = paint(f"{printable(word):13}", _COLOURS.get(str(event.get("level")), "0"))
    line = f"{paint(when, '2')}  {shown}  {printable(subject)}"
    return "\n    ".join([line, *map(printable, details)])


def _brief(event: Mapping[str, Any], zone: tzinfo) -> tuple[str, str, str, list[str]]:
    """The time, a word, its subject, and for a warning or an error the cause and the remedy."""
    name, time = str(event.get("event", "")), moment(str(event.get("timestamp", "")))
    word = _WORDS.get(name) or name.rpartition(".")[2]
    subject = _subject(event)
    match name:
        case "file.archived":
            word = _COPIES.get(event.get("copy", ""), word)
        case "file.skipped":
            reason = str(event.get("reason"))
            word = _REASONS.get(reason) or reason.replace("_", " ")
        case "source.deleted":
            word = "deleted, kept"
        case "scan.finished":
            keys = ("archived", "unchanged", "skipped", "failed")
            subject = ", ".join(f"{event[key]:,} {key}" for key in keys if event.get(key))
    details = []
    if event.get("level") in ("warning", "error"):
        line = f" (line {event['line']})" if event.get("line") else ""
        details += [f"{event['error']}{line}"] if event.get("error") else []
        details += [f"It is now {_with_tilde(event['kept'])}"] if event.get("kept") else []
        details += [str(event["remedy"])] if event.get("remedy") else []
    if not subject and details:
        subject = details.pop(0)
    when = time.astimezone(zone).strftime("%m-%d %H:%M:%S") if time else ""
    return when, word, subject or "no files yet" * (name == "scan.finished"), details


def _subject(event: Mapping[str, Any]) -> str:
    if file := event.get("name") or event.get("source") or event.get("markdown"):
        is_link = event.get("reason") == "not_regular"  # its name alone would not find it
        return _with_tilde(file) if is_link else os.path.basename(str(file))
    return _with_tilde(event.get("path") or event.get("archive") or "")


def _with_tilde(path: object) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return f"~{str(path)[len(home) :]}" if home and f"{path}/".startswith(f"{home}/") else str(path)
