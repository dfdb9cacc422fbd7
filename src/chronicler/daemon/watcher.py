"""Keep one observer's watches on the .gemini directories. Its handler only filters and queues."""

import errno
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from chronicler import clients
from chronicler.clients import database
from chronicler.clients.base import HOME, Client
from chronicler.daemon.folders import Folders
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer.homes import is_sandbox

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


class _Kind(Enum):
    ROOT = auto()
    """Watched for a new home."""
    HOME = auto()
    """For its own files, and for new folders."""
    TREE = auto()
    """For all that is below it."""


class _Target(NamedTuple):
    path: str
    kind: _Kind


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
            self._watcher.lose_events()
            return
        is_deletion = isinstance(event, events.FileDeletedEvent | events.DirDeletedEvent)
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        for path in paths:
            below, kind = path[len(self.real) :].strip("/"), self.target.kind
            has_gone = is_deletion or path is not paths[-1]
            source = f"{self.target.path}/{below}"
            if not below:
                self.is_spent = self.is_spent or is_deletion
                self._watcher.on_reshaped()
            elif kind is _Kind.ROOT:
                if below == HOME:
                    self._watcher.on_reshaped()
            elif not self._watcher.on_change(source, has_gone) and (
                (event.is_directory and (has_gone or kind is _Kind.HOME))
                or (not isinstance(event, events.FileModifiedEvent) and os.path.islink(path))
            ):
                self._watcher.on_reshaped()


class Watcher(logging.Handler):
    """Also a log handler: watchdog only logs a warning when a new subfolder goes unwatched."""

    def __init__(
        self,
        on_source: Callable[[str], None],
        on_reshaped: Callable[[], None],
        start: Callable[[str, Callable[[], None]], None],
    ) -> None:
        super().__init__()
        self.folders = Folders(self.on_change, on_reshaped, self.lose_events, start)
        self._on_source = on_source
        self._clients: list[Client] = []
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

    def on_change(self, path: str, has_gone: bool) -> bool:
        """Returns whether it concerns a source. A database also changes when its WAL does."""
        source = path.removesuffix(database.WAL)
        member = next(filter(None, (client.classify(source) for client in self._clients)), None)
        if not member or (source != path and not member.is_database):
            return False
        if has_gone and source == path:
            self.on_reshaped()  # a scan says what has been deleted
        else:
            self._on_source(source)
        return True

    def lose_events(self) -> None:
        self.events_lost = True
        self.on_reshaped()

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (bytes() | str() as path, OSError() as error):
                self._deaf.append((os.fsdecode(path), error))
                self.on_reshaped()
            case _:
                log.warning("library.warning", logger=record.name, error=record.getMessage())

    def update(
        self, settings: Settings, homes: Sequence[str], again: Iterable[str]
    ) -> dict[str, Problem]:
        """Watch these directories and no others. Returns the places that are not watched.

        A watch that covers a path in `again` is made anew, as it stays deaf to what it missed.
        """
        self._clients = clients.chosen(settings)
        failed = self.folders.update(self._clients, homes)
        problems = {path: Problem.of(error) for path, error in failed.items()}
        again = [os.path.realpath(path) for path in again]
        while self._deaf:
            again.append(self._deaf.pop()[0])
        targets = [target for home in homes for target in _targets(home, settings)]
        if watches_roots():
            targets += [_Target(root, _Kind.ROOT) for root in settings.roots]
        for target, handler in list(self._handlers.items()):
            is_deaf = any(f"{path}/".startswith(f"{handler.real}/") for path in again)
            is_deaf = is_deaf and target.kind is _Kind.TREE
            if target not in targets or is_deaf or not self._is_sound(handler):
                self._unwatch(self._handlers.pop(target))
        for target in targets:
            try:
                if target not in self._handlers:
                    self._handlers[target] = self._watch(target)
            except OSError as error:
                if target.kind is _Kind.ROOT or not isinstance(error, FileNotFoundError):
                    problems[target.path] = Problem.of(error)
        for root in () if watches_roots() else settings.roots:
            try:
                os.scandir(root).close()
            except OSError as error:
                problems[root] = Problem.of(error)
        return problems

    def _watch(self, target: _Target) -> _Handler:
        handler = _Handler(target, self)
        os.scandir(handler.real).close()  # watchdog says nothing of a folder it cannot read
        handler.watch = self.observer.schedule(
            handler, handler.real, recursive=target.kind is _Kind.TREE, event_filter=_EVENTS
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


def watches_roots() -> bool:
    """On macOS a watch covers all that is below it, so one on a root would hear the whole home."""
    return sys.platform != "darwin"


def _targets(home: str, settings: Settings) -> Iterator[_Target]:
    """A recursive watch cannot leave a subtree out, so each tree of sources has its own.

    On macOS that would save nothing, and a watch that is not recursive misses new folders. Nor has
    a sandbox's home anything to leave out, or any time to lose.
    """
    is_whole = not watches_roots() or is_sandbox(home)
    yield _Target(home, _Kind.TREE if is_whole else _Kind.HOME)
    for client in clients.chosen(settings):
        for path in client.places(home, settings.archive):
            if not is_whole or os.path.islink(path):
                yield _Target(path, _Kind.TREE)
