"""Where the client keeps conversations, and what their copies are called.

Tokens and settings lie beside them, so only what is named here is ever taken.
"""

import re
from typing import NamedTuple

from chronicler.clients.base import HOME, FileName, SourceFile

PREFIX = "antigravity"
"""Starts the name of the folder of each of its programs: `agy`, the IDE and the rest."""
GENERATED = ".system_generated"
FULL, SHORT = "transcript_full.jsonl", "transcript.jsonl"
STEPS = "steps"
"""The table of the database that has them."""
ID = "[A-Za-z0-9][A-Za-z0-9-]{0,127}"

_PATH = re.compile(
    rf"(.*/{re.escape(HOME)}/{PREFIX}[^/]*)(?:/(?:brain|conversations)(?:/({ID})(.*))?)?", re.DOTALL
)
_ARTIFACT = re.compile(r"/[^/]+\.md")
_NAME = re.compile(rf"({PREFIX}-({ID})?(?:\.[0-9a-f]{{8,}})?)((\.short)?\.jsonl)")


class Place(NamedTuple):
    """Of a conversation."""

    folder: str
    """That of the program that holds it."""
    id: str

    @property
    def brain(self) -> str:
        return f"{self.folder}/brain/{self.id}"

    @property
    def logs(self) -> str:
        return f"{self.brain}/{GENERATED}/logs"

    @property
    def full_log(self) -> str:
        return f"{self.logs}/{FULL}"

    @property
    def short_log(self) -> str:
        return f"{self.logs}/{SHORT}"

    @property
    def database(self) -> str:
        return f"{self.folder}/conversations/{self.id}.db"


def locate(path: str) -> Place:
    """The id is "" for a path that is no conversation's; so is the folder if it is in none."""
    match = _PATH.fullmatch(path) if f"/{PREFIX}" in path else None
    return Place(match[1], match[2] or "") if match else Place("", "")


def classify(path: str) -> SourceFile | None:
    if not (place := locate(path)).id:
        return None
    home, _, label = place.folder.rpartition("/")
    is_short, is_database = path == place.short_log, path == place.database
    member = SourceFile(home, place.folder, label, name=entry(place.id, is_short=is_short))
    if is_short or path == place.full_log:
        return member._replace(is_stand_in=is_short)
    if is_database or _ARTIFACT.fullmatch(path.removeprefix(place.brain)):
        relative = path.removeprefix(f"{place.folder}/")
        return member._replace(owner=place.id, relative=relative, table=STEPS * is_database)
    return None


def entry(identifier: str, *, is_short: bool = False) -> str:
    return f"{PREFIX}-{identifier}{'.short' * is_short}.jsonl"


def parse(name: str) -> FileName:
    if not (match := _NAME.fullmatch(name)):
        return FileName(name, "")
    return FileName(match[1], match[3], True, f"{match[1]}.jsonl" if match[4] else "")


def session_of(name: str) -> str:
    return (match[2] or "") if (match := _NAME.fullmatch(name)) else ""


def is_short(name: str) -> bool:
    return bool(parse(name).successor)
