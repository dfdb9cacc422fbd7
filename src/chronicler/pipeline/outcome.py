"""The unit of work, and what came of it."""

import errno
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from chronicler.errors import explain


class Stale(NamedTuple):
    """A conversation whose transcript or index rows are out of date."""

    name: str


Job = str | Stale
"""The path of a source, or a conversation that only needs to be rendered."""


class Status(StrEnum):
    ARCHIVED = "archived"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    FAILED = "failed"
    RETRY = "retry"
    """The source could not be read or parsed, and has tries left."""
    BLOCKED = "blocked"
    """The archive could not be written."""


@dataclass(slots=True)
class Outcome:
    job: Job
    status: Status = Status.UNCHANGED
    stamp: str = ""
    size: int = 0
    name: str = ""
    """Of its entry."""
    copy: str = ""
    """What happened to the copy; "" if the source held nothing new."""
    conversation: str = ""
    affected: set[str] = field(default_factory=set)
    """Other conversations that gained or lost a file."""
    reason: str = ""
    error: str = ""
    remedy: str = ""
    is_news: bool = True
    """Whether a skip or failure differs from the last that was logged."""

    def block(self, error: OSError) -> None:
        self.status, self.error, self.remedy = Status.BLOCKED, explain(error), remedy_for(error)


def remedy_for(error: OSError) -> str:
    """What to do about an archive that cannot be written."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space on the archive's disk."
    if error.errno == errno.EROFS:
        return "Mount the archive's disk for writing."
    if error.errno == errno.ENOENT:
        return "Mount the archive's disk, or put the folder back. To start a new archive, restart."
    return "Check the archive's disk, and that you may write to its folders."
