"""The unit of work, and what came of it."""

import errno
from enum import StrEnum
from typing import NamedTuple

from chronicler.archive.records import Reason
from chronicler.errors import explain


class RenderJob(NamedTuple):
    """A conversation whose transcript or index rows may be out of date."""

    name: str


Job = str | RenderJob
"""The path of a source to copy, or a conversation to render."""


class Status(StrEnum):
    ARCHIVED = "archived"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    FAILED = "failed"
    RETRY = "retry"
    """The source could not be read or parsed, and has tries left."""
    WAITING = "waiting"
    """It is a side file, and its session is not archived yet."""
    OUTGROWN = "outgrown"
    """It has become larger than its lane takes."""
    BLOCKED = "blocked"
    """The archive could not be written."""


class Change(StrEnum):
    """What happened to a copy."""

    NEW = "new"
    UPDATED = "updated"
    VERSIONED = "versioned"
    KEPT = "kept"


class Filed(NamedTuple):
    entry: str
    change: Change
    conversations: tuple[str, ...]
    """Its own, and then any other that it has changed."""


class Outcome(NamedTuple):
    job: Job
    status: Status = Status.UNCHANGED
    stamp: str = ""
    """Of the source, as it was read."""
    size: int = 0
    entry: str = ""
    """Where it was filed; "" if it was not."""
    change: Change | None = None
    """None if the source held nothing new."""
    conversations: tuple[str, ...] = ()
    """Those that are to be looked at next: the source's own, then any that it has changed."""
    reason: Reason = Reason.NONE
    project: str = ""
    """For `SourceRecord.project`."""
    error: str = ""
    remedy: str = ""
    is_news: bool = True
    """Whether a skip or failure differs from the last that was logged."""
    started: float = 0
    """When its batch was begun, by the monotonic clock."""

    @classmethod
    def blocked(cls, job: Job, error: OSError) -> "Outcome":
        return cls(job, Status.BLOCKED, error=explain(error), remedy=remedy_for(error))


def remedy_for(error: OSError) -> str:
    """What to do about an archive that cannot be written."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space on the archive's disk."
    if error.errno == errno.EROFS:
        return "Mount the archive's disk for writing."
    if error.errno == errno.ENOENT:
        return "Mount the archive's disk, or put the folder back. To start a new archive, restart."
    if "/index." in str(error.filename):
        return "Close any program that has the index open, or remove the index: it is rebuilt."
    return "Check the archive's disk, and that you may write to its folders."
