"""Which conversation a file is in. All of it goes by the ledger alone, under the lock."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import folder, ids, markdown, names
from chronicler.archive.records import RawRecord, State
from chronicler.writer import side_files
from chronicler.writer.store import Archive
from chronicler.writer.transcripts import is_foreign


def goes_with(first: RawRecord, second: RawRecord) -> bool:
    """Whether one of the two begins with all that is said in the other."""
    mine, theirs = first.outline or "", second.outline or ""
    return mine.startswith(theirs) or theirs.startswith(mine)


def continues(new: RawRecord, old: RawRecord) -> bool:
    """Whether two files of one entry are one conversation. Only a tag is ever saved over.

    Where a file is too large to tell, the answer is no, so that forgetting one leaves the other.
    """
    if not (new.checkpoint and old.checkpoint) or new.lineage_id == old.lineage_id:
        return True
    return State.OVERSIZED not in (new.state, old.state) and goes_with(new, old)


def assign(archive: Archive, raw: RawRecord) -> RawRecord:
    """Put a file in the conversation of its entry that it continues, or in a new one."""
    relatives = sorted(archive.ledger.entries[raw.entry], key=lambda other: not other.is_copy)
    for relative in relatives:
        if continues(raw, relative):
            return replace(raw, conversation=relative.conversation, unsorted=True)
    name, ledger = _new_name(archive, raw), archive.ledger
    has_rivals = not raw.checkpoint and any(
        key and key in groups
        for groups in (ledger.sessions, ledger.families, ledger.openings)
        for key in [groups.key(raw)]
    )
    return replace(
        raw,
        conversation=name,
        unsorted=has_rivals or not raw.is_copy,
        inherited=is_foreign(folder.transcript(archive.root, name)),
    )


def as_version(archive: Archive, raw: RawRecord) -> RawRecord:
    """The file under a name in versions/ that no other has."""
    for path in names.for_version(*clients.parse(raw.entry)[:2], raw.sha256):
        missing = archive.ledger.raws.get(path)
        is_free = not missing or (missing.entry, missing.sha256) == (raw.entry, raw.sha256)
        if is_free and not os.path.lexists(f"{archive.root}/{path}"):
            break
    return replace(raw, path=path, unsorted=True)


def leave_behind(archive: Archive, old: RawRecord) -> list[str]:
    """A copy's file has given way to one that is not its heir, without our making a version.

    If the tag was saved over, the record stays as that version's, and keeps the conversation. Its
    file is then either there, unknown to the ledger, or missing.
    """
    ledger = archive.ledger
    if continues(ledger.raws[old.path], old):
        return []
    path = next(names.for_version(*clients.parse(old.entry)[:2], old.sha256))
    version = as_version(archive, old) if path in ledger.raws else replace(old, path=path)
    ledger.put(version)
    return separate(archive, version)


def separate(archive: Archive, version: RawRecord) -> list[str]:
    """If its tag has been saved over, give the earlier saves a conversation of their own.

    The transcript and the IDs are theirs, and go with them. Returns the new name, if there is one.
    """
    ledger = archive.ledger
    copy = ledger.raws.get(version.entry)
    if not copy or copy.conversation != version.conversation or continues(copy, version):
        return []
    earlier = [
        raw
        for raw in ledger.conversations[copy.conversation]
        # One that was torn after the last whole save is the start of the next.
        if not raw.is_copy and not (raw.state is State.BROKEN and raw.serial > version.serial)
    ]
    whole = [raw for raw in earlier if raw.state is not State.BROKEN]
    name = _new_name(archive, min(whole or [version], key=lambda raw: raw.serial))
    if archive.format == folder.FORMAT:  # or md/ is a daemon's of format 1
        for record in markdown.rename(archive.root, ledger.of(copy.conversation), name):
            ledger.put(record)
    _move(archive, earlier, name)
    return [name]


def merge(archive: Archive, first: str, second: str) -> list[str]:
    """Make two conversations one, unless they are different sessions. Returns those changed."""
    ledger = archive.ledger
    members = {name: ledger.conversations[name] for name in (first, second)}
    sessions = [{raw.session for raw in raws} - {""} for raws in members.values()]
    if first == second or not all(members.values()):
        return []
    if all(sessions) and sessions[0].isdisjoint(sessions[1]):
        return []

    def seniority(name: str) -> tuple[bool, bool, int]:
        has_copy = any(raw.is_copy for raw in members[name])
        has_transcript = os.path.exists(folder.transcript(archive.root, name))
        return not has_copy, not has_transcript, min(raw.serial for raw in members[name])

    heir, other = sorted(members, key=seniority)
    kept, given = ledger.of(heir), ledger.published.get(other)
    if archive.format == folder.FORMAT:
        markdown.hand_asides_over(archive.root, other, heir)
        side_files.hand_over(archive, other, heir)
    if given:
        ledger.put(replace(given, ids=()))
        ledger.put(replace(kept, ids=(*kept.ids, *(given.ids or [ids.for_name(other)]))))
    _move(archive, members[other], heir)
    return [heir, other]


def _new_name(archive: Archive, raw: RawRecord) -> str:
    candidates = names.for_transcript(*clients.parse(os.path.basename(raw.path))[:2])
    return next(name for name in candidates if name not in archive.ledger.conversations)


def _move(archive: Archive, raws: Iterable[RawRecord], conversation: str) -> None:
    for raw in raws:
        archive.ledger.put(replace(raw, conversation=conversation))
