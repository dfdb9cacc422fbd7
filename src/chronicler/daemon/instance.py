"""Allow only one daemon for each archive, and tell other commands about the one that runs."""

import fcntl
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from chronicler import __version__, codec, files
from chronicler.archive import folder
from chronicler.conversation import format_time
from chronicler.errors import RESTART, ChroniclerError
from chronicler.search import index
from chronicler.service.notify import is_launchd_agent
from chronicler.settings.config import state_directory
from chronicler.transcript import render

_WRITES = [folder.FORMAT, index.VERSION, render.VERSION]
"""The versions of all that is stored. Releases that differ in one would undo each other's work."""


class InstanceLock:
    """Marks this process as the daemon of an archive.

    It holds a lock in the archive, and writes a report for `status` to the state directory, which
    stays readable when the archive's disk does not.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._identity = {
            "pid": os.getpid(),
            "since": format_time(datetime.now(UTC)),
            "version": __version__,
            "writes": _WRITES,
            "launchd": is_launchd_agent(),
        }
        self._held: list[int] = []
        self._report: Mapping[str, Any] = {}
        self._claim()
        with suppress(OSError):
            state_directory().mkdir(parents=True, exist_ok=True)
            self._held.append(_lock(_report_path(root).with_suffix(".lock"), create=True) or -1)

    def keep(self) -> None:
        """Take the lock again if the archive's folder has been replaced by another."""
        if folder.exists(self._root):
            with suppress(OSError):
                path = _lock_path(self._root)
                if not path.exists() or not os.path.samestat(path.stat(), os.fstat(self._held[0])):
                    self._claim()

    def report(self, report: Mapping[str, Any]) -> None:
        """Write the report that `daemon_report` returns, if it has changed."""
        if report != self._report:
            with suppress(OSError):
                data = codec.dumps({**self._identity, **report})
                files.replace(_report_path(self._root), data, durable=False)
                self._report = report

    def release(self) -> None:
        files.discard(_report_path(self._root))
        for descriptor in self._held:
            with suppress(OSError):
                os.close(descriptor)

    def _claim(self) -> None:
        path = _lock_path(self._root)
        for _ in range(10):  # `status` holds the lock for an instant.
            descriptor = _lock(path, create=True)
            if descriptor is not None:
                break
            time.sleep(0.02)
        else:
            raise ChroniclerError(
                f"another `watch` (pid {_read(path).get('pid', 'unknown')}) is using the archive "
                f"{self._root}",
                "Stop that process first. The other commands work while it is running.",
            )
        if self._held:
            os.close(self._held.pop(0))
        self._held.insert(0, descriptor)
        with suppress(OSError):  # A full disk must not keep the daemon from starting.
            path.write_bytes(codec.dumps(self._identity))


def daemon_report(root: str) -> dict[str, Any] | None:
    """Return what the daemon of this archive says about itself, or None if none is running."""
    report = _report_path(root)
    lock = _lock_path(root)
    if _is_locked(report.with_suffix(".lock")):
        return _read(report) | _read(lock)
    return _read(lock) if _is_locked(lock) else None


def own_report(root: str) -> dict[str, Any] | None:
    """Return `daemon_report`, but without what a daemon that was killed has left in the report."""
    report = daemon_report(root)
    if report and report.get("pid") != _read(_report_path(root)).get("pid"):
        return _read(_lock_path(root))
    return report


def report_of_config(path: Path) -> dict[str, Any] | None:
    """Return the report of a running daemon that uses this config file, if there is one."""
    for file in sorted(state_directory().glob("daemon-*.json")):
        report = _read(file)
        used = report.get("config", {}).get("path")
        is_same = used and os.path.realpath(used) == os.path.realpath(path)
        if is_same and _is_locked(file.with_suffix(".lock")):
            return report
    return None


def needs_restart(report: Mapping[str, Any] | None) -> bool:
    """Return True if the daemon that wrote this report runs another release than this one."""
    if report is None:
        return False
    return report.get("version") != __version__ or report.get("writes") != _WRITES


def refuse_beside_incompatible_daemon(root: str) -> None:
    """Raise ChroniclerError if a daemon of another release is running, whose work we would undo."""
    if needs_restart(daemon_report(root)):
        raise ChroniclerError(
            "the running daemon belongs to another release of chronicler", RESTART
        )


def _lock_path(root: str) -> Path:
    return Path(root, folder.PRIVATE, "watch.lock")


def _report_path(root: str) -> Path:
    return state_directory() / f"daemon-{files.short_hash(os.path.realpath(root))}.json"


def _lock(path: Path, *, create: bool) -> int | None:
    """Lock a file and return its descriptor, or return None if another process has locked it.

    With `create` the lock is exclusive, and NFS grants that only on a file opened for writing.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o666)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if create else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def _is_locked(path: Path) -> bool:
    try:
        descriptor = _lock(path, create=False)
    except OSError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(codec.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
