"""What the ledger stores. docs/archive.md describes the file."""

import os
from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from chronicler import files


class State(StrEnum):
    PARSED = "parsed"
    OVERSIZED = "oversized"
    """Past the size limit when it arrived."""
    BROKEN = "broken"
    """Kept, but never read: it does not parse, or it was a damaged form of another file."""


class Reason(StrEnum):
    """Why a source is not archived as it stands."""

    NONE = ""
    NOT_REGULAR = "not_regular"
    NOT_CONVERSATION = "not_conversation"
    EXCLUDED = "excluded"
    FORGOTTEN = "forgotten"
    TOO_LARGE = "too_large"
    """For a side file."""
    BROKEN = "broken"
    UNREADABLE = "unreadable"

    @property
    def is_failure(self) -> bool:
        return self in (Reason.BROKEN, Reason.UNREADABLE)


class Metadata(NamedTuple):
    """What a client keeps about a conversation outside its logs. See `RawRecord`."""

    project: str = ""
    parent: str = ""
    title: str = ""
    model: str = ""
    is_guess: bool = False


_LOOSE_FACTS = "parent", "title", "model"


class RawRecord(msgspec.Struct, tag="raw", frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """A raw copy, or a version of one."""

    path: str = ""
    """Within the archive. For a copy it is the same as `entry`."""
    entry: str
    """The name of the copy that it is, or was."""
    conversation: str = ""
    """The name of its transcript, without `.md`."""
    size: int = 0
    mtime_ns: int = 0
    """Of its source, and so its own."""
    sha256: str = ""
    serial: int = 0
    """Rises with each file that is put in place, and stays while that file only grows."""
    lineage: int = 0
    """Shared with the files that it contains and has replaced; 0 stands for its serial. A file
    that is adopted gets a new one, as nothing proves that it holds what they did."""
    origin: str = ""
    """The source that it was copied from; "" if it was found in the archive."""
    called: str = ""
    """Stands for the name of its source, where that tells nothing."""
    state: State = State.PARSED
    checkpoint: bool = False
    """Saved under a tag, which may later be saved over with another conversation."""
    session: str = ""
    """The client's id for the session; "" if the file has lost its header, or never had one."""
    first_message: str = ""
    """The id of the first message in which something was said; the session's, if they have none."""
    outline: str | None = None
    """Eight hex digits for each thing said, up to `first_message` if there is one. One file goes
    on from another if its outline starts with the other's. None until it has been worked out."""
    project: str = ""
    """The path of the project."""
    is_guess: bool = False
    """The project is, and gives way to one that the client names."""
    project_hash: str = ""
    """The client's hash of that path, which may be all that is known of it."""
    parent: str = ""
    """The session that ran it as a subagent."""
    title: str = ""
    """If the client keeps one outside the file."""
    model: str = ""
    """The same."""
    unsorted: bool = False
    """It is yet to be compared with the files that it may contain or belong with."""
    inherited: bool = False
    """Its transcript's name was in use by Markdown that is not ours. A daemon of format 1 needs to
    be told."""

    @property
    def is_copy(self) -> bool:
        return self.path == self.entry

    @property
    def base_name(self) -> str:
        return self.called or (self.origin or self.entry).rpartition("/")[2]

    @property
    def family(self) -> str:
        """The last word of its name, which a client takes from the session's id."""
        return self.base_name.partition(".json")[0].rpartition("-")[2]

    @property
    def lineage_id(self) -> int:
        return self.lineage or self.serial

    def with_missing_metadata_from(self, other: "RawRecord | Metadata") -> "RawRecord":
        """With what it lacks of the facts that are not in the file, if the other has them."""
        best = max(self, other, key=lambda each: (bool(each.project), not each.is_guess))
        facts = {key: getattr(self, key) or getattr(other, key) for key in _LOOSE_FACTS}
        return replace(self, project=best.project, is_guess=best.is_guess, **facts)

    def updated_with(self, about: Metadata) -> "RawRecord":
        """The same, but only a project is not changed once it is known."""
        facts = {key: value for key in _LOOSE_FACTS if (value := getattr(about, key))}
        return replace(self.with_missing_metadata_from(about), **facts)

    def looks_like(self, status: os.stat_result) -> bool:
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)

    def is_start_of(self, path: str) -> bool:
        """Whether that file begins with the bytes that this record describes."""
        return files.digest(path, self.size).hexdigest() == self.sha256


class SourceRecord(
    msgspec.Struct, tag="source", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """A file of the client's, as it was when it was last dealt with."""

    path: str
    stamp: str = ""
    """Its size, mtime and ctime; for a database, those of its WAL too."""
    entry: str = ""
    """Where its copies go, within the archive; "" if it has never been copied."""
    sha256: str = ""
    archived_ns: int = 0
    """When it last brought something new."""
    reason: Reason = Reason.NONE
    error: str = ""
    """What went wrong, if the reason is a failure."""
    project: str = ""
    """For which it is excluded, if only other files tell that: they may go before it does."""
    deleted: bool = False
    """That it has gone has been logged."""


class TranscriptRecord(
    msgspec.Struct, tag="published", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """What has been given out for a conversation: its IDs, and its transcript if it has one."""

    path: str
    """`md/<name>.md`"""
    ids: tuple[str, ...] = ()
    """The first is the one that is printed. The others are of conversations that joined it."""
    stamp: str = ""
    """The size, mtime and ctime of the transcript as we left it."""
    crc32: int = 0
    """Of the transcript, to know it by when its stamp has changed."""
    basis: tuple[str, ...] = ()
    """What the transcript was made from: the lineage of each raw file, or for one that was
    damaged the checksum of what was read."""
    inputs: str = ""
    """A hash of the checksums that the raw files were to have then."""

    @property
    def name(self) -> str:
        return self.path[3:-3]

    @staticmethod
    def path_of(name: str) -> str:
        return f"md/{name}.md"


class SideRecord(
    msgspec.Struct, tag="side", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """A side file, such as a whole tool output or a database. See `RawRecord`."""

    FOLDER: ClassVar[str] = "files"

    path: str = ""
    """`files/<conversation>/<relative>`"""
    size: int = 0
    mtime_ns: int = 0
    sha256: str = ""
    origin: str = ""

    @property
    def conversation(self) -> str:
        return self.path.split("/")[1]

    @property
    def relative(self) -> str:
        """Its path within the client's folder for the project, or for all of them."""
        return self.path.split("/", 2)[-1]

    @classmethod
    def path_of(cls, conversation: str, relative: str) -> str:
        return f"{cls.FOLDER}/{conversation}/{relative}"

    @classmethod
    def is_one(cls, path: str) -> bool:
        return path.startswith(f"{cls.FOLDER}/")


class Removal(msgspec.Struct, tag="gone", frozen=True):
    """Withdraws the record of this path."""

    path: str


Record = RawRecord | SideRecord | SourceRecord | TranscriptRecord | Removal


def latest(raws: Sequence[RawRecord], field: str) -> str:
    """The last value that any of these has for a field."""
    return next((value for raw in raws[::-1] if (value := getattr(raw, field))), "")
