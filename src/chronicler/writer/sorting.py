"""The comparisons that a copy did not wait for: which files are one conversation, and which
versions another file contains. Files are read outside the lock, and changed under it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import RawRecord, State
from chronicler.clients.base import File
from chronicler.settings import Settings
from chronicler.writer import adoption, grouping
from chronicler.writer.store import Archive


class Sorter:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._ledger = archive.ledger
        self._settings = settings
        self._ids: dict[str, set[str]] = {}  # of the messages in a file, by its checksum

    def rest(self) -> None:
        self._ids = {}

    def sort(self, names: Iterable[str]) -> list[str]:
        """Sort the new files of these conversations. Returns the conversations that changed."""
        archive, ledger = self._archive, self._ledger
        raws = [raw for name in set(names) for raw in ledger.conversations[name] if raw.unsorted]
        raws = sorted(map(self._identified, raws), key=lambda raw: raw.serial)
        changed = archive.in_turns(self._separate, [r for r in raws if r.checkpoint])
        changed += archive.in_turns(self._merge, list(self._kin(raws)))
        for raw in raws:
            with suppress(FileNotFoundError):  # another writer has moved on
                changed += [self._drop_contained(ledger.raws.get(raw.path))]
        archive.in_turns(self._mark, raws)
        return [name for some in changed for name in some]

    def _identified(self, raw: RawRecord) -> RawRecord:
        """A log that was copied before anything was said in it has to be looked at again."""
        if (
            raw.first_message
            or raw.state is not State.PARSED
            or not clients.parse(raw.entry).is_log
        ):
            return raw
        with suppress(FileNotFoundError):
            facts = adoption.probe(self._archive.path(raw), raw, self._settings)
            with self._archive.lock():
                now = self._ledger.raws.get(raw.path)
                if facts and not facts.error and now and now.serial == raw.serial:
                    self._ledger.put(raw := adoption.describe(now, facts))
        return raw

    def _separate(self, raw: RawRecord) -> list[str]:
        """As a rule this was done with the copy; a crash may have come in between."""
        version = self._ledger.raws.get(raw.path)
        return grouping.separate(self._archive, version) if version else []

    def _kin(self, raws: list[RawRecord]) -> Iterator[tuple[str, str]]:
        """Pairs of files that are of one conversation, though not in one yet."""
        holders: dict[str, dict[str, RawRecord]] = defaultdict(dict)
        marks = {raw: self._marks(raw) for raw in self._rivals(raws)}
        for raw, found in marks.items():
            for mark in found:
                holders[mark].setdefault(raw.conversation, raw)
        for raw in raws:
            kin = {name: o for mark in marks.get(raw, ()) for name, o in holders[mark].items()}
            for other in sorted(kin.values(), key=lambda o: (o.family != raw.family, o.serial)):
                is_other_session = raw.session and other.session not in ("", raw.session)
                if other.conversation != raw.conversation and not is_other_session:
                    yield raw.path, other.path

    def _rivals(self, raws: list[RawRecord]) -> set[RawRecord]:
        """The files that may be of one conversation with any of these, and those themselves."""
        ledger, rivals = self._ledger, set()
        for groups in (ledger.sessions, ledger.families, ledger.openings):
            for key in {groups.key(raw) for raw in raws if _can_join(raw)} - {""}:
                members = list(filter(_can_join, groups[key]))
                is_open = groups is ledger.sessions or not all(raw.session for raw in members)
                if is_open and len({raw.conversation for raw in members}) > 1:
                    rivals.update(members)
        spoken = {raw.conversation for raw in rivals if raw.first_message}
        for raw in rivals if len(spoken) > 1 else ():
            self._note_ids(raw)
        return rivals

    def _marks(self, raw: RawRecord) -> list[str]:
        """Two files that share any of these are one conversation, if their sessions allow it."""
        marks = [raw.sha256, *filter(None, [raw.first_message]), *self._ids.get(raw.sha256, ())]
        if successor := clients.parse(raw.entry).successor:
            return marks if raw.session else [*marks, successor]
        return [*marks, raw.entry]

    def _merge(self, paths: tuple[str, str]) -> list[str]:
        first, second = map(self._ledger.raws.get, paths)
        if not first or not second:
            return []
        return grouping.merge(self._archive, first.conversation, second.conversation)

    def _drop_contained(self, new: RawRecord | None) -> list[str]:
        """Drop a new version if another file contains it; else the versions that it contains."""
        if not new:
            return []
        others = [
            raw
            for raw in self._ledger.entries[new.entry]
            if raw.path != new.path and grouping.continues(new, raw)
        ]
        for raw in (new, *others) if len(others) > 2 else ():
            self._note_ids(raw)
        for holder in () if new.is_copy else sorted(others, key=lambda raw: not raw.is_copy):
            if changed := self._drop(new, holder):
                return changed
        if new.is_copy and not new.checkpoint:  # it has just been compared with the latest
            others = [raw for raw in others if raw.state is State.BROKEN]
        return [name for raw in others if not raw.is_copy for name in self._drop(raw, new)]

    def _note_ids(self, raw: RawRecord) -> None:
        if raw.first_message and raw.sha256 not in self._ids:
            with suppress(FileNotFoundError):
                file = File(self._archive.path(raw), raw.entry)
                self._ids[raw.sha256] = set(clients.of(raw.entry).message_ids(file, self._settings))

    def _drop(self, version: RawRecord, holder: RawRecord) -> list[str]:
        archive, ledger = self._archive, self._ledger
        held_ids, own_ids = self._ids.get(holder.sha256), self._ids.get(version.sha256)
        if holder.state is not State.PARSED is version.state or (
            held_ids and own_ids and not own_ids <= held_ids
        ):
            return []
        paths = [archive.path(raw) for raw in (holder, version)]
        stamps = list(map(files.stamp_of, paths))
        first, second = (File(path, holder.entry) for path in paths)
        if not all(map(os.path.isfile, paths)) or not clients.of(holder.entry).contains(
            first, second, self._settings
        ):
            return []
        if [files.digest(path).hexdigest() for path in paths] != [holder.sha256, version.sha256]:
            return []  # damage, which is for `verify` to name
        with archive.lock():
            held, dropped = ledger.raws.get(holder.path), ledger.raws.get(version.path)
            if not held or not dropped or list(map(files.stamp_of, paths)) != stamps:
                return []
            names = grouping.merge(archive, held.conversation, dropped.conversation)
            for name in (names := names or [dropped.conversation]):
                if (published := ledger.of(name)).basis:
                    heirs = {str(dropped.lineage_id): str(held.lineage_id)}
                    basis = tuple(heirs.get(line, line) for line in published.basis)
                    ledger.put(replace(published, basis=basis))
            archive.commit()
            archive.remove(dropped.path)
        return names

    def _mark(self, raw: RawRecord) -> None:
        now = self._ledger.raws.get(raw.path)
        if now and (now.serial, now.first_message) == (raw.serial, raw.first_message):
            is_yet_to_speak = not now.first_message and now.size != raw.size
            self._ledger.put(replace(now, unsorted=is_yet_to_speak))


def _can_join(raw: RawRecord) -> bool:
    return not raw.checkpoint and raw.state is State.PARSED
