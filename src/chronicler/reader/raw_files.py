"""Find the raw files and side files in an archive, and describe them as they are on disk."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import links
from chronicler.archive.contents import Archive
from chronicler.archive.records import RawRecord, SideRecord, State
from chronicler.clients.base import File, Identity
from chronicler.clients.database import COMPANIONS
from chronicler.errors import REPAIR
from chronicler.logs import log
from chronicler.settings import Settings

VERSION_NAME = re.compile(r"(.*)\.[0-9a-f]{8,64}", re.DOTALL)
"""Matches the stem of a version's name, and captures the stem of its raw copy's name."""
_FileRecord = TypeVar("_FileRecord", RawRecord, SideRecord)


def session_prefix(raw: RawRecord) -> str:
    """Return the start of the session's ID that is in the name of a raw file's source, or ""."""
    return clients.parse_name(raw.base_name).session_prefix


def as_found(path: str, record: _FileRecord) -> _FileRecord:
    """Return the record with the size, mtime and checksum that the file at `path` has now."""
    status = os.stat(path)
    sha256 = files.sha256(path, status.st_size)
    return replace(record, size=status.st_size, mtime_ns=status.st_mtime_ns, sha256=sha256)


def sound(root: str, sides: Iterable[SideRecord]) -> list[SideRecord]:
    """Return the side files that pass their checksums, and log a warning for each other one."""
    found = []
    for side in sides:
        path = f"{root}/{side.path}"
        if os.path.isfile(path) and files.sha256(path) == side.sha256:
            found.append(side)
        else:
            log.warning(
                "file.damaged", source=path, error="it is missing or damaged", remedy=REPAIR
            )
    return found


def on_disk(root: str, below: str = SideRecord.FOLDER) -> Iterator[str]:
    """Yield the path within the archive of each regular file in one of its folder trees."""
    with suppress(OSError), os.scandir(f"{root}/{below}") as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                yield from on_disk(root, f"{below}/{entry.name}")
            elif entry.is_file(follow_symlinks=False):
                yield f"{below}/{entry.name}"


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
    for path in on_disk(root):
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


def undescribed(archive: Archive, present: Mapping[str, os.stat_result]) -> list[str]:
    """Return the files that the ledger is behind on, in the order in which to adopt them.

    Such a file has no record, is longer than its record, or was replaced by a job that the ledger
    lacks. Any other difference from a record is damage, which adopting the file would hide.
    """
    raws = archive.ledger.raws
    replaced = {
        _entry(path) for path in present if path.startswith("versions/") and path not in raws
    }

    def is_behind(path: str, status: os.stat_result) -> bool:
        if SideRecord.is_side_path(path):
            side = archive.ledger.sides.get(path)
            return status.st_size > side.size if side else path.count("/") > 1
        raw = raws.get(path)
        if not raw:
            return bool(clients.parse_name(path).extension)
        return status.st_size > raw.size or (path in replaced and not raw.looks_like(status))

    paths = [path for path, status in present.items() if is_behind(path, status)]
    # `forget` leaves the files behind a linked folder, and they must not come back from there.
    paths = [
        p for p in paths if archive.ledger.file(p) or not links.is_behind_link(archive.root, p)
    ]
    return sorted(paths, key=lambda path: ("/" in path, present[path].st_mtime_ns, path))


def examine(
    archive: Archive, settings: Settings, path: str, *, even_broken: bool
) -> RawRecord | None:
    """Return a record of a file in the archive as it is now, or None if it is no conversation.

    A file that does not parse counts as a conversation if `even_broken` is set, or if it is new to
    the ledger and is named like a source or a version.
    """
    location = f"{archive.root}/{path}"
    known = archive.ledger.raws.get(path)
    if not is_readable_file(location):
        return None
    raw = known or RawRecord(path=path, entry=_entry(path))
    identity = identify(location, raw, settings)
    if not identity and even_broken:
        identity = Identity(State.BROKEN)
    if not identity:
        return None
    if identity.error and not even_broken:
        has_our_name = raw.entry != os.path.basename(path) or clients.classify(path)
        if known or not has_our_name or not os.path.getsize(location):
            return None
    return with_identity(as_found(location, raw), identity)


def is_readable_file(path: str) -> bool:
    """Return True for a regular file that we may read, and False for a link to one."""
    return not os.path.islink(path) and os.path.isfile(path) and os.access(path, os.R_OK)


def _entry(path: str) -> str:
    """Return the name of the raw copy that the file at this path is, or is a version of."""
    name = clients.parse_name(os.path.basename(path))
    version = VERSION_NAME.fullmatch(name.stem) if "/" in path else None
    return (version[1] if version else name.stem) + name.extension
