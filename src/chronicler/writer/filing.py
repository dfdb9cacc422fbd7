"""Give a staged file its entry, and apply the overwrite rule.

`Filing.file` acts under the lock, on the ledger alone. When it has to know what is in a file, it
hands back that work to be done outside the lock, and is then asked again.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import names
from chronicler.archive.records import RawRecord, State
from chronicler.archive.rule import Verdict, judge
from chronicler.clients.base import File
from chronicler.settings import Settings
from chronicler.writer import adoption, grouping
from chronicler.writer.outcome import Change, Filed
from chronicler.writer.store import Archive, as_found

ORDINARY = 5_000_000
"""A source up to this size waits for no work on a larger file."""

Homework = Callable[[], object]


class _Finding(NamedTuple):
    """What a comparison with the copy showed. It holds while the copy stays as it was."""

    copy: RawRecord
    stamp: str
    verdict: Verdict
    is_heir: bool = False
    """Whether the new file contains all that the copy's record stands for."""
    damaged: RawRecord | None = None
    """The copy's file, if it is not what its record says and must be kept all the same."""


class Filing:
    """Of one staged file."""

    def __init__(self, archive: Archive, settings: Settings, staged: str, raw: RawRecord) -> None:
        self._archive = archive
        self._ledger = archive.ledger
        self._settings = settings
        self._staged = staged
        self._new = raw
        self._finding: _Finding | None = None
        self._strangers: set[str] = set()  # names that are taken by files that are not ours

    def file(self) -> Filed | Homework:
        if not isinstance(entry := self._choose_entry(), str):
            return entry
        ledger, path = self._ledger, f"{self._archive.root}/{entry}"
        new = replace(self._new, path=entry, entry=entry, serial=ledger.next_serial())
        copy, finding = ledger.raws.get(entry), self._finding
        if new.checkpoint and (homework := self._outlines(ledger.entries[entry])):
            return homework
        if not copy:
            if os.path.lexists(path):
                return partial(self._adopt, entry, even_broken=True)
            self._archive.place(self._staged, new := grouping.assign(self._archive, new))
            return Filed(entry, Change.NEW, (new.conversation,))
        if not finding or (finding.copy, finding.stamp) != (copy, files.stamp_of(path)):
            return partial(self._compare, copy)
        new = replace(
            new.with_missing_metadata_from(copy),
            conversation=copy.conversation,
            inherited=copy.inherited,
        )
        if finding.verdict in (Verdict.KEEP, Verdict.VERSION_THE_SOURCE):
            return self._keep_the_copy(copy, new, finding.verdict)
        return self._replace_the_copy(copy, new, finding)

    def _choose_entry(self) -> str | Homework:
        ledger, new = self._ledger, self._new
        known = ledger.sources.get(new.origin)
        if known and known.entry and known.entry not in self._strangers:
            return known.entry
        namesakes = ledger.base_names[new.base_name]
        if homework := self._outlines(namesakes):
            return homework
        same = [r for r in namesakes if r.origin == new.origin] or filter(self._is_same, namesakes)
        for raw in same:
            if raw.entry not in self._strangers:
                return raw.entry
        stem, extension = clients.parse(new.base_name)[:2]
        label = clients.member(new.origin).label
        for name in names.for_entry(stem, extension, label, new.origin):
            if found := ledger.raws.get(name):
                if not found.origin and self._is_same(found):
                    return name
            elif not os.path.lexists(f"{self._archive.root}/{name}"):
                return name
            elif name not in self._strangers:
                return partial(self._adopt, name, even_broken=False)
        raise AssertionError("the names never run out")

    def _is_same(self, other: RawRecord) -> bool:
        """Whether a file of the same name is of the same conversation."""
        new = self._new
        if new.session and other.session and new.session != other.session:
            return False
        if new.first_message and other.first_message:
            return new.first_message == other.first_message
        if new.state is other.state is State.PARSED:
            return grouping.goes_with(new, other)
        return (
            new.sha256 == other.sha256
            or (new.project or None) == other.project
            or (new.project_hash or None) == other.project_hash
            or (not other.origin and not new.checkpoint and not other.checkpoint)
        )

    def _outlines(self, raws: list[RawRecord]) -> Homework | None:
        lacking = [raw for raw in raws if raw.outline is None]
        if not lacking:
            return None
        return partial(adoption.outline, self._archive, self._settings, lacking)

    def _adopt(self, name: str, *, even_broken: bool) -> None:
        # On a disk that ignores case, the file may really have another name.
        is_there = not os.path.lexists(f"{self._archive.root}/{name.swapcase()}") or (
            name in os.listdir(self._archive.root)
        )
        adopt = partial(adoption.adopt, self._archive, self._settings, even_broken=even_broken)
        if not (is_there and adopt(name)):
            self._strangers.add(name)

    def _compare(self, copy: RawRecord) -> None:
        archive, new, path = self._archive, self._new, self._archive.path(copy)
        if archive.ledger.raws.get(copy.path) != copy:
            return
        found = partial(_Finding, copy, files.stamp_of(path))
        status = os.stat(path) if os.path.isfile(path) else None
        if status and copy.looks_like(status) and new.size <= ORDINARY < copy.size // 2:
            # Whatever is kept in doubt is compared later, when no copy waits for that.
            self._finding = found(judge(new, copy, lambda *_: False))
        elif status and files.digest(path).hexdigest() == copy.sha256:
            verdict = Verdict.KEEP if new.sha256 == copy.sha256 else self._judge(copy)
            self._finding = found(verdict, is_heir=verdict is Verdict.REPLACE)
        else:
            is_heir = copy.is_start_of(self._staged)
            if not status:
                self._finding = found(Verdict.REPLACE, is_heir)
            elif is_heir and (status.st_size <= copy.size or self._contains(new, copy)):
                damaged = worth_keeping(archive, self._settings, copy, self._staged)
                self._finding = found(Verdict.REPLACE, is_heir, damaged)
            elif status.st_size <= copy.size and not grouping.continues(new, copy):
                self._finding = found(Verdict.VERSION_THE_COPY)  # an earlier save, damage and all
            elif not adoption.adopt(archive, self._settings, copy.path, even_broken=True):
                raise PermissionError(f"cannot read {path}")

    def _judge(self, copy: RawRecord) -> Verdict:
        return judge(self._new, copy, self._contains)

    def _contains(self, holder: RawRecord, other: RawRecord) -> bool:
        first, second = (
            File(self._staged if raw is self._new else self._archive.path(raw), raw.entry)
            for raw in (holder, other)
        )
        return clients.of(holder.entry).contains(first, second, self._settings)

    def _keep_the_copy(self, copy: RawRecord, new: RawRecord, verdict: Verdict) -> Filed:
        archive = self._archive
        if verdict is Verdict.VERSION_THE_SOURCE:
            version = grouping.assign(archive, grouping.as_version(archive, new))
            archive.place(self._staged, version)
            return Filed(copy.entry, Change.KEPT, (copy.conversation, version.conversation))
        known = copy.with_missing_metadata_from(new)
        if new.sha256 == copy.sha256:
            known = replace(known, origin=copy.origin or new.origin)
            if new.mtime_ns > copy.mtime_ns:
                known = replace(known, project=new.project, mtime_ns=new.mtime_ns)
                os.utime(archive.path(copy), ns=(new.mtime_ns, new.mtime_ns))
        self._ledger.put(known)
        return Filed(copy.entry, Change.KEPT, (copy.conversation,))

    def _replace_the_copy(self, copy: RawRecord, new: RawRecord, finding: _Finding) -> Filed:
        archive, is_versioned = self._archive, finding.verdict is Verdict.VERSION_THE_COPY
        version = None
        if kept := copy if is_versioned else finding.damaged:
            archive.keep(copy, version := grouping.as_version(archive, kept))
        is_known = (new.session, new.first_message) == (copy.session, copy.first_message)
        is_sorted = is_known and finding.is_heir and not copy.unsorted
        lineage = copy.lineage_id if finding.is_heir else 0
        archive.place(self._staged, replace(new, lineage=lineage, unsorted=not is_sorted))
        if version and is_versioned:
            change, others = Change.VERSIONED, grouping.separate(archive, version)
        else:
            change = Change.UPDATED if finding.stamp and copy.size else Change.NEW
            others = grouping.leave_behind(archive, copy)
        return Filed(copy.entry, change, (copy.conversation, *others))


def worth_keeping(
    archive: Archive, settings: Settings, raw: RawRecord, whole: str
) -> RawRecord | None:
    """A damaged file is to give way to `whole`, which has its right bytes. Must it be kept?

    Not if it has only rotted. If someone has written to it, it may hold something of theirs.
    """
    path = archive.path(raw)
    if not os.path.isfile(path) or raw.looks_like(os.stat(path)):
        return None
    if clients.of(raw.entry).contains(File(whole, raw.entry), File(path, raw.entry), settings):
        return None
    return replace(as_found(path, raw), state=State.BROKEN, serial=raw.serial - 1, lineage=0)
