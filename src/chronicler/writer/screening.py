"""What is known of a source before it is copied, and whether that is a reason not to."""

import os
from collections.abc import Callable, Mapping
from functools import cache

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.records import Metadata, RawRecord, Reason
from chronicler.clients.base import Identity, Lookup, SourceFile
from chronicler.settings import Settings
from chronicler.writer import side_files
from chronicler.writer.adoption import describe, probe
from chronicler.writer.exclusion import is_excluded
from chronicler.writer.forget import is_forgotten
from chronicler.writer.store import Archive

Lookups = Callable[[str], Lookup]
"""Gives that of the client of an entry."""


class Screen:
    def __init__(self, archive: Archive, settings: Settings, paths: Mapping[str, str]) -> None:
        """`paths` has those of projects, by their hash."""
        self._archive = archive
        self._settings = settings
        self._paths = paths

    def lookups(self) -> Lookups:
        """They remember their answers, so they serve for one batch."""
        by_name = cache(lambda name: clients.named(name).lookup(self._paths))
        return lambda entry: by_name(clients.of(entry).name)

    def reason_to_skip(self, source: str, lookups: Lookups) -> Reason:
        """Why a regular file would not be copied, found without copying it."""
        member = clients.member(source)
        try:
            if member.owner:
                owner = self.owner(source, member, lookups) or self.blank(source, lookups)
                return self.reason_to_skip_side(source, member, owner)
            if not (facts := probe(source, raw := self.blank(source, lookups), self._settings)):
                return Reason.NOT_CONVERSATION
            sha256 = "" if facts.session else files.digest(source).hexdigest()
        except OSError:
            return Reason.NONE
        raw = described(replace(raw, sha256=sha256), facts, lookups)
        if is_forgotten(self._archive, raw, facts.opening):
            return Reason.FORGOTTEN
        return Reason.EXCLUDED if self.is_excluded(raw) else Reason.NONE

    def is_waiting(self, source: str) -> bool:
        """Whether this is a side file whose session is not archived."""
        member = clients.member(source)
        if not member.owner or side_files.owner(self._archive, member, source):
            return False
        return clients.of(clients.entry_for(source)).has_log(source)

    def can_hold(self, member: SourceFile) -> bool:
        """Format 1 knows neither side files nor logs that are named by their path."""
        if member.owner and not self._settings.max_side_file_mb:
            return False
        return self._archive.format == folder.FORMAT or not (member.owner or member.name)

    def blank(self, source: str, lookups: Lookups) -> RawRecord:
        """What is known of a source without reading it. An append is to be quick, so asks least."""
        member, entry = clients.member(source), clients.entry_for(source)
        known, lookup = self._archive.ledger.source(source), lookups(entry)
        copy = self._archive.ledger.raws.get(known.entry)
        raw = RawRecord(
            entry=entry, origin=source, parent=member.parent, project_hash=member.project_hash
        )
        raw = raw.with_missing_metadata_from(
            copy if copy and clients.parse(entry).is_log else lookup.about(source)
        )
        raw = raw.with_missing_metadata_from(Metadata(known.project))
        if raw.project or not (project := lookup.project(source)):
            return raw
        return replace(raw, project=project, is_guess=bool(member.name))

    def owner(self, source: str, member: SourceFile, lookups: Lookups) -> RawRecord | None:
        """None if the side file has to wait. With no log to wait for: an empty one, not filed."""
        owner = side_files.owner(self._archive, member, source)
        if owner or clients.of(clients.entry_for(source)).has_log(source):
            return owner
        raw = replace(self.blank(source, lookups), origin="")
        return describe(raw, facts) if (facts := probe(os.devnull, raw, self._settings)) else None

    def reason_to_skip_side(self, source: str, member: SourceFile, owner: RawRecord) -> Reason:
        if os.path.getsize(source) > self._settings.max_side_file_mb * 1e6:
            return Reason.TOO_LARGE
        if self.is_excluded(owner):
            return Reason.EXCLUDED
        was_forgotten = self._archive.ledger.source(source).reason is Reason.FORGOTTEN
        sha256 = files.digest(source).hexdigest() if was_forgotten and owner.path else ""
        return Reason.FORGOTTEN if self.is_side_forgotten(member, owner, sha256) else Reason.NONE

    def is_side_forgotten(self, member: SourceFile, owner: RawRecord, sha256: str) -> bool:
        if not owner.path:
            return is_forgotten(self._archive, owner, ())
        return self._archive.tombstones.holds_any([side_files.key(member.relative, sha256)])

    def is_excluded(self, raw: RawRecord) -> bool:
        return is_excluded(raw, self._settings.exclude_projects)


def described(raw: RawRecord, facts: Identity, lookups: Lookups) -> RawRecord:
    raw = describe(raw, facts)
    if raw.project or not raw.project_hash:
        return raw
    return replace(raw, project=lookups(raw.entry).project(raw.origin, raw.project_hash))
