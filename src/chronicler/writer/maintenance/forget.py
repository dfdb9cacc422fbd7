"""Choose the files that `forget` erases, and the tombstones that it leaves."""

import os
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from chronicler import clients
from chronicler.archive import ids, names
from chronicler.archive.records import RawRecord, SideRecord
from chronicler.archive.tombstones import hashed, retirement
from chronicler.errors import ChroniclerError
from chronicler.reader import disk
from chronicler.reader.dependants import with_late_dependants
from chronicler.reader.remains import Linked, linked
from chronicler.search.summary import Summary
from chronicler.writer.maintenance import erase
from chronicler.writer.maintenance.derived import DerivedStore
from chronicler.writer.sources import forgotten, unknown_logs
from chronicler.writer.store import Store


class Erased(NamedTuple):
    """What one `forget` has erased."""

    names: set[str]
    """The names that the conversations had at the end, and had before."""
    raws: list[RawRecord]
    linked: Linked
    """What symbolic links and hard links keep of the files."""
    freed: int
    """The bytes of disk space that were freed."""


def forget(
    store: Store,
    derived: Sequence[DerivedStore],
    chosen: Sequence[Summary],
    considered: Container[str],
) -> Erased:
    """Erase the chosen conversations.

    `considered` has the names of all conversations that existed when the user was asked. A subagent
    or an empty file that has been archived since then is erased with its session.
    """
    size_before = sum(disk.usage(store.root).values())
    found = sorted(_names_to_erase(store, chosen, considered))
    raws = [raw for name in found for raw in store.ledger.conversations[name]]
    paths: list[str] = []
    for own_paths in files_of(store, derived, found).values():
        # The raw files go last, and a link to a folder goes after the files behind it.
        paths += reversed(own_paths)
    kept_by_links = linked(store.root, paths)
    if found:
        intent = erase.Intent(found, paths, _sources(store, found), _tombstones(store, found))
        unknown_logs.withdraw_for_forgotten(store.ledger, raws)
        left = erase.erase(store, derived, intent)
        if left:
            raise ChroniclerError(
                f"cannot remove {store.root}/{left[0]}",
                "Make its folder writable. The next chronicler command will then finish "
                "erasing it.",
            )
    store.index.close()  # This frees the space of its WAL.
    freed = size_before - sum(disk.usage(store.root).values())
    return Erased(set(found), raws, kept_by_links, max(0, freed))


def require_unchanged(store: Store, checksums: Mapping[str, set[str]]) -> None:
    """Raise ChroniclerError unless each named conversation's raw files have these checksums."""
    for name, listed in checksums.items():
        if {raw.sha256 for raw in store.ledger.conversations[name]} != listed:
            raise ChroniclerError(
                "nothing was erased, because a conversation has changed since it was listed",
                "Run this command again.",
            )


def files_of(
    store: Store, derived: Sequence[DerivedStore], names: Collection[str]
) -> dict[str, list[str]]:
    """Return the paths within the archive of each named conversation's files. Some may be gone."""
    derived_files = [each.files_of(names) for each in derived]
    found = {}
    for name in names:
        paths = [raw.path for raw in store.ledger.conversations[name]]
        for by_name in derived_files:
            paths += by_name.get(name, [])
        paths += _files_and_links(store.root, f"{SideRecord.FOLDER}/{name}")
        paths += [side.path for side in store.ledger.sides_by_conversation[name]]
        found[name] = list(dict.fromkeys(paths))
    return found


def _names_to_erase(
    store: Store, chosen: Sequence[Summary], considered: Container[str]
) -> set[str]:
    """Return the names that the chosen conversations have now, and have had."""
    ledger = store.ledger
    # While the user was being asked, another `forget` may have erased a conversation, and a tag may
    # have been saved over. Either passes the conversation's name on to a new one.
    chosen = [s for s in chosen if s.id in ledger.ids or not store.tombstones.is_retired(s.id)]
    found = {ledger.ids.get(each.id, each.name) for each in chosen}
    new_files = [raw for raw in ledger.raws.values() if raw.conversation not in considered]
    found = with_late_dependants(found, new_files, lambda session: store.by_session[session])
    raws = [raw for name in found for raw in ledger.conversations[name]]
    return found | _former_names(store, raws)


def _sources(store: Store, found: Sequence[str]) -> list[str]:
    """Return the paths of the sources that the named conversations were copied from."""
    ledger = store.ledger
    copies = []
    for name in found:
        copies += [raw.entry for raw in ledger.conversations[name] if raw.is_copy]
        copies += [side.path for side in ledger.sides_by_conversation[name]]
    return [source.path for copy in copies for source in ledger.sources_by_entry[copy]]


def _tombstones(store: Store, found: Sequence[str]) -> list[str]:
    """Return the hashes that keep the named conversations from being archived again."""
    keys: list[str] = []
    for name in found:
        for raw in store.ledger.conversations[name]:
            keys += forgotten.keys_to_store(store, raw)
        for side in store.ledger.sides_by_conversation[name]:
            keys.append(forgotten.side_file_key(side.relative, side.sha256))
        keys += map(retirement, _identifiers(store, name))
    return [hashed(key) for key in keys]


def _former_names(store: Store, raws: Sequence[RawRecord]) -> set[str]:
    """Return the unused names under which these files may have left a transcript."""
    ledger = store.ledger
    lineages = {str(raw.lineage_id) for raw in raws}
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


def _files_and_links(root: str, path: str) -> Iterator[str]:
    """Yield all but the folders in a tree of the archive, recorded or not. Follow no link in it."""
    location = f"{root}/{path}"
    if not os.path.lexists(location):
        return
    if os.path.islink(location) or not os.path.isdir(location):
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(location):
            yield from _files_and_links(root, f"{path}/{name}")
