"""The jobs that the writer does, and the outcome that it reports for each."""

import errno
from enum import StrEnum
from typing import NamedTuple

from chronicler.archive.records import Metadata, Place, Reason
from chronicler.errors import ChroniclerError, explain

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class DiskFull(ChroniclerError):
    """A pass could not be finished, because the archive's disk is full."""


class Status(StrEnum):
    """A status says how a job ended. `sync` and the `scan.finished` event count the first four."""

    ARCHIVED = "archived"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    FAILED = "failed"
    GONE = "gone"
    """The source no longer exists, and there was nothing left to read from it."""
    RETRY = "retry"
    """The source could not be read or parsed, and is to be tried again."""
    WAITING = "waiting"
    """The source is a side file whose session has not been archived yet."""
    BLOCKED = "blocked"
    """The archive could not be written."""


class Change(StrEnum):
    """A change says what a source's new contents did to its copy in the archive."""

    NEW = "new"
    UPDATED = "updated"
    VERSIONED = "versioned"
    """The copy was replaced, and its earlier contents were kept as a version."""
    KEPT = "kept"
    """The copy stays as it was."""


class OpenFile(NamedTuple):
    """A source that the daemon has opened, so that it can be read even after it is deleted."""

    descriptor: int
    metadata: Metadata
    """The source's project, as it was found while the client's files were still there."""


class Filed(NamedTuple):
    """This result says where a source's contents went in the archive."""

    entry: str
    """The path of the source's raw copy or side file within the archive."""
    change: Change
    conversations: tuple[str, ...]
    """The name of the source's conversation, followed by any other that has changed with it."""


class Outcome(NamedTuple):
    """An outcome describes how one job ended, and what has to be logged or done next."""

    job: "Job"
    status: Status = Status.UNCHANGED
    stamp: str = ""
    """The stamp that the source had when it was read."""
    size: int = 0
    sha256: str = ""
    entry: str = ""
    """The path of the source's copy within the archive, or "" if nothing was filed."""
    change: Change | None = None
    """The change to the source's copy, or None if the source held nothing new."""
    conversations: tuple[str, ...] = ()
    """The conversations that still have to be rendered before this outcome is final."""
    session: str = ""
    """The session ID of a conversation file, or its start if the file's name alone tells it."""
    reason: Reason = Reason.NONE
    project: str = ""
    """The project for which the source is excluded, if that is to be stored in its record."""
    place: Place | None = None
    """The place for which the source is excluded."""
    error: str = ""
    remedy: str = ""
    is_news: bool = True
    """False if the same skip or failure has already been logged for this source."""
    is_undecided: bool = False
    """True if the source was left unread because it may or may not be excluded."""
    deleted_entry: str = ""
    """The path of the source's copy, if this job was the first to find the source deleted."""
    started: float = 0
    """The time at which the job began, by the monotonic clock."""
    is_disk_full: bool = False
    """True if the job was blocked because the archive's disk, or the user's quota, is full."""

    @classmethod
    def blocked(cls, job: "Job", error: OSError) -> "Outcome":
        """Return the outcome of a job that failed because the archive could not be written."""
        outcome = cls(job, Status.BLOCKED, error=explain(error), remedy=_remedy_for(error))
        return outcome._replace(is_disk_full=error.errno in NO_SPACE)


class RenderJob(NamedTuple):
    """Asks for a conversation's transcript and index rows to be brought up to date."""

    name: str
    copied: Outcome | None = None
    """The outcome of the copy that made this necessary. It is logged after the rendering."""


Job = str | RenderJob
"""The path of a source to copy, or a conversation to render."""


def _remedy_for(error: OSError) -> str:
    if error.errno in NO_SPACE:
        return "Free some space on the archive's disk."
    if error.errno == errno.EROFS:
        return "Mount the archive's disk for writing."
    if error.errno == errno.ENOENT:
        return "Mount the archive's disk, or put the folder back. To start a new archive, restart."
    if "/index." in str(error.filename):
        return "Close any program that has the index open, or remove the index: it is rebuilt."
    return "Check the archive's disk, and that you may write to its folders."
