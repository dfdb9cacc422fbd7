"""The kinds of source file, which are the files of a client that chronicler archives.

A client's `classify` method makes these from a path alone. The writer and the daemon then treat
each kind by its type, and need not know which client wrote it.
"""

import os

from msgspec import Struct

from chronicler import files
from chronicler.clients import database


class SourceFile(Struct, frozen=True, kw_only=True):
    """A source file is a client's file to archive. Its fields are all derived from its path."""

    path: str
    client: str
    """The name of the client that writes the file."""
    home: str = ""
    """The .gemini directory that the file is in, or "" if it is in none."""
    folder: str = ""
    """The folder in which the client keeps this project's files, or "" if the file is in none."""

    def stamp(self, status: os.stat_result) -> str:
        """Return a string that changes whenever the file does, given the file's `stat` result."""
        return files.stamp(status)

    def current_stamp(self) -> str:
        """Return a string of the file's present size and times, or "" if it cannot be reached."""
        try:
            return self.stamp(os.lstat(self.path))
        except OSError:
            return ""


class ConversationFile(SourceFile, frozen=True, kw_only=True):
    """A client's own file that holds the messages of a conversation."""

    name: str
    """The name that the file's raw copy gets in the archive, unless that name is taken."""
    label: str = ""
    """A short word for where the file is. It is put in front of a name that is taken."""
    project_hash: str = ""
    """The hash of the project's path, if the client names the folder by that hash."""
    parent: str = ""
    """The ID of the session that ran this conversation as a subagent."""


class Document(ConversationFile, frozen=True, kw_only=True):
    """A conversation file that the client writes anew at each change."""


class Log(ConversationFile, frozen=True, kw_only=True):
    """A conversation file to which the client appends one record per line."""

    session: str = ""
    """The conversation's ID, if the path tells it and no other conversation can have that ID."""
    fuller_log: str = ""
    """The path of a log that usually has all that this one has, and is then archived instead."""
    database: str = ""
    """The path of a database that the client writes along with this log, if it keeps one."""


class LogFolder(SourceFile, frozen=True, kw_only=True):
    """A conversation's folder for logs. It is reported if it has only unknown files, never copied.

    Its path ends in a slash. No event has such a path, so only a scan finds this source.
    """

    log: Log
    """The log that the folder should hold."""

    def stamp(self, status: os.stat_result) -> str:
        return "folder"  # The report stays the same however the unknown files change.


class SideFile(SourceFile, frozen=True, kw_only=True):
    """A file that belongs to a conversation but is not its log, such as a plan."""

    session: str
    """The ID of the session that the file belongs to."""
    relative: str
    """The file's path below `folder`, which it keeps in the archive."""
    session_prefix: str = ""
    """The `FileName.session_prefix` of the session's logs, to find one that has lost its header."""
    is_written_once: bool = False
    """True if the client never edits the file, so a shorter one can only be half-written."""
    log: Log | None = None
    """The session's log, if its path follows from this file's path and its ID is unique."""


class Database(SideFile, frozen=True, kw_only=True):
    """This side file is an SQLite database, which is archived as a snapshot of its rows.

    The daemon waits for a pause in the client's writes, but only for a limited time.
    """

    table: str
    """The table that gains rows as the conversation goes on."""

    def stamp(self, status: os.stat_result) -> str:
        return f"{files.stamp(status)}+{files.stamp_of(self.path + database.WAL)}"

    def snapshot(self, target: str) -> None:
        """Write a checked copy of all committed rows to `target`, with the database's mtime.

        Raises `database.Unsound` if the database is corrupt.
        """
        mtime_ns = database.mtime_ns(self.path)
        database.snapshot(self.path, target, self.table)
        os.utime(target, ns=(mtime_ns, mtime_ns))

    def rows_in(self, snapshot: str) -> int | None:
        """Count the conversation's rows in a snapshot. Return None if it has no such table."""
        return database.count(snapshot, self.table)

    def size(self) -> int:
        """Return the bytes that a snapshot would have to read now."""
        return database.size(self.path)

    def mtime(self) -> float:
        """Return the time of the last write to the database, in seconds since 1970."""
        return database.mtime_ns(self.path) / 1e9
