"""Find the versions that go further than the files that are restored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chronicler.archive.records import RawRecord
from chronicler.clients.base import ArchivedConversation
from chronicler.clients.gemini import resume


class LongerVersions:
    def __init__(
        self,
        conversation: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        archive: str,
        contains: Callable[[str, str], bool],
    ) -> None:
        self._conversation, self._subagents = conversation, subagents
        self._archive, self._contains = archive, contains

    def caveats(self, target: str) -> Iterator[str]:
        """`target` is the file that the client now has."""
        for raw in self._longer_versions(self._conversation, target):
            yield (
                "An earlier version goes further. To go on from there, open it as a new "
                f"session with `gemini --session-file`: it is {self._archive_path(raw)}"
            )
        for subagent in self._subagents:
            for log in subagent.raws[-1:]:
                live = resume.subagent_path(Path(target).parent, log.parent, log.base_name)
                for raw in self._longer_versions(subagent, str(live)):
                    path = self._archive_path(raw)
                    yield f"An earlier version of a subagent's log goes further: {path}"

    def _longer_versions(self, conversation: ArchivedConversation, live: str) -> list[RawRecord]:
        """An old backup becomes the copy if its mtime is new, and the whole session a version."""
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
