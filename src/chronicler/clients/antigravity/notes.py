"""Read the notes that an Antigravity program keeps about all of its conversations.

They are the prompt history, the table of summaries, the annotations and the links to subagents.
Every scan and every new conversation needs them, so the first two are parsed only after a change.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from chronicler import codec, files
from chronicler.archive.records import Metadata
from chronicler.clients import database
from chronicler.clients.antigravity import layout, walk
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.antigravity.steps import StepReader, string
from chronicler.clients.lookups import optional

_TITLE = re.compile(rb"""(?m)(?:^|\s)title\s*:\s*(["'])((?:(?!\1)[^\\\n]|\\.){0,2000})\1""")
_LONGEST_LINE = 10_000_000
# A prompt's step may come this long after it was typed, because a first start has to log in.
_SECONDS_APART = 120


class Prompts(NamedTuple):
    """The workspaces in which the prompts of `history.jsonl` were typed."""

    by_id: dict[str, tuple[str, ...]]
    """The workspaces of each conversation, in the order of their first use."""
    by_text: dict[int, list[tuple[float, str]]]
    """The time and workspace of each first prompt, which has no ID yet, by its text's hash."""

    def find(self, text: str, time: float) -> str:
        """Return the workspace in which this text was typed at about this time, or ""."""
        near = [(abs(at - time), path) for at, path in self.by_text.get(hash(text.strip()), ())]
        apart, path = min(near, default=(0, ""))
        return path if apart <= _SECONDS_APART else ""


def of_home(home: str) -> dict[str, Metadata]:
    """Return what the notes say about each conversation that still exists, by its ID."""
    found = {}
    for folder in walk.programs(home):
        parents = linked_parents(folder)
        typed = prompts(folder)
        summarised = summaries(folder)
        annotated = {name.removesuffix(".pbtxt") for name in walk.listed(f"{folder}/annotations")}
        # The notes of a deleted conversation go one by one, and the outdated ones go last.
        existing = {name.removesuffix(".db") for name in walk.listed(f"{folder}/conversations")}
        existing.update(walk.listed(f"{folder}/brain"))
        for identifier in existing & {*parents, *typed.by_id, *summarised, *annotated}:
            title = _annotated_title(Place(folder, identifier)) if identifier in annotated else ""
            noted = _combine(summarised.get(identifier), typed.by_id.get(identifier, ()), title)
            found[identifier] = noted._replace(parent=parents.get(identifier, ""))
    return found


def of(place: Place) -> Metadata:
    """Return what the notes say about one conversation."""
    typed_in = prompts(place.folder).by_id.get(place.id, ())
    return _combine(summaries(place.folder).get(place.id), typed_in, _annotated_title(place))


def _combine(summary: Metadata | None, typed_in: tuple[str, ...], title: str) -> Metadata:
    """Override a summary, which may lag, with the history's workspaces and an annotated title."""
    summary = summary or Metadata()
    workspaces = (*typed_in, *summary.workspaces)
    project = workspaces[0] if workspaces else ""
    return Metadata(project, summary.parent, title or summary.title, workspaces=workspaces)


@optional(lambda: Prompts({}, {}))
def prompts(folder: str) -> Prompts:
    path = f"{folder}/history.jsonl"
    return _prompts(path, files.stamp_of(path))


@optional(dict)
def summaries(folder: str) -> dict[str, Metadata]:
    """Return the workspaces, parent and title in each conversation's summary, by its ID."""
    path = f"{folder}/conversation_summaries.db"
    return _summaries(path, database.stamp(path))


@optional(dict)
def linked_parents(folder: str) -> dict[str, str]:
    """Return each subagent's parent, from the file that the parent's folder has for it."""
    return {
        name.removesuffix(".json"): place.id
        for place in walk.conversations(folder)
        for name in walk.listed(f"{place.brain}/{layout.GENERATED}/subagents")
    }


@optional(str)
def last_workspace(place: Place) -> str:
    """Return the workspace whose latest conversation this is, or ""."""
    with suppress(ValueError, AttributeError, RecursionError):
        latest = codec.loads(_read(f"{place.folder}/cache/last_conversations.json"))
        return next((path_of(path) for path, each in latest.items() if each == place.id), "")
    return ""


@optional(str)
def path_of(workspace: object) -> str:
    """Return the path of a workspace that is given as a path or a URI, or "" if it is neither."""
    path = string(workspace)
    if path.startswith("file://"):
        path = unquote(path[path.find("/", 7) :], errors="surrogateescape")
    return "" if "\0" in path else sys.intern(path.rstrip("/") or path)


def records(path: str, limit: int = sys.maxsize) -> Iterator[dict[str, object]]:
    """Yield the JSON objects in the first `limit` bytes of a log, if it can be read."""
    if os.path.isfile(path):  # Opening a FIFO would block.
        with suppress(OSError), open(path, "rb") as file:
            end = min(limit, os.fstat(file.fileno()).st_size)
            lines = StepReader(_LONGEST_LINE, lambda _: None).read(file, end)
            yield from (record for record in lines if isinstance(record, dict))


@lru_cache(4)
def _prompts(path: str, stamp: str) -> Prompts:
    found = Prompts({}, {})
    for record in records(path):
        workspace = path_of(record.get("workspace"))
        if not workspace:
            continue
        identifier = string(record.get("conversationId"))
        time = record.get("timestamp")
        if identifier:
            earlier = found.by_id.get(identifier, ())
            if workspace not in earlier:
                found.by_id[identifier] = (*earlier, workspace)
        elif isinstance(time, int) and abs(time) < 1 << 60:
            text = string(record.get("display")).strip()
            found.by_text.setdefault(hash(text), []).append((time / 1000, workspace))
    return found


@lru_cache(4)
def _summaries(path: str, stamp: str) -> dict[str, Metadata]:
    found = {}
    columns = "conversation_id, workspace_uris, parent_conversation_id, title"
    for row in database.latest_rows(
        path, f"SELECT {columns} FROM conversation_summaries", despite_damage=True
    ):
        identifier, workspaces, parent, title = map(string, row)
        found[identifier] = Metadata("", parent, title)
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            paths = tuple(map(path_of, json.loads(workspaces)[:]))
            found[identifier] = Metadata("", parent, title, workspaces=paths)
    return found


@optional(str)
def _annotated_title(place: Place) -> str:
    if title := _TITLE.search(_read(f"{place.folder}/annotations/{place.id}.pbtxt")):
        with suppress(ValueError):
            return title[2].decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return ""


def _read(path: str) -> bytes:
    """Return the bytes of a file, or none if it is no regular file or cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return file.read()
    return b""
