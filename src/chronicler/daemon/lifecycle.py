"""The daemon's main thread: start, reload, stop, and the heartbeat."""

import ctypes
import gc
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from chronicler import __version__, logs
from chronicler.archive import folder
from chronicler.daemon.instance import InstanceLock
from chronicler.daemon.scanner import Scanner
from chronicler.daemon.workers import Workers
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import log
from chronicler.service import notify as systemd
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.writer import erasure
from chronicler.writer.migration import migrate
from chronicler.writer.run import Pipeline, Scope
from chronicler.writer.store import Archive

_STUCK = 900.0  # no batch or scan takes this long, but on a dead network disk
_REST_AFTER = 1.0
_IDLE_TICK = 10.0
_REPORT_AFTER = 0.1  # while work goes on: a report on a live copy would hold up its transcript
_ARENA_MAX = -8


class Daemon:
    def __init__(self, options: Options, settings: Settings) -> None:
        self._options = options
        self._inbox: queue.SimpleQueue[int | BaseException] = queue.SimpleQueue()
        self._threads: dict[str, threading.Thread] = {}
        self._is_ready = False
        self._rested = 0.0
        self._has_seen_erasure = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._inbox.put(number))
        threading.excepthook = lambda hook: self._inbox.put(hook.exc_value or RuntimeError())
        sys.unraisablehook = lambda hook: log.warning(
            "library.warning", error=hook.exc_type.__name__
        )
        sys.setswitchinterval(0.0005)  # a live copy waits this long for the GIL at each call
        _call_glibc("mallopt", _ARENA_MAX, 1)  # or each thread keeps a heap of its own
        archive, self._instance = _open(settings)
        self._workers = Workers(
            Pipeline(archive, settings, Scope.EVERYTHING), self._start, self._wake
        )
        self._scanner = Scanner(self._workers, self._start, self._announce, self._wake)
        archive.index.on_reset = self._scanner.request
        self._threads["observer"] = self._scanner.watcher.observer
        self._start("scanner", self._scanner.run)

    def run(self) -> None:
        """Until told to stop. Raises ChroniclerError if a thread fails: systemd restarts us."""
        try:
            while (message := self._tick(self._patience())) not in (signal.SIGTERM, signal.SIGINT):
                if message == signal.SIGHUP:
                    self._reload()
            self._stop()
        finally:
            self._instance.release()

    def _patience(self) -> float:
        """How long the main thread may sleep if nothing wakes it."""
        is_at_rest = self._is_ready and self._rested == self._workers.last_active
        return min(systemd.heartbeat_interval(), _IDLE_TICK if is_at_rest else _REST_AFTER)

    def _tick(self, timeout: float) -> int | None:
        message = None
        with suppress(queue.Empty):
            message = self._inbox.get(timeout=timeout)
            if message == 0 and self._workers.backlog():
                message = self._inbox.get(timeout=_REPORT_AFTER)
        self._check_health(message)
        systemd.heartbeat(is_starting=not self._is_ready)
        self._instance.keep()
        if self._is_ready:
            self._instance.report(self._report())
        self._rest()
        self._notice_erasure()
        return message if isinstance(message, int) else None

    def _check_health(self, message: object) -> None:
        if isinstance(message, ChroniclerError):
            raise message
        dead = [name for name, thread in self._threads.copy().items() if not thread.is_alive()]
        oldest = min([self._scanner.busy_since, *self._workers.busy_since.copy().values()])
        if isinstance(message, BaseException):
            problem = f"a thread died: {logs.trace(message)}"
        elif dead:
            problem = f"the {dead[0]} thread has ended"
        elif time.monotonic() - oldest > _STUCK:
            problem = f"a thread has been stuck for {_STUCK / 60:.0f} minutes"
        else:
            return
        raise ChroniclerError(problem, "Start it again, as systemd does; it will catch up.")

    def _reload(self) -> None:
        archive = self._workers.pipeline.archive
        try:
            settings = self._options.load()
            if os.path.realpath(settings.archive) != os.path.realpath(archive.root):
                archive, instance = _open(settings)
                archive.index.on_reset = self._scanner.request
                self._instance.release()
                self._instance = instance
        except (ChroniclerError, OSError) as error:
            remedy = f"{getattr(error, 'remedy', '')} The old settings stay in force.".strip()
            log.error("daemon.reload_failed", error=explain(error), remedy=remedy)
            return
        os.umask(settings.mask)
        logs.configure(settings, to_file=True)
        self._workers.use(Pipeline(archive, settings, Scope.EVERYTHING))
        self._scanner.request()

    def _stop(self) -> None:
        """Finish the queue, unless Ctrl-C is pressed meanwhile."""
        # `timeout` and other supervisors signal the process and then its group.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        systemd.notify("STOPPING=1")
        self._scanner.stop()
        scanner = self._threads.pop("scanner")
        while scanner.is_alive() or not self._workers.drain(0.2):
            scanner.join(0.2)
            if self._tick(0) == signal.SIGINT:
                break
        else:
            self._workers.pipeline.rest()
        log.info("daemon.stopped", **_identity(self._workers.pipeline))

    def _rest(self) -> None:
        """Once work has stopped, close the index and hand memory back."""
        archive, last_active = self._workers.pipeline.archive, self._workers.last_active
        is_idle = not self._workers.busy_since and time.monotonic() - last_active > _REST_AFTER
        is_untidy = archive.index.is_open or self._rested < last_active
        if self._workers.evict_drafts() or (is_idle and is_untidy):
            self._rested = last_active
            self._workers.pipeline.rest()
            gc.collect()
            if self._workers.has_caught_up:
                # The first look at what has changed updates access times. Let that be now, so
                # that a disk which has spun down is not woken for it.
                self._workers.has_caught_up = False
                self._scanner.request()
        if is_idle:
            _call_glibc("malloc_trim", 0)

    def _notice_erasure(self) -> None:
        """A scan finishes what a killed `forget` has left."""
        is_abandoned = erasure.is_abandoned(self._workers.pipeline.archive.root)
        if is_abandoned and not self._has_seen_erasure:
            self._scanner.request()
        self._has_seen_erasure = is_abandoned

    def _report(self) -> dict[str, Any]:
        return {
            "version": __version__,
            "watching": self._scanner.homes,
            "degraded": [{"path": k, **v._asdict()} for k, v in self._scanner.degraded.items()],
            "backlog": self._workers.backlog(),
            "outage": self._workers.outage.problem,
        }

    def _announce(self, pipeline: Pipeline) -> None:
        if not self._is_ready:
            self._instance.report(self._report())
        log.info("daemon.reloaded" if self._is_ready else "daemon.ready", **_identity(pipeline))
        systemd.notify("READY=1")
        self._is_ready = True

    def _wake(self) -> None:
        """Have the report for `status` brought up to date."""
        self._inbox.put(0)

    def _start(self, name: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        self._threads[name] = thread


def _open(settings: Settings) -> tuple[Archive, InstanceLock]:
    folder.create(settings.archive, settings.mask)
    archive, instance = Archive(settings.archive), InstanceLock(settings.archive)
    try:
        migrate(archive)
        archive.sweep()  # now, as it has to give way once the workers are staging files
    except BaseException:
        instance.release()
        raise
    return archive, instance


def _identity(pipeline: Pipeline) -> dict[str, object]:
    settings = pipeline.settings
    return {"roots": settings.roots, "archive": settings.archive, "version": __version__}


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):  # other C libraries lack it
        function(*arguments)
