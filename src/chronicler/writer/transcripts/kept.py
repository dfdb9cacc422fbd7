"""Apply `redact_patterns` to the transcripts that no rendering will replace.

Those are the ones in `versions/md/`, and those in `md/` whose raw files are damaged or gone. Such a
file may be the only copy of its text, so it is only ever replaced whole, by a flushed file, and
never because of a pattern that is still provisional.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from chronicler import files
from chronicler.archive import folder
from chronicler.settings import Settings
from chronicler.settings.protection import confirmed_patterns
from chronicler.transcript.stored import redact_stored
from chronicler.writer.store import Store, temporary_path
from chronicler.writer.transcripts import markdown_files


def stage_redacted(path: str, settings: Settings) -> str:
    """Write a transcript without its matches to a temporary file, and return that file's path.

    Return "" if nothing matches. A link is left alone, because its target is not the archive's.
    """
    patterns = confirmed_patterns(settings)
    if not patterns or not stat.S_ISREG(os.lstat(path).st_mode):
        return ""
    data = Path(path).read_bytes()
    redacted = redact_stored(data, patterns)
    if redacted == data:
        return ""
    staged = temporary_path(settings.archive)
    markdown_files.write(staged, [redacted], settings.mask)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copymode(path, staged)
    return staged


def redact(store: Store, settings: Settings, path: str) -> None:
    """Replace the transcript at `path` with a redacted one, if a pattern matches in it."""
    store.make_folder(folder.TEMPORARY)
    staged = stage_redacted(path, settings)
    if not staged:
        return
    try:
        files.fsync(staged)
        os.replace(staged, path)
    finally:
        files.discard(staged)
    files.fsync(os.path.dirname(path))
