"""Recognise a forgotten conversation when it turns up again.

The keys that are made here are stored as tombstones, so their wording must never change.
"""

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive.records import RawRecord
from chronicler.archive.tombstones import hashed
from chronicler.reader.dependants import is_empty, possible_owners, project_keys
from chronicler.writer.sources import side_files
from chronicler.writer.store import Store


def is_archived(store: Store, raw: RawRecord) -> bool:
    """Return True if a session's source has a raw copy of the same conversation."""
    copy = store.ledger.raws.get(store.ledger.source(raw.origin).entry)
    if not copy or raw.checkpoint:
        return False
    return (copy.session, copy.first_message) == (raw.session, raw.first_message)


def has_tombstone(store: Store, raw: RawRecord, opening_ids: Sequence[str]) -> bool:
    """Return True if a file belongs to a conversation that was erased.

    A checkpoint is recognised only by its bytes, so a tag that is saved anew is archived. A session
    is recognised however it grows, wherever it is copied to, and even if it loses its header.
    """
    if raw.checkpoint:
        return store.tombstones.holds_any(_keys(raw))
    if is_left_by_resume(store, raw):
        return True
    keys = [key for first in ("", *opening_ids) for key in _keys(replace(raw, first_message=first))]
    keys.append(f"file {raw.session} {_stem(raw)}")  # Format 1 left the project out of this key.
    # An import has a new session ID. It may be of a conversation that is kept and began alike.
    is_import = clients.for_file(raw.base_name).is_import(raw.base_name)
    if is_import and raw.first_message not in store.by_first_message:
        keys.append(_opening_key(raw))
    return store.tombstones.holds_any(keys)


def is_left_by_resume(store: Store, raw: RawRecord) -> bool:
    """Return True for an empty file with a forgotten session's ID, such as resuming it leaves.

    It stays out for now, and is judged by its first message if it gets one.
    """
    return is_empty(raw) and is_id_forgotten(store, raw.session, raw)


def is_id_forgotten(store: Store, session: str, raw: RawRecord) -> bool:
    """Return True if a session with this ID was forgotten in the project of the file `raw`."""
    if not store.tombstones:
        return False
    keys = [f"subagent of {session}", *_session_keys(session, raw)]  # The first is of format 1.
    return store.tombstones.holds_any(keys)


def archived_sessions(store: Store, session: str, raw: RawRecord) -> list[RawRecord]:
    """Return the archived files with this session ID in `raw`'s project, except the empty ones."""
    return possible_owners(raw, store.by_session[session])


def pass_on(store: Store, raw: RawRecord) -> None:
    """Mark the ID of a session that stays out, so that its subagents and side files do too."""
    if _stands_for_session(store, raw) and not is_id_forgotten(store, raw.session, raw):
        store.tombstones.add(map(hashed, _session_keys(raw.session, raw)), store.mask)


def keys_to_store(store: Store, raw: RawRecord) -> Iterator[str]:
    """Yield the keys for a raw file that is erased: each source's, with and without a header."""
    sources = store.ledger.sources_by_entry[raw.entry] if raw.is_copy else []
    for each in (raw, *(replace(raw, origin=s.path, sha256=s.sha256) for s in sources)):
        yield from _keys(each)
        yield from _keys(replace(each, session=""))
        if _stands_for_session(store, raw):
            yield from _session_keys(raw.session, each)
    if raw.first_message:
        yield _opening_key(raw)


def side_file_key(relative: str, sha256: str) -> str:
    return f"side {relative} {sha256}"


def _stands_for_session(store: Store, raw: RawRecord) -> bool:
    """Return True if forgetting this file forgets its session's ID too.

    An empty file does not, if the session in which something was said is in the archive.
    """
    if is_empty(raw):
        return not archived_sessions(store, raw.session, raw)
    return bool(raw.session)


def _keys(raw: RawRecord) -> Iterator[str]:
    """Yield the keys that recognise a file by its bytes, by its name, and by its first message."""
    if raw.sha256:
        yield f"bytes {raw.base_name} {raw.sha256}"
    if raw.checkpoint:
        return
    if raw.session:
        yield f"file {raw.session} {_stem(raw)} {raw.project_hash}"
    else:
        yield f"file {os.path.dirname(raw.origin)} {_stem(raw)}"
    if raw.first_message:
        yield f"message {raw.session or _stem(raw)} {raw.first_message}"


def _opening_key(raw: RawRecord) -> str:
    return f"opening {raw.first_message}"


def _session_keys(session: str, raw: RawRecord) -> list[str]:
    return [side_files.forgotten_session_key(session, key) for key in project_keys(raw)]


def _stem(raw: RawRecord) -> str:
    return clients.parse_name(raw.base_name).stem
