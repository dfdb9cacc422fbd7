"""Side files, which belong to a conversation and are no log of it. The latest whole one is kept."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.records import Gone, Raw, Side
from chronicler.archive.store import Archive
from chronicler.clients.base import Member
from chronicler.logs import log
from chronicler.pipeline.outcome import Change, Filed


def owner(archive: Archive, member: Member, source: str) -> Raw | None:
    """A file of the conversation that a side file belongs to; None while that is not archived."""
    ledger = archive.ledger
    if archive.format != folder.FORMAT:
        return None
    known = ledger.sources.get(source)
    side = ledger.sides.get(known.entry) if known else None
    if side and (raws := ledger.conversations[side.conversation]):
        return raws[-1]
    unnamed = (raw for raw in ledger.families[member.owner[:8]] if not raw.session)
    candidates = [
        raw
        for raw in ledger.sessions[member.owner] or unnamed
        if raw.is_copy and _is_in(archive, raw, member.folder)
    ]
    mtime_ns = 0
    with suppress(OSError):
        mtime_ns = os.lstat(source).st_mtime_ns
    if archive.forgotten.holds_any([namesake_key(member.owner, member.folder)]):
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


def _is_in(archive: Archive, raw: Raw, place: str) -> bool:
    sources = [source.path for source in archive.ledger.entry_sources[raw.entry]]
    return not raw.origin or place in map(clients.folder_of, (raw.origin, *sources))


def namesake_key(session: str, place: str) -> str:
    """Says that a session with this id was forgotten in this project."""
    return f"subagent of {session} in {place}"


def sound(root: str, sides: Iterable[Side]) -> list[Side]:
    """Those that are as they were copied. The others are logged."""
    found = []
    for side in sides:
        path = f"{root}/{side.path}"
        if os.path.isfile(path) and files.digest(path).hexdigest() == side.sha256:
            found.append(side)
        else:
            remedy = "Run `chronicler verify --repair`."
            log.warning(
                "file.damaged", source=path, error="it is missing or damaged", remedy=remedy
            )
    return found


def key(relative: str, sha256: str) -> str:
    """By which one is known after it has been forgotten."""
    return f"side {relative} {sha256}"


class SideFiling:
    """Of one staged side file. It is made outside the lock, and `file` is called under it."""

    def __init__(self, archive: Archive, member: Member, staged: str, new: Side, of: Raw) -> None:
        self._archive = archive
        self._staged = staged
        self._new = replace(new, path=Side.path_of(of.conversation, member.relative))
        self._held = archive.ledger.sides.get(self._new.path)
        self._is_spare = bool(self._held) and self._adds_nothing(member)

    def file(self) -> Filed | None:
        """None if things have changed meanwhile, so that it has to be taken again."""
        ledger, new = self._archive.ledger, self._new
        if ledger.sides.get(new.path) != self._held or new.conversation not in ledger.conversations:
            return None
        if self._is_spare:
            return Filed(new.path, Change.KEPT, (new.conversation,))
        self._archive.place(self._staged, new)
        return Filed(new.path, Change.UPDATED if self._held else Change.NEW, (new.conversation,))

    def _adds_nothing(self, member: Member) -> bool:
        new, held, path = self._new, self._held, self._archive.path(self._new)
        if not held or not os.path.isfile(path):
            return False
        with files.opened(path) as old, files.opened(self._staged) as staged:
            if files.same_start(old, staged, new.size):
                return member.is_written_once or os.fstat(old).st_size == new.size
        return new.origin != held.origin and new.mtime_ns < held.mtime_ns


def on_disk(root: str, below: str = Side.FOLDER) -> Iterator[str]:
    """The paths, within the archive, of the regular files in a folder's tree."""
    for directory, _, names in os.walk(f"{root}/{below}"):
        paths = (f"{directory}/{name}" for name in names)
        yield from (path[len(root) + 1 :] for path in paths if not os.path.islink(path))


def hand_over(archive: Archive, name: str, heir: str) -> None:
    """Two conversations have turned out to be one. Under the lock."""
    ledger = archive.ledger
    for side in ledger.side_groups[name]:
        moved = replace(side, path=Side.path_of(heir, side.relative))
        rival = ledger.sides.get(moved.path)
        if os.path.isfile(archive.path(side)) and not (rival and rival.mtime_ns > side.mtime_ns):
            archive.place(archive.path(side), moved)
            ledger.put(Gone(side.path))
        else:
            archive.remove(side.path)
        for source in ledger.entry_sources[side.path]:
            ledger.put(replace(source, entry=moved.path))
    archive.prune(Side.path_of(name, ""))
