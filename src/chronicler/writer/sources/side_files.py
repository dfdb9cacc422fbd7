"""Archive side files, which belong to a conversation but are not its log.

The archive keeps the latest whole copy of each, in `files/<conversation>/`.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Removal, SideRecord, SourceRecord
from chronicler.clients.database import FULLER
from chronicler.clients.sources import Database, SideFile
from chronicler.reader.raw_files import as_found
from chronicler.writer.jobs import Change, Filed
from chronicler.writer.store import Store


def archived_owner(store: Store, source: SideFile) -> RawRecord | None:
    """Return a raw file of the conversation that a side file belongs to, if one is archived.

    The session's ID alone may not settle that, because a user can choose an ID and use it again.
    """
    ledger = store.ledger
    if source.log:
        return next((raw for raw in store.by_session[source.session] if raw.logical_name), None)
    side = ledger.sides.get(ledger.source(source.path).entry)
    mtime_ns = side.mtime_ns if side else 0
    with suppress(OSError):
        mtime_ns = os.lstat(source.path).st_mtime_ns
    earlier = ledger.conversations[side.conversation] if side else []
    if side and earlier and (side.mtime_ns == mtime_ns or _has_source(store, earlier)):
        return earlier[-1]
    # A file that is rewritten after its session has gone belongs to a later one with the same ID.
    candidates = _copies_of_session(store, source)
    candidates = [raw for raw in candidates if raw not in earlier or raw.mtime_ns >= mtime_ns]
    return _likeliest_owner(store, source, candidates, mtime_ns)


def _has_source(store: Store, raws: Iterable[RawRecord]) -> bool:
    """Return True if the client still has a source of one of these raw files."""
    by_entry = store.ledger.sources_by_entry
    return any(os.path.exists(source.path) for raw in raws for source in by_entry[raw.entry])


def _copies_of_session(store: Store, source: SideFile) -> list[RawRecord]:
    """Return the raw copies that have the side file's session ID, and came from its folder."""
    raws = store.by_session[source.session]
    if not raws:  # A log that has lost its header has the start of the ID in its name.
        raws = [raw for raw in store.by_session_prefix[source.session_prefix] if not raw.session]
    return [raw for raw in raws if raw.is_copy and _is_in_folder(store, raw, source.folder)]


def _likeliest_owner(
    store: Store, source: SideFile, candidates: list[RawRecord], mtime_ns: int
) -> RawRecord | None:
    """Choose among the sessions with one ID, for a side file that was written at `mtime_ns`."""
    if store.tombstones.holds_any([forgotten_session_key(source.session, source.folder)]):
        # The file may be the forgotten session's, unless another has gone on since it was written.
        candidates = [raw for raw in candidates if raw.first_message and raw.mtime_ns >= mtime_ns]
    # Of several sessions, take the first in which something was said after the file was written.
    return min(
        candidates,
        key=lambda raw: (
            not raw.first_message,
            raw.mtime_ns < mtime_ns,
            abs(raw.mtime_ns - mtime_ns),
        ),
        default=None,
    )


def forgotten_session_key(session: str, project: str) -> str:
    """Return the tombstone key which says that a session with this ID was forgotten here.

    `project` is the hash of the project, or the client's folder for it.
    """
    return f"subagent of {session} in {project}"


def file_side_file(
    store: Store, source: SideFile, staged: str, side: SideRecord, owner: RawRecord
) -> Filed:
    """Move a flushed temporary file into its owner's folder, unless the copy there is better."""
    name = owner.conversation or _add_empty_log(store, owner, side.mtime_ns)
    side = replace(side, path=SideRecord.path_of(name, source.relative))
    old = store.ledger.sides.get(side.path)
    change = Change.UPDATED if old else Change.NEW
    path = store.path(side)
    if old and os.path.isfile(path):
        if _adds_nothing(source, staged, side, path, old):
            return Filed(side.path, Change.KEPT, (name,))
        # A rewind takes rows from a database, but so does a fault in the client.
        if _rows(source, path) > max(_rows(source, staged), _rows(source, path + FULLER)):
            store.keep(old, replace(old, path=side.path + FULLER, origin=""))
            change = Change.VERSIONED
    store.place(staged, side)
    return Filed(side.path, change, (name,))


def record_metadata(store: Store, conversation: str, about: Metadata) -> None:
    """Add what has been learnt about a conversation to the records of its raw files."""
    for raw in store.ledger.conversations[conversation]:
        store.ledger.put(raw.updated_with(about))


def has_whole_copy(store: Store, source: SourceRecord) -> bool:
    """Return True if the archive has a copy of this side file, with the recorded size."""
    side = store.ledger.sides.get(source.entry)
    return bool(side and files.stamp_of(store.path(side)).startswith(f"{side.size}:"))


def move_all(store: Store, name: str, survivor: str) -> None:
    """Move a conversation's side files to the conversation that it has been merged into."""
    ledger = store.ledger
    for side in ledger.sides_by_conversation[name]:
        moved = replace(side, path=SideRecord.path_of(survivor, side.relative))
        other = ledger.sides.get(moved.path)
        if os.path.isfile(store.path(side)) and not (other and other.mtime_ns > side.mtime_ns):
            store.place(store.path(side), moved)
            ledger.put(Removal(side.path))
        else:
            store.remove(side.path)
        for source in ledger.sources_by_entry[side.path]:
            ledger.put(replace(source, entry=moved.path))
    store.prune(SideRecord.path_of(name, ""))


def _is_in_folder(store: Store, raw: RawRecord, folder: str) -> bool:
    """Return True if a raw copy came from this folder of the client's, or from an unknown one."""
    sources = [source.path for source in store.ledger.sources_by_entry[raw.entry]]
    return not raw.origin or folder in map(clients.folder_of, (raw.origin, *sources))


def _add_empty_log(store: Store, raw: RawRecord, mtime_ns: int) -> str:
    """Add an empty raw copy for a conversation that has only side files, and return its name."""
    path = f"{store.root}/{raw.entry}"
    if not os.path.lexists(path):  # Otherwise the ledger has lost the file, and this adopts it.
        with store.create(path, os.O_WRONLY) as file:
            os.utime(file, ns=(mtime_ns, mtime_ns))
        files.fsync(store.root)
    name = clients.parse_name(raw.entry).stem
    raw = replace(raw, path=raw.entry, serial=store.ledger.next_serial(), conversation=name)
    store.ledger.put(as_found(path, raw))
    return name


def _adds_nothing(
    source: SideFile, staged: str, new: SideRecord, archived: str, old: SideRecord
) -> bool:
    """Return True if the staged file is the same as the archived one, or a poorer form of it."""
    with files.opened(archived) as old_file, files.opened(staged) as new_file:
        if files.same_start(old_file, new_file, new.size):
            # A user may delete the last lines of a plan, but only a crash cuts it within a line.
            around_the_end = os.pread(old_file, 2, new.size - 1)
            is_cut_short = source.is_written_once or b"\n" not in around_the_end
            return is_cut_short or os.fstat(old_file).st_size == new.size
        if files.same_start(old_file, new_file, os.fstat(old_file).st_size):
            return False
    rows = _rows(source, staged)
    rows_before = _rows(source, archived)
    if new.origin != old.origin:
        return (rows, new.mtime_ns) < (rows_before, old.mtime_ns)
    return rows_before > rows == 0


def _rows(source: SideFile, path: str) -> int:
    return (source.rows_in(path) or 0) if isinstance(source, Database) else 0
