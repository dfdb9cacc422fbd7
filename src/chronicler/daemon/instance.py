"""One daemon an archive, and how other commands learn about it."""

import fcntl
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from chronicler import codec, files
from chronicler.archive import folder
from chronicler.conversation import iso
from chronicler.errors import ChroniclerError
from chronicler.search import index
from chronicler.settings.config import state_directory
from chronicler.transcript import render

_WRITES = [folder.FORMAT, index.VERSION, render.VERSION]
"""Two releases that differ in any of these would undo each other's work."""


class InstanceLock:
    """A lock in the archive, and a report in the state directory, where no outage reaches."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._identity = {"pid": os.getpid(), "since": iso(datetime.now(UTC)), "writes": _WRITES}
        self._held: list[int] = []
        self._report: Mapping[str, Any] = {}
        self._claim()
        with suppress(OSError):
            state_directory().mkdir(parents=True, exist_ok=True)
            self._held.append(_lock(_report_path(root).with_suffix(".lock"), create=True) or -1)

    def keep(self) -> None:
        """Take the lock again if the archive has been swapped for another under us."""
        if folder.exists(self._root):
            with suppress(OSError):
                path = _lock_path(self._root)
                if not path.exists() or not os.path.samestat(path.stat(), os.fstat(self._held[0])):
                    self._claim()

    def report(self, report: Mapping[str, Any]) -> None:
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
        for _ in range(10):  # `status` holds it for an instant
            if (descriptor := _lock(path, create=True)) is not None:
                break
            time.sleep(0.02)
        else:
            raise ChroniclerError(
                f"another `watch` (pid {_read(path).get('pid', 'unknown')}) has the archive "
                f"{self._root}",
                "Stop that one first, or use the other commands, which all work beside it.",
            )
        if self._held:
            os.close(self._held.pop(0))
        self._held.insert(0, descriptor)
        with suppress(OSError):  # a full disk must not keep the daemon from starting
            path.write_bytes(codec.dumps(self._identity))


def daemon_report(root: str) -> dict[str, Any] | None:
    """What the daemon of this archive says about itself; None if none is running."""
    report, lock = _report_path(root), _lock_path(root)
    if _is_locked(report.with_suffix(".lock")):
        return _read(report) | _read(lock)
    return _read(lock) if _is_locked(lock) else None


def is_of_another_release(report: Mapping[str, Any] | None) -> bool:
    return report is not None and report.get("writes") != _WRITES


def _lock_path(root: str) -> Path:
    return Path(root, folder.PRIVATE, "watch.lock")


def _report_path(root: str) -> Path:
    return state_directory() / f"daemon-{files.short_hash(os.path.realpath(root))}.json"


def _lock(path: Path, *, create: bool) -> int | None:
    """An exclusive lock for a daemon, a shared one for a question; None if it is taken."""
    descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o666)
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
