"""Side files, which belong to a conversation and are no log of it. The latest whole one is kept."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Removal, SideRecord, SourceRecord
from chronicler.clients import database
from chronicler.clients.base import SourceFile
from chronicler.errors import REPAIR
from chronicler.logs import log
from chronicler.writer.outcome import Change, Filed
from chronicler.writer.store import Archive, as_found


def owner(archive: Archive, member: SourceFile, source: str) -> RawRecord | None:
    """A file of the conversation that a side file belongs to; None while that is not archived."""
    ledger = archive.ledger
    if member.name:  # its id is its own, wherever it is met
        return next((raw for raw in ledger.sessions[member.owner] if raw.called), None)
    mtime_ns = 0
    with suppress(OSError):
        mtime_ns = os.lstat(source).st_mtime_ns
    side = ledger.sides.get(ledger.source(source).entry)
    earlier = ledger.conversations[side.conversation] if side else []
    sources = (each.path for raw in earlier for each in ledger.entry_sources[raw.entry])
    if side and earlier and (side.mtime_ns == mtime_ns or any(map(os.path.exists, sources))):
        return earlier[-1]
    # Written anew after its session has gone, it is of a later one that has the same id.
    unnamed = (raw for raw in ledger.families[member.owner[:8]] if not raw.session)
    candidates = [
        raw
        for raw in ledger.sessions[member.owner] or unnamed
        if raw.is_copy and _is_in(archive, raw, member.folder)
        if raw not in earlier or raw.mtime_ns >= mtime_ns
    ]
    if archive.tombstones.holds_any([namesake_key(member.owner, member.folder)]):
        # It may be that one's, unless another has gone on since it was written.
        candidates = [raw for raw in candidates if raw.mtime_ns >= mtime_ns]
    # Of several with one id: the first in which something was said after the file was written.
    return min(
        candidates,
        key=lambda raw: (
            not raw.first_message,
            raw.mtime_ns < mtime_ns,
            abs(raw.mtime_ns - mtime_ns),
        ),
        default=None,
    )


def _is_in(archive: Archive, raw: RawRecord, place: str) -> bool:
    sources = [source.path for source in archive.ledger.entry_sources[raw.entry]]
    return not raw.origin or place in map(clients.folder_of, (raw.origin, *sources))


def namesake_key(session: str, place: str) -> str:
    """Says that a session with this id was forgotten in this project."""
    return f"subagent of {session} in {place}"


def sound(root: str, sides: Iterable[SideRecord]) -> list[SideRecord]:
    """Those that are as they were copied. The others are logged."""
    found = []
    for side in sides:
        path = f"{root}/{side.path}"
        if os.path.isfile(path) and files.digest(path).hexdigest() == side.sha256:
            found.append(side)
        else:
            log.warning(
                "file.damaged", source=path, error="it is missing or damaged", remedy=REPAIR
            )
    return found


def key(relative: str, sha256: str) -> str:
    """By which one is known after it has been forgotten."""
    return f"side {relative} {sha256}"


def is_held(archive: Archive, source: SourceRecord) -> bool:
    side = archive.ledger.sides.get(source.entry)
    return bool(side and files.stamp_of(archive.path(side)).startswith(f"{side.size}:"))


def tell(archive: Archive, raws: Iterable[RawRecord], about: Metadata) -> None:
    """Record what has been learnt of their conversation. Under the lock."""
    for raw in raws:
        archive.ledger.put(raw.updated_with(about))


class SideFiling:
    """Of one staged side file. It is made outside the lock, and `file` is called under it."""

    def __init__(
        self,
        archive: Archive,
        member: SourceFile,
        staged: str,
        new: SideRecord,
        of: RawRecord,
        about: Metadata,
    ) -> None:
        """If `of` has no path, there is no log: an empty one is filed to stand for it."""
        self._archive = archive
        self._staged = staged
        self._new, self._relative, self._of, self._about = new, member.relative, of, about
        self._held = archive.ledger.sides.get(SideRecord.path_of(of.conversation, member.relative))
        self._is_spare = self._keeps_the_fuller = False
        if self._held and os.path.isfile(archive.path(self._held)):
            self._is_spare = self._adds_nothing(self._held, member)
            self._keeps_the_fuller = member.is_database and self._is_fullest(self._held, member)

    def file(self) -> Filed | None:
        """None if things have changed meanwhile, so that it has to be taken again."""
        ledger, name = self._archive.ledger, self._of.conversation or self._file_empty_log()
        new = replace(self._new, path=SideRecord.path_of(name, self._relative))
        if ledger.sides.get(new.path) != self._held or name not in ledger.conversations:
            return None
        tell(self._archive, ledger.conversations[name], self._about)
        if self._is_spare:
            return Filed(new.path, Change.KEPT, (name,))
        if self._held and self._keeps_the_fuller:
            fuller = replace(self._held, path=new.path + database.FULLER, origin="")
            self._archive.keep(self._held, fuller)
        self._archive.place(self._staged, new)
        if self._keeps_the_fuller:
            return Filed(new.path, Change.VERSIONED, (name,))
        return Filed(new.path, Change.UPDATED if self._held else Change.NEW, (name,))

    def _file_empty_log(self) -> str:
        """Returns its conversation; "" if a log has come meanwhile."""
        archive, raw, mtime_ns = self._archive, self._of, self._new.mtime_ns
        if any(each.called for each in archive.ledger.sessions[raw.session]):
            return ""
        path = f"{archive.root}/{raw.entry}"
        if not os.path.lexists(path):  # or the ledger has lost it, and this adopts it
            Path(path).touch()
            os.utime(path, ns=(mtime_ns, mtime_ns))
            files.fsync(archive.root)
        raw = as_found(path, replace(raw, path=raw.entry, serial=archive.ledger.next_serial()))
        archive.ledger.put(raw := replace(raw, conversation=clients.parse(raw.entry).stem))
        return raw.conversation

    def _adds_nothing(self, held: SideRecord, member: SourceFile) -> bool:
        new, path = self._new, self._archive.path(held)
        with files.opened(path) as old, files.opened(self._staged) as staged:
            if files.same_start(old, staged, new.size):
                is_cut_short = (
                    member.is_written_once or os.pread(old, 2, new.size - 1).find(b"\n") < 0
                )
                return is_cut_short or os.fstat(old).st_size == new.size
        rows, before = (_rows(each, member) for each in (self._staged, path))
        if new.origin != held.origin:
            return (rows, new.mtime_ns) < (before, held.mtime_ns)
        return before > rows == 0

    def _is_fullest(self, held: SideRecord, member: SourceFile) -> bool:
        """A rewind takes rows away, but so does a fault of the client's."""
        path = self._archive.path(held)
        others = (_rows(each, member) for each in (self._staged, path + database.FULLER))
        return _rows(path, member) > max(others)


def _rows(path: str, member: SourceFile) -> int:
    return (database.count(path, member.table) or 0) if member.is_database else 0


def on_disk(root: str, below: str = SideRecord.FOLDER) -> Iterator[str]:
    """The paths, within the archive, of the regular files in a folder's tree."""
    with suppress(OSError), os.scandir(f"{root}/{below}") as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                yield from on_disk(root, f"{below}/{entry.name}")
            elif entry.is_file(follow_symlinks=False):
                yield f"{below}/{entry.name}"


def hand_over(archive: Archive, name: str, heir: str) -> None:
    """Two conversations have turned out to be one. Under the lock."""
    ledger = archive.ledger
    for side in ledger.side_groups[name]:
        moved = replace(side, path=SideRecord.path_of(heir, side.relative))
        rival = ledger.sides.get(moved.path)
        if os.path.isfile(archive.path(side)) and not (rival and rival.mtime_ns > side.mtime_ns):
            archive.place(archive.path(side), moved)
            ledger.put(Removal(side.path))
        else:
            archive.remove(side.path)
        for source in ledger.entry_sources[side.path]:
            ledger.put(replace(source, entry=moved.path))
    archive.prune(SideRecord.path_of(name, ""))
