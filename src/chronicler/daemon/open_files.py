"""Hold live sources open, because an open file can still be read after it has been deleted.

So a client cannot outrun the daemon by deleting a file, however long the writer is busy.

Only so many files can be open, and those that stay should be the ones that a client will write
again. A client writes a few files at a time, while a copy or a bulk edit writes hundreds. So a file
that was written alone is kept in preference to one that was written in a flood.
"""

import math
import os
import resource
import stat
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from chronicler import clients
from chronicler.archive.records import Metadata
from chronicler.clients.sources import ConversationFile, Database, SideFile, SourceFile
from chronicler.daemon.queue import FLOOD
from chronicler.projects import repositories
from chronicler.writer import OpenFile

HOLD_SECONDS = 600.0
"""A file is closed once it has had no event for this long and no job is queued for it."""
_MOST = 256
_LOOKUP_INTERVAL = 1.0  # A project that is not known yet is looked up no more often than this.


class _Pace(IntEnum):
    """How quickly other files were changing when a file was written. Calmer is greater."""

    FLOOD = 0
    TRICKLE = 1
    CALM = 2

    @classmethod
    def of(cls, seconds: float) -> "_Pace":
        """Return the pace at which the last FLOOD files have changed, if that took so long."""
        if seconds < 1:
            return cls.FLOOD
        if seconds < 60:
            return cls.TRICKLE
        return cls.CALM


