"""Structured events: to standard error, and for the daemon to a size-capped file as well."""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any

from chronicler.config import state_directory
from chronicler.conversation import iso
from chronicler.log_lines import brief
from chronicler.settings import Settings
from chronicler.text import for_json, printable

# structlog loads Rich, and through asyncio TLS, if it can. We use neither, and both are slow.
_unwanted = {"rich", "ssl"} - sys.modules.keys()
sys.modules.update(dict.fromkeys(_unwanted))  # type: ignore[arg-type]
import structlog  # noqa: E402

for _name in _unwanted:
    del sys.modules[_name]

log = structlog.get_logger()

PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3}
_COLOURS = {"debug": "2", "info": "32", "warning": "33", "error": "31"}


def log_files() -> tuple[Path, Path]:
    """The daemon's older log file, and its current one."""
    return state_directory() / "log.1.jsonl", state_directory() / "log.jsonl"


def configure(settings: Settings, *, to_file: bool = False) -> None:
    structlog.configure(
        processors=[_complete],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=_Sink(settings, to_file).itself,
    )
    # Under journald any other line on standard error would break `| jq`.
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def trace(error: BaseException) -> str:
    """Where an unexpected error came from. Its message is left out: it may quote a prompt."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " > ".join(f"{os.path.basename(f.filename)}:{f.lineno}" for f in frames)
    return f"{type(error).__name__} at {places}"


def for_console(event: Mapping[str, Any]) -> str:
    """Every field, for a pipe."""
    fields = dict(event)
    time = str(fields.pop("timestamp", ""))[:19].replace("T", " ")
    words = [time, f"{fields.pop('level', ''):7}", str(fields.pop("event", ""))]
    for key, value in fields.items():
        bare = isinstance(value, str) and " " not in value
        words.append(f"{key}={value if bare else json.dumps(value, ensure_ascii=False)}")
    return printable(" ".join(words))


def for_terminal(event: Mapping[str, Any], colour: bool, zone: tzinfo) -> str:
    def paint(text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    when, word, subject, details = brief(event, zone)
    shown = paint(f"{printable(word):13}", _COLOURS.get(str(event.get("level")), "0"))
    return "\n    ".join(
        [f"{paint(when, '2')}  {shown}  {printable(subject)}", *map(printable, details)]
    )


def _complete(_: object, level: str, event: Mapping[str, Any]) -> tuple[tuple[Any], dict[str, Any]]:
    now = iso(datetime.now(UTC), timespec="milliseconds")
    fields = for_json(dict(event))
    return ({"timestamp": now, "level": level, "event": fields.pop("event"), **fields},), {}


class _Sink:
    """Writes events. A full disk or a closed stream never stops the work that is being logged."""

    _lock = threading.Lock()

    def __init__(self, settings: Settings, to_file: bool) -> None:
        terminal = sys.stderr.isatty()
        self._zone = settings.zone if terminal else None
        self._console = settings.log_format == "console" or (
            settings.log_format == "auto" and terminal
        )
        self._colour = terminal and not os.environ.get("NO_COLOR")
        stream = os.fstat(2)
        self._journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
        self._file_size = settings.log_file_mb * 1e6 / 2 if to_file else 0
        self._older, self._current = log_files()

    def itself(self) -> "_Sink":
        return self

    def write(self, event: Mapping[str, Any]) -> None:
        line = json.dumps(event)
        shown = for_console(event) if self._console else line
        if self._console and self._zone:
            shown = for_terminal(event, self._colour, self._zone)
        priority = f"<{PRIORITIES[event['level']]}>" if self._journal else ""
        with self._lock:
            if self._file_size:
                with suppress(OSError):
                    self._append(f"{line}\n".encode())
            with suppress(OSError):
                sys.stderr.write(f"{priority}{shown}\n")
                sys.stderr.flush()

    debug = info = warning = error = write

    def _append(self, line: bytes) -> None:
        try:
            if self._current.stat().st_size + len(line) > self._file_size:
                self._current.replace(self._older)
        except FileNotFoundError:
            self._current.parent.mkdir(parents=True, exist_ok=True)
        with self._current.open("ab") as file:
            file.write(line)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning("library.warning", logger=record.name, error=record.getMessage())
