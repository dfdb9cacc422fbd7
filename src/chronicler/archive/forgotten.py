"""What was forgotten, as hashes: enough to recognise it, and nothing that can be read."""

from collections.abc import Iterable
from pathlib import Path

from chronicler import files


class Forgotten:
    def __init__(self, private: Path) -> None:
        self._path = private / "forgotten"
        try:
            self._hashes = set(self._path.read_text(errors="replace").split())
        except FileNotFoundError:
            self._hashes = set()

    def __bool__(self) -> bool:
        return bool(self._hashes)

    def holds_any(self, keys: Iterable[str]) -> bool:
        return not self._hashes.isdisjoint(map(_hash, keys))

    def add(self, keys: Iterable[str]) -> None:
        self._hashes.update(map(_hash, keys))
        files.replace(self._path, "".join(f"{line}\n" for line in sorted(self._hashes)).encode())


def _hash(key: str) -> str:
    return files.short_hash(key, 32)
