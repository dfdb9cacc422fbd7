"""Find an Antigravity conversation's project, parent, title and model.

A log names none of these. They are spread over the database and several other files, and each of
those may be missing or incomplete.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice

from chronicler import files
from chronicler.archive.records import Metadata
from chronicler.clients import database
from chronicler.clients.antigravity import layout, notes, walk
from chronicler.clients.antigravity.layout import LogKind, Place
from chronicler.clients.antigravity.protobuf import string_at, strings_at
from chronicler.clients.antigravity.steps import Step, StepKind
from chronicler.clients.antigravity.tools import SUBAGENTS
from chronicler.clients.base import HOME
from chronicler.clients.lookups import optional
from chronicler.conversation import parse_time

_STEPS, _BYTES = 40, 10_000_000  # Only this much of a log is searched for a hint.
_YOUNG_BYTES = 20_000_000  # A smaller database may still have its metadata only in its WAL.
_ANCESTORS = 8  # No longer chain of parents is followed.
_CREATED = re.compile(rf'\\"conversationId\\":\s*\\"({layout.ID})\\"'.encode())
_WORKSPACE = re.compile(r'"workspaceUris":\s*\[\s*"([^"]*)"')
_NO_PROJECT = re.compile(rf"/|/tmp|/root|/(home|Users)/[^/]*|.*/{re.escape(HOME)}(/.*)?", re.DOTALL)


class AntigravityMetadata:
    """Implements `HomeMetadata` for Antigravity."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._linked = cache(notes.linked_parents)
        self._logs = cache(_logs)

    @optional(Metadata)
    def about(self, source: str, snapshot: str = "") -> Metadata:
        places = [layout.locate(source)]
        about = above = self._own(places[0], snapshot)
        # A subagent that names no project works in its parent's.
        while not above.project and above.parent and len(places) <= _ANCESTORS:
            places.append(places[0]._replace(id=above.parent))
            above = self._own(places[-1], "")
        if above.project or not places[0].id:
            return about._replace(project=above.project, workspaces=above.workspaces)
        guess = next(filter(None, map(_guess, reversed(places))), "")
        return about._replace(project=guess, is_guess=bool(guess))

    @optional(Metadata)
    def project(self, source: str, hashed: str = "") -> Metadata:
        place = layout.locate(source)
        if not place.id:
            return Metadata()
        noted = notes.of(place)
        project = noted.project or _guess(place)
        # The database was not asked, and the project that it names takes precedence.
        return Metadata(project, is_guess=bool(project), workspaces=noted.workspaces)

    def is_redundant(self, source: str) -> bool:
        place = layout.locate(source)
        return source == place.log(LogKind.SHORT) and walk.is_short_log_redundant(place)

    def has_log(self, side_file: str) -> bool:
        return bool(walk.log_of(layout.locate(side_file)))

    def unknown_logs(self, folder: str) -> list[str]:
        logs = layout.locate(folder).logs
        return [os.path.relpath(path, logs) for path, _ in walk.unknown_logs(logs)]

    def encrypted(self) -> Iterator[str]:
        for top in walk.programs(self._home):
            for name in walk.listed(f"{top}/conversations"):
                if name.endswith(".pb"):
                    place = Place(top, name.removesuffix(".pb"))
                    if not walk.log_of(place) and not os.path.exists(place.database):
                        yield place.id

    @optional(dict)
    def by_session(self) -> Mapping[str, Metadata]:
        return notes.of_home(self._home)

    def projects(self) -> Mapping[str, str]:
        return {}

    def _own(self, place: Place, snapshot: str) -> Metadata:
        """Return what Antigravity states about one conversation, without asking its parent."""
        if not place.id:
            return Metadata()
        noted = notes.of(place)
        path = snapshot or place.database
        metadata = _blob(database.rows, path, "trajectory_metadata_blob")
        if not string_at(metadata, 7) and database.size(path) < _YOUNG_BYTES:
            metadata = _blob(database.latest_rows, path, "trajectory_metadata_blob")
        parent = self._linked(place.folder).get(place.id) or self._parent(
            place, noted.parent or string_at(metadata, 5)
        )
        return Metadata(
            notes.path_of(string_at(metadata, 7)) or noted.project,
            parent if parent != place.id and re.fullmatch(layout.ID, parent) else "",
            noted.title,
            string_at(_blob(database.rows, path, "gen_metadata"), 1, 21),
            workspaces=(*map(notes.path_of, strings_at(metadata, 7)), *noted.workspaces),
        )

    @optional(str)
    def _parent(self, place: Place, named: str) -> str:
        """Return the ID of the conversation that ran this one as a subagent, or "".

        `named` is the parent that Antigravity's records give. A fork has one too, but it is no
        subagent, and it is recognised by a log that begins after step 0.
        """
        first = _first_step(place)
        if not first or first.number:
            return ""
        if named:
            return named
        if first.kind is StepKind.MESSAGE:  # A subagent gets its task as a message.
            return next((sender for sender, _ in first.messages() if sender != "system"), "")
        _, chosen_model = first.prompt()
        time = parse_time(first.time)
        if chosen_model or not time:  # A prompt that chooses a model was typed by a person.
            return ""
        return self._creator(place, time.timestamp())

    def _creator(self, place: Place, started: float) -> str:
        """Return the ID of the conversation whose log says that it created this one, or ""."""
        for other, log, status in self._logs(place.folder):
            was_active = status.st_mtime + 5 > started
            if was_active and place.id in _created(log, files.stamp(status)):
                return other
        return ""


