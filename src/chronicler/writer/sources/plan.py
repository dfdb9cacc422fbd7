"""Find the work to do, by comparing the sources and the archive's files with the ledger."""

import os
import stat
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Reason, Removal, SourceRecord
from chronicler.clients.scan import Scan
from chronicler.clients.sources import ConversationFile, LogFolder, SideFile
from chronicler.projects.hashes import KnownHashes
from chronicler.reader import raw_files
from chronicler.reader.render import RenderInputs
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer.identity import adopt
from chronicler.writer.jobs import RenderJob
from chronicler.writer.sources.hashed_projects import HashedProjects, is_unnamed
from chronicler.writer.sources.locator import link_archived
from chronicler.writer.store import Store


class Plan(NamedTuple):
    """The jobs that a scan has shown to be due, each with the number of bytes that it reads."""

    copies: dict[str, int]
    """The sources that are new or changed: sessions, then subagents, then side files."""
    deletions: list[str]
    """The sources that were copied and have been deleted since, unless that has been logged."""
    renderings: dict[RenderJob, int]
    unchanged: int
    """The number of sources that need no job."""
    error: OSError | None = None
    """The error that kept the renderings from being found. It stops no copy."""


class Planner:
    """Turns scans into plans, and puts the ledger right on the way."""

    def __init__(self, store: Store, settings: Settings, hashes: KnownHashes) -> None:
        self._store = store
        self._ledger = store.ledger
        self._settings = settings
        self._hashes = hashes
        self._foreign: dict[str, str] = {}  # The stamp of each file that could not be adopted.
        self._looked_up: set[str] = set()  # These folders were asked for their repositories.
        self._is_first_scan = True

    def plan(self, found: Scan, *, renders: bool) -> Plan:
        """Return the jobs that are due. Call this under the archive's lock."""
        present = raw_files.archived_files(self._store.root)
        copies, unchanged = self.changed_sources(found, present)
        deletions = [
            path
            for path, source in self._ledger.sources.items()
            if source.entry and not source.deleted and path not in found.sources and _has_gone(path)
        ]
        self._is_first_scan = False
        try:
            self._adopt(present)
            self._name_projects(found.homes)
            self._record_metadata(found.homes)
            link_archived(self._ledger, self._looked_up)
            self._drop_vanished(found)
            self._store.commit()
            if self._ledger.is_mostly_outdated:
                self._ledger.compact(self._store.mask)
            renderings = self._outdated(copies) if renders else self._uncompared()
        except OSError as error:
            return Plan(copies, deletions, {}, unchanged, error)
        return Plan(copies, deletions, renderings, unchanged)

    def changed_sources(
        self, found: Scan, present: Mapping[str, os.stat_result]
    ) -> tuple[dict[str, int], int]:
        """Return the size of each source that needs a job, and the number that are unchanged.

        `present` has the files that the archive holds. Nothing is written.
        """
        due = []
        unchanged = 0
        for path, status in found.sources.items():
            known = self._ledger.sources.get(path)
            if known and _is_as_recorded(known, status) and self._is_settled(known, present):
                unchanged += 1
            elif status.st_size or not stat.S_ISREG(status.st_mode):
                source = clients.source_at(path)
                is_subagent = isinstance(source, ConversationFile) and bool(source.parent)
                if self._settings.max_side_file_mb or not isinstance(source, SideFile):
                    due.append((isinstance(source, SideFile), is_subagent, path))
        return {path: found.sources[path].st_size for *_, path in sorted(due)}, unchanged

    def _is_settled(self, source: SourceRecord, present: Mapping[str, os.stat_result]) -> bool:
        """Return True if nothing is left to do for a source that has not changed."""
        if source.reason in (Reason.EXCLUDED, Reason.TOO_LARGE) or _is_log_folder(source):
            return not self._is_first_scan  # The settings may have changed since it was skipped.
        if source.reason is Reason.UNREADABLE or source.deleted:
            return False
        if not source.entry:
            return True
        copy = self._ledger.file(source.entry)
        status = present.get(source.entry)
        return bool(status and (source.reason or (copy and copy.size <= status.st_size)))

    def _adopt(self, present: Mapping[str, os.stat_result]) -> None:
        has_adopted = False
        new_paths = present.keys() - self._ledger.raws.keys()
        for path in raw_files.undescribed(self._store, present):
            known = self._ledger.raws.get(path)
            # Adopting an earlier file may have given this one its record.
            is_described = known and known.looks_like(present[path])
            stamp = files.stamp(present[path])
            if is_described or self._foreign.get(path) == stamp:
                continue
            if adopt.adopt(self._store, self._settings, path):
                has_adopted = True
            else:
                self._foreign[path] = stamp
        if has_adopted:
            adopt.recover_places(self._store, new_paths)
            adopt.claim_orphaned_transcripts(self._store)

    def _name_projects(self, homes: list[str]) -> None:
        """Give a project's path to the raw files that have only its hash, if the path is known."""
        if not any(map(is_unnamed, self._ledger.raws.values())):
            return
        paths: dict[str, str] = {}
        for client, home in product(clients.ALL, homes):
            paths |= {key: path for key, path in client.metadata(home).projects().items() if path}
        HashedProjects(self._store, self._hashes).record_all(paths)

    def _record_metadata(self, homes: list[str]) -> None:
        """Record what the clients keep about their conversations, before they delete it."""
        by_session: dict[str, Metadata] = {}
        for client, home in product(clients.enabled(self._settings), homes):
            by_session.update(client.metadata(home).by_session())
        for session, about in by_session.items():
            for raw in self._store.by_session[session]:
                if raw.logical_name:
                    self._ledger.put(raw.updated_with(about))

    def _drop_vanished(self, found: Scan) -> None:
        """Drop the records of skipped files that have gone or no longer count as sources."""
        homes = tuple(f"{home}/" for home in found.homes)
        for source in self._ledger.sources_by_entry[""]:
            path = source.path
            if path not in found.sources:
                is_no_source = _is_log_folder(source) or not clients.classify(path)
                if (is_no_source and path.startswith(homes)) or not os.path.lexists(path):
                    self._ledger.put(Removal(path))

    def _uncompared(self) -> dict[RenderJob, int]:
        raws = self._ledger.raws.values()
        return {RenderJob(raw.conversation): 0 for raw in raws if raw.needs_comparison}

    def _outdated(self, copies: Mapping[str, int]) -> dict[RenderJob, int]:
        """Return the conversations to render, oldest first, except those of the due `copies`."""
        store = self._store
        ledger = self._ledger
        wanted = recipe(self._settings)
        states, is_complete = store.index.states()
        outdated = []
        for name in ledger.conversations:
            inputs = RenderInputs.of(name, ledger, wanted)
            is_current = name in states and inputs.is_current(store.root, *states[name])
            is_due = not is_current or any(raw.needs_comparison for raw in inputs.raws)
            if is_due and not any(source in copies for source in inputs.sources):
                outdated.append((min(map(_age, inputs.raws)), name, inputs.size))
        jobs = {RenderJob(name): size for _, name, size in sorted(outdated)}
        for name in [*states, *ledger.transcripts]:
            if name not in ledger.conversations:
                jobs[RenderJob(name)] = 0
        if not jobs and not is_complete:
            store.index.write([], [], len(ledger.conversations))
        return jobs


def _age(raw: RawRecord) -> tuple[bool, int]:
    """Return the key that orders files as they first came, which is the order of their IDs.

    The saves of a tag go by their mtimes, because adoption gives the latest the lowest serial.
    """
    return raw.checkpoint, raw.mtime_ns if raw.checkpoint else raw.serial


def _is_as_recorded(source: SourceRecord, status: os.stat_result) -> bool:
    # The first test settles most sources without the cost of classifying them.
    return source.stamp == files.stamp(status) or (
        source.stamp == clients.source_at(source.path).stamp(status)
    )


def _is_log_folder(source: SourceRecord) -> bool:
    # The first test settles most sources without the cost of classifying them.
    return source.path.endswith("/") and isinstance(clients.classify(source.path), LogFolder)


def _has_gone(path: str) -> bool:
    """Return True if a file has been deleted, and False if it exists or cannot be reached."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
