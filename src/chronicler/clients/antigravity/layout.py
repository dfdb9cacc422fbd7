"""Describe where Antigravity keeps conversations, and what their raw copies are called.

Login tokens and settings lie beside the conversations, so only the files named here are sources.
"""

import re
from enum import Enum
from typing import NamedTuple

from chronicler.clients import database
from chronicler.clients.base import HOME, FileName
from chronicler.clients.sources import Database, Log, LogFolder, SideFile, SourceFile

CLIENT = "antigravity"
PREFIX = "antigravity"
"""The folder of each Antigravity program, such as `agy` or the IDE, has this prefix."""
GENERATED = ".system_generated"
STEPS = "steps"
"""The table of a conversation's database that has a row for each step."""
ID = "[A-Za-z0-9][A-Za-z0-9-]{0,127}"

_PATH = re.compile(
    rf"(.*/{re.escape(HOME)}/{PREFIX}[^/]*)(?:/(?:brain|conversations)(?:/({ID})(.*))?)?", re.DOTALL
)
_ARTIFACT = re.compile(r"/[^/]+\.md")
_NAME = re.compile(rf"({PREFIX}-({ID})?(?:\.[0-9a-f]{{8,}})?)((?:\.short|\.overview)?\.jsonl)")


class LogKind(Enum):
    """The logs that a conversation can have, best first. Each value is the client's file name."""

    FULL = "transcript_full.jsonl"
    SHORT = "transcript.jsonl"
    """The same steps as the full log, with long texts cut."""
    OVERVIEW = "overview.txt"
    """The log of early versions of the IDE, in the format of the short log."""


_KINDS_BY_FILE_NAME = {kind.value: kind for kind in LogKind}
_EXTENSIONS = {
    LogKind.FULL: ".jsonl",
    LogKind.SHORT: ".short.jsonl",
    LogKind.OVERVIEW: ".overview.jsonl",
}
"""The ending of the name that each kind of log has in the archive."""
_KINDS_BY_EXTENSION = {extension: kind for kind, extension in _EXTENSIONS.items()}
_SUCCESSORS = {LogKind.OVERVIEW: LogKind.SHORT, LogKind.SHORT: LogKind.FULL}


class Place(NamedTuple):
    """A place gives the paths of one conversation's files in Antigravity's folders."""

    folder: str
    """The folder of the Antigravity program that holds the conversation."""
    id: str

    @property
    def brain(self) -> str:
        """The conversation's own folder, which holds its logs and artifacts."""
        return f"{self.folder}/brain/{self.id}"

    @property
    def logs(self) -> str:
        return f"{self.brain}/{GENERATED}/logs"

    def log(self, kind: LogKind) -> str:
        return f"{self.logs}/{kind.value}"

    @property
    def database(self) -> str:
        return f"{self.folder}/conversations/{self.id}.db"


def locate(path: str) -> Place:
    """Return the conversation that a path belongs to, with "" for whatever the path lacks."""
    match = _PATH.fullmatch(path) if f"/{PREFIX}" in path else None
    return Place(match[1], match[2] or "") if match else Place("", "")


def classify(path: str) -> SourceFile | None:
    """Return the source that a change at this path concerns. For a WAL, that is its database."""
    place = locate(path)
    if not place.id:
        return None
    folder, _, name = path.rpartition("/")
    if name in _KINDS_BY_FILE_NAME and folder == place.logs:
        return _log(place, _KINDS_BY_FILE_NAME[name])
    log = _log(place, LogKind.FULL)
    if not name and folder == place.logs:
        return LogFolder(path=path, client=CLIENT, home=log.home, folder=place.folder, log=log)
    if path.removesuffix(database.WAL) == place.database:
        return Database(
            path=place.database,
            client=CLIENT,
            home=log.home,
            folder=place.folder,
            session=place.id,
            relative=place.database.removeprefix(f"{place.folder}/"),
            log=log,
            table=STEPS,
        )
    if _ARTIFACT.fullmatch(path.removeprefix(place.brain)):
        return SideFile(
            path=path,
            client=CLIENT,
            home=log.home,
            folder=place.folder,
            session=place.id,
            relative=path.removeprefix(f"{place.folder}/"),
            log=log,
        )
    return None


def entry(identifier: str, kind: LogKind) -> str:
    """Return the name that the raw copy of a conversation's log has in the archive."""
    return f"{PREFIX}-{identifier}{_EXTENSIONS[kind]}"


def parse(name: str) -> FileName:
    """Split the name of a log's raw copy. Any other name gets no extension."""
    match = _NAME.fullmatch(name)
    if not match:
        return FileName(name, "", as_log=entry("", kind_of(name)))
    stem, extension = match.group(1, 3)
    next_kind = _SUCCESSORS.get(_KINDS_BY_EXTENSION[extension])
    successor = stem + _EXTENSIONS[next_kind] if next_kind else ""
    return FileName(stem, extension, as_log=name, is_log=True, successor=successor)


def session_of(name: str) -> str:
    """Return the conversation's ID that is in the name of a raw copy, or "" if there is none."""
    match = _NAME.fullmatch(name)
    if not match:
        return ""
    return match[2] or ""


def kind_of(name: str) -> LogKind:
    """Return the kind of a log, given the client's name for the file or that of its raw copy."""
    if match := _NAME.fullmatch(name):
        return _KINDS_BY_EXTENSION[match[3]]
    return _KINDS_BY_FILE_NAME.get(name, LogKind.FULL)


def _log(place: Place, kind: LogKind) -> Log:
    home, _, program = place.folder.rpartition("/")
    return Log(
        path=place.log(kind),
        client=CLIENT,
        home=home,
        folder=place.folder,
        name=entry(place.id, kind),
        label=program,
        session=place.id,
        fuller_log=place.log(LogKind.FULL) if kind is LogKind.SHORT else "",
        database=place.database,
    )