@dataclass(eq=False)
class _Held:
    """One open file. Its path may name another file by now."""

    descriptor: int
    last_event: float
    is_conversation: bool
    pace: _Pace
    """The calmest pace at which the path has been written."""
    is_new: bool = False
    """True if the daemon has seen the file being created."""
    metadata: Metadata = field(default_factory=Metadata)
    noted_at: float = -math.inf
    """The time at which the file's project was last looked up."""
    is_unlinked: bool = False
    """True once the path has been seen to name another file, or none."""
    archived: tuple[int, int] | None = None
    """The size and mtime that the file had when it was archived, or None if it has changed."""

    def state(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def look(self, path: str) -> None:
        """Find out whether `path` still names this file, and then whether the file has changed."""
        try:
            self.is_unlinked = not os.path.samestat(os.lstat(path), os.fstat(self.descriptor))
        except OSError:
            self.is_unlinked = True
        if self.archived != self.state():
            self.archived = None


class _Loan(NamedTuple):
    """A held file that a job is reading, and what was true of it when the job began."""

    held: _Held
    state: tuple[int, int]
    was_unlinked: bool


class OpenFiles:
    """The sources that are held open. Any thread may call `hold`."""

    def __init__(self) -> None:
        self.has_exclusions = False
        """True if the settings exclude any project, so that each project must be known."""
        self._lock = threading.Lock()
        self._files: dict[str, list[_Held]] = {}  # The quietest path and its oldest file are first.
        self._last_events: dict[str, float] = {}  # The latest paths to change, the newest last.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST if limit == resource.RLIM_INFINITY else min(_MOST, limit // 4)

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def hold(self, source: SourceFile) -> None:
        """Open a source unless it is open already, and note that it has just had an event."""
        self._hold(source, self._note_event(source.path))

    def hold_recent(self, sources: Mapping[str, os.stat_result]) -> None:
        """Open those of a scan's sources that were written in the last HOLD_SECONDS.

        If they are too many, open the ones that are most likely to be in use.
        """
        since = time.time() - HOLD_SECONDS
        recent = sorted(
            (status.st_mtime, path) for path, status in sources.items() if status.st_mtime > since
        )
        candidates = []
        for index, (mtime, path) in enumerate(recent):
            earlier = recent[index - FLOOD][0] if index >= FLOOD else -math.inf
            source = clients.source_at(path)
            if not isinstance(source, Database):
                candidates.append((_Pace.of(mtime - earlier), source))
        candidates.sort(key=lambda each: (isinstance(each[1], ConversationFile), each[0]))
        for pace, source in candidates[-self._most :]:
            if source.path not in self:
                self._hold(source, pace)

    def note_created(self, path: str) -> None:
        """Note that a held file is new, which sets it apart from a flood of changes to old ones."""
        with self._lock:
            if path in self._files:
                self._files[path][-1].is_new = True

    @contextmanager
    def lend(self, paths: Iterable[str], finished: Container[str]) -> Iterator[dict[str, OpenFile]]:
        """Give a job its own descriptors for those of its sources that are held.

        Where a path has named several files, the job gets the oldest that is not yet archived. The
        job must add each path that it has dealt with to `finished` before the block ends.
        """
        lent = {}
        loans = {}
        with self._lock:
            for path in paths:
                self._close_archived_and_unlinked(path)
                if path in self._files:
                    oldest = self._files[path][0]
                    lent[path] = OpenFile(os.dup(oldest.descriptor), oldest.metadata)
                    loans[path] = _Loan(oldest, oldest.state(), oldest.is_unlinked)
        try:
            yield lent
        finally:
            with self._lock:
                for path, loan in loans.items():
                    os.close(lent[path].descriptor)
                    if path in finished:
                        self._note_archived(path, loan)

    def unlinked(self) -> list[str]:
        """Return the paths of the held files that have been deleted or replaced."""
        with self._lock:
            for path, held in self._files.items():
                held[0].look(path)
            return [path for path, held in self._files.items() if held[0].is_unlinked]

    def close_quiet(self, is_needed: Callable[[str], bool]) -> None:
        """Close the files that have been quiet for HOLD_SECONDS and that no job will need."""
        with self._lock:
            for path, held in list(self._files.items()):
                if time.monotonic() - held[-1].last_event > HOLD_SECONDS and not is_needed(path):
                    for each in list(held):
                        self._close(path, each)

    def _close_archived_and_unlinked(self, path: str) -> None:
        for each in list(self._files.get(path, ())):
            each.look(path)
            if each.is_unlinked and each.archived:
                self._close(path, each)

    def _note_archived(self, path: str, loan: _Loan) -> None:
        if loan.held not in self._files.get(path, ()):
            return
        loan.held.archived = loan.state
        # A file that was deleted during the job may have grown after it was read, so it stays.
        if loan.was_unlinked:
            self._close(path, loan.held)

    def _note_event(self, path: str) -> _Pace:
        """Note the time of an event, and return the pace of the events on other paths before it."""
        now = time.monotonic()
        with self._lock:
            self._last_events.pop(path, None)
            others = list(self._last_events)
            earlier = self._last_events[others[-FLOOD]] if len(others) >= FLOOD else -math.inf
            for other in others[:-FLOOD]:
                del self._last_events[other]
            self._last_events[path] = now
        return _Pace.of(now - earlier)

    def _hold(self, source: SourceFile, pace: _Pace) -> None:
        # A database is never held, because closing it would release SQLite's locks on it.
        if not isinstance(source, Database):
            with self._lock, suppress(OSError):  # The job for the source will report any error.
                self._open(source, pace)
        # A change to a database or another side file may be what names the log's project.
        log = source.log if isinstance(source, SideFile) else source
        if log:
            self._note_project(log)

    def _open(self, source: SourceFile, pace: _Pace) -> None:
        """Open a regular file without blocking or following a link, unless it is open already."""
        path = source.path
        now = time.monotonic()
        held = self._files.get(path, [])
        if held:
            self._files[path] = self._files.pop(path)
            pace = max(pace, held[-1].pace)
        for each in held:
            each.look(path)
            each.last_event = now
            each.pace = pace
        is_open = any(not each.is_unlinked for each in held)
        if is_open or not stat.S_ISREG(os.lstat(path).st_mode):
            return
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        opened = _Held(descriptor, now, isinstance(source, ConversationFile), pace)
        opened.is_new = any(each.is_new for each in held)
        self._files[path] = [*held, opened]
        self._make_room_for(opened)

    def _note_project(self, source: SourceFile) -> None:
        """Look up the project of a held file now, as the files that name it may be deleted too."""
        with self._lock:
            if source.path not in self._files or not isinstance(source, ConversationFile):
                return
            held = self._files[source.path][-1]
        now = time.monotonic()
        is_known = held.metadata.project and not held.metadata.is_guess
        interval = _LOOKUP_INTERVAL if self.has_exclusions else HOLD_SECONDS
        if is_known or now - held.noted_at < interval:
            return
        held.noted_at = now
        metadata = clients.named(source.client).metadata(source.home)
        # The full lookup is slow, so it is made only if an exclusion may depend on it.
        look_up = metadata.about if self.has_exclusions else metadata.project
        found = look_up(source.path)
        if found.project:
            # A worktree may be removed before the file's job runs, and its link goes with it.
            places = map(repositories.place_of, dict.fromkeys([found.project, *found.workspaces]))
            held.metadata = found._replace(places=tuple(places))

    def _make_room_for(self, opened: _Held) -> None:
        """If too many files are open, close the least worthy other one, or the quietest of such."""
        others = [
            (path, each)
            for path, held in self._files.items()
            for each in held
            if each is not opened
        ]
        if len(others) >= self._most:
            path, least = min(others, key=lambda other: self._worth(*other))
            self._close(path, least)

    def _worth(self, path: str, held: _Held) -> tuple[int, ...]:
        """Return the reasons to keep a file open, with the strongest first."""
        may_grow = held.is_conversation and not held.is_unlinked
        is_needed = may_grow or not held.archived
        # A path that is replaced again and again must not take the place of all others.
        is_within_share = len(self._files[path]) <= self._most // 8
        is_last_copy = held.is_unlinked and not held.archived
        return is_needed, is_within_share, is_last_copy, held.pace, may_grow, held.is_new

    def _close(self, path: str, held: _Held) -> None:
        os.close(held.descriptor)
        self._files[path].remove(held)
        if not self._files[path]:
            del self._files[path]
