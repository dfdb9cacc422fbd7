"""Choose what `forget` erases, and recognise a forgotten conversation when it turns up again.

The keys that are made here are stored as tombstones, so their wording must never change.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import ids, names
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, SideRecord, TranscriptRecord
from chronicler.archive.tombstones import hashed, retirement
from chronicler.clients.base import project_hash
from chronicler.clients.sources import SideFile
from chronicler.errors import ChroniclerError
from chronicler.files import short_hash
from chronicler.search.summary import Summary
from chronicler.writer import erase, markdown_files, side_files
from chronicler.writer.store import Store


def is_forgotten(store: Store, raw: RawRecord, opening_ids: Sequence[str]) -> bool:
    """Return True if a file belongs to a conversation that was erased.

    A checkpoint is recognised only by its bytes, so a tag that is saved anew is archived. A session
    is recognised however it grows, wherever it is copied to, and even if it loses its header.
    """
    if not store.tombstones:
        return False
    if raw.checkpoint:
        return store.tombstones.holds_any(_keys(raw))
    copy = store.ledger.raws.get(store.ledger.source(raw.origin).entry)
    if copy and (copy.session, copy.first_message) == (raw.session, raw.first_message):
        return False
    keys = [key for first in ("", *opening_ids) for key in _keys(replace(raw, first_message=first))]
    keys.append(f"file {raw.session} {_stem(raw)}")  # Format 1 left the project out of this key.
    parents = store.by_session[raw.parent] if raw.parent else []
    if raw.parent and not any(_project_keys(raw) & _project_keys(each) for each in parents):
        keys += [f"subagent of {raw.parent}", *_subagent_keys(raw.parent, raw)]
    return store.tombstones.holds_any(keys)


def is_side_file_forgotten(
    store: Store, source: SideFile, owner: RawRecord | None, sha256: str
) -> bool:
    """Return True if a side file with this checksum was erased, or its logless owner was."""
    if owner and not owner.path:
        return is_forgotten(store, owner, ())
    return store.tombstones.holds_any([_side_file_key(source.relative, sha256)])


def forget(store: Store, chosen: Sequence[Summary], considered: Container[str]) -> list[RawRecord]:
    """Erase the chosen conversations, and return the records of the raw files that they had.

    `considered` has the names of all conversations that existed when the user was asked. A subagent
    that has been archived since then is erased with its parent.
    """
    ledger = store.ledger
    # While the user was being asked, another `forget` may have erased a conversation, and a tag may
    # have been saved over. Either passes the conversation's name on to a new one.
    chosen = [s for s in chosen if s.id in ledger.ids or not store.tombstones.is_retired(s.id)]
    if not chosen:
        return []
    found = {ledger.ids.get(each.id, each.name) for each in chosen}
    found |= _late_subagents(store, found, considered)
    raws = [raw for name in sorted(found) for raw in ledger.conversations[name]]
    found |= _former_names(store, raws)
    sides = [side for name in found for side in ledger.sides_by_conversation[name]]
    copies = [*(raw.entry for raw in raws if raw.is_copy), *(side.path for side in sides)]
    sources = [source.path for copy in copies for source in ledger.sources_by_entry[copy]]
    keys = [key for raw in raws for key in _all_keys(store, raw)]
    keys += [_side_file_key(side.relative, side.sha256) for side in sides]
    keys += [retirement(each) for name in found for each in _identifiers(store, name)]
    paths = [
        *map(TranscriptRecord.path_of, sorted(found)),
        *markdown_files.set_aside_paths(store.root, found),
        *{*(side.path for side in sides), *_side_paths(store.root, found)},
        *(raw.path for raw in raws),
    ]
    if left := erase.erase(
        store, erase.Intent(sorted(found), paths, sources, [*map(hashed, keys)])
    ):
        raise ChroniclerError(
            f"cannot remove {store.root}/{left[0]}",
            "Make its folder writable. The next chronicler command will then finish erasing it.",
        )
    return raws


def files_of(root: str, ledger: Ledger, names: Collection[str]) -> dict[str, list[str]]:
    """Return the paths within the archive of each named conversation's files that exist."""
    found, by_hash = {}, defaultdict(list)
    # The first transcript that is set aside has its conversation's name, and later ones its hash.
    for path in markdown_files.set_aside_paths(root, names):
        by_hash[os.path.basename(path).partition(".")[0]].append(path)
    for name in names:
        paths = [*(raw.path for raw in ledger.conversations[name]), TranscriptRecord.path_of(name)]
        paths += [f"versions/{paths[-1]}", *by_hash[short_hash(name)], *_side_paths(root, [name])]
        found[name] = [path for path in paths if os.path.lexists(f"{root}/{path}")]
    return found


def _side_paths(root: str, names: Iterable[str]) -> list[str]:
    """Return the files in these conversations' folders for side files, recorded or not."""
    return [
        path for name in names for path in side_files.on_disk(root, f"{SideRecord.FOLDER}/{name}")
    ]


def _late_subagents(store: Store, chosen: set[str], considered: Container[str]) -> set[str]:
    """Return `chosen`, with the new subagents that can only have been run by one of them."""
    found, raws = set(chosen), store.ledger.raws.values()
    late = [raw for raw in raws if raw.parent and raw.conversation not in considered]
    for raw in sorted(late, key=lambda raw: raw.serial):
        sessions = store.by_session[raw.parent]
        parents = {p.conversation for p in sessions if _project_keys(p) & _project_keys(raw)}
        if parents and parents <= found:
            found.add(raw.conversation)
    return found


def _former_names(store: Store, raws: Sequence[RawRecord]) -> set[str]:
    """Return the unused names under which these files may have left a transcript."""
    ledger, lineages = store.ledger, {str(raw.lineage_id) for raw in raws}
    former = {name for name, each in ledger.transcripts.items() if lineages & set(each.basis)}
    for raw in raws:
        file = clients.parse_name(os.path.basename(raw.path))
        former.update(islice(names.for_transcript(file.stem, file.extension), 2))
    return {name for name in former if name not in ledger.conversations}


def _identifiers(store: Store, name: str) -> Iterator[str]:
    """Yield a conversation's name, IDs and tags, which must never come to mean another one."""
    yield from (name, ids.for_name(name), *store.ledger.transcript(name).ids)
    for raw in store.ledger.conversations[name]:
        if raw.checkpoint:
            yield from clients.parse_name(raw.base_name).tags


def _all_keys(store: Store, raw: RawRecord) -> Iterator[str]:
    """Yield the keys to store for a raw file: those of each source, with and without a header."""
    sources = store.ledger.sources_by_entry[raw.entry] if raw.is_copy else []
    for each in (raw, *(replace(raw, origin=s.path, sha256=s.sha256) for s in sources)):
        yield from _keys(each)
        yield from _keys(replace(each, session=""))
        if raw.session:
            yield from _subagent_keys(raw.session, each)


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


def _side_file_key(relative: str, sha256: str) -> str:
    return f"side {relative} {sha256}"


def _subagent_keys(session: str, raw: RawRecord) -> list[str]:
    return [side_files.forgotten_session_key(session, key) for key in _project_keys(raw)]


def _project_keys(raw: RawRecord) -> set[str]:
    """Return all that identifies a file's project, because two projects may use one session ID."""
    of_path = raw.project and project_hash(raw.project)
    return {raw.project_hash, of_path, clients.folder_of(raw.origin)} - {""}


def _stem(raw: RawRecord) -> str:
    return clients.parse_name(raw.base_name).stem
