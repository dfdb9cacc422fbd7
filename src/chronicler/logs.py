"""Log structured events to the standard logger `chronicler`.

The logger is silent until the command line calls `configure`. From then on it writes to standard
error, and for the daemon also to a log file of limited size.
"""

import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import structlog
from msgspec.structs import replace

from chronicler import log_lines
from chronicler.conversation import format_time
from chronicler.settings import Settings
from chronicler.settings.config import Options, log_files
from chronicler.text import for_json

Event = Mapping[str, Any]


def _completed(event: Event, level: str) -> Event:
    """Return an event with its time and its level in front, in a form that JSON can hold."""
    now = format_time(datetime.now(UTC), timespec="milliseconds")
    first = {"timestamp": now, "level": level, "event": event["event"]}
    completed: Event = for_json(first | dict(event))
    return completed


def _as_message(_: object, level: str, event: Event) -> tuple[tuple[Event], Any]:
    """Hand an event from structlog to the standard logger, as the message of a record."""
    return (_completed(event, level),), {}


_logger = logging.getLogger("chronicler")
_logger.addHandler(logging.NullHandler())
log = structlog.stdlib.BoundLogger(_logger, [structlog.stdlib.filter_by_level, _as_message], {})
standard_error_filters: list[Any] = []
"""These logging filters apply to standard error, but not the log file. `configure` keeps them."""


def configure(settings: Settings, *, to_file: bool = False, knows_archive: bool = True) -> None:
    """Send the log to standard error, and with `to_file` also to the daemon's log file.

    All archives share that file, so each line names its archive, unless that is not known yet.
    """
    standard_error = logging.StreamHandler()
    standard_error.setFormatter(_Formatter(_for_standard_error(settings)))
    standard_error.filters = standard_error_filters
    handlers: list[logging.Handler] = [standard_error]
    if to_file:
        tag = {log_lines.ARCHIVE_KEY: os.path.realpath(settings.archive)} if knows_archive else {}
        half_size = int(settings.log_file_mb * 1e6 / 2)
        log_file = _file_handler(*log_files(), half_size)
        log_file.setFormatter(_Formatter(lambda event: json.dumps({**event, **tag})))
        handlers.append(log_file)
    logging.raiseExceptions = False  # A full disk or a closed stream must not stop the work.
    # The handlers go on the root logger, so that the warnings of libraries become events too.
    # Any line that is not JSON would break a pipe from the journal to jq.
    logging.basicConfig(handlers=handlers, level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(settings.log_level.upper())
    logging.getLogger().setLevel(max(logging.WARNING, _logger.level))


def configure_for_warnings(settings: Settings, options: Options) -> None:
    """Send only warnings and errors to standard error, unless --log-level names another level."""
    is_level_given = "log_level" in options.overrides
    configure(settings if is_level_given else replace(settings, log_level="warning"))


def trace(error: BaseException) -> str:
    """Return an unexpected error's type and origin. Its message may quote a prompt, so omit it."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " > ".join(f"{os.path.basename(f.filename)}:{f.lineno}" for f in frames)
    return f"{type(error).__name__} at {places}"


class _Formatter(logging.Formatter):
    """Formats chronicler's events, and turns any other record into a `library.warning` event."""

    def __init__(self, render: Callable[[Event], str]) -> None:
        super().__init__()
        self._render = render

    def format(self, record: logging.LogRecord) -> str:
        if record.name == _logger.name and isinstance(record.msg, dict):
            return self._render(record.msg)
        event = {"event": "library.warning", "logger": record.name, "error": record.getMessage()}
        return self._render(_completed(event, "warning"))


def _for_standard_error(settings: Settings) -> Callable[[Event], str]:
    """Choose the format for standard error. Under journald each line starts with its priority."""
    render: Callable[[Event], str] = json.dumps
    if sys.stderr.isatty() and settings.log_format != "json":
        colour = log_lines.has_colour(sys.stderr)
        render = partial(log_lines.for_terminal, colour=colour, zone=settings.local_zone)
    elif settings.log_format == "console":
        render = log_lines.for_pipe
    stream = os.fstat(2)
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        return lambda event: f"<{log_lines.PRIORITIES[event['level']]}>{render(event)}"
    return render


def _file_handler(older: Path, current: Path, size: int) -> logging.Handler:
    """Return a handler that writes to `current`, and renames it to `older` at `size` bytes."""
    from logging.handlers import RotatingFileHandler

    with suppress(OSError):
        current.parent.mkdir(parents=True, exist_ok=True)
    handler = RotatingFileHandler(current, maxBytes=max(1, size), backupCount=1, delay=True)
    handler.namer = lambda _: str(older)
    return handler
