"""Keep watchdog's watches on the .gemini directories, and pass on what their handlers report.

The methods of `events.Listener` run in watchdog's thread. All others are for the scanner's thread.
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from chronicler import clients
from chronicler.clients.base import Client
from chronicler.clients.homes import is_sandbox
from chronicler.clients.sources import SourceFile
from chronicler.daemon.events import EVENTS, Handler, Kind, Target, new_observer
from chronicler.daemon.problems import Problem
from chronicler.logs import log
from chronicler.settings import Settings

MOST_ACTIVE = 12
"""The number of conversations whose own folders are watched. Each watch costs a thread."""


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
        self.has_lost_events = False
        self._on_source = on_source
        self._on_created = on_created
        self._on_activity = on_activity
        self._request_scan = request_scan
        self._clients: list[Client] = []
        self._handlers: dict[Target, Handler] = {}
        self._source_folders: list[Target] = []
        self._gaps: list[str] = []  # These folders may be missing from the watches on their trees.
        self._activity: dict[tuple[Target, ...], None] = {}
        self._active: dict[tuple[Target, ...], None] = {}  # The most recently active is last.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="watchdog")
        logger = logging.getLogger("watchdog.observers.inotify")
        logger.addHandler(self)
        logger.propagate = False
        self.observer = new_observer()
        self.observer.start()  # If it were started later, one failed watch would fail the start.

    def notice(self, path: str) -> bool:
        """Queue the source that a change at this path concerns. Return False if there is none."""
        source = clients.classify(path)
        if not source or all(client.name != source.client for client in self._clients):
            return False
        self._on_source(source)
        return True

    def note_created(self, path: str) -> None:
        """Pass on that a file is new."""
        self._on_created(path)

    def note_activity(self, path: str) -> bool:
        """Note that a path is in use. Return True if its client wants more folders watched."""
        targets = tuple(
            Target(folder.path, Kind.FOLDER)
            for client in self._clients
            for folder in client.watch_folders("", "", active=path)
        )
        if not targets:
            return False
        self._activity[targets] = None
        self._on_activity()
        return True

    def note_lost_events(self) -> None:
        """Note that the kernel's queue has overflowed, and ask for a scan."""
        self.has_lost_events = True
        self.request_scan()

    def request_scan(self) -> None:
        """Ask the scanner for a scan, which updates the watches too."""
        self._request_scan()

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
            if watches_roots():
                self._watch_conversation(targets, announce=announce)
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
        self._clients = clients.enabled(settings)
        folders = {home: _source_folders(home, settings) for home in homes}
        self._source_folders = [folder for home in homes for folder in folders[home]]
        fixed = [target for home in homes for target in _targets(home, folders[home])]
        wanted = list(fixed)
        if watches_roots():
            wanted += self._active_below(fixed)
            wanted += [Target(root, Kind.ROOT) for root in settings.roots]
        self._unwatch_trees_with_gaps(readable_again)
        for target in self._handlers.keys() - set(wanted):
            self._unwatch(target)
        problems = self._watch_all(wanted, fixed)
        self.watch_active(announce=False)  # The scan that follows finds the files.
        if not watches_roots():
            problems |= _unreadable(settings.roots)
        return problems

    def trees(self) -> tuple[str, ...]:
        """Return the path, with a final slash, of each folder that is watched with all below it."""
        return tuple(f"{each.path}/" for each in self._handlers if each.is_recursive)

    def _watch_conversation(self, targets: Iterable[Target], *, announce: bool) -> None:
        """Watch a conversation's nested folders, as far down as they exist."""
        for target in targets:
            try:
                is_new = self._ensure(target)
                if is_new and announce:
                    for name in os.listdir(target.path):
                        self.notice(f"{target.path}/{name}")
            except (FileNotFoundError, NotADirectoryError):
                return
            except OSError:
                self.request_scan()  # `update` will fail at it too, and report the problem.

    def _active_below(self, tops: Iterable[Target]) -> list[Target]:
        """Return the folders of the active conversations that are below one of these."""
        prefixes = tuple(f"{top.path}/" for top in tops)
        active = [target for targets in self._active for target in targets]
        return [target for target in active if target.path.startswith(prefixes)]

    def _unwatch_trees_with_gaps(self, readable_again: Iterable[str]) -> None:
        """Drop each recursive watch that may be missing one of its folders."""
        gaps = [os.path.realpath(path) for path in readable_again]
        while self._gaps:
            gaps.append(self._gaps.pop())
        for target, handler in list(self._handlers.items()):
            has_gap = any(f"{gap}/".startswith(f"{handler.real}/") for gap in gaps)
            if has_gap and target.is_recursive:
                self._unwatch(target)

    def _watch_all(self, wanted: list[Target], fixed: list[Target]) -> dict[str, Problem]:
        """Watch the wanted folders, and return the problem of each that cannot be watched.

        When one of the `fixed` folders gets its watch, its newest entries count as active.
        """
        problems = {}
        for target in wanted:
            try:
                is_new = self._ensure(target)
                if is_new and target.kind is Kind.FOLDER and target in fixed:
                    for path in _newest(target.path):
                        self.note_activity(path)
            except OSError as error:
                is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
                if target.kind is Kind.ROOT or not is_absent:
                    problems[target.path] = Problem.of(error)
        return problems

    def _ensure(self, target: Target) -> bool:
        """Watch a folder, unless it has a working watch. Return True if the watch is new."""
        handler = self._handlers.get(target)
        if handler and self._is_working(handler):
            return False
        self._unwatch(target)
        handler = Handler(target, self)
        os.scandir(handler.real).close()  # watchdog does not report a folder that it cannot read.
        handler.watch = self.observer.schedule(
            handler, handler.real, recursive=target.is_recursive, event_filter=EVENTS
        )
        self._handlers[target] = handler
        return True

    def _unwatch(self, target: Target) -> None:
        handler = self._handlers.pop(target, None)
        if not handler or not handler.watch:
            return
        for other in self._handlers.values():
            if other.watch == handler.watch:  # Two links to one folder share their watch.
                other.has_ended = True
        with suppress(KeyError):
            self.observer.unschedule(handler.watch)

    def _is_working(self, handler: Handler) -> bool:
        """Return False if a watch has ended, or its folder has been renamed or replaced."""
        if handler.has_ended or not handler.has_same_folder():
            return False
        emitters = list(self.observer.emitters)
        return any(each.watch == handler.watch and each.is_alive() for each in emitters)


