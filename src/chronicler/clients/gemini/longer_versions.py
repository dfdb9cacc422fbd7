"""Warn when the archive has a version of a session that is longer than the restored raw copy.

This happens when an old backup of a session file gets a new mtime. The backup then replaces the
raw copy, and the complete session is kept as a version.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chronicler.archive.records import RawRecord
from chronicler.clients.base import ArchivedConversation
from chronicler.clients.gemini import resume


class LongerVersions:
    """Finds the versions that contain all of a restored raw copy, and more.

    `archive` is the archive's path. `contains(first, second)` says whether the file at the first
    path has all the records of the file at the second.
    """

    def __init__(
        self,
        conversation: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        archive: str,
        contains: Callable[[str, str], bool],
    ) -> None:
        self._conversation = conversation
        self._subagents = subagents
        self._archive = archive
        self._contains = contains

    def caveats(self, target: str) -> Iterator[str]:
        """Yield a note for each longer version of the session or of a subagent's log.

        `target` is the path of the restored session file.
        """
        for raw in self._longer_versions(self._conversation, target):
            yield (
                "The archive has a version of this session that is longer than the restored one. "
                "To continue from that version, open it as a new session with "
                f"`gemini --session-file`. The version is {self._archive_path(raw)}"
            )
        for subagent in self._subagents:
            for log in subagent.raws[-1:]:
                live = resume.subagent_path(Path(target).parent, log.parent, log.base_name)
                for raw in self._longer_versions(subagent, str(live)):
                    yield (
                        "The archive has a version of a subagent's log that is longer than the "
                        f"restored one. The version is {self._archive_path(raw)}"
                    )

    def _longer_versions(self, conversation: ArchivedConversation, live: str) -> list[RawRecord]:
        """Return the versions that continue the latest raw copy, unless the file `live` has them.

        `live` is the path of Gemini CLI's own file. A checkpoint's versions are never returned.
        """
        *versions, copy = conversation.raws
        return [
            version
            for version in versions
            if not copy.checkpoint
            and self._file_contains(self._archive_path(version), copy)
            and not self._file_contains(self._archive_path(copy), version)
            and not self._file_contains(live, version)
        ]

    def _file_contains(self, path: str, raw: RawRecord) -> bool:
        with suppress(OSError):
            return self._contains(path, self._archive_path(raw))
        return False

    def _archive_path(self, raw: RawRecord) -> str:
        return f"{self._archive}/{raw.path}"
