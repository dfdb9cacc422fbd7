"""The thread that finds .gemini directories, keeps them watched, and scans: events are a hint."""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping

from chronicler import clients
from chronicler.daemon.sandboxes import SandboxAlarm
from chronicler.daemon.watcher import Problem, Watcher, watches_roots
from chronicler.daemon.workers import Workers
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer.homes import is_sandbox
from chronicler.writer.run import Pipeline

_DEGRADED_INTERVAL = 5.0
_LATEST = 20  # of the changes that a scan finds, whose folders are then watched
_BREATH = 0.05  # between scans, however many are asked for


class Scanner:
    def __init__(
        self,
        workers: Workers,
        start: Callable[[str, Callable[[], None]], None],
        on_ready: Callable[[Pipeline], None],
        on_change: Callable[[], None],
    ) -> None:
        """`on_ready` is called once for each pipeline, when the watches for it are in place."""
        self.homes: list[str] = []
        self.degraded: dict[str, Problem] = {}
        self.busy_since = math.inf
        self._on_change = on_change
        self._workers = workers
        self._on_ready = on_ready
        self._wanted = threading.Event()
        self._is_stopping = False
        self.watcher = Watcher(workers.touch, self.request, start)
        self._alarm = SandboxAlarm(self.request, start)
        self._pipeline: Pipeline | None = None
        self._next_discovery = 0.0
        self._unreadable: dict[str, Problem] = {}

    def request(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        """End after one more scan, which finds what the last events would have."""
        self._is_stopping = True
        self.request()

    def run(self) -> None:
        while True:
            is_last = self._is_stopping
            self._wanted.clear()
            self.busy_since = time.monotonic()
            due = self._round(self._workers.pipeline)
            self.busy_since = math.inf
            self._on_change()
            if is_last:
                return
            time.sleep(_BREATH)
            self._wanted.wait(min(due, self._next_discovery) - time.monotonic())

    def _round(self, pipeline: Pipeline) -> float:
        """Returns when the next is due."""
        settings, is_new = pipeline.settings, pipeline is not self._pipeline
        self._pipeline = pipeline
        if is_new or time.monotonic() >= self._next_discovery:
            if not self.homes:
                self._watch(pipeline)  # the usual places need not wait for the search
            self._search(pipeline)
            self._next_discovery = time.monotonic() + settings.discovery_interval
        problems = self._watch(pipeline)
        self._report(problems | self._unreadable)
        if is_new:
            self._on_ready(pipeline)
        if self.watcher.events_lost:
            self.watcher.events_lost = False
            remedy = (
                "None is needed: a scan follows. If it recurs, raise fs.inotify.max_queued_events."
            )
            for home in self.homes:
                log.warning("watch.degraded", path=home, error="events were lost", remedy=remedy)
        started = time.monotonic()
        try:
            survey = pipeline.surveyor.sources(self.homes)
        except OSError as error:
            return self._workers.scan_failed(error)
        self._workers.add(survey, started)
        self.watcher.folders.notice(_latest(survey.sources))
        self._unreadable = {path: Problem.of(error) for path, error in survey.unreadable.items()}
        self._report(problems | self._unreadable)
        is_deaf = self.degraded or not (self.homes or watches_roots())
        interval = min(settings.scan_interval, _DEGRADED_INTERVAL if is_deaf else math.inf)
        return time.monotonic() + interval

    def _search(self, pipeline: Pipeline) -> None:
        """A sandbox may come and go while the roots are searched, so it is watched meanwhile."""
        was_wanted, next_look = False, 0.0

        def pause() -> None:
            nonlocal was_wanted, next_look
            if self._wanted.is_set() and time.monotonic() >= next_look:
                self._wanted.clear()
                self._watch(pipeline)
                was_wanted, next_look = True, time.monotonic() + _BREATH

        pipeline.discovery.search(pause)
        if was_wanted and self._is_stopping:  # otherwise the scan that follows serves
            self.request()

    def _watch(self, pipeline: Pipeline) -> dict[str, Problem]:
        self._alarm.watch(pipeline.settings.sandboxes)
        settings, homes = pipeline.settings, pipeline.discovery.homes()
        readable_again = [path for path in self._unreadable if os.access(path, os.R_OK | os.X_OK)]
        problems = self.watcher.update(settings, homes, readable_again)
        for home in self.homes:
            if home not in homes:
                log.info("watch.removed", path=home)
        for home in homes:
            if home not in self.homes:
                log.info("watch.added", path=home)
                self._take_at_once(home, settings)
        self.homes = homes
        return problems

    def _take_at_once(self, home: str, settings: Settings) -> None:
        """What was written to a sandbox before its watch began cannot wait for a scan."""
        for client in clients.chosen(settings) if is_sandbox(home) else ():
            for source, _ in client.sources(home, settings.archive, lambda *_: None):
                self._workers.touch(source)

    def _report(self, problems: dict[str, Problem]) -> None:
        for path, problem in problems.items():
            if path not in self.degraded:
                log.warning("watch.degraded", path=path, **problem._asdict())
        for path in self.degraded.keys() - problems.keys():
            if os.path.isdir(path):
                log.info("watch.added", path=path)
        self.degraded = problems


def _latest(sources: Mapping[str, os.stat_result]) -> list[str]:
    return sorted(sources, key=lambda source: sources[source].st_mtime)[-_LATEST:]
