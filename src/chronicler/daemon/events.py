"""Decide what each of watchdog's events calls for: a job, a further watch, or a scan.

The handlers run in watchdog's thread, so they do no more than open the changed file and queue it.
"""

import os
import sys
from enum import Enum, auto
from typing import NamedTuple, Protocol

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from chronicler.clients.base import HOME

# Every watch must have the same filter, because a second watch on a folder replaces the kernel's
# mask for the first. Without the deletions, a folder that is made anew is never watched again.
EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Kind(Enum):
    """The kind of a watch says which changes in its folder matter."""

    ROOT = auto()
    """A root is watched only for a .gemini directory that appears in it."""
    FOLDER = auto()
    """The folder is watched for its own files and for new subfolders, but not below those."""
    TREE = auto()
    """The folder is watched with everything below it."""
    WHOLE_HOME = auto()
    """A home is watched with everything below it, including the trees that hold no sources."""


class Target(NamedTuple):
    """A folder to watch, and the way to watch it."""

    path: str
    kind: Kind

    @property
    def is_recursive(self) -> bool:
        return self.kind in (Kind.TREE, Kind.WHOLE_HOME)

    def covers(self, path: str) -> bool:
        """Return True if a watch on this folder reports the changes at a path."""
        if self.is_recursive:
            return path.startswith(f"{self.path}/")
        return os.path.dirname(path) == self.path


def new_observer() -> BaseObserver:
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


class Listener(Protocol):
    """What a handler reports to. `Watcher` implements and describes these methods."""

    def notice(self, path: str) -> bool: ...
    def note_created(self, path: str) -> None: ...
    def note_activity(self, path: str) -> bool: ...
    def note_lost_events(self) -> None: ...
    def may_hold_sources(self, path: str) -> bool: ...
    def watch_anew(self, real: str) -> None: ...
    def request_scan(self) -> None: ...


class Handler(events.FileSystemEventHandler):
    """Receives the events of one watch."""

    def __init__(self, target: Target, listener: Listener) -> None:
        self.target = target
        self.real = os.path.realpath(target.path)  # A watch on a link misses some events.
        self.watch: ObservedWatch | None = None
        self.has_ended = False
        self._status = os.stat(self.real)
        self._departed: set[str] = set()  # These folders have been moved out of the watch.
        self._listener = listener

    def has_same_folder(self) -> bool:
        """Return False if the watched folder has been deleted, renamed or replaced."""
        try:
            real = os.path.realpath(self.target.path)
            return real == self.real and os.path.samestat(os.stat(real), self._status)
        except OSError:
            return False

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._listener.note_lost_events()
            return
        if event.is_directory and self.target.is_recursive:
            self._check_folder_move(event)
        if event.src_path:
            has_gone = _is_deletion(event) or isinstance(event, events.FileSystemMovedEvent)
            self._handle(event, os.fsdecode(event.src_path), has_gone=has_gone)
        if event.dest_path:
            self._handle(event, os.fsdecode(event.dest_path), has_gone=False)

    def _handle(self, event: events.FileSystemEvent, real: str, *, has_gone: bool) -> None:
        """Act on one of an event's paths. A move has two."""
        below = real[len(self.real) :].strip("/")
        if not below:
            if _is_deletion(event):
                self.has_ended = True
            self._listener.request_scan()
            return
        if self.target.kind is Kind.ROOT:
            if below == HOME:
                self._listener.request_scan()
            return
        path = f"{self.target.path}/{below}"
        is_reported = self._report(event, path, has_gone=has_gone)
        if not is_reported and self._changes_layout(event, below, has_gone=has_gone):
            self._listener.request_scan()

    def _report(self, event: events.FileSystemEvent, path: str, *, has_gone: bool) -> bool:
        """Report a change in a home. Return False if it concerns no source and no conversation."""
        is_source = self._listener.notice(path)
        if isinstance(event, events.FileCreatedEvent) and not event.is_synthetic:
            self._listener.note_created(path)
        if self.target.kind is not Kind.FOLDER or has_gone:
            return is_source
        is_active = self._listener.note_activity(path)
        return is_source or is_active

    def _changes_layout(self, event: events.FileSystemEvent, below: str, *, has_gone: bool) -> bool:
        """Return True if a link or a folder has come or gone that only a scan can deal with."""
        kind = self.target.kind
        if isinstance(event, events.FileModifiedEvent):
            return False
        path = f"{self.target.path}/{below}"
        if kind is Kind.WHOLE_HOME and not self._listener.may_hold_sources(path):
            return False
        if os.path.islink(os.path.join(self.real, below)):
            return True
        is_at_top = kind is Kind.FOLDER or (kind is Kind.WHOLE_HOME and "/" not in below)
        return event.is_directory and (has_gone or is_at_top)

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
            self._listener.watch_anew(self.real)


def _is_deletion(event: events.FileSystemEvent) -> bool:
    return isinstance(event, events.FileDeletedEvent | events.DirDeletedEvent)
