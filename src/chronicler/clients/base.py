"""The protocol that each client implements. A client is a program that holds conversations."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple, Protocol

from chronicler.archive.records import Metadata, RawRecord, SideRecord, State
from chronicler.clients.sources import SourceFile
from chronicler.conversation import Conversation
from chronicler.errors import ChroniclerError
from chronicler.settings import Settings

HOME = ".gemini"
"""The name of the directory that clients keep their files in."""
TOO_LARGE = "too large to parse"
"""The kind of damage that a reader reports when a size limit keeps it from parsing something."""

OnError = Callable[[str, OSError], None]
"""A function that is told the path of each folder that cannot be read, and the error."""


class Unparsable(ChroniclerError):
    """A file is not valid JSON, or a database is corrupt."""

    def __init__(self, problem: str, what: str = "the JSON") -> None:
        super().__init__(problem, f"Repair {what}; the file is read again when it changes.")


class Folder(NamedTuple):
    """A folder that the daemon should watch."""

    path: str
    is_recursive: bool


class FileName(NamedTuple):
    """A file name holds the facts that a client encodes in the name of a conversation file."""

    stem: str
    extension: str
    """The name's ending, or "" if the client writes no file with such a name."""
    as_log: str
    """The name by which to read the file as one of this client's, if a user saved it elsewhere."""
    is_log: bool = False
    """True if the client appends a record per line, and False if it writes the file anew."""
    successor: str = ""
    """The name of the file that supersedes this one, which is set aside or is the shorter twin."""
    tags: tuple[str, ...] = ()
    """The tag that a checkpoint was saved under, as the user typed it and as the name spells it."""
    session_prefix: str = ""
    """The start of the session's ID, if the client puts that in the name."""


class File(NamedTuple):
    """A conversation file to read, which may be a temporary file or a version."""

    path: str
    name: str
    """The name that tells the file's format, which its path may not."""


class Identity(NamedTuple):
    """An identity says which conversation a file holds. `RawRecord` explains the shared fields."""

    state: State
    checkpoint: bool = False
    session: str = ""
    first_message: str = ""
    project_hash: str = ""
    turn_hashes: str = ""
    opening_ids: tuple[str, ...] = ()
    """The IDs of the messages up to `first_message`. A tombstone may name any one of them."""
    error: str = ""
    """The reason why the file cannot be parsed, if its state is BROKEN."""
    logical_name: str = ""
    message_ids: tuple[str, ...] = ()
    """The IDs that only a file of the same conversation can share. They are read on request."""


class ArchivedConversation(NamedTuple):
    """The files that the archive has of a conversation that is to be restored."""

    name: str
    raws: Sequence[RawRecord]
    """The raw files that exist and can be parsed, with the latest last."""
    sources: Sequence[str]
    """The paths that the raw copies were made from."""
    sides: Sequence[SideRecord]


class Restored(NamedTuple):
    """This result says where a conversation was restored to, and how the user can resume it."""

    path: str
    project: str
    command: Sequence[str]
    """The command that resumes the conversation in its project folder."""
    environment: Mapping[str, str]
    """The environment variables that the command needs."""
    then_type: str = ""
    """The text that the user must type at the client's prompt once the command has started it."""
    was_there: bool = False
    """True if the client still had the conversation, so nothing had to be written."""
    moved: Sequence[str] = ()
    """The new paths of files that were moved because the client would have deleted them, and the
    restored session with them."""
    caveats: Sequence[str] = ()
    """Sentences that warn the user of what may be missing."""


class Reader(Protocol):
    """Replays the files of one conversation, oldest first, into a `Conversation`."""

    damage: dict[tuple[str, str], int | None]
    """For each file name and kind of damage that was stepped over, the first line that had it."""

    @property
    def conversation(self) -> Conversation:
        """This is all that has been read so far."""

    def begin(self, name: str) -> None:
        """Start on the next file, whose name tells its format."""

    def read_from(self, file: BinaryIO, size: int) -> None:
        """Replay the current file up to byte `size`. For a log, go on from the last call.

        Raises Unparsable if the file is a document that is not valid JSON.
        """

    def recover(self, snapshots: Callable[[], Sequence[str]]) -> None:
        """If the logs are empty or start late, take the missing turns from database snapshots.

        `snapshots` returns their paths, oldest first. It is slow, and is called only if needed.
        """

    def note_if_unfinished(self, size: int) -> None:
        """Record damage if the current file, which has stopped growing, ends in mid-record."""

    def complete(self, folders: Sequence[str]) -> None:
        """Replace shortened tool results with the whole ones from side files in these folders."""


