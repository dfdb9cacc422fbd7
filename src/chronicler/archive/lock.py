"""The archive's lock, which a process holds for the whole of each job that changes anything.

A second lock guards no data. It only keeps two processes from embedding the same text.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chronicler import files


@contextmanager
def exclusive(
    private: Path, mask: int, before_waiting: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Wait for the lock of the archive whose private folder this is, and hold it.

    The lock files are opened for writing, because NFS refuses an exclusive lock otherwise.
    """
    with ExitStack() as held:
        # Whoever is next in line holds this one, so a process that releases the lock and asks for
        # it again at once cannot overtake.
        with files.created(private / "next.lock", os.O_RDWR, mask) as turn:
            _acquire(turn, before_waiting)
            lock = held.enter_context(files.created(private / "write.lock", os.O_RDWR, mask))
            _acquire(lock, before_waiting)
        yield


@contextmanager
def embedding(private: Path, mask: int, before_waiting: Callable[[], None]) -> Iterator[None]:
    """Wait until no other process is embedding this archive, and keep the others from starting."""
    with files.created(private / "embedding.lock", os.O_RDWR, mask) as lock:
        _acquire(lock, before_waiting)
        yield


def _acquire(descriptor: int, before_waiting: Callable[[], None]) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        before_waiting()
        fcntl.flock(descriptor, fcntl.LOCK_EX)
