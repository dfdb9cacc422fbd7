"""Choose the files that `forget` erases, and the tombstones that it leaves."""

import os
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from chronicler import clients
from chronicler.archive import ids, names
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, SideRecord, TranscriptRecord
from chronicler.archive.tombstones import hashed, retirement
from chronicler.errors import ChroniclerError
from chronicler.files import short_hash
from chronicler.reader import transcript_files
from chronicler.search.summary import Summary
from chronicler.writer.maintenance import erase
from chronicler.writer.sources import forgotten, unknown_logs
from chronicler.writer.store import Store


def names_to_erase(store: Store, chosen: Sequence[Summary], considered: Container[str]) -> set[str]:
    """Return the names that the chosen conversations have now, and have had.

    `considered` has the names of all conversations that existed when the user was asked. A subagent
    or an empty file that has been archived since then is erased with its session.
    """
    ledger = store.ledger
    # While the user was being asked, another `forget` may have erased a conversation, and a tag may
    # have been saved over. Either passes the conversation's name on to a new one.
    chosen = [s for s in chosen if s.id in ledger.ids or not store.tombstones.is_retired(s.id)]
    found = {ledger.ids.get(each.id, each.name) for each in chosen}
    found = _with_late_dependants(store, found, considered)
    raws = [raw for name in found for raw in ledger.conversations[name]]
    return found | _former_names(store, raws)


def forget(store: Store, found: Collection[str]) -> list[RawRecord]:
    """Erase the named conversations, and return the records of the raw files that they had."""
    if not found:
        return []
    ledger = store.ledger
    found = sorted(found)
    raws = [raw for name in found for raw in ledger.conversations[name]]
    sides = [side for name in found for side in ledger.sides_by_conversation[name]]
    copies = [*(raw.entry for raw in raws if raw.is_copy), *(side.path for side in sides)]
    sources = [source.path for copy in copies for source in ledger.sources_by_entry[copy]]
    keys = [key for raw in raws for key in forgotten.keys_to_store(store, raw)]
    keys += [forgotten.side_file_key(side.relative, side.sha256) for side in sides]
    keys += [retirement(each) for name in found for each in _identifiers(store, name)]
    # The raw files go last, and a link to a folder goes after the files behind it.
    paths = [path for each in files_of(store.root, ledger, found).values() for path in each[::-1]]
    unknown_logs.withdraw_for_forgotten(ledger, raws)
    left = erase.erase(store, erase.Intent(found, paths, sources, [*map(hashed, keys)]))
    if left:
        raise ChroniclerError(
            f"cannot remove {store.root}/{left[0]}",
            "Make its folder writable. The next chronicler command will then finish erasing it.",
        )
    return raws


def _with_late_dependants(store: Store, chosen: set[str], considered: Container[str]) -> set[str]:
    """Return `chosen`, with the new subagents and empty files that can only belong to those."""
    found = set(chosen)
    owners = {}
    for raw in store.ledger.raws.values():
        session = raw.parent or (raw.session if forgotten.is_empty(raw) else "")
        if session and raw.conversation not in considered:
            sessions = forgotten.archived_sessions(store, session, raw)
            owners[raw.conversation] = {each.conversation for each in sessions}
    while more := {name for name, own in owners.items() if own and own <= found} - found:
        found |= more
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


def files_of(root: str, ledger: Ledger, names: Collection[str]) -> dict[str, list[str]]:
    """Return the paths within the archive of each named conversation's files. Some may be gone."""
    found = {}
    set_aside = defaultdict(list)
    # The first transcript that is set aside has its conversation's name, and later ones its hash.
    for path in transcript_files.set_aside_paths(root, names):
        set_aside[os.path.basename(path)].append(path)
        set_aside[os.path.basename(path).partition(".")[0]].append(path)
    for name in names:
        paths = [raw.path for raw in ledger.conversations[name]]
        paths.append(TranscriptRecord.path_of(name))
        paths += set_aside[f"{name}.md"] + set_aside[short_hash(name)]
        paths += _files_and_links(root, f"{SideRecord.FOLDER}/{name}")
        paths += [side.path for side in ledger.sides_by_conversation[name]]
        found[name] = list(dict.fromkeys(paths))
    return found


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
