"""Keep one observer's watches on the .gemini directories. Its handler only filters and queues."""

import errno
import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from chronicler.errors import explain
from chronicler.gemini import layout
from chronicler.logs import log

# The same for every watch: a second watch on a folder replaces the kernel's mask for the first.
# Without the deletions, a folder that is removed and made again is never watched again.
_EVENTS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.FileDeletedEvent, events.DirCreatedEvent, events.DirMovedEvent),
    *(events.DirDeletedEvent, events.EventsLostEvent),
]


class Problem(NamedTuple):
    error: str
    remedy: str

    @classmethod
    def of(cls, error: OSError) -> "Problem":
        limits = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
        if limit := limits.get(error.errno or 0):
            remedy = (
                f"Raise the sysctl fs.inotify.{limit}. Until then changes are found by scanning."
            )
        elif error.errno == errno.ENOENT:
            remedy = "Create or mount the folder, or take it out of `roots`."
        else:
            remedy = "Make the folder readable."
        return cls(explain(error), remedy)


class _Target(NamedTuple):
    path: str
    position: tuple[str, ...] | None
    """Under its .gemini directory; None for a root, which is watched for a new .gemini."""


class _Handler(events.FileSystemEventHandler):
    def __init__(self, target: _Target, watcher: "Watcher") -> None:
        self.target = target
        self.real = os.path.realpath(target.path)  # a watch on a link only half works
        status = os.stat(self.real)
        self.identity = self.real, status.st_dev, status.st_ino
        self.watch: ObservedWatch | None = None
        self.is_spent = False
        self._watcher = watcher

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._watcher.events_lost = True
            self._watcher.on_reshaped()
            return
        is_deletion = isinstance(event, events.FileDeletedEvent | events.DirDeletedEvent)
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        for path in paths:
            below = tuple(filter(None, path[len(self.real) :].split("/")))
            if not below:
                self.is_spent = self.is_spent or is_deletion
                self._watcher.on_reshaped()
            elif self.target.position is None:
                if below == (layout.GEMINI,):
                    self._watcher.on_reshaped()
            else:
                parts = self.target.position + below
                if len(parts) == 1 and (event.is_directory or parts == ("tmp",)):
                    self._watcher.on_reshaped()
                if path is paths[-1] and not is_deletion and layout.is_source(parts):
                    self._watcher.on_source(os.path.join(self.target.path, *below))


class Watcher(logging.Handler):
    """Also a log handler: watchdog only logs a warning when a new subfolder goes unwatched."""

    def __init__(self, on_source: Callable[[str], None], on_reshaped: Callable[[], None]) -> None:
        super().__init__()
        self.on_source = on_source
        self.on_reshaped = on_reshaped
        self.events_lost = False
        self._handlers: dict[_Target, _Handler] = {}
        self._deaf: list[tuple[str, OSError]] = []
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="watchdog")
        logger = logging.getLogger("watchdog.observers.inotify")
        logger.addHandler(self)
        logger.propagate = False
        self.observer = Observer()
        self.observer.start()  # first, or one watch that fails would fail the start

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (bytes() | str() as path, OSError() as error):
                self._deaf.append((os.fsdecode(path), error))
                self.on_reshaped()
            case _:
                log.warning("library.warning", logger=record.name, error=record.getMessage())

    def update(
        self, roots: Iterable[str], geminis: Iterable[str], again: Iterable[str]
    ) -> dict[str, Problem]:
        """Watch these directories and no others. Returns the places that are not watched.

        A watch that covers a path in `again` is made anew, as it stays deaf to what it missed.
        """
        problems = {}
        again = [os.path.realpath(path) for path in again]
        while self._deaf:
            again.append(self._deaf.pop()[0])
        targets = [target for gemini in geminis for target in _targets(gemini)]
        targets += [_Target(root, None) for root in roots]
        for target, handler in list(self._handlers.items()):
            is_deaf = target.position and any(f"{p}/".startswith(f"{handler.real}/") for p in again)
            if target not in targets or is_deaf or not self._is_sound(handler):
                self._unwatch(self._handlers.pop(target))
        for target in targets:
            try:
                if target not in self._handlers:
                    self._handlers[target] = self._watch(target)
            except OSError as error:
                if target.position is None or not isinstance(error, FileNotFoundError):
                    problems[target.path] = Problem.of(error)
        return problems

    def _watch(self, target: _Target) -> _Handler:
        handler = _Handler(target, self)
        os.scandir(handler.real).close()  # watchdog says nothing of a folder it cannot read
        handler.watch = self.observer.schedule(
            handler, handler.real, recursive=bool(target.position), event_filter=_EVENTS
        )
        return handler

    def _unwatch(self, handler: _Handler) -> None:
        assert handler.watch
        for other in self._handlers.values():  # two links to one folder share their watch
            other.is_spent = other.is_spent or other.watch == handler.watch
        try:
            self.observer.unschedule(handler.watch)
        except KeyError:
            return

    def _is_sound(self, handler: _Handler) -> bool:
        """A watch follows its folder through a rename, and an inode's number is soon reused."""
        try:
            if handler.is_spent or _Handler(handler.target, self).identity != handler.identity:
                return False
        except OSError:
            return False
        return any(e.watch == handler.watch and e.is_alive() for e in list(self.observer.emitters))


def _targets(gemini: str) -> Iterator[_Target]:
    """A recursive watch cannot leave a subtree out, so each folder at the top has its own."""
    yield _Target(gemini, ())
    try:
        with os.scandir(gemini) as entries:
            folders = [entry for entry in entries if layout.is_entered(entry, [entry.name])]
    except OSError:
        return
    yield from (_Target(entry.path, (entry.name,)) for entry in folders)
