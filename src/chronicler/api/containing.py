"""Find the conversations, and any other files in the archive, that hold an exact text."""

import os
import stat
from collections.abc import Iterable
from itertools import chain

from chronicler import files
from chronicler.archive import links
from chronicler.clients import exact_text
from chronicler.reader import disk


class TextFinder:
    """Searches the files of one archive for one text. It reads a file again only if it changes."""

    def __init__(self, root: str, text: str) -> None:
        self.text = text.encode(errors="surrogateescape")
        self.unreadable: set[str] = set()
        """These are the files and folders that could not be searched."""
        self._root = root
        self._answers: dict[tuple[str, str], bool] = {}

    def is_in_any(self, paths: Iterable[str]) -> bool:
        """Return True if one of the files at these paths within the archive holds the text."""
        return any(self._is_in(f"{self._root}/{path}") for path in paths)

    def holders(self) -> list[str]:
        """Return everything in the archive that has the text in its contents or in its name.

        The index must be closed, because reading its file drops the process's locks on it.
        """
        found = []
        self.unreadable = set()
        linked_folders = [f"{self._root}/{name}" for name in links.followed(self._root)]
        for path, status in chain.from_iterable(map(disk.walk, [self._root, *linked_folders])):
            if path in linked_folders and os.access(path, os.R_OK | os.X_OK):
                continue
            if stat.S_ISDIR(status.st_mode) and not os.access(path, os.R_OK | os.X_OK):
                self.unreadable.add(path)
            if stat.S_ISLNK(status.st_mode) and not os.path.isfile(path):
                self.unreadable.add(path)  # It leads to a folder, or to a disk that is not mounted.
            if self.text in os.fsencode(os.path.basename(path)) or self._is_in(path):
                found.append(path)
        return sorted(found)

    def _is_in(self, path: str) -> bool:
        key = path, files.stamp_of(path)
        if key not in self._answers:
            try:
                is_regular = os.path.isfile(path)  # Opening a FIFO would block.
                self._answers[key] = is_regular and exact_text.file_holds(path, self.text)
            except FileNotFoundError:
                return False
            except OSError:
                self.unreadable.add(path)
                return False
        return self._answers[key]
