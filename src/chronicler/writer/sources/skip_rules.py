"""Decide whether a source is skipped, and why. Every reason not to copy one is in this module.

Exclusion is checked first, because it can often be decided before any text has been read. The
tombstones come next, and `forgotten.py` knows their keys.
"""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, Place, RawRecord, Reason
from chronicler.clients.base import HomeMetadata, Identity
from chronicler.clients.sources import (
    ConversationFile,
    Database,
    Log,
    LogFolder,
    SideFile,
    SourceFile,
)
from chronicler.errors import ChroniclerError
from chronicler.projects.exclusion import Exclusions
from chronicler.projects.hashes import KnownHashes
from chronicler.reader import raw_files
from chronicler.settings import Settings
from chronicler.writer.sources import forgotten, side_files
from chronicler.writer.sources.hashed_projects import HashedProjects, is_unnamed
from chronicler.writer.sources.locator import Locator
from chronicler.writer.store import Store

_ANCESTORS = 8  # No longer chain of subagents is followed.


class Undecided(ChroniclerError):
    """A folder cannot be reached, so a conversation in it may or may not be excluded."""

    def __init__(self, folder: str) -> None:
        super().__init__(
            f"its folder {folder} does not answer, and may belong to an excluded project",
            "Reconnect or unmount that file system. The next scan tries again.",
        )


class Judgement(NamedTuple):
    """What the rules have found out about a conversation file."""

    reason: Reason
    """The reason to skip the file, or `Reason.NONE`."""
    raw: RawRecord
    """All that is known about the file so far."""
    error: str = ""
    """The reason why the file does not parse, if it does not."""


class SnapshotJudgement(NamedTuple):
    """What the rules have found out about a database."""

    reason: Reason
    about: Metadata = Metadata()
    """The project, title and model that the database gives for its conversation."""
    excluded: Place | None = None
    """The place for which the database is excluded."""


