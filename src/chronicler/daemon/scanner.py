"""The thread that finds .gemini directories, keeps them watched, and scans them.

Events can be lost, so they only make the daemon quick. The scans make it complete.
"""

import math
import os
import threading
import time
from collections.abc import Callable

from chronicler.clients.database import copies_within
from chronicler.clients.homes import is_sandbox
from chronicler.clients.scan import Scan, scan
from chronicler.daemon.polls import LogPoll, SandboxPoll
from chronicler.daemon.problems import Problem
from chronicler.daemon.watcher import MOST_ACTIVE, Watcher, watches_roots
from chronicler.daemon.worker import Worker
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer import Writer

_DEGRADED_INTERVAL = 5.0  # Scans come this often while some folder cannot be watched.
_SHORTEST_INTERVAL = 0.05  # Scans are this far apart, however many are asked for.


class Scanner:
    """Lists sources for the worker. It never takes the archive's lock, so it never waits for it."""

    def __init__(
        self, worker: Worker, on_ready: Callable[[Writer], None], on_change: Callable[[], None]
    ) -> None:
        """`on_ready` is called once for each writer, when the watches for its settings are set."""
        self.homes: list[str] = []
        self.degraded: dict[str, Problem] = {}
        self.busy_since = math.inf
        self._worker = worker
        self._on_ready = on_ready
        self._on_change = on_change
        self._wake = threading.Event()
        self._is_scan_wanted = False
        self._is_stopping = False
        self.watcher = Watcher(
            worker.notice, worker.open_files.note_created, self._wake.set, self.request
        )
        self._sandbox_poll = SandboxPoll()
        self._log_poll = LogPoll()
        self._writer: Writer | None = None
        self._next_search = 0.0
        self._unreadable: dict[str, Problem] = {}

    def request(self) -> None:
        """Ask for a scan as soon as possible. Any thread may call this."""
        self._is_scan_wanted = True
        self._wake.set()

    def stop(self) -> None:
        """End after one more scan, which finds the changes whose events are still on their way."""
        self._is_stopping = True
        self.request()

    def run(self) -> None:
        while True:
            is_last = self._is_stopping
            self._is_scan_wanted = False
            self.busy_since = time.monotonic()
            writer = self._worker.writer
            self._scan(writer)
            next_scan = min(time.monotonic() + self._interval(writer.settings), self._next_search)
            self.busy_since = math.inf
            self._on_change()
            if is_last:
                return
            time.sleep(_SHORTEST_INTERVAL)
            self._wait_until(next_scan, writer)

    def _interval(self, settings: Settings) -> float:
        """Return the seconds between scans, which are fewer while events may be missing."""
        has_no_watch = not self.homes and not watches_roots()
        if self.degraded or has_no_watch:
            return min(settings.scan_interval, _DEGRADED_INTERVAL)
        return settings.scan_interval

    def _wait_until(self, next_scan: float, writer: Writer) -> None:
        """Attend to the polls and new watches until a scan is due or has been asked for."""
        while not self._is_scan_wanted and not self._is_stopping:
            due = min(next_scan, self._log_poll.due)
            if writer.settings.sandboxes:
                due = min(due, self._sandbox_poll.due)
            self._wake.wait(due - time.monotonic())
            self._attend(writer)
            if time.monotonic() >= next_scan:
                return

    def _attend(self, writer: Writer) -> None:
        """Do the small things that cannot wait for a scan: the polls, and new watches."""
        self._wake.clear()
        for path in self._log_poll.changed():
            self.watcher.notice(path)
            self.watcher.note_activity(path)
        self.watcher.watch_active()
        if writer.settings.sandboxes and self._sandbox_poll.has_changed(writer.settings):
            self.request()

    def _scan(self, writer: Writer) -> None:
        """Update the watches and hand a scan to the worker."""
        settings = writer.settings
        is_new = writer is not self._writer
        self._writer = writer
        if is_new or time.monotonic() >= self._next_search:
            if not self.homes:
                self._watch(writer)  # The usual places need not wait for the search.
            self._search(writer)
            self._next_search = time.monotonic() + settings.discovery_interval
        problems = self._watch(writer)
        self._report(problems | self._unreadable)
        if is_new:
            self._on_ready(writer)
        self._report_lost_events()
        started = time.monotonic()
        found = scan(self.homes, settings)
        self._follow_recent(found)
        self._worker.add_scan(found, started)
        self._unreadable = {path: Problem.of(error) for path, error in found.unreadable.items()}
        self._report(problems | self._unreadable)

    def _search(self, writer: Writer) -> None:
        """Search the roots for homes, and update the watches on the way to miss no sandbox."""
        next_look = 0.0

        def pause() -> None:
            nonlocal next_look
            if time.monotonic() >= next_look:
                self._attend(writer)
                if self._is_scan_wanted:  # The scan itself follows the search.
                    self._is_scan_wanted = False
                    self._watch(writer)
                next_look = time.monotonic() + _SHORTEST_INTERVAL

        writer.search_roots(pause)

    def _watch(self, writer: Writer) -> dict[str, Problem]:
        settings = writer.settings
        homes = writer.homes()
        readable_again = [path for path in self._unreadable if os.access(path, os.R_OK | os.X_OK)]
        problems = self.watcher.update(settings, homes, readable_again)
        for home in self.homes:
            if home not in homes:
                log.info("watch.removed", path=home)
        for home in homes:
            if home in self.homes:
                continue
            if is_sandbox(home):
                # What a sandbox got before its watch began may not outlast a scan of all homes.
                for path in scan([home], settings).sources:
                    self.watcher.notice(path)
            log.info("watch.added", path=home)
        self.homes = homes
        return problems

    def _follow_recent(self, found: Scan) -> None:
        """Hold and watch the sources that are probably in use, though no event has said so yet."""
        with copies_within(self._worker.writer.root):
            self._worker.open_files.hold_recent(found.sources)
        changed_logs = self._log_poll.update(found.sources, self.watcher.trees())
        for path in changed_logs[-MOST_ACTIVE:]:
            self.watcher.note_activity(path)
        self.watcher.watch_active(announce=False)

    def _report_lost_events(self) -> None:
        """Log an overflow of the kernel's event queue, if there has been one."""
        if not self.watcher.has_lost_events:
            return
        self.watcher.has_lost_events = False
        remedy = "None is needed: a scan follows. If it recurs, raise fs.inotify.max_queued_events."
        for home in self.homes:
            log.warning("watch.degraded", path=home, error="events were lost", remedy=remedy)

    def _report(self, problems: dict[str, Problem]) -> None:
        """Log the folders that have become unwatchable, and those that are watched again."""
        for path, problem in problems.items():
            if path not in self.degraded:
                log.warning("watch.degraded", path=path, **problem._asdict())
        for path in self.degraded.keys() - problems.keys():
            if os.path.isdir(path):
                log.info("watch.added", path=path)
        self.degraded = problems
