"""The records that the ledger stores. docs/archive.md describes the file.

A "raw file" is a raw copy or a version. An "entry" is the name of a raw copy, which its versions
share. A "stamp" is a file's size, mtime and ctime, joined into one string.
"""

import os
from collections.abc import Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

import msgspec
from msgspec.structs import replace

from chronicler import files


class State(StrEnum):
    """A state says whether a raw file can be read as a conversation."""

    PARSED = "parsed"
    OVERSIZED = "oversized"
    """The file was too large to parse when it was copied."""
    BROKEN = "broken"
    """The file is kept but never read. It does not parse, or is a damaged form of another file."""


class Reason(StrEnum):
    """A reason says why the current contents of a source are not archived."""

    NONE = ""
    NOT_REGULAR = "not_regular"
    NOT_CONVERSATION = "not_conversation"
    UNKNOWN_LOG = "unknown_log"
    """The source is a conversation's folder for logs, and no file in it has a known name."""
    EXCLUDED = "excluded"
    FORGOTTEN = "forgotten"
    TOO_LARGE = "too_large"
    """The source is a side file that is larger than `max_side_file_mb`."""
    BROKEN = "broken"
    UNREADABLE = "unreadable"

    @property
    def is_failure(self) -> bool:
        return self in (Reason.BROKEN, Reason.UNREADABLE)


class Place(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A folder in which a client ran, and its repository. A field is "" if there is none."""

    folder: str = ""
    """The folder's path as the client recorded it."""
    real: str = ""
    """That path with its symbolic links resolved, if it has any."""
    checkout: str = ""
    """The top of the working tree that the folder lies in."""
    root: str = ""
    """The repository's main checkout, or the repository itself if it is bare."""
    hash: str = ""
    """The client's hash of the folder's path, if the path is not known."""
    git_dir: str = ""
    """A main checkout's separate git directory, which its linked worktrees take for their root."""

    @property
    def project(self) -> str:
        """The path or hash of the project, as far as this place alone shows it."""
        return self.root or self.checkout or self.real or self.folder or self.hash


class Stay(msgspec.Struct, frozen=True, gc=False):
    """A place that a conversation has moved away from."""

    place: Place
    turns: int
    """The length that `Conversation.turns` had at the move."""


class Metadata(NamedTuple):
    """Metadata is what a client keeps outside its logs. `RawRecord` explains most fields."""

    project: str = ""
    parent: str = ""
    title: str = ""
    model: str = ""
    is_guess: bool = False
    workspaces: tuple[str, ...] = ()
    """Every project folder that the conversation had open, if the client allows several."""
    places: tuple[Place, ...] = ()
    """The places of the project and the workspaces, if the daemon has looked them up."""


_CHANGEABLE_METADATA = "parent", "title", "model"


class RawRecord(msgspec.Struct, tag="raw", frozen=True, omit_defaults=True, kw_only=True, gc=False):
    """Describes a raw copy, or a version of one."""

    path: str = ""
    """The file's path within the archive. For a raw copy it equals `entry`."""
    entry: str
    """The name of the raw copy that this file is, or is a version of."""
    conversation: str = ""
    """The name of the file's conversation, which is its transcript's name without `.md`."""
    size: int = 0
    mtime_ns: int = 0
    """The mtime that the source had. The raw file is given the same."""
    sha256: str = ""
    serial: int = 0
    """A number that rises with each file that is put in place. Appending does not change it."""
    lineage: int = 0
    """The serial of the first file in a chain where each contained and replaced the one before.
    0 means the file's own serial. An adopted file starts a new chain, because nothing proves that
    it holds what the earlier files did."""
    origin: str = ""
    """The path of the source that was copied, or "" if the file was found in the archive."""
    logical_name: str = msgspec.field(default="", name="called")
    """The name to use when the client gives every log the same file name."""
    state: State = State.PARSED
    checkpoint: bool = False
    """True if the user saved the file under a tag, which another conversation may later take."""
    session: str = ""
    """The client's ID for the session, or "" if the file has no header that gives it."""
    first_message: str = ""
    """The ID of the first message that says something, or the session's if messages have no IDs."""
    turn_hashes: str | None = msgspec.field(default=None, name="outline")
    """Eight hex digits for each thing said, up to `first_message` if there is one. A file continues
    another if its hashes start with the other's. The migration fills in a None."""
    project: str = ""
    """The path of the folder in which the client ran last."""
    link: Place | None = None
    """The place of that folder, if it says more than the path does. Read it through `place`."""
    earlier: tuple[Stay, ...] = ()
    """The places in which the conversation ran before, in order."""
    is_guess: bool = False
    """True if the project was guessed. A project that the client reports replaces it."""
    project_hash: str = ""
    """The client's hash of the project's path, which may be all that is known of the project."""
    searched: int = 0
    """The number of bytes that have been searched for a path with that hash."""
    parent: str = ""
    """The ID of the session that ran this conversation as a subagent."""
    title: str = ""
    """The conversation's title, if the client stores it outside the log."""
    model: str = ""
    """The model's name, if the client stores it outside the log."""
    needs_comparison: bool = msgspec.field(default=False, name="unsorted")
    """True until the file has been compared with the files that it may contain or belong with."""
    later_than: str = ""
    """The raw copy's checksum, if this version has a later state of the source than that copy."""

    @property
    def is_copy(self) -> bool:
        """True for a raw copy, and False for a version."""
        return self.path == self.entry

    @property
    def base_name(self) -> str:
        """The name that the raw copy would have if no other file had taken it."""
        return self.logical_name or (self.origin or self.entry).rpartition("/")[2]

    @property
    def lineage_id(self) -> int:
        """A number that this file shares with the files that it contains and has replaced."""
        return self.lineage or self.serial

    @property
    def place(self) -> Place:
        if not self.project:
            return Place(hash=self.project_hash)
        return self.link if self.link and self.link.folder == self.project else Place(self.project)

    @property
    def places(self) -> list[Place]:
        """Each place in which the conversation ran, with the latest last."""
        return [*(stay.place for stay in self.earlier), self.place]

    def with_place(self, place: Place) -> "RawRecord":
        link = None if place == Place(place.folder) else place
        return replace(self, project=place.folder, link=link)

    def with_missing_metadata_from(self, other: "RawRecord | Metadata") -> "RawRecord":
        """Return a copy whose empty project, parent, title and model are filled in from `other`.

        A guessed project is also replaced if `other` has a project that is not a guess.
        """
        best = max(self, other, key=lambda each: (bool(each.project), not each.is_guess))
        values = {key: getattr(self, key) or getattr(other, key) for key in _CHANGEABLE_METADATA}
        link = best.link if isinstance(best, RawRecord) else None
        return replace(self, project=best.project, link=link, is_guess=best.is_guess, **values)

    def updated_with(self, newer: Metadata) -> "RawRecord":
        """Return this record with a newer parent, title and model. A known project stays."""
        values = {key: getattr(newer, key) or getattr(self, key) for key in _CHANGEABLE_METADATA}
        return replace(self.with_missing_metadata_from(newer), **values)

    def looks_like(self, status: os.stat_result) -> bool:
        """Return True if a file with this `stat` result has the recorded size and mtime."""
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)

    def is_start_of(self, path: str) -> bool:
        """Return True if the file at `path` begins with the bytes that this record describes."""
        return files.sha256(path, self.size) == self.sha256


