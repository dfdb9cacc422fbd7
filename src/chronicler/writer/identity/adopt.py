"""Adopt files that are in the archive but that the ledger does not describe.

The files are the truth. The ledger falls behind them when it is lost or restored from a backup, or
when a user copies conversations into the archive by hand.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import folder, links
from chronicler.archive.records import RawRecord, SideRecord, State
from chronicler.clients.base import File, Identity
from chronicler.clients.database import COMPANIONS
from chronicler.settings import Settings
from chronicler.writer.identity import conversations
from chronicler.writer.sources import side_files
from chronicler.writer.store import Store, as_found
from chronicler.writer.transcripts import markdown_files

_VERSION = re.compile(r"(.*)\.[0-9a-f]{8,64}", re.DOTALL)


def identify(path: str, raw: RawRecord, settings: Settings) -> Identity | None:
    """Identify the file at `path`, in the format that the name of the record's entry tells."""
    return clients.for_file(raw.entry).identify(File(path, raw.entry), settings)


def with_identity(raw: RawRecord, identity: Identity) -> RawRecord:
    """Return the record with the fields that come from reading the start of its file."""
    return replace(
        raw,
        state=identity.state,
        checkpoint=identity.checkpoint,
        session=identity.session,
        first_message=identity.first_message,
        turn_hashes=identity.turn_hashes,
        logical_name=identity.logical_name,
        project_hash=identity.project_hash or raw.project_hash,
    )


def archived_files(root: str) -> dict[str, os.stat_result]:
    """Return the `stat` result of each regular file that may be a raw file or a side file."""
    found = {}
    for path in side_files.on_disk(root):
        with suppress(FileNotFoundError):
            if not path.endswith(COMPANIONS):  # These appear when a user opens a snapshot.
                found[path] = os.stat(f"{root}/{path}")
    for prefix in ("", "versions/"):
        if os.path.isdir(f"{root}/{prefix}"):
            with os.scandir(f"{root}/{prefix}") as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        if entry.is_file(follow_symlinks=False):
                            found[prefix + entry.name] = entry.stat()
    return found


def undescribed(store: Store, present: Mapping[str, os.stat_result]) -> list[str]:
    """Return the files that the ledger is behind on, in the order in which to adopt them.

    Such a file has no record, is longer than its record, or was replaced by a job that the ledger
    lacks. Any other difference from a record is damage, which adopting the file would hide.
    """
    raws = store.ledger.raws
    replaced = {
        _entry(path) for path in present if path.startswith("versions/") and path not in raws
    }

    def is_behind(path: str, status: os.stat_result) -> bool:
        if SideRecord.is_side_path(path):
            side = store.ledger.sides.get(path)
            return status.st_size > side.size if side else path.count("/") > 1
        if not (raw := raws.get(path)):
            return bool(clients.parse_name(path).extension)
        return status.st_size > raw.size or (path in replaced and not raw.looks_like(status))

    paths = [path for path, status in present.items() if is_behind(path, status)]
    # `forget` leaves the files behind a linked folder, and they must not come back from there.
    paths = [p for p in paths if store.ledger.file(p) or not links.is_behind_link(store.root, p)]
    return sorted(paths, key=lambda path: ("/" in path, present[path].st_mtime_ns, path))


def examine(store: Store, settings: Settings, path: str, *, even_broken: bool) -> RawRecord | None:
    """Return a record of a file in the archive as it is now, or None if it is no conversation.

    A file that does not parse counts as a conversation if `even_broken` is set, or if it is new to
    the ledger and is named like a source or a version.
    """
    location, known = f"{store.root}/{path}", store.ledger.raws.get(path)
    if os.path.islink(location) or not os.path.isfile(location) or not os.access(location, os.R_OK):
        return None
    raw = known or RawRecord(path=path, entry=_entry(path))
    identity = identify(location, raw, settings)
    if even_broken:
        identity = identity or Identity(State.BROKEN)
    elif identity and identity.error:
        is_ours = raw.entry != os.path.basename(path) or clients.classify(path)
        identity = identity if is_ours and not known and os.path.getsize(location) else None
    return with_identity(as_found(location, raw), identity) if identity else None


def adopt(store: Store, settings: Settings, path: str, *, even_broken: bool = False) -> bool:
    """Record a file in the archive as it is now. Return False if it is not one of ours."""
    ledger, location = store.ledger, f"{store.root}/{path}"
    if SideRecord.is_side_path(path):
        if is_readable := os.path.isfile(location) and os.access(location, os.R_OK):
            ledger.put(as_found(location, ledger.sides.get(path) or SideRecord(path=path)))
        return is_readable
    if not (raw := examine(store, settings, path, even_broken=even_broken)):
        return False
    if not (known := ledger.raws.get(path)):
        raw = conversations.assign(store, replace(raw, serial=ledger.next_serial()))
        # Only the transcript may still have what the client kept outside the file.
        fields = markdown_files.front_matter(folder.transcript(store.root, raw.conversation))
        raw = replace(raw, project=fields.get("project", ""), parent=fields.get("parent", ""))
        if raw.logical_name:
            raw = replace(raw, title=fields.get("title", ""), model=fields.get("models", ""))
        ledger.put(raw)
        return True
    if known.checkpoint and (raw.state is State.BROKEN or raw.size == known.size):
        # The checkpoint was damaged, and not saved over with another conversation.
        raw = replace(raw, checkpoint=True, turn_hashes=known.turn_hashes)
    if raw.sha256 == known.sha256:
        ledger.put(replace(raw, state=known.state))
    else:
        ledger.put(replace(raw, lineage=ledger.next_serial(), needs_comparison=True))
    if known.is_copy:
        conversations.keep_record_of_replaced(store, known)
    return True


def claim_orphaned_transcripts(store: Store) -> None:
    """Record the transcripts of earlier saves that were adopted under another name than they had.

    The next rendering then treats each like the transcript of a conversation that has merged.
    """
    ledger, root = store.ledger, store.root
    for file in os.listdir(f"{root}/md") if os.path.isdir(f"{root}/md") else ():
        name = file.removesuffix(".md")
        if (version := _VERSION.fullmatch(name)) and name not in ledger.conversations:
            source = markdown_files.front_matter(f"{root}/md/{file}").get("source", "")
            raw = ledger.raws.get(f"versions/{source}") or ledger.raws.get(source)
            if raw and raw.entry.startswith(version[1]) and name not in ledger.transcripts:
                ledger.put(replace(ledger.transcript(name), basis=(str(raw.lineage_id),)))


def _entry(path: str) -> str:
    """Return the name of the raw copy that the file at this path is, or is a version of."""
    name = clients.parse_name(os.path.basename(path))
    version = _VERSION.fullmatch(name.stem) if "/" in path else None
    return (version[1] if version else name.stem) + name.extension
