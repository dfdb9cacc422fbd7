"""The archive's one lock. A process holds it for the whole of each job that changes anything."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from chronicler import files

# Release 0.2.0 locks these paths instead, in this order. A shared lock on each keeps it out.
_EARLIER_LOCKS = ("index.lock", ".", "tmp")


@contextmanager
def exclusive(private: Path, mask: int) -> Iterator[None]:
    """Wait for the lock of the archive whose private folder this is, and hold it.

    The lock files are opened for writing, because NFS refuses an exclusive lock otherwise.
    """
    with ExitStack() as held:
        # Whoever is next in line holds this one, so a process that releases the lock and asks for
        # it again at once cannot overtake.
        with files.created(private / "next.lock", os.O_RDWR, mask) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            lock = held.enter_context(files.created(private / "write.lock", os.O_RDWR, mask))
            fcntl.flock(lock, fcntl.LOCK_EX)
        for name in _EARLIER_LOCKS:
            with suppress(FileNotFoundError):
                fcntl.flock(held.enter_context(files.opened(private / name)), fcntl.LOCK_SH)
        yield
