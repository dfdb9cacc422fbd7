"""The tombstones, by which a forgotten conversation is recognised if it turns up again.

Each is the hash of a key, such as a session ID and a file name, so none can be read back.
"""

from collections.abc import Iterable
from pathlib import Path

from chronicler import files
from chronicler.archive import folder


class Tombstones:
    """The hashes in the archive's `forgotten` file, as they were at the last `refresh`."""

    def __init__(self, root: str) -> None:
        self._stamp = ""
        self._path = Path(root, folder.PRIVATE, "forgotten")
        self._hashes: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def refresh(self) -> None:
        stamp = files.stamp_of(str(self._path))
        if stamp == self._stamp:
            return
        text = self._path.read_text("utf-8", errors="replace") if stamp else ""
        self._hashes = set(text.split())
        self._stamp = stamp

    def holds_any(self, keys: Iterable[str]) -> bool:
        """Return True if there is a tombstone for any of these keys."""
        return not self._hashes.isdisjoint(map(hashed, keys))

    def is_retired(self, identifier: str) -> bool:
        """Return True if this was the ID or the name of a conversation that has been forgotten."""
        return self.holds_any([retirement(identifier)])

    def add(self, hashes: Iterable[str], mask: int) -> None:
        """Write these tombstones to the file, along with the ones that it has."""
        lines = sorted(self._hashes.union(hashes))
        files.replace(self._path, "".join(f"{line}\n" for line in lines).encode(), mask)
        self.refresh()


def retirement(identifier: str) -> str:
    """Return the key that keeps an ID from being given to another conversation."""
    return f"id {identifier}"


def hashed(key: str) -> str:
    return files.short_hash(key, 32)