class SkipRules:
    """Judges the sources of one batch. It only reads, so `sync --dry-run` uses it too."""

    def __init__(self, store: Store, settings: Settings, hashes: KnownHashes) -> None:
        self._store = store
        self._settings = settings
        self.hashed_projects = HashedProjects(store, hashes)
        self._exclusions = Exclusions(settings)
        self.locator = Locator(store.ledger, self._exclusions)
        self._homes: dict[tuple[str, str], HomeMetadata] = {}

    def metadata(self, source: SourceFile) -> HomeMetadata:
        """Return the object that looks things up in the source's .gemini directory."""
        key = (source.client, source.home)
        if key not in self._homes:
            self._homes[key] = clients.named(source.client).metadata(source.home)
        return self._homes[key]

    def preview(self, statuses: Mapping[str, os.stat_result]) -> dict[str, Reason]:
        """Return the reason to skip each of these sources, or `Reason.NONE`. Nothing is copied.

        A side file is left out unless its session is archived, or may be by the same `sync`.
        """
        sources = [clients.source_at(path) for path in statuses]
        with_sessions = {source.folder for source in sources if not isinstance(source, SideFile)}
        reasons = {}
        for source in sources:
            has_new_session = source.folder in with_sessions
            try:
                if isinstance(source, SideFile) and not has_new_session and not self.owner(source):
                    continue
                is_regular = stat.S_ISREG(statuses[source.path].st_mode)
                reason = self.reason_to_skip(source) if is_regular else Reason.NOT_REGULAR
            except Undecided:
                reason = Reason.UNREADABLE
            reasons[source.path] = reason
        return reasons

    def reason_to_skip(self, source: SourceFile) -> Reason:
        """Judge a regular file where it lies, by the same steps as one that is being copied."""
        if isinstance(source, LogFolder):
            return self._reason_to_skip_folder(source)
        try:
            status = os.lstat(source.path)
            if isinstance(source, SideFile):
                return self.reason_to_skip_side_file(source, self.owner(source), status.st_size)
            assert isinstance(source, ConversationFile)
            unread = self.judge_unread(source)
            if unread.reason:
                return unread.reason
            raw = replace(unread.raw, size=status.st_size, mtime_ns=status.st_mtime_ns)
            return self.judge_contents(source, source.path, raw).reason
        except OSError:
            return Reason.NONE

    def judge_unread(self, source: ConversationFile, noted: Metadata | None = None) -> Judgement:
        """Judge a source by what is known without reading it. `noted` is as for `_first_record`."""
        raw, excluded = self._first_record(source, noted)
        is_excluded = excluded or self._is_excluded(raw)
        return Judgement(Reason.EXCLUDED if is_excluded else Reason.NONE, raw)

    def judge_contents(self, source: ConversationFile, path: str, raw: RawRecord) -> Judgement:
        """Judge a source that `judge_unread` has passed by its bytes, which are at `path`."""
        identity = raw_files.identify(path, raw, self._settings)
        if not identity:
            return Judgement(Reason.NOT_CONVERSATION, raw)
        if not identity.session and not raw.sha256:  # Its tombstone may be that of its bytes.
            raw = replace(raw, sha256=files.sha256(path))
        raw = self.with_project_named(source, self._described(source, raw, identity), path)
        return Judgement(self.reason_for_record(raw, identity.opening_ids), raw, identity.error)

    def with_project_named(self, source: SourceFile, raw: RawRecord, path: str) -> RawRecord:
        """Return the record with the path for its project's hash, if the bytes at `path` tell it.

        An exclusion has to be known before the first copy, so the files beside it may tell it too.
        """
        if is_unnamed(raw) and source.folder and self._exclusions:
            self.hashed_projects.search_folder(source.folder, raw.project_hash)
        return self.locator.linked(self.hashed_projects.named(raw, path))

    def reason_for_record(self, raw: RawRecord, opening_ids: Sequence[str] = ()) -> Reason:
        """Return the reason to skip the conversation file that this record describes."""
        if self._is_excluded(raw):
            return Reason.EXCLUDED
        if self._is_forgotten(raw, opening_ids):
            return Reason.FORGOTTEN
        return Reason.NONE

    def judge_snapshot(self, source: Database, owner: RawRecord, path: str) -> SnapshotJudgement:
        """Judge a database by its snapshot at `path`. Only that may name the project."""
        if not owner.size and source.rows_in(path) is None:
            return SnapshotJudgement(Reason.NOT_CONVERSATION)
        about = self.metadata(source).about(source.path, path)
        projects = [owner.updated_with(about).project, about.project, *about.workspaces]
        recorded = self._store.ledger.source(source.path).place
        excluded = self._first_excluded(projects, [owner.link, recorded])
        if excluded:
            return SnapshotJudgement(Reason.EXCLUDED, about, excluded)
        # A database that the client has only just created may yet name an excluded project.
        may_be_excluded = self._settings.exclude_projects and not any(projects)
        if may_be_excluded and not owner.path and not source.rows_in(path):
            return SnapshotJudgement(Reason.NOT_CONVERSATION)
        return SnapshotJudgement(Reason.NONE, about)

    def is_ignored(self, source: SourceFile, *, is_deleted: bool) -> bool:
        """Return True for a source that is passed over without a record or an event."""
        if isinstance(source, SideFile):
            return not self._settings.max_side_file_mb
        if isinstance(source, Log) and source.fuller_log and is_deleted:
            # The two logs can no longer be compared, so the choice that was made before stands.
            ledger = self._store.ledger
            is_fuller_copied = bool(ledger.source(source.fuller_log).entry)
            return is_fuller_copied and not ledger.source(source.path).entry
        return self.metadata(source).is_redundant(source.path)

    def excluded_place(self, source: ConversationFile, noted: Metadata | None) -> Place | None:
        """Return the place for which a source is excluded, if that is known without reading it."""
        return self._first_record(source, noted)[1]

    def _reason_to_skip_folder(self, folder: LogFolder) -> Reason:
        """Judge a folder that has only unknown files by the log that it should have."""
        raw, excluded = self._first_record(folder.log)
        archived = self._store.by_session[folder.log.session]
        if excluded or any(map(self._is_excluded, archived)):
            return Reason.EXCLUDED
        identity = raw_files.identify(os.devnull, raw, self._settings)
        if identity and self._is_forgotten(raw_files.with_identity(raw, identity)):
            return Reason.FORGOTTEN
        return Reason.UNKNOWN_LOG

    def _first_record(
        self, source: ConversationFile, noted: Metadata | None = None
    ) -> tuple[RawRecord, Place | None]:
        """Return what is known without reading a source, and any excluded place that it is in.

        `noted` is what the daemon found when it opened the file, which may have been deleted since.
        """
        known = self._store.ledger.source(source.path)
        metadata = self.metadata(source)
        copy = self._store.ledger.raws.get(known.entry) if isinstance(source, Log) else None
        # The full lookup is too slow for every append to a log, and its answer is in the record.
        found = [] if copy else [metadata.about(source.path)]
        found.append(Metadata(known.project))
        if noted:
            found.append(noted)
        raw = RawRecord(
            entry=source.name,
            origin=source.path,
            parent=source.parent,
            project_hash=source.project_hash,
        )
        if copy and not _has_fixed_project(source):  # The user may have edited the stored path.
            raw = raw.with_missing_metadata_from(metadata.project(source.path))
        if copy:
            raw = raw.with_missing_metadata_from(copy)
        for each in found:
            raw = raw.with_missing_metadata_from(each)
        if not raw.project or self._settings.exclude_projects:
            found.append(metadata.project(source.path))
        if not raw.project:
            raw = raw.with_missing_metadata_from(found[-1])
        if is_unnamed(raw):
            raw = replace(raw, project=self.hashed_projects.path_of(raw.project_hash))
        workspaces = [path for each in found for path in each.workspaces]
        recorded = [copy.link if copy else None, known.place, *(noted.places if noted else ())]
        excluded = self._first_excluded([raw.project, known.project, *workspaces], recorded)
        return self.locator.linked(raw, *recorded), excluded

    def _described(self, source: SourceFile, raw: RawRecord, identity: Identity) -> RawRecord:
        """Add a file's identity to its record, and the project that the hash in it stands for."""
        raw = raw_files.with_identity(raw, identity)
        if not is_unnamed(raw):
            return raw
        project = self.metadata(source).project(source.path, raw.project_hash).project
        return replace(raw, project=project or self.hashed_projects.path_of(raw.project_hash))

    def owner(self, source: SideFile) -> RawRecord | None:
        """Return a raw file of a side file's conversation, or None if that is not archived yet.

        If the client has left no log to wait for, return the record of an empty log that is not in
        the archive yet. Its `path` is "".
        """
        owner = side_files.archived_owner(self._store, source)
        if owner or not source.log or self.metadata(source).has_log(source.path):
            return owner
        raw = replace(self._first_record(source.log)[0], origin="")
        identity = raw_files.identify(os.devnull, raw, self._settings)
        return raw_files.with_identity(raw, identity) if identity else None

    def reason_to_skip_side_file(
        self, source: SideFile, owner: RawRecord | None, size: int
    ) -> Reason:
        """Return the reason why a side file of this size would not be copied."""
        if size > self._settings.max_side_file_mb * 1e6:
            return Reason.TOO_LARGE
        if owner and self._is_excluded(owner):
            return Reason.EXCLUDED
        if source.log and self._settings.exclude_projects and self._first_record(source.log)[1]:
            return Reason.EXCLUDED
        sha256 = ""
        if self._store.ledger.source(source.path).reason is Reason.FORGOTTEN:
            sha256 = files.sha256(source.path) if os.access(source.path, os.R_OK) else ""
        is_forgotten = self.is_side_file_forgotten(source, owner, sha256)
        return Reason.FORGOTTEN if is_forgotten else Reason.NONE

    def _is_forgotten(
        self, raw: RawRecord, opening_ids: Sequence[str] = (), depth: int = 0
    ) -> bool:
        """Return True if a source is of a conversation that was erased, or of its subagent.

        `depth` counts the subagents that have led to this source.
        """
        store = self._store
        if not store.tombstones or forgotten.is_archived(store, raw):
            return False
        if forgotten.has_tombstone(store, raw, opening_ids):
            return True
        return bool(raw.parent) and depth < _ANCESTORS and self._has_forgotten_parent(raw, depth)

    def is_side_file_forgotten(
        self, source: SideFile, owner: RawRecord | None, sha256: str
    ) -> bool:
        """Return True if a side file with this checksum was erased, or its logless owner was."""
        if owner and not owner.path and source.log:
            return self._is_forgotten(replace(owner, origin=source.log.path))
        return self._store.tombstones.holds_any([forgotten.side_file_key(source.relative, sha256)])

    def _has_forgotten_parent(self, raw: RawRecord, depth: int) -> bool:
        """Return True if a forgotten session ran this subagent, and no other with the same ID.

        The client's logs are asked too, because a new parent may not have been judged yet.
        """
        is_id_forgotten = forgotten.is_id_forgotten(self._store, raw.parent, raw)
        kept = [each.mtime_ns for each in forgotten.archived_sessions(self._store, raw.parent, raw)]
        if kept and not is_id_forgotten:
            return False
        erased: list[int] = []
        for parent, opening_ids in self._parent_logs(raw):
            times = erased if self._is_forgotten(parent, opening_ids, depth + 1) else kept
            times.append(parent.mtime_ns)
        if not kept:
            return is_id_forgotten or bool(erased)
        # A session's log is written to when it starts a subagent, and again when that has ended.
        return max(kept) < min(max(erased, default=0), raw.mtime_ns)

    def _parent_logs(self, raw: RawRecord) -> Iterator[tuple[RawRecord, Sequence[str]]]:
        """Yield a record and the opening IDs of each log in which a subagent's parent spoke."""
        for path in clients.for_file(raw.entry).parent_logs(raw.origin, raw.parent):
            source = clients.source_at(path)
            with suppress(OSError):
                status = os.lstat(path)
                if not isinstance(source, ConversationFile) or not stat.S_ISREG(status.st_mode):
                    continue
                parent = replace(self._first_record(source)[0], mtime_ns=status.st_mtime_ns)
                identity = raw_files.identify(path, parent, self._settings)
                if identity and identity.first_message and identity.session in ("", raw.parent):
                    yield self._described(source, parent, identity), identity.opening_ids

    def _is_excluded(self, raw: RawRecord) -> bool:
        """Return True if a conversation is excluded in any folder that it has run in."""
        if not self._exclusions:
            return False
        same_session = self._store.by_session[raw.session] if raw.first_message else []
        states = [raw, *(each for each in same_session if each.first_message == raw.first_message)]
        places = [place for each in states for place in each.places]
        if raw.project_hash and self._exclusions.names_hash(raw.project_hash):
            return True
        return any(map(self._exclusions.covers, places))

    def _first_excluded(self, folders: list[str], recorded: Sequence[Place | None]) -> Place | None:
        """Return the place of the first of a conversation's folders that is excluded, if any.

        Raises Undecided if none is, but one of them cannot be looked up.
        """
        if not self._exclusions:
            return None
        places = [self.locator.place(folder, *recorded) for folder in folders if folder]
        for place in places:
            if self._exclusions.covers(place):
                return place
        for place in places:
            if not place.root and self.locator.is_unknown(place.folder):
                raise Undecided(place.folder)
        return None


def is_path_unique(source: ConversationFile) -> bool:
    """Return True if no other project's conversation can later have a source's path."""
    has_session = source.parent or clients.parse_name(source.name).session_prefix
    return bool(has_session) or _has_fixed_project(source)


def _has_fixed_project(source: ConversationFile) -> bool:
    """Return True if a source's path ties it to one project's hash, or to one conversation."""
    return bool(source.project_hash or (isinstance(source, Log) and source.session))
