"""The daemon's main thread, which starts and stops the others and checks their health."""

import math
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from chronicler import __version__, logs
from chronicler.archive import folder
from chronicler.clients import encrypted
from chronicler.daemon.embedding_process import EmbeddingSchedule
from chronicler.daemon.first_scan import FirstScanListener
from chronicler.daemon.instance import InstanceLock
from chronicler.daemon.live_settings import LiveSettings
from chronicler.daemon.scanner import Scanner
from chronicler.daemon.worker import Worker
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import log
from chronicler.service import notify as systemd
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.settings.protection import differing_keys
from chronicler.writer import Writer, create_archive

_STUCK_SECONDS = 900.0  # A job or a scan takes this long only on a network disk that has died.
_LONG_WAIT = 120.0  # A wait for the lock that lasts longer than this is reported as an outage.
_TICK = 2.0  # An idle daemon looks at the config file this often.
_REPORT_DELAY = 0.1  # While there is a backlog, the report for `status` is written no more often.
_PROGRESS = 0  # This message in the inbox says that the report may have changed.


class Daemon:
    """The running `watch` command. Creating it starts the threads, and `run` waits for the end."""

    def __init__(self, options: Options, settings: Settings, first_scan: FirstScanListener) -> None:
        self._first_scan = first_scan
        self._options = options
        self._embedding = EmbeddingSchedule(options)
        self._live = LiveSettings(options, settings)
        self._settings = settings  # These were in force at the last tick.
        self._inbox: SimpleQueue[int | BaseException] = SimpleQueue()
        self._is_ready = False
        self._has_seen_forget = False
        self._last_lock_wait = -math.inf
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._inbox.put(number))
        threading.excepthook = lambda hook: self._inbox.put(hook.exc_value or RuntimeError())
        sys.unraisablehook = lambda hook: log.warning(
            "library.warning", error=hook.exc_type.__name__
        )
        self._instance = _claim(settings)
        writer = _writer(settings, self._live)
        self._worker = Worker(writer, self._note_progress, first_scan)
        self._scanner = Scanner(self._worker, self._announce, self._note_progress)
        self._worker.request_scan = self._scanner.request
        self._threads: dict[str, threading.Thread] = {"observer": self._scanner.watcher.observer}
        for name, work in (("worker", self._worker.run), ("scanner", self._scanner.run)):
            self._threads[name] = threading.Thread(target=work, name=name, daemon=True)
            self._threads[name].start()

    def run(self) -> None:
        """Run until SIGTERM or SIGINT. Raise ChroniclerError if a thread fails."""
        try:
            timeout = min(systemd.heartbeat_interval(), _TICK)
            while True:
                message = self._tick(timeout)
                if message in (signal.SIGTERM, signal.SIGINT):
                    break
                if message == signal.SIGHUP:
                    self._reload()
            self._stop()
        finally:
            self._embedding.stop()
            self._instance.release()

    def _tick(self, timeout: float) -> int | None:
        """Wait for a message and do the routine checks. Return a signal's number if one came."""
        message = None
        with suppress(Empty):
            message = self._inbox.get(timeout=timeout)
            deadline = time.monotonic() + _REPORT_DELAY
            while message == _PROGRESS and self._worker.backlog() and time.monotonic() < deadline:
                message = self._inbox.get(timeout=_REPORT_DELAY)
        self._check_health(message)
        systemd.heartbeat(is_starting=not self._is_ready)
        self._instance.keep()
        self._follow_config_file()
        if self._is_ready:
            self._instance.report(self._report())
            self._embedding.tick(self._settings)
        # Any job finishes what a killed `forget` has left, and a scan is the job that always comes.
        is_unfinished = folder.has_unfinished_forget(self._worker.writer.root)
        if is_unfinished and not self._has_seen_forget:
            self._scanner.request()
        self._has_seen_forget = is_unfinished
        return message if isinstance(message, int) else None

    def _check_health(self, message: object) -> None:
        """Raise ChroniclerError if a thread has died or is stuck, so the service restarts."""
        if isinstance(message, ChroniclerError):
            raise message
        # A restart would not end another process's hold on the lock, and would close our files.
        is_waiting = self._worker.is_waiting_for_lock()
        if is_waiting:
            self._last_lock_wait = time.monotonic()
        is_long = time.monotonic() - self._worker.busy_since > _LONG_WAIT
        self._worker.note_long_wait(is_waiting and is_long)
        oldest = min(self._scanner.busy_since, max(self._worker.busy_since, self._last_lock_wait))
        dead = [name for name, thread in self._threads.items() if not thread.is_alive()]
        if isinstance(message, BaseException):
            problem = f"a thread died: {logs.trace(message)}"
        elif dead:
            problem = f"the {dead[0]} thread has ended"
        elif time.monotonic() - oldest > _STUCK_SECONDS:
            problem = f"a thread has been stuck for {_STUCK_SECONDS / 60:.0f} minutes"
        else:
            return
        raise ChroniclerError(problem, "Start the daemon again. It will archive what it missed.")

    def _follow_config_file(self) -> None:
        """Start a scan if the config file has gained a protection, so that old text obeys it too.

        New jobs do not depend on this, because each looks at the file when it has got the lock.
        """
        settings = self._live.current()
        if settings == self._settings:
            return
        keys = differing_keys(self._settings, settings)
        if keys:  # Otherwise a provisional pattern has been confirmed.
            log.info("daemon.settings_added", keys=keys)
        self._settings = settings
        self._worker.note_additions(settings)
        self._scanner.request()

    def _reload(self) -> None:
        root = self._worker.writer.root
        try:
            settings = self._options.load()
            # A job that waits for the lock gets the new settings, unless it is for another archive.
            is_same_archive = settings.archive == self._settings.archive
            live = self._live if is_same_archive else LiveSettings(self._options, settings)
            writer = _writer(settings, live)
            if os.path.realpath(settings.archive) != os.path.realpath(root):
                instance = _claim(settings)
                self._instance.release()
                self._instance = instance
        except (ChroniclerError, OSError) as error:
            remedy = f"{getattr(error, 'remedy', '')} The old settings stay in force.".strip()
            log.error("daemon.reload_failed", error=explain(error), remedy=remedy)
            return
        live.reset(settings)
        self._live = live
        self._settings = settings
        os.umask(settings.mask)
        logs.configure(settings, to_file=True)
        self._worker.replace_writer(writer)
        self._scanner.request()

    def _stop(self) -> None:
        """Finish the queue, unless Ctrl-C is pressed meanwhile."""
        # `timeout` and other supervisors signal the process and then its group.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        systemd.notify("STOPPING=1")
        self._scanner.stop()
        scanner = self._threads.pop("scanner")
        while scanner.is_alive() or not self._worker.drain(0.2):
            scanner.join(0.2)
            if self._tick(0) == signal.SIGINT:
                break
        log.info("daemon.stopped", **_identity(self._worker.writer.settings))

    def _report(self) -> dict[str, Any]:
        """Return what `status` shows about a running daemon."""
        return {
            "version": __version__,
            "archive": self._settings.archive,
            "watching": self._scanner.homes,
            "degraded": [{"path": k, **v._asdict()} for k, v in self._scanner.degraded.items()],
            "backlog": self._worker.backlog(),
            "outage": self._worker.outage.problem,
            "cleaning_failed": self._worker.cleaning_failed,
            "config": self._live.report(),
        }

    def _announce(self, writer: Writer) -> None:
        if not self._is_ready:
            self._instance.report(self._report())
            left_out = encrypted.report(self._scanner.homes, writer.settings)
            self._first_scan.start(self._scanner.homes, left_out)
        event = "daemon.reloaded" if self._is_ready else "daemon.ready"
        log.info(event, **_identity(writer.settings))
        systemd.notify("READY=1")
        self._is_ready = True

    def _note_progress(self) -> None:
        self._inbox.put(_PROGRESS)


def _claim(settings: Settings) -> InstanceLock:
    create_archive(settings.archive, settings.mask)
    return InstanceLock(settings.archive)


def _writer(settings: Settings, live: LiveSettings) -> Writer:
    writer = Writer(settings, in_force=live.current)
    writer.read_ledger()
    return writer


def _identity(settings: Settings) -> dict[str, object]:
    return {"roots": settings.roots, "archive": settings.archive, "version": __version__}
