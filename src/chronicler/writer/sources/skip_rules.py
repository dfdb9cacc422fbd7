"""Find out what is known about a source, and whether that is a reason not to copy it."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Reason
from chronicler.clients.base import HomeMetadata, Identity
from chronicler.clients.sources import ConversationFile, Log, LogFolder, SideFile, SourceFile
from chronicler.projects import exclusion
from chronicler.reader import raw_files
from chronicler.settings import Settings
from chronicler.writer.sources import forgotten, side_files
from chronicler.writer.store import Store

_ANCESTORS = 8  # No longer chain of subagents is followed.


class SkipRules:
    """Judges the sources of one batch. It only reads, so `sync --dry-run` uses it too."""

    def __init__(self, store: Store, settings: Settings, projects: Mapping[str, str]) -> None:
        """`projects` has the path of each project that a search of the roots found, by its hash."""
        self._store = store
        self._settings = settings
        self._projects = projects
        self._homes: dict[tuple[str, str], HomeMetadata] = {}

    def metadata(self, source: SourceFile) -> HomeMetadata:
        """Return the object that looks things up in the source's .gemini directory."""
        if (key := (source.client, source.home)) not in self._homes:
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
            if isinstance(source, SideFile) and not has_new_session and not self.owner(source):
                continue
            if stat.S_ISREG(statuses[source.path].st_mode):
                reasons[source.path] = self.reason_to_skip(source)
            else:
                reasons[source.path] = Reason.NOT_REGULAR
        return reasons

    def reason_to_skip(self, source: SourceFile) -> Reason:
        """Return why a regular file would be skipped, or `Reason.NONE`. Nothing is copied."""
        if isinstance(source, LogFolder):
            return self._reason_to_skip_folder(source)
        try:
            if isinstance(source, SideFile):
                owner = self.owner(source)
                return self.reason_to_skip_side_file(source, owner, os.path.getsize(source.path))
            assert isinstance(source, ConversationFile)
            raw, excluded_project = self.first_record(source)
            if not (identity := raw_files.identify(source.path, raw, self._settings)):
                return Reason.NOT_CONVERSATION
            sha256 = "" if identity.session else files.sha256(source.path)
            raw = replace(raw, mtime_ns=os.lstat(source.path).st_mtime_ns)
        except OSError:
            return Reason.NONE
        raw = self.described(source, replace(raw, sha256=sha256), identity)
        if self.is_forgotten(raw, identity.opening_ids):
            return Reason.FORGOTTEN
        return Reason.EXCLUDED if excluded_project or self.is_excluded(raw) else Reason.NONE

    def _reason_to_skip_folder(self, folder: LogFolder) -> Reason:
        """Judge a folder that has only unknown files by the log that it should have."""
        raw, excluded_project = self.first_record(folder.log)
        archived = self._store.by_session[folder.log.session]
        if excluded_project or any(map(self.is_excluded, archived)):
            return Reason.EXCLUDED
        identity = raw_files.identify(os.devnull, raw, self._settings)
        if identity and self.is_forgotten(raw_files.with_identity(raw, identity)):
            return Reason.FORGOTTEN
        return Reason.UNKNOWN_LOG

    def first_record(
        self, source: ConversationFile, noted: Metadata | None = None
    ) -> tuple[RawRecord, str]:
        """Return what is known without reading a source, and any excluded project that it is in.

        `noted` is what the daemon found when it opened the file, which may have been deleted since.
        """
        known, metadata = self._store.ledger.source(source.path), self.metadata(source)
        copy = self._store.ledger.raws.get(known.entry) if isinstance(source, Log) else None
        # The full lookup is too slow for every append to a log, and its answer is in the record.
        found = [] if copy else [metadata.about(source.path)]
        found += [Metadata(known.project), *filter(None, [noted])]
        raw = RawRecord(
            entry=source.name,
            origin=source.path,
            parent=source.parent,
            project_hash=source.project_hash,
        )
        if copy:
            raw = raw.with_missing_metadata_from(copy)
        for each in found:
            raw = raw.with_missing_metadata_from(each)
        if not raw.project or self._settings.exclude_projects:
            found.append(metadata.project(source.path))
        if not raw.project:
            raw = raw.with_missing_metadata_from(found[-1])
        workspaces = [path for each in found for path in each.workspaces]
        return raw, self.first_excluded([raw.project, known.project, *workspaces])

    def described(self, source: SourceFile, raw: RawRecord, identity: Identity) -> RawRecord:
        """Add a file's identity to its record, and the project that the hash in it stands for."""
        raw = raw_files.with_identity(raw, identity)
        if raw.project or not raw.project_hash:
            return raw
        project = self.metadata(source).project(source.path, raw.project_hash).project
        return replace(raw, project=project or self._projects.get(raw.project_hash, ""))

    def owner(self, source: SideFile) -> RawRecord | None:
        """Return a raw file of a side file's conversation, or None if that is not archived yet.

        If the client has left no log to wait for, return the record of an empty log that is not in
        the archive yet. Its `path` is "".
        """
        owner = side_files.archived_owner(self._store, source)
        if owner or not source.log or self.metadata(source).has_log(source.path):
            return owner
        raw = replace(self.first_record(source.log)[0], origin="")
        identity = raw_files.identify(os.devnull, raw, self._settings)
        return raw_files.with_identity(raw, identity) if identity else None

    def reason_to_skip_side_file(
        self, source: SideFile, owner: RawRecord | None, size: int
    ) -> Reason:
        """Return the reason why a side file of this size would not be copied."""
        if size > self._settings.max_side_file_mb * 1e6:
            return Reason.TOO_LARGE
        if owner and self.is_excluded(owner):
            return Reason.EXCLUDED
        if source.log and self._settings.exclude_projects and self.first_record(source.log)[1]:
            return Reason.EXCLUDED
        sha256 = ""
        if self._store.ledger.source(source.path).reason is Reason.FORGOTTEN:
            sha256 = files.sha256(source.path) if os.access(source.path, os.R_OK) else ""
        is_forgotten = self.is_side_file_forgotten(source, owner, sha256)
        return Reason.FORGOTTEN if is_forgotten else Reason.NONE

    def is_forgotten(self, raw: RawRecord, opening_ids: Sequence[str] = (), depth: int = 0) -> bool:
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
            return self.is_forgotten(replace(owner, origin=source.log.path))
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
            times = erased if self.is_forgotten(parent, opening_ids, depth + 1) else kept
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
                parent = replace(self.first_record(source)[0], mtime_ns=status.st_mtime_ns)
                identity = raw_files.identify(path, parent, self._settings)
                if identity and identity.first_message and identity.session in ("", raw.parent):
                    yield self.described(source, parent, identity), identity.opening_ids

    def is_excluded(self, raw: RawRecord) -> bool:
        return exclusion.is_excluded(raw, self._settings.exclude_projects)

    def first_excluded(self, projects: list[str]) -> str:
        """Return the first of these project paths that the settings exclude, or ""."""
        patterns = self._settings.exclude_projects
        return next((path for path in projects if exclusion.covers(patterns, path)), "")
