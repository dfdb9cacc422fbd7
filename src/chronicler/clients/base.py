"""What the rest of chronicler may ask of a client, which is a program that holds conversations."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple, Protocol

from chronicler.archive.records import Metadata, RawRecord, SideRecord, State
from chronicler.conversation import Conversation
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings

HOME = ".gemini"
"""The name of the directory that clients keep their files in."""
TOO_LARGE = "too large to parse"
"""The kind of damage that a size limit causes."""


class Unparsable(ChroniclerError):
    def __init__(self, problem: str, what: str = "the JSON") -> None:
        super().__init__(problem, f"Repair {what}; the file is read again when it changes.")


class FileName(NamedTuple):
    """What the name of a file tells, in a home or in the archive."""

    stem: str
    extension: str
    """ "" unless the client would write it."""
    is_log: bool = False
    """It grows by a record a line, as opposed to being written anew."""
    successor: str = ""
    """If the client has put this file aside, or has a fuller one: the name of that one."""
    tags: tuple[str, ...] = ()
    """If it is saved under a tag: that as it was typed, and as the name spells it."""


class SourceFile(NamedTuple):
    """What the place of a source tells."""

    home: str = ""
    folder: str = ""
    """That the client keeps for its project, or for all of them; "" if it is in none."""
    label: str = ""
    """A short word for where it is, to tell equal names apart."""
    project_hash: str = ""
    parent: str = ""
    """The session that ran it as a subagent."""
    is_fleeting: bool = False
    """It is in a sandbox's home, which may go at any moment."""
    owner: str = ""
    """If it is a side file: the id of the session that it belongs to."""
    relative: str = ""
    """And its path within `folder`."""
    is_written_once: bool = False
    """So if it is found shorter than before, it is only half-written."""
    name: str = ""
    """If only its path tells its conversation: the name of its copy, or for a side file of the
    copy of its log."""
    table: str = ""
    """If it is a side file that SQLite writes: the table that grows with the conversation."""
    is_stand_in: bool = False
    """It is a lesser log, which as a rule is spare once the client has written the other."""

    @property
    def is_database(self) -> bool:
        return bool(self.table)


class File(NamedTuple):
    path: str
    name: str
    """Tells its format, which the path of a temporary file does not."""


class Identity(NamedTuple):
    """What the start of a file tells. `RawRecord` explains the fields."""

    state: State
    checkpoint: bool = False
    session: str = ""
    first_message: str = ""
    project_hash: str = ""
    outline: str = ""
    opening: tuple[str, ...] = ()
    """The ids up to `first_message`, any of which an earlier release may have taken for it."""
    error: str = ""
    """Why it is broken."""
    called: str = ""


class ArchivedConversation(NamedTuple):
    """A conversation as the archive has it, to be handed back."""

    name: str
    raws: Sequence[RawRecord]
    """Those that are there and can be read, the latest last."""
    sources: Sequence[str]
    sides: Sequence[SideRecord]


class Restored(NamedTuple):
    path: str
    project: str
    command: Sequence[str]
    """That resumes it there."""
    environment: Mapping[str, str]
    """What that command needs besides."""
    then_type: str = ""
    was_there: bool = False
    """The client still had it."""
    moved: Sequence[str] = ()
    """The new paths of files that the client was about to delete, and it with them."""
    caveats: Sequence[str] = ()


class Reader(Protocol):
    """Replays files, oldest first, into one conversation."""

    conversation: Conversation
    damage: dict[tuple[str, str], int | None]
    """The first line, if it has lines, of each kind of damage in each file."""

    def begin(self, name: str) -> None:
        """The next file has this name."""

    def read_from(self, file: BinaryIO, size: int) -> None:
        """Up to byte `size`; of a log, only what is new. Raises Unparsable for a bad document."""

    def note_if_unfinished(self, size: int) -> None:
        """The file will not grow: count it as damage if it stops in the middle of a record."""

    def complete(self, folders: Sequence[str]) -> None:
        """Last of all, fill in what was shortened from the side files in any of these."""


class Lookup(Protocol):
    """Asks the client's other files. It remembers their answers, so it serves for one batch."""

    def about(self, source: str, snapshot: str = "") -> Metadata:
        """Of a source's conversation. `snapshot` is a copy of its database, if one is at hand."""

    def project(self, source: str, hashed: str = "") -> str:
        """Quick, for a source whose project is still unknown. It may be a guess, or ""."""


class Client(Protocol):
    name: str
    product: str
    """What people call it."""
    speaker: str
    """The model's name in a heading."""
    homes: Sequence[str]
    """Where it keeps its files, below the user's home directory."""
    sandbox_prefix: str
    """Starts the name of a home that it makes in the temporary folder; "" if it makes none."""

    def places(self, home: str, archive: str) -> Iterable[str]:
        """The folders whose trees hold its sources, to be watched. None is in the archive."""

    def folders(self, path: str) -> Sequence[str]:
        """Where a tree is too large to watch: the single folders that are worth it, once something
        has happened at this path. For a home, those that always are."""

    def sources(
        self, home: str, archive: str, on_error: Callable[[str, OSError], None]
    ) -> Iterator[tuple[str, os.stat_result]]:
        """All that is named like a source, regular file or not, and links that may hide some."""

    def classify(self, path: str) -> SourceFile | None:
        """None if a file at this path is no source. A bare name stands for one outside a home."""

    def is_spare(self, source: str) -> bool:
        """Whether another source has all that this one does."""

    def has_log(self, side_file: str) -> bool:
        """Whether there is, or will be, a log for it to wait for."""

    def parse(self, name: str) -> FileName: ...

    def name_to_read_by(self, name: str) -> str:
        """For a file that may be one of its logs, saved anywhere under this name."""

    def probe(self, file: File, settings: Settings) -> Identity | None:
        """Read just enough to identify a file. None if it is no conversation."""

    def message_ids(self, file: File, settings: Settings) -> list[str]:
        """Those that only a file of the same conversation can share."""

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        """Whether nothing would be lost with `other`. Where that cannot be told, no."""

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> Reader:
        """Tool results pass through `condense`, so that memory can follow the transcript."""

    def lookup(self, by_hash: Mapping[str, str]) -> Lookup:
        """`by_hash` has paths of projects, and adds to what it knows."""

    def notes(self, home: str) -> Mapping[str, Metadata]:
        """By session id, what may change while its files do not. Each scan asks."""

    def known_projects(self, home: str) -> dict[str, str]:
        """The path of each project of a home by its hash; "" where only the hash is known."""

    def hash_project(self, path: str) -> str: ...

    def restore(
        self,
        held: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        settings: Settings,
        *,
        project: str,
        tag: str,
    ) -> Restored:
        """`project` and `tag` take the place of those that it had, unless they are ""."""


def has_oversized(damage: Iterable[tuple[str, str]]) -> bool:
    """Whether a size limit kept some document or line from being parsed."""
    return any(kind == TOO_LARGE for _, kind in damage)
