"""Find a conversation's project, parent, title and model. Each source of them is partial."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice

from chronicler import files
from chronicler.archive.records import Metadata
from chronicler.clients import database
from chronicler.clients.antigravity import layout, notes, walk
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.antigravity.protobuf import string_at
from chronicler.clients.antigravity.steps import Kind, Step
from chronicler.clients.antigravity.tools import SUBAGENTS
from chronicler.clients.base import HOME
from chronicler.conversation import moment

_STEPS, _BYTES = 40, 10_000_000  # of a log, in which to look for a hint
_YOUNG = 20_000_000  # bytes of a database
_ANCESTORS = 8
_CREATED = re.compile(rf'\\"conversationId\\":\s*\\"({layout.ID})\\"'.encode())
_WORKSPACE = re.compile(r'"workspaceUris":\s*\[\s*"([^"]*)"')
_NO_PROJECT = re.compile(rf"/|/tmp|/root|/(home|Users)/[^/]*|.*/{re.escape(HOME)}(/.*)?", re.DOTALL)


class Lookup:
    def __init__(self) -> None:
        self._linked = cache(notes.linked_parents)
        self._logs = cache(_logs)

    def about(self, source: str, snapshot: str = "") -> Metadata:
        """A subagent works in its parent's project."""
        places = [layout.locate(source)]
        about = above = self._own(places[0], snapshot)
        while not above.project and above.parent and len(places) <= _ANCESTORS:
            places.append(places[0]._replace(id=above.parent))
            above = self._own(places[-1], "")
        if above.project or not places[0].id:
            return about._replace(project=above.project)
        guess = next(filter(None, map(_guess, reversed(places))), "")
        return about._replace(project=guess, is_guess=bool(guess))

    def project(self, source: str, hashed: str = "") -> str:
        place = layout.locate(source)
        return (notes.of(place).project or _guess(place)) if place.id else ""

    def _own(self, place: Place, snapshot: str) -> Metadata:
        if not place.id:
            return Metadata()
        noted, path = notes.of(place), snapshot or place.database
        metadata = _blob(database.rows, path, "trajectory_metadata_blob")
        if (
            not string_at(metadata, 7) and database.size(path) < _YOUNG
        ):  # it may still be in the WAL
            metadata = _blob(database.latest_rows, path, "trajectory_metadata_blob")
        parent = self._linked(place.folder).get(place.id) or self._parent(
            place, noted.parent or string_at(metadata, 5)
        )
        return Metadata(
            notes.path_of(string_at(metadata, 7)) or noted.project,
            parent if parent != place.id and re.fullmatch(layout.ID, parent) else "",
            noted.title,
            string_at(_blob(database.rows, path, "gen_metadata"), 1, 21),
        )

    def _parent(self, place: Place, named: str) -> str:
        """A fork names a parent too, but is no subagent. Its log begins above step 0."""
        if not (first := _first_step(place)) or first.number:
            return ""
        if named:
            return named
        if first.kind is Kind.MESSAGE:  # its task
            return next((sender for sender, _ in first.messages() if sender != "system"), "")
        if first.prompt()[1] or not (time := moment(first.time)):  # only a person chooses a model
            return ""
        for other, log, status in self._logs(place.folder):
            if status.st_mtime + 5 > time.timestamp() and place.id in _created(
                log, files.stamp(status)
            ):
                return other
        return ""


def _guess(place: Place) -> str:
    return _typed_in(place) or notes.last_workspace(place) or _worked_in(place)


def _typed_in(place: Place) -> str:
    """Where its first prompt was, or the same words at about that time."""
    prompts = notes.prompts(place.folder)
    first = _first_step(place) if prompts.by_text else None
    if first and first.kind is Kind.PROMPT and (time := moment(first.time)):
        return prompts.find(first.prompt()[0], time.timestamp())
    return ""


def _worked_in(place: Place) -> str:
    """Where its first command or subagent ran, unless that is a folder in which any might."""
    home = os.path.dirname(os.path.dirname(place.folder))
    for step in _steps(place):
        hints = [arguments.get("Cwd") for _, arguments in step.calls()]
        hints += _WORKSPACE.findall(step.text) if SUBAGENTS in step.text[:200] else ()
        for folder in map(notes.path_of, hints):
            if folder.startswith("/") and folder != home and not _NO_PROJECT.fullmatch(folder):
                return folder
    return ""


def _first_step(place: Place) -> Step | None:
    return min(islice(_steps(place), 4), key=lambda step: step.number, default=None)


def _steps(place: Place) -> Iterator[Step]:
    log = walk.log_of(place)
    for record in islice(notes.records(log, _BYTES), _STEPS):
        if step := Step.of(record, is_short=log == place.short_log):
            yield step


def _blob(read: Callable[[str, str], list[tuple[object, ...]]], path: str, table: str) -> object:
    rows = read(path, f"SELECT data FROM {table} ORDER BY rowid DESC LIMIT 1")
    return rows[0][0] if rows else None


def _logs(folder: str) -> list[tuple[str, str, os.stat_result]]:
    found = []
    for place in walk.conversations(folder):
        for log in (place.full_log, place.short_log):
            with suppress(OSError):
                if (status := os.lstat(log)).st_size:
                    found.append((place.id, log, status))
                    break
    return found


@lru_cache(4096)
def _created(log: str, stamp: str) -> tuple[str, ...]:
    """The subagents that a log's results name."""
    found: list[str] = []
    with suppress(OSError), open(log, "rb") as file:
        for line in file:
            if SUBAGENTS.encode() in line[:400]:
                found += (each.decode() for each in _CREATED.findall(line))
    return tuple(found)
