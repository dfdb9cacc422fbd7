"""Start the short-lived process that embeds new text, for `sync` and for the daemon.

The model is loaded only in that process, so its memory is given back, and its crash harms nothing.
"""

import json
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from chronicler import files
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import log
from chronicler.meaning import choice, vectors
from chronicler.meaning.choice import Choice
from chronicler.meaning.vectors import Embeddable
from chronicler.reader import index_access
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.settings.config import Options

_QUIET_SECONDS = 15.0
"""The daemon embeds when the index has not changed for this long."""
_LONGEST_WAIT = 600.0
"""It also embeds after this long, if the conversations never pause."""
_Problem = dict[str, str]


class Request(NamedTuple):
    """The embedding process gets this on its standard input."""

    settings: Settings
    options: Options
    parent: int
    mend: bool = False
    reports_progress: bool = False


def find_work(settings: Settings, chosen: Choice, *, mend: bool) -> list[Embeddable]:
    """Return the conversations whose vectors are missing or outdated, or with `mend` damaged."""
    with index_access.connect(settings, quietly=True) as db:
        conversations = list(vectors.embeddable(db))
    return vectors.due(conversations, settings, chosen, mend=mend)


def embed_and_wait(
    settings: Settings, options: Options, progress: Callable[[int, int], object]
) -> None:
    """Run the process if there is work for it. A failure is only logged."""
    if not _has_work(settings, mend=True):
        return
    request = Request(settings, options, os.getpid(), mend=True, reports_progress=True)
    try:
        with _start(request) as process:
            try:
                problem = _follow(process, progress)
            finally:
                process.kill()
    except OSError as error:
        problem = _not_started(error)
    if problem:
        log.warning("meaning.failed", **problem)


class EmbeddingSchedule:
    """Decides when the daemon starts the process. Only the daemon's main thread uses it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._process: subprocess.Popen[bytes] | None = None
        self._seen: _Stamps | None = None
        self._handled: _Stamps | None = None
        self._last_change = math.inf
        self._first_change = math.inf
        self._problem: _Problem | None = None

    def tick(self, settings: Settings) -> None:
        """Start the process if there is new text, and the conversations have gone quiet."""
        if self._process:
            self._collect(self._process, settings.archive)
            return
        stamps = _Stamps.of(settings.archive)
        if stamps is None or stamps == self._handled:
            return
        now = time.monotonic()
        self._first_change = min(self._first_change, now)
        if stamps != self._seen:
            self._seen = stamps
            self._last_change = now
        if now < min(self._last_change + _QUIET_SECONDS, self._first_change + _LONGEST_WAIT):
            return
        self._handled = stamps
        self._first_change = math.inf
        if _has_work(settings, mend=False):
            try:
                self._process = _start(Request(settings, self._options, os.getpid()))
            except OSError as error:
                self._note(_not_started(error))

    def stop(self) -> None:
        """End the process. What it has stored stays."""
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

    def _collect(self, process: subprocess.Popen[bytes], root: str) -> None:
        """Take the result of the process, if it has ended."""
        if process.poll() is None:
            return
        with process:
            self._note(_follow(process, lambda *_: None))
        self._process = None
        if self._handled:  # The process's own writes are no reason to start another.
            self._handled = self._handled._replace(vectors=files.stamp_of(vectors.location(root)))

    def _note(self, problem: _Problem | None) -> None:
        if problem and problem != self._problem:
            log.warning("meaning.failed", **problem)
        self._problem = problem


class _Stamps(NamedTuple):
    """The stamps of the files whose change can mean that there is something to embed."""

    model: str
    index_file: str
    index_wal: str
    vectors: str

    @classmethod
    def of(cls, root: str) -> "_Stamps | None":
        """Return the stamps, or None if search by meaning is not enabled."""
        model = files.stamp_of(str(choice.location(root)))
        if not model:
            return None
        path = index.location(root)
        # A search creates an empty WAL, which is no change.
        wal = files.stamp_of(f"{path}-wal")
        wal = "" if wal.startswith("0:") else wal
        return cls(model, files.stamp_of(path), wal, files.stamp_of(vectors.location(root)))


def _has_work(settings: Settings, *, mend: bool) -> bool:
    """Return True if the process has text to embed, or a damaged record of the model to report.

    An index that cannot be read gives False. The daemon asks again when it has been repaired.
    """
    try:
        chosen = choice.read(settings.archive)
    except ChroniclerError:
        return True
    with suppress(ChroniclerError, OSError, *index_access.ERRORS):
        return bool(chosen and find_work(settings, chosen, mend=mend))
    return False


def _start(request: Request) -> subprocess.Popen[bytes]:
    # -P keeps the current folder off the module path.
    command = [sys.executable, "-P", "-m", "chronicler.daemon.embed"]
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,  # Ctrl-C is for the parent, which then ends the process.
    )
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        pickle.dump(request, process.stdin)
    return process


def _follow(
    process: subprocess.Popen[bytes], progress: Callable[[int, int], object]
) -> _Problem | None:
    """Pass on the progress of the process until it ends, and return its error if it had one."""
    lines: Iterable[bytes] = process.stdout or ()
    for line in lines:
        if not line.startswith(b'{"'):  # A library has printed this.
            continue
        message = json.loads(line)
        if "error" in message:
            return dict(message)
        progress(message["done"], message["total"])
    status = process.wait()
    if status == 0:
        return None
    cause = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return {"error": f"the embedding process {cause}", "remedy": choice.ENABLE}


def _not_started(error: OSError) -> _Problem:
    return {"error": f"cannot start a process: {explain(error)}", "remedy": choice.ENABLE}
