"""What is amiss with the files that are to be restored: damage, or a version that goes further."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chronicler.archive.records import RawRecord
from chronicler.clients.base import ArchivedConversation
from chronicler.clients.gemini import resume
from chronicler.errors import REPAIR, ChroniclerError


class Condition:
    def __init__(
        self,
        held: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        archive: str,
        contains: Callable[[str, str], bool],
    ) -> None:
        self._held, self._subagents = held, subagents
        self._archive, self._contains = archive, contains
        self._damaged = [
            each for each in (held, *subagents) if each.raws and self._is_damaged(each.raws[-1])
        ]

    def refuse_if_mendable(self) -> None:
        """Once restored and archived again, the damage would pass for what was said."""
        for held in self._damaged:
            copy = held.raws[-1]
            for source in filter(os.path.isfile, held.sources):
                with suppress(OSError):
                    if copy.is_start_of(source):
                        problem = f"{self._path(copy)} is damaged, and {source} can mend it"
                        raise ChroniclerError(problem, REPAIR)

    def blame_damage(self, error: ChroniclerError) -> None:
        """If the copy is damaged, raise an error that says so in place of this one."""
        if self._held in self._damaged:
            problem = f"{self._path(self._held.raws[-1])} is damaged, and was not restored: {error}"
            raise ChroniclerError(problem, REPAIR) from error

    def caveats(self, target: str) -> Iterator[str]:
        """`target` is the file that the client now has."""
        further = self._further(self._held, target)
        for raw in further:
            yield (
                "An earlier version goes further. To go on from there, open it as a new "
                f"session with `gemini --session-file`: it is {self._path(raw)}"
            )
        for subagent in self._subagents:
            for log in subagent.raws[-1:]:
                live = resume.subagent_path(Path(target).parent, log.parent, log.base_name)
                for raw in self._further(subagent, str(live)):
                    yield f"An earlier version of a subagent's log goes further: {self._path(raw)}"
        for raw in (*(each.raws[-1] for each in self._damaged), *filter(self._is_damaged, further)):
            yield (
                f"{self._path(raw)} is damaged, so text may be wrong or missing. "
                "Run `chronicler verify`."
            )

    def _further(self, held: ArchivedConversation, live: str) -> list[RawRecord]:
        """An old backup becomes the copy if its mtime is new, and the whole session a version."""
        *versions, copy = held.raws
        return [
            version
            for version in versions
            if not copy.checkpoint
            and self._holds(self._path(version), copy)
            and not self._holds(self._path(copy), version)
            and not self._holds(live, version)
        ]

    def _holds(self, holder: str, raw: RawRecord) -> bool:
        with suppress(OSError):
            return self._contains(holder, self._path(raw))
        return False

    def _is_damaged(self, raw: RawRecord) -> bool:
        with suppress(OSError):
            return not raw.is_start_of(self._path(raw))
        return False

    def _path(self, raw: RawRecord) -> str:
        return f"{self._archive}/{raw.path}"