class HomeMetadata(Protocol):
    """Answers questions about conversations from the other files in one .gemini directory.

    It may remember its answers, so use a new one for each batch of files. A file that cannot be
    read never makes it raise an exception, and only leaves the answers incomplete.
    """

    def about(self, source: str, snapshot: str = "") -> Metadata:
        """Find all that is known of a source's conversation, which may take many reads.

        `snapshot` is the path of a copy of the conversation's database, if one was just made.
        """

    def project(self, source: str, hashed: str = "") -> Metadata:
        """Find only a source's project, quickly. `hashed` is the project hash in its header."""

    def is_redundant(self, source: str) -> bool:
        """Return True if a source need not be archived, because another has all that it has."""

    def has_log(self, side_file: str) -> bool:
        """Return True if the client has written, or will write, a log for a side file's session."""

    def unknown_logs(self, folder: str) -> Sequence[str]:
        """Return the names of the files in a `LogFolder`, or none if it has a known log."""

    def encrypted(self) -> Iterable[str]:
        """Return the IDs of the conversations that the client keeps only in encrypted form."""

    def by_session(self) -> Mapping[str, Metadata]:
        """Return the metadata that may change while a session's own files do not, by its ID."""

    def projects(self) -> Mapping[str, str]:
        """Return the path of each project by its hash, with "" where only the hash is known."""


class Client(Protocol):
    """All that the rest of chronicler may ask about a client's files."""

    name: str
    """The client's name in settings, flags and JSON."""
    product: str
    """The client's name in messages to the user."""
    program: str
    """The command that starts the client."""
    speaker: str
    """The model's name in the headings of a transcript."""
    homes: Sequence[str]
    """The usual places of the client's .gemini directory, relative to the user's home."""
    sandbox_prefix: str
    """The prefix of the client's homes in the temporary folder, or "" if it makes none."""
    error_reports: Sequence[str]
    """Patterns for the names of the reports that the client leaves in the temporary folder."""

    def watch_folders(self, home: str, archive: str, active: str = "") -> Sequence[Folder]:
        """Return the folders of a .gemini directory that must always be watched.

        If `active` is a path that has just changed, return instead the further folders that are
        worth watching for a while. That serves a client whose trees are too large to watch whole.
        """

    def scan(
        self, home: str, archive: str, on_error: OnError
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Yield the path and `lstat` result of each source in a .gemini directory.

        That includes whatever is named like a source but is no regular file, and each link that
        is not followed but may lead to sources. A `LogFolder` that has only unknown files comes
        with the `lstat` result of one of them.
        """

    def files_with_text(self, home: str, archive: str, on_error: OnError) -> Iterator[str]:
        """Yield the further files in which the client keeps text, such as its list of prompts.

        They come from an allow-list, so no login or settings file is among them.
        """

    def parent_logs(self, subagent_log: str, parent: str) -> list[str]:
        """Return the client's files that may be logs of the session that ran a subagent."""

    def is_import(self, name: str) -> bool:
        """Return True if a file with this name goes on with another session under a new ID."""

    def classify(self, path: str) -> SourceFile | None:
        """Return the source that a change at this path concerns, or None. No file is read."""

    def parse_name(self, name: str) -> FileName:
        """Split a file's name into what the client encodes in it."""

    def identify(
        self, file: File, settings: Settings, *, with_message_ids: bool = False
    ) -> Identity | None:
        """Read just enough of a file to identify it. Return None if it is no conversation.

        With `with_message_ids`, read all of the file, and fill in `Identity.message_ids`.
        """

    def metadata(self, home: str) -> HomeMetadata:
        """Return an object that looks up what the client keeps outside its conversation files."""

    def contains(self, holder: File, other: File, settings: Settings) -> bool:
        """Return True if `holder` has all that `other` has. When in doubt, return False."""

    def reader(self, settings: Settings, condense: Callable[[str], str]) -> Reader:
        """Return a reader that keeps only what `condense` returns of each tool result."""

    def restore(
        self,
        held: ArchivedConversation,
        subagents: Sequence[ArchivedConversation],
        settings: Settings,
        *,
        project: str,
        tag: str,
    ) -> Restored:
        """Write a conversation and its subagents back to where the client can resume it.

        A `project` or `tag` that is not "" replaces the one that the conversation had.
        """


def has_oversized(damage: Iterable[tuple[str, str]]) -> bool:
    """Return True if a size limit kept some document or line from being parsed."""
    return any(kind == TOO_LARGE for _, kind in damage)
