"""Keep watchdog's watches on the .gemini directories, and turn its events into jobs.

The event handler runs in watchdog's thread, and only opens the changed file and queues it. All
other methods of `Watcher` are for the scanner's thread.
"""

import errno
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from chronicler import clients
from chronicler.clients.base import HOME, Client
from chronicler.clients.sources import SourceFile
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.settings import Settings
from chronicler.writer.homes import is_sandbox

MOST_ACTIVE = 12
"""The number of conversations whose own folders are watched. Each watch costs a thread."""

# Every watch must have the same filter, because a second watch on a folder replaces the kernel's
# mask for the first. Without the deletions, a folder that is made anew is never watched again.
_EVENTS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.FileDeletedEvent, events.DirCreatedEvent, events.DirMovedEvent),
    *(events.DirDeletedEvent, events.EventsLostEvent),
]


class Problem(NamedTuple):
    """A problem says why a folder cannot be watched or read, and what the user can do about it."""

    error: str
    remedy: str

    @classmethod
    def of(cls, error: OSError) -> "Problem":
        limits = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}
        is_macos = sys.platform == "darwin"
        if is_macos and error.errno == errno.EPERM:
            remedy = (
                "Allow chronicler's Python to read the folder, in System Settings > "
                "Privacy & Security."
            )
        elif is_macos and error.errno in limits:
            remedy = "Name fewer roots. Until then changes are found by scanning."
        elif limit := limits.get(error.errno or 0):
            remedy = (
                f"Raise the sysctl fs.inotify.{limit}. Until then changes are found by scanning."
            )
        elif error.errno == errno.ENOENT:
            remedy = "Create or mount the folder, or take it out of `roots`."
        else:
            remedy = "Make the folder readable."
        return cls(explain(error), remedy)


class _Kind(Enum):
    """The kind of a watch says which changes in its folder matter."""

    ROOT = auto()
    """A root is watched only for a .gemini directory that appears in it."""
    FOLDER = auto()
    """The folder is watched for its own files and for new subfolders, but not below those."""
    TREE = auto()
    """The folder is watched with everything below it."""
    WHOLE_HOME = auto()
    """A home is watched with everything below it, including the trees that hold no sources."""


class _Target(NamedTuple):
    path: str
    kind: _Kind

    @property
    def is_recursive(self) -> bool:
        return self.kind in (_Kind.TREE, _Kind.WHOLE_HOME)

    def covers(self, path: str) -> bool:
        """Return True if a watch on this folder reports the changes at a path."""
        if self.is_recursive:
            return path.startswith(f"{self.path}/")
        return os.path.dirname(path) == self.path


def _new_observer() -> BaseObserver:
    """Return an observer that reports each event at once.

    inotify reports a move in two halves. By default, watchdog holds back all events for half a
    second while it waits for the second half, which never comes for a move out of the watch.
    Without that wait, some renames arrive as a move out and a move in, each with one path.
    """
    if sys.platform != "linux":
        return Observer()
    from watchdog.observers.inotify import InotifyObserver
    from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

    InotifyMoveEventGrouper.delay = 0
    return InotifyObserver(generate_full_events=True)


class _Handler(events.FileSystemEventHandler):
    """Receives the events of one watch."""

    def __init__(self, target: _Target, watcher: "Watcher") -> None:
        self.target = target
        self.real = os.path.realpath(target.path)  # A watch on a link misses some events.
        status = os.stat(self.real)
        self.identity = self.real, status.st_dev, status.st_ino
        self.watch: ObservedWatch | None = None
        self.has_ended = False
        self._departed: set[str] = set()  # These folders have been moved out of the watch.
        self._watcher = watcher

    def dispatch(self, event: events.FileSystemEvent) -> None:
        watcher, kind = self._watcher, self.target.kind
        if isinstance(event, events.EventsLostEvent):
            watcher.has_lost_events = True
            watcher.request_scan()
            return
        if event.is_directory and self.target.is_recursive:
            self._check_folder_move(event)
        is_deletion = isinstance(event, events.FileDeletedEvent | events.DirDeletedEvent)
        is_move = isinstance(event, events.FileSystemMovedEvent)
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        for real in paths:
            below = real[len(self.real) :].strip("/")
            path = f"{self.target.path}/{below}"
            has_gone = is_deletion or (is_move and real != event.dest_path)
            if not below:
                self.has_ended = self.has_ended or is_deletion
                watcher.request_scan()
            elif kind is _Kind.ROOT:
                if below == HOME:
                    watcher.request_scan()
            else:
                is_source = watcher.notice(path)
                if isinstance(event, events.FileCreatedEvent) and not event.is_synthetic:
                    watcher.on_created(path)
                is_active = kind is _Kind.FOLDER and not has_gone and watcher.note_activity(path)
                is_new_link = not isinstance(event, events.FileModifiedEvent) and os.path.islink(
                    real
                )
                is_at_top = kind is _Kind.FOLDER or (kind is _Kind.WHOLE_HOME and "/" not in below)
                is_new_layout = event.is_directory and (has_gone or is_at_top)
                if not (is_new_link or is_new_layout) or is_source or is_active:
                    continue
                if kind is not _Kind.WHOLE_HOME or watcher.may_hold_sources(path):
                    watcher.request_scan()

    def _check_folder_move(self, event: events.FileSystemEvent) -> None:
        """Have the tree watched anew if watchdog may have lost track of a folder in it.

        watchdog drops a departed folder's watch in one thread, and adds watches in another. So a
        folder can end up unwatched if it comes back at once, or another takes its name.
        """
        is_move = isinstance(event, events.DirMovedEvent)
        if is_move and not event.dest_path:
            self._departed.add(os.fsdecode(event.src_path))
            return
        may_be_back = is_move and not event.src_path and bool(self._departed)
        takes_name = isinstance(event, events.DirCreatedEvent) and event.src_path in self._departed
        if may_be_back or takes_name:
            self._watcher.watch_anew(self.real)


