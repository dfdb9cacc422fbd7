"""Show an import on a terminal as a progress bar and a summary, instead of a log line per file.

An import is the pass over all sources that `sync` and `gather` make, and that `watch` starts with.
"""

import logging
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from chronicler import logs
from chronicler.cli import output
from chronicler.cli.output import Row
from chronicler.daemon.first_scan import FirstScanListener
from chronicler.log_lines import describe_counts, describe_encrypted, with_tilde
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.text import count

_BAR_WIDTH = 30
_SECONDS_BEFORE_ESTIMATE = 2
_MOST_FOLDERS = 5  # The summary names this many .gemini directories, and counts the others.


def replaces_log_lines(options: Options, settings: Settings) -> bool:
    """Return True if standard error is a terminal, and the user has not asked for a certain log."""
    is_default = settings.log_level == "info" and settings.log_format == "auto"
    return is_default and "log_level" not in options.overrides and sys.stderr.isatty()


class ProgressBar:
    """Draws one line on standard error, if that is a terminal. The bar has no thread of its own.

    A thread would keep `sync` from forking its rendering processes.
    """

    def __init__(self) -> None:
        self._line = ""
        self._share = 0.0

    @contextmanager
    def shown(self, first_line: str = "Searching for conversations…") -> Iterator[Self]:
        """Show the bar during the block, and pass the terminal's log records through `filter`."""
        logs.standard_error_filters.append(self)
        self._draw(first_line)
        try:
            yield self
        finally:
            logs.standard_error_filters.remove(self)
            self._draw("")

    def update(self, done: int, total: int) -> None:
        """Draw the bar. It never moves back, although a daemon's later scan may add to `total`."""
        share = max(self._share, done / total if total else 1)
        self._share = share
        bar = ("█" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")
        self._draw(self._line_with(f"{bar} {int(share * 100):3}%"))

    def filter(self, record: logging.LogRecord) -> bool:
        """Erase the bar, so that a log record gets a clean line. The next update redraws it."""
        self._draw("")
        return True

    def _line_with(self, bar: str) -> str:
        return f"Archiving {bar}"

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]
        if line != self._line and sys.stderr.isatty():
            padded = line.ljust(len(self._line))
            self._line = line
            with suppress(OSError):  # A terminal that has closed must not stop the work.
                print(f"\r{padded}\r", end="", file=sys.stderr, flush=True)


class EmbeddingBar(ProgressBar):
    """Shows how much text has been embedded, and estimates the time for the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._started: float | None = None

    def _line_with(self, bar: str) -> str:
        now = time.monotonic()
        self._started = self._started or now
        elapsed = now - self._started
        if elapsed < _SECONDS_BEFORE_ESTIMATE or not self._share:
            return f"Embedding {bar}"
        minutes = elapsed * (1 - self._share) / self._share / 60
        return f"Embedding {bar}  {_duration(minutes)} left"


def _duration(minutes: float) -> str:
    if minutes < 1:
        return "under a minute"
    if minutes < 100:
        return f"about {count(round(minutes), 'minute')}"
    return f"about {minutes / 60:.1f} hours"


class WatchProgress(ProgressBar, FirstScanListener):
    """Shows the daemon's first scan as the bar and a summary, in place of its routine log lines."""

    def __init__(self, options: Options, settings: Settings) -> None:
        super().__init__()
        self._options = options
        self._settings = settings
        self._encrypted = 0
        self._is_finished = False

    def start(self, homes: Sequence[str], encrypted: int) -> None:
        self._encrypted = encrypted
        self._print(place_rows(self._settings, homes))

    def finish(self, counts: Mapping[str, int]) -> None:
        self._is_finished = True
        self._print(self._closing_rows(counts))

    def filter(self, record: logging.LogRecord) -> bool:
        """Let only warnings and errors reach the terminal until the first scan has finished."""
        if record.levelno < logging.WARNING and not self._is_finished:
            return False
        return super().filter(record)

    def _closing_rows(self, counts: Mapping[str, int]) -> Iterator[Row]:
        yield from result_rows(self._options, counts, "watch")
        yield from encrypted_rows(self._encrypted)
        yield Row("Next", "chronicler now archives each change as it happens. Ctrl-C stops it.")
        yield Row("Next", "To see your conversations, run this in another terminal:")
        yield command_row("Next", self._options, "list")

    def _print(self, rows: Iterator[Row]) -> None:
        self._draw("")
        with suppress(OSError):  # A terminal that has closed must not stop the work.
            output.print_rows(rows, sys.stderr)


def place_rows(settings: Settings, folders: Sequence[str]) -> Iterator[Row]:
    """Name the roots, the .gemini `folders` that were found under them, and the archive."""
    for root in settings.roots:
        yield Row("Searched", with_tilde(root))
    for path in settings.sandboxes:
        yield Row("Searched", f"{with_tilde(path)} (only for Gemini CLI's sandboxes)")
    for folder in folders[:_MOST_FOLDERS]:
        yield Row("Found", with_tilde(folder))
    if len(folders) > _MOST_FOLDERS:
        yield Row("Found", f"and {len(folders) - _MOST_FOLDERS:,} more")
    if not folders:
        text = (
            "No .gemini directory was found. That is where Gemini CLI and Antigravity keep "
            "their conversations."
        )
        yield Row("Found", text, output.YELLOW)
    yield Row("Archive", with_tilde(settings.archive))


def result_rows(options: Options, counts: Mapping[str, int], command: str) -> Iterator[Row]:
    """Say what became of the files. If there were none, say how `command` can search elsewhere."""
    yield Row("Result", describe_counts(counts), output.RED if counts["failed"] else "")
    if counts["skipped"] or counts["failed"]:
        yield Row("Result", "To see the reasons, run:")
        yield command_row("Result", options, "status")
    elif not counts["archived"] and not counts["unchanged"]:
        config = with_tilde(options.path)
        text = (
            f"If your conversations are in another folder, add it to `roots` in {config}, or run:"
        )
        yield Row("Result", text)
        yield command_row("Result", options, f"{command} --root DIR")


def encrypted_rows(number: int) -> Iterator[Row]:
    """Say how many conversations are left out because they are encrypted, if any are."""
    if number:
        yield Row("Skipped", describe_encrypted(number), output.YELLOW)


def command_row(label: str, options: Options, command: str, roots: Sequence[str] = ()) -> Row:
    """Suggest a command, with the flags that make it use the same archive and config file."""
    words = ["chronicler", command]
    for root in roots:
        words += ["--root", _for_shell(root)]
    if "archive" in options.overrides:
        words += ["--archive", _for_shell(str(options.overrides["archive"]))]
    if options.file:
        words += ["--config", _for_shell(str(options.path))]
    return Row(label, "  " + " ".join(words), output.CYAN)


def _for_shell(path: str) -> str:
    """Quote a path if it needs that, and otherwise shorten it with `~`."""
    return with_tilde(path) if output.quote(path) == path else output.quote(path)