class SourceRecord(
    msgspec.Struct, tag="source", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """Describes a client's file as it was when the writer last read it."""

    path: str
    stamp: str = ""
    """The source's stamp. For a database it includes the stamp of the WAL."""
    entry: str = ""
    """The path of the source's copy within the archive, or "" if it has never been copied."""
    sha256: str = ""
    archived_ns: int = 0
    """The time at which the source last had something new."""
    reason: Reason = Reason.NONE
    error: str = ""
    """The message that says what went wrong, if `reason` is a failure."""
    project: str = ""
    """The project for which the source is excluded. It is kept because the client's other files,
    which name the project, may be deleted before the source is."""
    place: Place | None = None
    """The place for which the source is excluded. It is kept because a worktree may be removed."""
    deleted: bool = False
    """True once `source.deleted` has been logged for this file."""


class TranscriptRecord(
    msgspec.Struct, tag="published", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """Holds a conversation's IDs, and describes its transcript if it has one."""

    path: str
    """The transcript's path within the archive, which is `md/<name>.md`."""
    ids: tuple[str, ...] = ()
    """The ID that `list` prints, followed by the IDs of conversations that merged into this one."""
    stamp: str = ""
    """The transcript's stamp just after chronicler wrote it."""
    crc32: int = 0
    """The transcript's checksum, which shows whether it was edited when its stamp has changed."""
    basis: tuple[str, ...] = ()
    """The `lineage_id` of each raw file that the transcript was made from. For a damaged file it
    holds the start of the checksum of the bytes that were read instead. One more item holds the
    size and the hash of any text that came from the snapshots of a database."""
    inputs: str = ""
    """A hash of the checksums that the ledger gave for those raw files at the time."""

    @property
    def name(self) -> str:
        return self.path[3:-3]

    @staticmethod
    def path_of(name: str) -> str:
        return f"md/{name}.md"


class SideRecord(
    msgspec.Struct, tag="side", frozen=True, omit_defaults=True, kw_only=True, gc=False
):
    """Describes the archived copy of a side file. `RawRecord` explains the shared fields."""

    FOLDER: ClassVar[str] = "files"

    path: str = ""
    """The file's path within the archive, which is `files/<conversation>/<relative>`."""
    size: int = 0
    mtime_ns: int = 0
    sha256: str = ""
    origin: str = ""

    @property
    def conversation(self) -> str:
        return self.path.split("/")[1]

    @property
    def relative(self) -> str:
        """The path that the source had below the client's folder for the project."""
        return self.path.split("/", 2)[-1]

    @classmethod
    def path_of(cls, conversation: str, relative: str) -> str:
        return f"{cls.FOLDER}/{conversation}/{relative}"

    @classmethod
    def is_side_path(cls, path: str) -> bool:
        """Return True if a path within the archive is in the folder for side files."""
        return path.startswith(f"{cls.FOLDER}/")


class Removal(msgspec.Struct, tag="gone", frozen=True):
    """A line of the ledger that withdraws the record for this path."""

    path: str


Record = RawRecord | SideRecord | SourceRecord | TranscriptRecord | Removal


def latest(raws: Sequence[RawRecord], field: str) -> str:
    """Return the last value that is not empty which any of these records has for a field."""
    for raw in reversed(raws):
        value: str = getattr(raw, field)
        if value:
            return value
    return ""