class Watcher(logging.Handler):
    """Owns the observer and its watches.

    It is also a log handler, because watchdog only logs it when a new subfolder cannot be watched.
    """

    def __init__(
        self,
        on_source: Callable[[SourceFile], None],
        on_created: Callable[[str], None],
        on_activity: Callable[[], None],
        request_scan: Callable[[], None],
    ) -> None:
        """`on_created` is called with the path of each new file, after any call of `on_source`.

        `on_activity` is called when there is something for `watch_active` to do.
        """
        super().__init__()
        self.request_scan = request_scan
        self.on_created = on_created
        self.has_lost_events = False
        self._on_source = on_source
        self._on_activity = on_activity
        self._clients: list[Client] = []
        self._handlers: dict[_Target, _Handler] = {}
        self._source_folders: list[_Target] = []
        self._gaps: list[str] = []  # These folders may be missing from the watches on their trees.
        self._activity: dict[tuple[_Target, ...], None] = {}
        self._active: dict[tuple[_Target, ...], None] = {}  # The most recently active is last.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="watchdog")
        logger = logging.getLogger("watchdog.observers.inotify")
        logger.addHandler(self)
        logger.propagate = False
        self.observer = _new_observer()
        self.observer.start()  # If it were started later, one failed watch would fail the start.

    def notice(self, path: str) -> bool:
        """Queue the source that a change at this path concerns. Return False if there is none."""
        source = clients.classify(path)
        if is_wanted := bool(source and any(each.name == source.client for each in self._clients)):
            assert source
            self._on_source(source)
        return is_wanted

    def note_activity(self, path: str) -> bool:
        """Note that a path is in use. Return True if its client wants more folders watched."""
        folders = (f for client in self._clients for f in client.watch_folders("", "", active=path))
        if targets := tuple(_Target(each.path, _Kind.FOLDER) for each in folders):
            self._activity[targets] = None
            self._on_activity()
        return bool(targets)

    def may_hold_sources(self, path: str) -> bool:
        """Return False for a path in a part of a home that no client needs, such as a checkout."""
        return any(folder.covers(path) for folder in self._source_folders)

    def watch_anew(self, real: str) -> None:
        """Ask for a scan, and before it for a new watch on each tree that covers a real path."""
        self._gaps.append(real)
        self.request_scan()

    def emit(self, record: logging.LogRecord) -> None:
        match record.args:
            case (bytes() | str() as path, OSError()):
                self.watch_anew(os.fsdecode(path))
            case _:
                log.warning("library.warning", logger=record.name, error=record.getMessage())

    def watch_active(self, *, announce: bool = True) -> None:
        """Watch the folders of the conversations that have just been active, and drop old ones.

        With `announce`, the files that were written to such a folder before its watch are queued.
        """
        for targets in list(self._activity):
            del self._activity[targets]
            self._active.pop(targets, None)
            self._active[targets] = None
            for target in targets if watches_roots() else ():
                try:
                    if self._ensure(target) and announce:
                        for name in os.listdir(target.path):
                            self.notice(f"{target.path}/{name}")
                except (FileNotFoundError, NotADirectoryError):
                    break
                except OSError:
                    self.request_scan()  # `update` will fail at it too, and report the problem.
            for oldest in list(self._active)[:-MOST_ACTIVE]:
                del self._active[oldest]
                for target in oldest:
                    self._unwatch(target)

    def update(
        self, settings: Settings, homes: Sequence[str], readable_again: Iterable[str]
    ) -> dict[str, Problem]:
        """Watch these homes and no others. Return the problem of each folder that is not watched.

        A tree is watched anew if it covers a path in `readable_again`, which it had to leave out.
        """
        self._clients, problems = clients.enabled(settings), {}
        missed = [os.path.realpath(path) for path in readable_again]
        while self._gaps:
            missed.append(self._gaps.pop())
        folders = {home: _source_folders(home, settings) for home in homes}
        self._source_folders = [folder for home in homes for folder in folders[home]]
        fixed = [target for home in homes for target in _targets(home, folders[home])]
        tops = tuple(f"{target.path}/" for target in fixed)
        active = [t for targets in self._active for t in targets if t.path.startswith(tops)]
        roots = [_Target(root, _Kind.ROOT) for root in settings.roots]
        targets = [*fixed, *active, *roots] if watches_roots() else fixed
        for target, handler in list(self._handlers.items()):
            has_gap = any(f"{path}/".startswith(f"{handler.real}/") for path in missed)
            if target not in targets or (has_gap and target.is_recursive):
                self._unwatch(target)
        for target in targets:
            try:
                if self._ensure(target) and target.kind is _Kind.FOLDER and target in fixed:
                    for path in _newest(target.path):
                        self.note_activity(path)
            except OSError as error:
                is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
                if target.kind is _Kind.ROOT or not is_absent:
                    problems[target.path] = Problem.of(error)
        self.watch_active(announce=False)  # The scan that follows finds the files.
        for root in () if watches_roots() else settings.roots:
            try:
                os.scandir(root).close()
            except OSError as error:
                problems[root] = Problem.of(error)
        return problems

    def trees(self) -> tuple[str, ...]:
        """Return the path, with a final slash, of each folder that is watched with all below it."""
        return tuple(f"{each.path}/" for each in self._handlers if each.is_recursive)

    def _ensure(self, target: _Target) -> bool:
        """Watch a folder, unless it has a working watch. Return True if the watch is new."""
        if (handler := self._handlers.get(target)) and self._is_working(handler):
            return False
        self._unwatch(target)
        handler = _Handler(target, self)
        os.scandir(handler.real).close()  # watchdog does not report a folder that it cannot read.
        handler.watch = self.observer.schedule(
            handler, handler.real, recursive=target.is_recursive, event_filter=_EVENTS
        )
        self._handlers[target] = handler
        return True

    def _unwatch(self, target: _Target) -> None:
        if (handler := self._handlers.pop(target, None)) and handler.watch:
            for other in self._handlers.values():  # Two links to one folder share their watch.
                other.has_ended = other.has_ended or other.watch == handler.watch
            with suppress(KeyError):
                self.observer.unschedule(handler.watch)

    def _is_working(self, handler: _Handler) -> bool:
        """Return False if a watch has ended, or its folder has been renamed or replaced."""
        try:
            if handler.has_ended or _Handler(handler.target, self).identity != handler.identity:
                return False
        except OSError:
            return False
        return any(e.watch == handler.watch and e.is_alive() for e in list(self.observer.emitters))


