"""What was forgotten, as hashes: enough to recognise it, and nothing that can be read."""

from collections.abc import Iterable
from pathlib import Path

from chronicler import files
from chronicler.archive import folder


class Tombstones:
    def __init__(self, root: str) -> None:
        self.stamp = ""
        """Changes with each erasure."""
        self._path = Path(root, folder.PRIVATE, "forgotten")
        self._hashes: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def refresh(self) -> None:
        if (stamp := files.stamp_of(str(self._path))) != self.stamp:
            self._hashes = set(self._path.read_text("latin-1").split()) if stamp else set()
            self.stamp = stamp

    def holds_any(self, keys: Iterable[str]) -> bool:
        return not self._hashes.isdisjoint(map(hashed, keys))

    def is_retired(self, identifier: str) -> bool:
        """Whether this named a conversation that was forgotten."""
        return self.holds_any([retirement(identifier)])

    def add(self, hashes: Iterable[str]) -> None:
        lines = sorted(self._hashes.union(hashes))
        files.replace(self._path, "".join(f"{line}\n" for line in lines).encode())
        self.refresh()


def retirement(identifier: str) -> str:
    return f"id {identifier}"


def hashed(key: str) -> str:
    return files.short_hash(key, 32)
