"""Decide whether one Gemini CLI file contains everything that another one does.

The comparison uses the client's JSON records, not the transcripts made from them.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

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
        holder_size = os.fstat(first).st_size
        other_size = os.fstat(second).st_size
        if holder_size >= other_size and files.same_start(first, second, other_size):
            return True
    limit = max(1, int(settings.max_document_mb * 1e6))
    are_documents = not layout.is_log(holder.name) and not layout.is_log(other.name)
    if are_documents and min(holder_size, other_size) > limit:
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
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or "id" in value:
        return [value]
    if value.keys() == {"$set"} and isinstance(value["$set"], dict):
        value = value["$set"]
    lists = [key for key in ("messages", "history") if isinstance(value.get(key), list)]
    header = {key: field for key, field in value.items() if key not in (*_VOLATILE_KEYS, *lists)}
    flattened = [header] if header else []
    for key in lists:
        flattened += value[key]
    return flattened


def _contains_in_order(new: Iterable[Any], old: Iterable[Any]) -> bool:
    """Return True if each old value is contained in a new value, in the same order.

    Both iterables are read only once.
    """
    candidates = iter(new)
    last = None
    for wanted in old:
        if isinstance(wanted, dict) and "id" in wanted and _contains_value(last, wanted):
            # A log has every version of a message, but a document has only the last one, so one new
            # message may cover several old ones.
            continue
        for candidate in candidates:
            if _contains_value(candidate, wanted):
                last = candidate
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
        new = _as_parts(new)
        old = _as_parts(old)
        if old == [{"text": ""}]:
            old = []
    if isinstance(old, dict) and isinstance(new, dict):
        return _contains_fields(new, old)
    if isinstance(old, list) and isinstance(new, list):
        return _contains_in_order(new, old)
    if isinstance(old, str) and isinstance(new, str):
        return field in _GROWING_KEYS and new.startswith(old)
    return old in ("", [], {})


def _as_parts(content: Any) -> Any:
    """Turn a message's content into a list of parts if it is a plain string."""
    return [{"text": content}] if isinstance(content, str) else content


def _contains_fields(new: dict[str, Any], old: dict[str, Any]) -> bool:
    """Return True if each field of `old` is contained in that of `new`, or was bound to change."""
    is_unfinished_call = "name" in old and old.get("status") in _UNFINISHED_STATUSES
    for key, value in old.items():
        if is_unfinished_call and key in ("status", "timestamp"):
            continue
        if not _contains_value(new.get(key), value, key):
            return False
    return True


def _large_document_contains(new: str, old: str) -> bool:
    """Return True if the document at path `new` contains the one at `old`, without parsing them.

    This is for documents that are too large to parse. Their message lists must agree byte for byte
    until the old list is nearly over. The strings in the old header and in the rest of the old file
    must then occur in the new file, in the same order.
    """
    with open(new, "rb") as newer, open(old, "rb") as older:
        new_head = _read_head(newer)
        old_head = _read_head(older)
        if not new_head or not old_head:
            return False
        # The last equal chunk is compared again, because it may stop in the middle of a field.
        last_equal = b""
        while True:
            new_chunk = newer.read(_CHUNK_SIZE)
            old_chunk = older.read(_CHUNK_SIZE)
            if not new_chunk or new_chunk != old_chunk:
                break
            last_equal = new_chunk
        new_rest = last_equal + new_chunk + newer.read(4 * _CHUNK_SIZE)
        old_rest = last_equal + old_chunk + older.read(_CHUNK_SIZE)
        if older.read(1):
            return False
    new_strings = iter(_strings(new_head + new_rest))
    return all(string in new_strings for string in _strings(old_head + old_rest))


def _read_head(document: BinaryIO) -> bytes:
    """Read up to the first message of a document. Return b"" if no list of messages starts soon."""
    chunk = document.read(_CHUNK_SIZE)
    start = _MESSAGE_LIST_START.search(chunk)
    if not start:
        return b""
    document.seek(start.end())
    return chunk[: start.end()]


def _strings(data: bytes) -> Iterator[bytes]:
    """Yield the keys and values in a fragment of JSON, split at quotes, without volatile fields."""
    pieces = _VOLATILE_FIELD.sub(b"", data).split(b'"')
    return filter(None, (piece.strip(b" \t\r\n,:[]{}") for piece in pieces))
