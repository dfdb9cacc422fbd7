"""What a program notes about all of its conversations. A log names neither project nor title.

Each scan and each new conversation asks, so a file is read again only when it has changed.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from chronicler import codec, files
from chronicler.archive.records import Metadata
from chronicler.clients import database
from chronicler.clients.antigravity import layout, walk
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.antigravity.steps import StepReader, string

_TITLE = re.compile(rb"""(?m)(?:^|\s)title\s*:\s*(["'])((?:(?!\1)[^\\\n]|\\.){0,2000})\1""")
_LONGEST_LINE = 10_000_000
_SECONDS_APART = 120  # between typing a prompt and its step; a first start may have to log in


class Prompts(NamedTuple):
    """The workspaces in `history.jsonl`."""

    by_id: dict[str, str]
    by_text: dict[int, list[tuple[float, str]]]
    """A conversation's first prompt has no id. By the hash of its text: when, and where."""

    def find(self, text: str, time: float) -> str:
        near = [(abs(at - time), path) for at, path in self.by_text.get(hash(text.strip()), ())]
        apart, path = min(near, default=(0, ""))
        return path if apart <= _SECONDS_APART else ""


def of_home(home: str) -> dict[str, Metadata]:
    """But for those that are gone, of which the notes that lag are the last to go."""
    found = {}
    for folder in walk.programs(home):
        parents = linked_parents(folder)
        noted = {*parents, *prompts(folder).by_id, *summaries(folder), *_annotated(folder)}
        for place in (Place(folder, identifier) for identifier in noted):
            if os.path.lexists(place.brain) or os.path.lexists(place.database):
                found[place.id] = of(place)._replace(parent=parents.get(place.id, ""))
    return found


def of(place: Place) -> Metadata:
    summary = summaries(place.folder).get(place.id, Metadata())
    return summary._replace(
        project=prompts(place.folder).by_id.get(place.id) or summary.project,
        title=_annotation(f"{place.folder}/annotations/{place.id}.pbtxt") or summary.title,
    )


def prompts(folder: str) -> Prompts:
    return _prompts(path := f"{folder}/history.jsonl", files.stamp_of(path))


def summaries(folder: str) -> dict[str, Metadata]:
    return _summaries(path := f"{folder}/conversation_summaries.db", database.stamp(path))


def linked_parents(folder: str) -> dict[str, str]:
    """A parent's folder has a file for each of its subagents."""
    return {
        name.removesuffix(".json"): place.id
        for place in walk.conversations(folder)
        for name in walk.listed(f"{place.brain}/{layout.GENERATED}/subagents")
    }


def last_workspace(place: Place) -> str:
    """The one whose latest conversation this is."""
    with suppress(ValueError, AttributeError, RecursionError):
        latest = codec.loads(_read(f"{place.folder}/cache/last_conversations.json"))
        return next((path_of(path) for path, each in latest.items() if each == place.id), "")
    return ""


def path_of(workspace: object) -> str:
    """Given as a path, or as a URI."""
    if (path := string(workspace)).startswith("file://"):
        path = unquote(path[path.find("/", 7) :], errors="surrogateescape")
    return "" if "\0" in path else sys.intern(path.rstrip("/") or path)


def records(path: str, limit: int = sys.maxsize) -> Iterator[dict[str, object]]:
    """Those in the first `limit` bytes of a log."""
    if os.path.isfile(path):  # opening a FIFO would block
        with suppress(OSError), open(path, "rb") as file:
            end = min(limit, os.fstat(file.fileno()).st_size)
            lines = StepReader(_LONGEST_LINE, lambda _: None).read(file, end)
            yield from (record for record in lines if isinstance(record, dict))


@lru_cache(4)
def _prompts(path: str, stamp: str) -> Prompts:
    found = Prompts({}, {})
    for record in records(path):
        workspace, time = path_of(record.get("workspace")), record.get("timestamp")
        if workspace and (identifier := string(record.get("conversationId"))):
            found.by_id.setdefault(identifier, workspace)
        elif workspace and isinstance(time, int) and time < 1 << 60:
            text = string(record.get("display")).strip()
            found.by_text.setdefault(hash(text), []).append((time / 1000, workspace))
    return found


@lru_cache(4)
def _summaries(path: str, stamp: str) -> dict[str, Metadata]:
    found = {}
    columns = "conversation_id, workspace_uris, parent_conversation_id, title"
    for row in database.latest_rows(path, f"SELECT {columns} FROM conversation_summaries"):
        identifier, workspaces, parent, title = map(string, row)
        found[identifier] = Metadata("", parent, title)
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            found[identifier] = Metadata(path_of(json.loads(workspaces)[0]), parent, title)
    return found


def _annotated(folder: str) -> list[str]:
    return [name.removesuffix(".pbtxt") for name in walk.listed(f"{folder}/annotations")]


def _annotation(path: str) -> str:
    if title := _TITLE.search(_read(path)):
        with suppress(ValueError):
            return title[2].decode("unicode_escape").encode("latin-1").decode(errors="replace")
    return ""


def _read(path: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            return Path(path).read_bytes()
    return b""