def _guess(place: Place) -> str:
    """Guess the project of a conversation for which Antigravity has recorded none."""
    return _typed_in(place) or notes.last_workspace(place) or _worked_in(place)


@optional(str)
def _typed_in(place: Place) -> str:
    """Return the workspace in which the first prompt's words were typed at about that time."""
    prompts = notes.prompts(place.folder)
    first = _first_step(place) if prompts.by_text else None
    if not first or first.kind is not StepKind.PROMPT:
        return ""
    text, _ = first.prompt()
    time = parse_time(first.time)
    return prompts.find(text, time.timestamp()) if time else ""


@optional(str)
def _worked_in(place: Place) -> str:
    """Return the first folder that a command or subagent ran in, other than the likes of /tmp."""
    home = os.path.dirname(os.path.dirname(place.folder))
    for step in _steps(walk.log_of(place)):
        hints = [arguments.get("Cwd") for _, arguments in step.calls()]
        if SUBAGENTS in step.text[:200]:
            hints += _WORKSPACE.findall(step.text)
        for folder in map(notes.path_of, hints):
            if folder.startswith("/") and folder != home and not _NO_PROJECT.fullmatch(folder):
                return folder
    return ""


def _first_step(place: Place) -> Step | None:
    """Return the step with the lowest number. The first few lines may be out of order."""
    # A newer log may only continue the overview.
    logs = place.log(LogKind.OVERVIEW), walk.log_of(place)
    steps = [step for log in logs for step in islice(_steps(log), 4)]
    return min(steps, key=lambda step: step.number, default=None)


def _steps(log: str) -> Iterator[Step]:
    kind = layout.kind_of(os.path.basename(log))
    for record in islice(notes.records(log, _BYTES), _STEPS):
        if step := Step.of(record, kind):
            yield step


@optional(bytes)
def _blob(read: Callable[..., list[tuple[object, ...]]], path: str, table: str) -> bytes:
    """Return the data in the last row of a table, or no bytes if it has none."""
    query = f"SELECT CAST(data AS BLOB) FROM {table} ORDER BY rowid DESC LIMIT 1"
    rows = read(path, query, despite_damage=True)
    return rows[0][0] if rows and isinstance(rows[0][0], bytes) else b""


def _logs(folder: str) -> list[tuple[str, str, os.stat_result]]:
    """Return the ID, log path and `lstat` result of each of a program's conversations."""
    found = []
    for place in walk.conversations(folder):
        for log in map(place.log, LogKind):
            with suppress(OSError):
                status = os.lstat(log)
                if status.st_size:
                    found.append((place.id, log, status))
                    break
    return found


@lru_cache(4096)
def _created(log: str, stamp: str) -> tuple[str, ...]:
    """Return the IDs of the subagents that a log's tool results name. `stamp` keys the cache."""
    found: list[str] = []
    with suppress(OSError), open(log, "rb") as file:
        for line in file:
            if SUBAGENTS.encode() in line[:400]:
                found += (each.decode() for each in _CREATED.findall(line))
    return tuple(found)
