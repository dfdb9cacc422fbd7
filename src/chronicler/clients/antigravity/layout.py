"""Describe where Antigravity keeps conversations, and what their raw copies are called.

Login tokens and settings lie beside the conversations, so only the files named here are sources.
"""

import re
from typing import NamedTuple

from chronicler.clients import database
from chronicler.clients.base import HOME, FileName
from chronicler.clients.sources import Database, Log, SideFile, SourceFile

CLIENT = "antigravity"
PREFIX = "antigravity"
"""The folder of each Antigravity program, such as `agy` or the IDE, has this prefix."""
GENERATED = ".system_generated"
FULL, SHORT = "transcript_full.jsonl", "transcript.jsonl"
STEPS = "steps"
"""The table of a conversation's database that has a row for each step."""
ID = "[A-Za-z0-9][A-Za-z0-9-]{0,127}"

_PATH = re.compile(
    rf"(.*/{re.escape(HOME)}/{PREFIX}[^/]*)(?:/(?:brain|conversations)(?:/({ID})(.*))?)?", re.DOTALL
)
_ARTIFACT = re.compile(r"/[^/]+\.md")
_NAME = re.compile(rf"({PREFIX}-({ID})?(?:\.[0-9a-f]{{8,}})?)((\.short)?\.jsonl)")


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

    @property
    def full_log(self) -> str:
        return f"{self.logs}/{FULL}"

    @property
    def short_log(self) -> str:
        """The path of the log in which Antigravity cuts long texts short."""
        return f"{self.logs}/{SHORT}"

    @property
    def database(self) -> str:
        return f"{self.folder}/conversations/{self.id}.db"


def locate(path: str) -> Place:
    """Return the conversation that a path belongs to, with "" for whatever the path lacks."""
    match = _PATH.fullmatch(path) if f"/{PREFIX}" in path else None
    return Place(match[1], match[2] or "") if match else Place("", "")


def classify(path: str) -> SourceFile | None:
    """Return the source that a change at this path concerns. For a WAL, that is its database."""
    if not (place := locate(path)).id:
        return None
    if path in (place.full_log, place.short_log):
        return _log(place, is_short=path == place.short_log)
    log = _log(place, is_short=False)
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


def entry(identifier: str, *, is_short: bool = False) -> str:
    """Return the name that the raw copy of a conversation's log has in the archive."""
    return f"{PREFIX}-{identifier}{'.short' * is_short}.jsonl"


def parse(name: str) -> FileName:
    """Split the name of a log's raw copy. Any other name gets no extension."""
    if not (match := _NAME.fullmatch(name)):
        return FileName(name, "", as_log=entry("", is_short=name == SHORT))
    successor = f"{match[1]}.jsonl" if match[4] else ""
    return FileName(match[1], match[3], as_log=name, is_log=True, successor=successor)


def session_of(name: str) -> str:
    """Return the conversation's ID that is in the name of a raw copy, or "" if there is none."""
    return (match[2] or "") if (match := _NAME.fullmatch(name)) else ""


def is_short(name: str) -> bool:
    """Return True if this is the name of a raw copy of the short log."""
    return bool(parse(name).successor)


def _log(place: Place, *, is_short: bool) -> Log:
    home, _, program = place.folder.rpartition("/")
    return Log(
        path=place.short_log if is_short else place.full_log,
        client=CLIENT,
        home=home,
        folder=place.folder,
        name=entry(place.id, is_short=is_short),
        label=program,
        session=place.id,
        fuller_log=place.full_log if is_short else "",
        database=place.database,
    )
