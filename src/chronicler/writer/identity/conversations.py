"""Decide which conversation a raw file belongs to. This goes by the ledger, and reads no file."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import folder, ids, names
from chronicler.archive.records import RawRecord, State
from chronicler.writer.sources import side_files
from chronicler.writer.store import Store
from chronicler.writer.transcripts import markdown_files


def start_alike(first: RawRecord, second: RawRecord) -> bool:
    """Return True if one of two files begins with all that is said in the other."""
    mine = first.turn_hashes or ""
    theirs = second.turn_hashes or ""
    return mine.startswith(theirs) or theirs.startswith(mine)


def continues(new: RawRecord, old: RawRecord) -> bool:
    """Return True if two files of one entry are of the same conversation.

    They always are, unless they are checkpoints, because a user may save another conversation under
    the same tag. If a file is too large to tell, they count as two, so `forget` erases only one.
    """
    if not (new.checkpoint and old.checkpoint) or new.lineage_id == old.lineage_id:
        return True
    return State.OVERSIZED not in (new.state, old.state) and start_alike(new, old)


def assign(store: Store, raw: RawRecord) -> RawRecord:
    """Return the record with a conversation: one of its entry that it continues, or a new one."""
    for other in sorted(store.ledger.entries[raw.entry], key=lambda other: not other.is_copy):
        if continues(raw, other):
            return replace(raw, conversation=other.conversation, needs_comparison=True)
    may_join_another = not raw.checkpoint and any(
        groups.key(raw) and groups.key(raw) in groups
        for groups in (store.by_session, store.by_session_prefix, store.by_first_message)
    )
    needs_comparison = may_join_another or not raw.is_copy
    return replace(raw, conversation=_new_name(store, raw), needs_comparison=needs_comparison)


def as_version(store: Store, raw: RawRecord) -> RawRecord:
    """Return the record with a path in `versions/` that no other file has."""
    name = clients.parse_name(raw.entry)
    for path in names.for_version(name.stem, name.extension, raw.sha256):
        recorded = store.ledger.raws.get(path)
        is_free = not recorded or (recorded.entry, recorded.sha256) == (raw.entry, raw.sha256)
        if is_free and not os.path.lexists(f"{store.root}/{path}"):
            break
    return replace(raw, path=path, needs_comparison=True)


def keep_record_of_replaced(store: Store, old: RawRecord) -> list[str]:
    """Keep a conversation in the ledger after another has taken its raw copy's place.

    This happens when a tag is saved over and the earlier file is missing, or is a version that the
    ledger does not know. The old record becomes that version's. Returns the conversation's new name
    in a list, which is empty if the new file continues the old one.
    """
    ledger = store.ledger
    name = clients.parse_name(old.entry)
    if continues(ledger.raws[old.path], old):
        return []
    path = next(names.for_version(name.stem, name.extension, old.sha256))
    version = as_version(store, old) if path in ledger.raws else replace(old, path=path)
    ledger.put(version)
    return split_off(store, version)


def split_off(store: Store, version: RawRecord) -> list[str]:
    """If a version's tag has been saved over, make the earlier saves a conversation of their own.

    The transcript and the IDs go with the earlier saves. Returns the new conversation's name in a
    list, which is empty if nothing had to change.
    """
    ledger = store.ledger
    copy = ledger.raws.get(version.entry)
    if not copy or copy.conversation != version.conversation or continues(copy, version):
        return []
    earlier = [
        raw
        for raw in ledger.conversations[copy.conversation]
        # A file that was half-written after the last whole save is the start of the next save.
        if not raw.is_copy and not (raw.state is State.BROKEN and raw.serial > version.serial)
    ]
    whole = [raw for raw in earlier if raw.state is not State.BROKEN]
    name = _new_name(store, min(whole or [version], key=lambda raw: raw.serial))
    markdown_files.rename(store, copy.conversation, name)
    _move(store, earlier, name)
    return [name]


def merge(store: Store, first: str, second: str) -> list[str]:
    """Make two conversations one, unless their sessions differ. Return the names that changed."""
    ledger = store.ledger
    members = {name: ledger.conversations[name] for name in (first, second)}
    sessions = [{raw.session for raw in raws} - {""} for raws in members.values()]
    if first == second or not all(members.values()):
        return []
    if all(sessions) and sessions[0].isdisjoint(sessions[1]):
        return []

    def precedence(name: str) -> tuple[bool, bool, int]:
        has_copy = any(raw.is_copy for raw in members[name])
        has_transcript = os.path.exists(folder.transcript(store.root, name))
        return not has_copy, not has_transcript, min(raw.serial for raw in members[name])

    survivor, other = sorted(members, key=precedence)
    markdown_files.move_set_aside(store, other, survivor)
    side_files.move_all(store, other, survivor)
    given = ledger.transcripts.get(other)
    if given:
        kept = ledger.transcript(survivor)
        ledger.put(replace(given, ids=()))
        inherited = given.ids or (ids.for_name(other),)
        ledger.put(replace(kept, ids=kept.ids + inherited))
    _move(store, members[other], survivor)
    return [survivor, other]


def _new_name(store: Store, raw: RawRecord) -> str:
    name = clients.parse_name(os.path.basename(raw.path))
    candidates = names.for_transcript(name.stem, name.extension)
    return next(each for each in candidates if each not in store.ledger.conversations)


def _move(store: Store, raws: Iterable[RawRecord], conversation: str) -> None:
    for raw in raws:
        store.ledger.put(replace(raw, conversation=conversation))