def watches_roots() -> bool:
    """Return False on macOS, where a watch on a root would report every change below it."""
    return sys.platform != "darwin"


def _source_folders(home: str, settings: Settings) -> list[_Target]:
    """Return a home, and the folders in it in which the clients' sources appear."""
    folders = [_Target(home, _Kind.FOLDER)]
    for client in clients.enabled(settings):
        for path, is_recursive in client.watch_folders(home, settings.archive):
            folders.append(_Target(path, _Kind.TREE if is_recursive else _Kind.FOLDER))
    return folders


def _targets(home: str, source_folders: list[_Target]) -> list[_Target]:
    """Return the watches that a home always needs.

    A recursive watch cannot leave a subtree out, so each tree of sources gets its own. One watch
    covers the whole home on macOS, where more would save nothing, and in a sandbox, which has
    nothing to leave out and may be gone before a second watch is in place.
    """
    if watches_roots() and not is_sandbox(home):
        return source_folders
    links = [each for each in source_folders if each.is_recursive and os.path.islink(each.path)]
    return [_Target(home, _Kind.WHOLE_HOME), *links]


def _newest(folder: str) -> list[str]:
    """Return the paths of the entries of a folder that were changed last, with the latest last."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                found.append((entry.stat(follow_symlinks=False).st_mtime, entry.path))
    return [path for _, path in sorted(found)[-MOST_ACTIVE:]]
