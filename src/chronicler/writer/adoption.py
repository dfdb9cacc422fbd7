"""Make the ledger describe a raw file as it is. The files are the truth."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.records import RawRecord, SideRecord, State
from chronicler.clients import database
from chronicler.clients.base import File, Identity
from chronicler.settings import Settings
from chronicler.writer import grouping, side_files, transcripts
from chronicler.writer.store import Archive, as_found

_VERSION = re.compile(r"(.*)\.[0-9a-f]{8,64}", re.DOTALL)


def probe(path: str, raw: RawRecord, settings: Settings) -> Identity | None:
    """The file at `path`, read as one of this entry."""
    return clients.of(raw.entry).probe(File(path, raw.entry), settings)


def describe(raw: RawRecord, facts: Identity) -> RawRecord:
    return replace(
        raw,
        state=facts.state,
        checkpoint=facts.checkpoint,
        session=facts.session,
        first_message=facts.first_message,
        outline=facts.outline,
        called=facts.called,
        project_hash=facts.project_hash or raw.project_hash,
    )


def raw_files(root: str) -> dict[str, os.stat_result]:
    """The regular files in the folders where raw files and side files are."""
    found = {}
    for path in side_files.on_disk(root):
        with suppress(FileNotFoundError):
            if not path.endswith(database.COMPANIONS):  # someone has opened a snapshot
                found[path] = os.stat(f"{root}/{path}")
    for prefix in ("", "versions/"):
        if os.path.isdir(f"{root}/{prefix}"):
            with os.scandir(f"{root}/{prefix}") as entries:
                for entry in entries:
                    try:
                        if entry.is_file(follow_symlinks=False):
                            found[prefix + entry.name] = entry.stat()
                    except FileNotFoundError:
                        continue
    return found


def undescribed(archive: Archive, present: dict[str, os.stat_result]) -> list[str]:
    """The files that the ledger is behind on, in the order in which to adopt them.

    Any other difference from a record is damage, which adopting the file would hide.
    """
    raws = archive.ledger.raws
    replaced = {
        _entry(path) for path in present if path.startswith("versions/") and path not in raws
    }

    def is_behind(path: str, status: os.stat_result) -> bool:
        if SideRecord.is_one(path):
            side = archive.ledger.sides.get(path)
            return status.st_size > side.size if side else path.count("/") > 1
        if not (raw := raws.get(path)):
            return bool(clients.parse(path).extension)
        is_explained = status.st_size > raw.size or not raw.origin or path in replaced
        return is_explained and not raw.looks_like(status)

    paths = [path for path, status in present.items() if is_behind(path, status)]
    return sorted(paths, key=lambda path: ("/" in path, present[path].st_mtime_ns, path))


def examine(
    archive: Archive, settings: Settings, path: str, *, even_broken: bool
) -> RawRecord | None:
    """A record of the file as it is now; None if it is no conversation. Not within the lock."""
    location, known = f"{archive.root}/{path}", archive.ledger.raws.get(path)
    if os.path.islink(location) or not os.path.isfile(location) or not os.access(location, os.R_OK):
        return None
    raw = known or RawRecord(path=path, entry=_entry(path))
    facts = probe(location, raw, settings)
    if even_broken:
        facts = facts or Identity(State.BROKEN)
    elif facts and facts.error:
        is_ours = raw.entry != os.path.basename(path) or clients.classify(path)
        facts = facts if is_ours and not known and os.path.getsize(location) else None
    return describe(as_found(location, raw), facts) if facts else None


def adopt(archive: Archive, settings: Settings, path: str, *, even_broken: bool = False) -> bool:
    """Record a file as it is, if it is a conversation. Not within the lock."""
    ledger, location = archive.ledger, f"{archive.root}/{path}"
    if SideRecord.is_one(path):
        return _adopt_side(archive, path)
    outline(archive, settings, [raw for raw in ledger.entries[_entry(path)] if raw.checkpoint])
    known, stamp = ledger.raws.get(path), files.stamp_of(location)
    try:
        raw = examine(archive, settings, path, even_broken=even_broken)
    except FileNotFoundError:
        return False
    if not raw:
        return False
    if known and known.checkpoint and (raw.state is State.BROKEN or raw.size == known.size):
        raw = replace(raw, checkpoint=True, outline=known.outline)  # damaged, and not saved over
    with archive.lock():
        if (ledger.raws.get(path), files.stamp_of(location)) != (known, stamp):
            return True  # a writer was at it
        if not known:
            raw = grouping.assign(archive, replace(raw, serial=ledger.next_serial()))
            fields = transcripts.front_matter(folder.transcript(archive.root, raw.conversation))
            raw = replace(raw, project=fields.get("project", ""), parent=fields.get("parent", ""))
            if raw.called:  # its title and model may have come from outside it too
                raw = replace(raw, title=fields.get("title", ""), model=fields.get("models", ""))
        elif raw.sha256 != known.sha256:
            raw = replace(raw, lineage=ledger.next_serial(), unsorted=True)
        else:
            raw = replace(raw, state=known.state)
        ledger.put(raw)
        if known and known.is_copy:
            grouping.leave_behind(archive, known)
    return True


def _adopt_side(archive: Archive, path: str) -> bool:
    ledger, location = archive.ledger, f"{archive.root}/{path}"
    known, stamp = ledger.sides.get(path), files.stamp_of(location)
    if not os.path.isfile(location) or not os.access(location, os.R_OK):
        return False
    side = as_found(location, known or SideRecord(path=path))
    with archive.lock():
        if (ledger.sides.get(path), files.stamp_of(location)) == (known, stamp):
            ledger.put(side)
    return True


def claim_orphans(archive: Archive) -> None:
    """An earlier save may be adopted under another name than it had. Have its old transcript
    dealt with like that of a conversation that has merged."""
    ledger, root = archive.ledger, archive.root
    for file in os.listdir(f"{root}/md") if os.path.isdir(f"{root}/md") else ():
        name = file.removesuffix(".md")
        if (version := _VERSION.fullmatch(name)) and name not in ledger.conversations:
            source = transcripts.front_matter(f"{root}/md/{file}").get("source", "")
            with archive.lock():
                raw = ledger.raws.get(f"versions/{source}") or ledger.raws.get(source)
                if raw and raw.entry.startswith(version[1]) and name not in ledger.published:
                    ledger.put(replace(ledger.of(name), basis=(str(raw.lineage_id),)))


def outline(archive: Archive, settings: Settings, raws: Iterable[RawRecord]) -> None:
    """Add what a record of format 1 lacks. Not within the lock."""

    def outlined(raw: RawRecord) -> tuple[RawRecord, str]:
        with suppress(OSError):
            if facts := probe(archive.path(raw), raw, settings):
                return raw, facts.outline
        return raw, ""

    def record(pair: tuple[RawRecord, str]) -> None:
        if archive.ledger.raws.get(pair[0].path) == pair[0]:
            archive.ledger.put(replace(pair[0], outline=pair[1]))

    archive.in_turns(record, [outlined(raw) for raw in raws if raw.outline is None])


def _entry(path: str) -> str:
    stem, extension = clients.parse(os.path.basename(path))[:2]
    version = _VERSION.fullmatch(stem) if "/" in path else None
    return (version[1] if version else stem) + extension
