"""Hold live sources open, because an open file can still be read after it has been deleted.

So a client cannot outrun the daemon by deleting a file, however long the writer is busy.
"""

import math
import os
import resource
import stat
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from chronicler import clients
from chronicler.archive.records import Metadata
from chronicler.clients.sources import ConversationFile, Database, SideFile, SourceFile
from chronicler.writer.jobs import OpenFile

HOLD_SECONDS = 600.0
"""A file is closed once it has had no event for this long and no job is queued for it."""
_MOST = 256
_LOOKUP_INTERVAL = 1.0  # A project that is not known yet is looked up no more often than this.


@dataclass(eq=False)
class _Held:
    """One open file. Its path may name another file by now."""

    descriptor: int
    last_event: float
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


class OpenFiles:
    """The sources that are held open. Any thread may call `hold`."""

    def __init__(self) -> None:
        self.has_exclusions = False
        """True if the settings exclude any project, so that each project must be known."""
        self._lock = threading.Lock()
        self._files: dict[str, list[_Held]] = {}  # The quietest path and its oldest file are first.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = _MOST if limit == resource.RLIM_INFINITY else min(_MOST, limit // 4)

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def hold(self, source: SourceFile) -> None:
        """Open a source unless it is open already, and note that it has just had an event.

        A database is never held, because closing it would release SQLite's locks on it.
        """
        if not isinstance(source, Database):
            with self._lock, suppress(OSError):  # The job for the source will report any error.
                self._open(source.path)
        # A change to a database or another side file may be what names the log's project.
        if log := source.log if isinstance(source, SideFile) else source:
            self._note_project(log)

    @contextmanager
    def lend(self, paths: Iterable[str], finished: Container[str]) -> Iterator[dict[str, OpenFile]]:
        """Give a job its own descriptors for those of its sources that are held.

        Where a path has named several files, the job gets the oldest that is not yet archived. The
        job must add each path that it has dealt with to `finished` before the block ends.
        """
        lent, before = {}, {}
        with self._lock:
            for path in paths:
                for each in list(self._files.get(path, ())):
                    each.look(path)
                    if each.is_unlinked and each.archived:
                        self._close(path, each)
                for each in self._files.get(path, [])[:1]:
                    lent[path] = OpenFile(os.dup(each.descriptor), each.metadata)
                    before[path] = each, each.state(), each.is_unlinked
        try:
            yield lent
        finally:
            with self._lock:
                for path, (each, state, was_unlinked) in before.items():
                    os.close(lent[path].descriptor)
                    if path in finished and each in self._files.get(path, ()):
                        each.archived = state
                        # A file that was deleted during the job may have grown after it was read.
                        if was_unlinked:
                            self._close(path, each)

    def unlinked(self) -> list[str]:
        """Return the paths of the held files that have been deleted or replaced."""
        with self._lock:
            for path, held in self._files.items():
                held[0].look(path)
            return [path for path, held in self._files.items() if held[0].is_unlinked]

    def close_quiet(self, is_queued: Callable[[str], bool]) -> None:
        """Close the files that have been quiet for HOLD_SECONDS and that no job is queued for."""
        with self._lock:
            for path, held in list(self._files.items()):
                if time.monotonic() - held[-1].last_event > HOLD_SECONDS and not is_queued(path):
                    for each in list(held):
                        self._close(path, each)

    def _open(self, path: str) -> None:
        """Open a regular file without blocking or following a link, unless it is open already."""
        if held := self._files.pop(path, []):
            self._files[path] = held
        for each in held:
            each.look(path)
            each.last_event = time.monotonic()
        if all(each.is_unlinked for each in held) and stat.S_ISREG(os.lstat(path).st_mode):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            self._files.setdefault(path, held).append(_Held(descriptor, time.monotonic()))
            self._close_surplus()

    def _note_project(self, source: SourceFile) -> None:
        """Look up the project of a held file now, as the files that name it may be deleted too."""
        held, now = next(reversed(self._files.get(source.path, [])), None), time.monotonic()
        if not held or not isinstance(source, ConversationFile):
            return
        is_known = held.metadata.project and not held.metadata.is_guess
        interval = _LOOKUP_INTERVAL if self.has_exclusions else HOLD_SECONDS
        if is_known or now - held.noted_at < interval:
            return
        metadata, held.noted_at = clients.named(source.client).metadata(source.home), now
        # The full lookup is slow, so it is made only if an exclusion may depend on it.
        found = (
            metadata.about(source.path) if self.has_exclusions else metadata.project(source.path)
        )
        held.metadata = found if found.project else held.metadata

    def _close_surplus(self) -> None:
        """Close one file if too many are open.

        The first choice is a file that is archived, then the oldest file of the path that has the
        most, and then a file that can be opened again. Among equals, the quietest is closed.
        """
        held = [(path, each) for path, some in self._files.items() for each in some]
        if len(held) > self._most:
            ranks = [
                (not each.archived, -len(self._files[path]), self._files[path][-1].is_unlinked)
                for path, each in held
            ]
            self._close(*held[ranks.index(min(ranks))])

    def _close(self, path: str, held: _Held) -> None:
        os.close(held.descriptor)
        self._files[path].remove(held)
        if not self._files[path]:
            del self._files[path]
