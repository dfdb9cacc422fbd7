"""Erase conversations, and keep them from being archived again."""

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import ids, markdown, names
from chronicler.archive.records import RawRecord, SideRecord, TranscriptRecord
from chronicler.archive.tombstones import hashed, retirement
from chronicler.errors import ChroniclerError
from chronicler.search.summary import Summary
from chronicler.writer import erasure, side_files
from chronicler.writer.store import Archive


def is_forgotten(archive: Archive, raw: RawRecord, opening: Sequence[str]) -> bool:
    """Whether a file is of a conversation that was erased, and not of one that is still held.

    A checkpoint is known only by its bytes, so a tag that is saved anew is archived. A session is
    known however it grows, wherever it is copied to, and even if it loses its header.
    """
    forgotten, ledger = archive.tombstones, archive.ledger
    if not forgotten:
        return False
    if raw.checkpoint:
        return forgotten.holds_any(_keys(raw))
    source = ledger.sources.get(raw.origin)
    copy = ledger.raws.get(source.entry) if source else None
    if copy and (copy.session, copy.first_message) == (raw.session, raw.first_message):
        return False
    keys = [key for first in ("", *opening) for key in _keys(replace(raw, first_message=first))]
    keys.append(f"file {raw.session} {_stem(raw)}")  # format 1 did not name the project
    if raw.parent and not any(_places(raw) & _places(p) for p in ledger.sessions[raw.parent]):
        keys += [f"subagent of {raw.parent}", *_subagent_keys(raw.parent, raw)]
    return forgotten.holds_any(keys)


def forget(archive: Archive, family: Sequence[Summary], considered: Container[str]) -> int:
    """Returns the number of raw files erased. Once it has begun, any process will finish it.

    The family was chosen from those `considered`; a subagent that has come since goes too.
    """
    ledger = archive.ledger
    with archive.lock():
        # By ID: since they were shown, a tag may have been saved over, and its name passed on.
        found = {ledger.ids.get(each.id, each.name) for each in family}
        found |= _late_subagents(archive, found, considered)
        raws = [raw for name in sorted(found) for raw in ledger.conversations[name]]
        found |= _former_names(archive, raws)
        sources = [s for raw in raws if raw.is_copy for s in ledger.entry_sources[raw.entry]]
        keys = [key for raw in raws for key in _all_keys(archive, raw)]
        sides = [side for name in found for side in ledger.side_groups[name]]
        sources += [source for side in sides for source in ledger.entry_sources[side.path]]
        keys += [side_files.key(side.relative, side.sha256) for side in sides]
        keys += [retirement(each) for name in found for each in _identifiers(archive, name)]
        paths = [
            *map(TranscriptRecord.path_of, sorted(found)),
            *markdown.asides(archive.root, found),
            *{*(side.path for side in sides), *side_paths(archive.root, found)},
            *(raw.path for raw in raws),
        ]
        intent = erasure.Intent(
            sorted(found), paths, [s.path for s in sources], [*map(hashed, keys)]
        )
        erasure.begin(archive, intent)
    erasure.finish(archive, wait=True)
    archive.index.rest()
    if stuck := erasure.stuck(archive):
        raise ChroniclerError(
            f"cannot remove {archive.root}/{stuck[0]}",
            "Check its folder's permissions. Any later command will then finish the erasure.",
        )
    return len(raws)


def side_paths(root: str, names: Iterable[str]) -> list[str]:
    """Whatever is in the folders of their side files, known to the ledger or not."""
    return [
        path for name in names for path in side_files.on_disk(root, f"{SideRecord.FOLDER}/{name}")
    ]


def _late_subagents(archive: Archive, family: set[str], considered: Container[str]) -> set[str]:
    ledger, found = archive.ledger, set(family)
    late = [
        raw for raw in ledger.raws.values() if raw.parent and raw.conversation not in considered
    ]
    for raw in sorted(late, key=lambda raw: raw.serial):
        parents = {p.conversation for p in ledger.sessions[raw.parent] if _places(p) & _places(raw)}
        if parents and parents <= found:
            found.add(raw.conversation)
    return found


def _former_names(archive: Archive, raws: Sequence[RawRecord]) -> set[str]:
    """Those under which these files may have left a transcript, and that are no one else's."""
    ledger, lines = archive.ledger, {str(raw.lineage_id) for raw in raws}
    former = {name for name, each in ledger.published.items() if not lines.isdisjoint(each.basis)}
    for raw in raws:
        former.update(islice(names.for_transcript(*clients.parse(raw.path.split("/")[-1])[:2]), 2))
    return {name for name in former if name not in ledger.conversations}


def _identifiers(archive: Archive, name: str) -> Iterator[str]:
    """Typed again, none of these may come to mean another conversation, as a prefix of its id."""
    yield from (name, ids.for_name(name), *archive.ledger.of(name).ids)
    for raw in archive.ledger.conversations[name]:
        if raw.checkpoint:
            yield from clients.parse(raw.base_name).tags


def _all_keys(archive: Archive, raw: RawRecord) -> Iterator[str]:
    sources = archive.ledger.entry_sources[raw.entry] if raw.is_copy else []
    for each in (raw, *(replace(raw, origin=s.path, sha256=s.sha256) for s in sources)):
        yield from _keys(each)
        yield from _keys(replace(each, session=""))
        if raw.session:
            yield from _subagent_keys(raw.session, each)


def _keys(raw: RawRecord) -> Iterator[str]:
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


def _subagent_keys(session: str, raw: RawRecord) -> list[str]:
    return [side_files.namesake_key(session, place) for place in _places(raw)]


def _places(raw: RawRecord) -> set[str]:
    """What tells its project. A session id that the user chose may be in use in several."""
    named = raw.project and clients.of(raw.entry).hash_project(raw.project)
    return {raw.project_hash, named, clients.folder_of(raw.origin)} - {""}


def _stem(raw: RawRecord) -> str:
    return clients.parse(raw.base_name).stem
