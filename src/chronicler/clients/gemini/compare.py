"""Decide whether one Gemini CLI file contains everything that another one does.

The comparison uses the client's JSON records, not the transcripts made from them.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from chronicler import files
from chronicler.clients.base import File, Unparsable
from chronicler.clients.gemini import layout
from chronicler.clients.gemini.records import LineReader, parse_document
from chronicler.settings import Settings

_VOLATILE_KEYS = ("lastUpdated", "summary", "authType")
"""The client keeps overwriting these header fields. They hold no message, and are ignored."""
_UNFINISHED_STATUSES = ("validating", "scheduled", "awaiting_approval", "executing")
"""A tool call with one of these statuses has yet to get its final status and timestamp."""
_GROWING_KEYS = ("text", "content", "output", "resultDisplay")
"""The client may write the text under these keys in part first, and in full later."""

_CHUNK_SIZE = 1 << 20
_VOLATILE_FIELD = re.compile(rf'"(?:{"|".join(_VOLATILE_KEYS)})":\s*"(?:[^"\\]|\\.)*"'.encode())
_MESSAGE_LIST_START = re.compile(rb'"(?:messages|history)"\s*:\s*\[|\A\s*\[')


def contains(holder: File, other: File, settings: Settings) -> bool:
    """Return True if `holder` has everything in `other`, so that deleting `other` loses nothing.

    Returns False whenever that cannot be determined, as when `other` is damaged.
    """
    with files.opened(holder.path) as first, files.opened(other.path) as second:
        sizes = os.fstat(first).st_size, os.fstat(second).st_size
        if sizes[0] >= sizes[1] and files.same_start(first, second, sizes[1]):
            return True
    limit = max(1, int(settings.max_document_mb * 1e6))
    if min(sizes) > limit and not layout.is_log(holder.name) and not layout.is_log(other.name):
        return _large_document_contains(holder.path, other.path)
    try:
        return _contains_in_order(
            _records(holder, limit, strict=False), _records(other, limit, strict=True)
        )
    except (Unparsable, RecursionError):
        return False


def _records(file: File, limit: int, *, strict: bool) -> Iterator[Any]:
    """Yield a file's headers, messages and change records, in order.

    A damaged line raises Unparsable if `strict` is set, and is skipped otherwise. A `.json`
    document that is invalid or larger than `limit` bytes always raises Unparsable.
    """

    def on_damage(problem: str) -> None:
        if strict:
            raise Unparsable(problem)

    with open(file.path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        if layout.is_log(file.name):
            lines = LineReader(limit, on_damage)
            for value in lines.read(stream, size):
                yield from _flattened(value)
            stream.seek(lines.offset)
            if stream.read(_CHUNK_SIZE).strip():
                on_damage("an unfinished last line")
        elif size > limit:
            raise Unparsable("too large")
        else:
            yield from _flattened(parse_document(stream.read()))


def _flattened(value: Any) -> list[Any]:
    """Split a document or a log record into a list of its header and its messages.

    The header loses its volatile fields. The result lets a document be compared with a log.
    """
    if not isinstance(value, dict) or "id" in value:
        return value if isinstance(value, list) else [value]
    if value.keys() == {"$set"} and isinstance(value["$set"], dict):
        value = value["$set"]
    lists = [key for key in ("messages", "history") if isinstance(value.get(key), list)]
    header = {key: field for key, field in value.items() if key not in (*_VOLATILE_KEYS, *lists)}
    return [*([header] if header else []), *(item for key in lists for item in value[key])]


def _contains_in_order(new: Iterable[Any], old: Iterable[Any]) -> bool:
    """Return True if each old value is contained in a new value, in the same order.

    Both iterables are read only once.
    """
    candidates, last = iter(new), None
    for wanted in old:
        if isinstance(wanted, dict) and "id" in wanted and _contains_value(last, wanted):
            # A log has every version of a message, but a document has only the last one, so one new
            # message may cover several old ones.
            continue
        for candidate in candidates:
            if _contains_value(last := candidate, wanted):
                break
        else:
            return False
    return True


def _contains_value(new: Any, old: Any, field: str = "") -> bool:
    """Return True if the JSON value `new` has all the information in `old`, and perhaps more.

    `field` is the key under which both values are stored. It decides whether a text may have grown.
    """
    if new == old or old is None:
        return True
    if field == "content" and isinstance(new, str) != isinstance(old, str):
        new, old = ([{"text": each}] if isinstance(each, str) else each for each in (new, old))
        old = [] if old == [{"text": ""}] else old
    if isinstance(old, dict) and isinstance(new, dict):
        is_unfinished = "name" in old and old.get("status") in _UNFINISHED_STATUSES
        return all(
            _contains_value(new.get(key), value, key)
            for key, value in old.items()
            if not (is_unfinished and key in ("status", "timestamp"))
        )
    if isinstance(old, list) and isinstance(new, list):
        return _contains_in_order(new, old)
    if isinstance(old, str) and isinstance(new, str):
        return field in _GROWING_KEYS and new.startswith(old)
    return old in ("", [], {})


def _large_document_contains(new: str, old: str) -> bool:
    """Return True if the document at path `new` contains the one at `old`, without parsing them.

    This is for documents that are too large to parse. Their message lists must agree byte for byte
    until the old list is nearly over. The strings in the old header and in the rest of the old file
    must then occur in the new file, in the same order.
    """
    with open(new, "rb") as newer, open(old, "rb") as older:
        heads = []
        for file in (newer, older):
            if not (start := _MESSAGE_LIST_START.search(head := file.read(_CHUNK_SIZE))):
                return False
            heads.append(head[: start.end()])
            file.seek(start.end())
        # The last equal chunk is compared again, because it may stop in the middle of a field.
        end = b""
        while (chunks := [newer.read(_CHUNK_SIZE), older.read(_CHUNK_SIZE)])[0] == chunks[1] != b"":
            end = chunks[0]
        new_rest = end + chunks[0] + newer.read(4 * _CHUNK_SIZE)
        old_rest = end + chunks[1] + older.read(_CHUNK_SIZE)
        if older.read(1):
            return False
    new_strings = iter(_strings(heads[0] + new_rest))
    return all(string in new_strings for string in _strings(heads[1] + old_rest))


def _strings(data: bytes) -> Iterator[bytes]:
    """Yield the keys and values in a fragment of JSON, split at quotes, without volatile fields."""
    pieces = _VOLATILE_FIELD.sub(b"", data).split(b'"')
    return filter(None, (piece.strip(b" \t\r\n,:[]{}") for piece in pieces))
