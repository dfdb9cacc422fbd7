"""Apply `redact_patterns` to the transcripts that no rendering will replace.

Those are the ones in `versions/md/`, and those in `md/` whose raw files are damaged or gone. Such a
file may be the only copy of its text, so it is only ever replaced whole, by a flushed file.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chronicler import files
from chronicler.archive import folder
from chronicler.reader import transcript_files
from chronicler.settings import Settings
from chronicler.transcript.stored import redact_stored
from chronicler.writer.store import Store, temporary_path
from chronicler.writer.transcripts import markdown_files


def stage_redacted(path: str, settings: Settings) -> str:
    """Write a transcript without its matches to a temporary file, and return that file's path.

    Return "" if nothing matches. A link is left alone, because its target is not the archive's.
    """
    if not settings.redact_patterns or not stat.S_ISREG(os.lstat(path).st_mode):
        return ""
    data = Path(path).read_bytes()
    redacted = redact_stored(data, settings.redact_patterns)
    if redacted == data:
        return ""
    staged = temporary_path(settings.archive)
    markdown_files.write(staged, [redacted], settings.mask)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copymode(path, staged)
    return staged


class LooseTranscripts:
    """Redacts the transcripts that have no record: those set aside, and those of lost raw files.

    Nothing is stored about them. Each process reads each of them once, which also finishes the work
    of a process that was killed.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._checked: dict[str, str] = {}  # The stamp of each file that needs no change.

    def has_unchecked(self) -> bool:
        """Return True if `redact_all` has a file to read. This needs no lock."""
        return any(self._unchecked())

    def redact_all(self) -> None:
        """Redact every file that can be redacted, and then raise the first OSError, if any."""
        errors = []
        for path in list(self._unchecked()):
            try:
                if self._is_ours(path):
                    self.redact(path)
                self._checked[path] = files.stamp_of(path)
            except OSError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def redact(self, path: str) -> None:
        self._store.make_folder(f"{folder.PRIVATE}/tmp")
        staged = stage_redacted(path, self._settings)
        if not staged:
            return
        try:
            files.fsync(staged)
            os.replace(staged, path)
        finally:
            files.discard(staged)
        files.fsync(os.path.dirname(path))

    def _unchecked(self) -> Iterator[str]:
        if not self._settings.redact_patterns:
            return
        root = self._store.root
        conversations = self._store.ledger.conversations
        paths = [f"{root}/versions/md/{name}.md" for name in _names(f"{root}/versions/md")]
        paths += [f"{root}/md/{n}.md" for n in _names(f"{root}/md") if n not in conversations]
        for path in paths:
            if self._checked.get(path) != files.stamp_of(path):
                yield path

    def _is_ours(self, path: str) -> bool:
        """Return False for a user's own file in `md/`, even if it is a copy of a transcript."""
        root = self._store.root
        if os.path.dirname(path) != f"{root}/md":
            return True
        source = transcript_files.front_matter(path).get("source")
        if not source:
            return False
        return not any(os.path.exists(f"{root}/{above}{source}") for above in ("", "versions/"))


def _names(directory: str) -> list[str]:
    """Return the names of the Markdown files in a folder, without `.md`."""
    try:
        return [name.removesuffix(".md") for name in os.listdir(directory) if name.endswith(".md")]
    except (FileNotFoundError, NotADirectoryError):
        return []