def watches_roots() -> bool:
    """Return False on macOS, where a watch on a root would report every change below it."""
    return sys.platform != "darwin"


def _source_folders(home: str, settings: Settings) -> list[Target]:
    """Return a home, and the folders in it in which the clients' sources appear."""
    folders = [Target(home, Kind.FOLDER)]
    for client in clients.enabled(settings):
        for path, is_recursive in client.watch_folders(home, settings.archive):
            folders.append(Target(path, Kind.TREE if is_recursive else Kind.FOLDER))
    return folders


def _targets(home: str, source_folders: list[Target]) -> list[Target]:
    """Return the watches that a home always needs.

    A recursive watch cannot leave a subtree out, so each tree of sources gets its own. One watch
    covers the whole home on macOS, where more would save nothing, and in a sandbox, which has
    nothing to leave out and may be gone before a second watch is in place.
    """
    if watches_roots() and not is_sandbox(home):
        return source_folders
    links = [each for each in source_folders if each.is_recursive and os.path.islink(each.path)]
    return [Target(home, Kind.WHOLE_HOME), *links]


def _unreadable(folders: Iterable[str]) -> dict[str, Problem]:
    """Return the problem of each of these folders that cannot be listed."""
    problems = {}
    for folder in folders:
        try:
            os.scandir(folder).close()
        except OSError as error:
            problems[folder] = Problem.of(error)
    return problems


def _newest(folder: str) -> list[str]:
    """Return the paths of the entries of a folder that were changed last, with the latest last."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                found.append((entry.stat(follow_symlinks=False).st_mtime, entry.path))
    return [path for _, path in sorted(found)[-MOST_ACTIVE:]]
