"""Compare the sources and the archive with the ledger, to find the work. It opens no source.

What it finds is a hint, which each job checks again, so it holds the lock only to change a record.
"""

import os
import stat
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder
from chronicler.archive.records import Metadata, RawRecord, Reason, Removal, SourceRecord
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer import adoption, erasure, side_files, snapshot
from chronicler.writer.draft import RenderInputs
from chronicler.writer.outcome import RenderJob
from chronicler.writer.store import Archive


class Survey(NamedTuple):
    homes: list[str]
    sources: dict[str, os.stat_result]
    """Those that need a look: sessions, then subagents, then side files."""
    unchanged: set[str]
    unreadable: dict[str, OSError]
    """Folders."""
    raws: dict[str, os.stat_result]
    """The files that the archive has."""

    @property
    def sizes(self) -> dict[str, int]:
        return {path: status.st_size for path, status in self.sources.items()}


class Surveyor:
    def __init__(
        self, archive: Archive, settings: Settings, paths: Mapping[str, str], *, renders: bool
    ) -> None:
        """`paths` has those of projects, by their hash."""
        self._paths = paths
        self._archive = archive
        self._settings = settings
        self._renders = renders
        self._recipe = recipe(settings)
        self._strangers: dict[str, str] = {}  # the stamps of files that were not adopted
        self._has_surveyed = False

    def sources(self, homes: Iterable[str]) -> Survey:
        """What there is to copy. It writes nothing."""
        archive, survey = self._archive, Survey(list(homes), {}, set(), {}, {})
        on_error, root = survey.unreadable.__setitem__, archive.root
        found: dict[str, os.stat_result] = {}
        for client, home in product(clients.chosen(self._settings), survey.homes):
            found.update(client.sources(home, root, on_error))
        if folder.exists(root) or self._has_surveyed:
            archive.refresh()
            survey.raws.update(adoption.raw_files(root))
        due = []
        for path, status in found.items():
            known = archive.ledger.sources.get(path)
            if known and _is_as_seen(known, status) and self._is_settled(known, survey):
                survey.unchanged.add(path)
            elif status.st_size or not stat.S_ISREG(status.st_mode):
                member = clients.member(path)
                if self._settings.max_side_file_mb or not member.owner:
                    due.append((bool(member.owner), bool(member.parent), path))
        survey.sources.update((path, found[path]) for *_, path in sorted(due))
        self._has_surveyed = True
        return survey

    def conversations(self, survey: Survey) -> dict[RenderJob, int]:
        """Put the ledger right, and say what else there is to render, with its size."""
        archive = self._archive
        archive.sweep()
        erasure.finish(archive, wait=False)
        self._adopt(survey)
        self._name_projects(survey.homes)
        self._take_notes(survey.homes)
        self._drop_vanished(survey)
        if archive.ledger.is_mostly_outdated:
            archive.compact()
        return self._stale(survey)

    def deleted(self, survey: Survey) -> list[SourceRecord]:
        """The sources that were copied and have gone since, unless that has been logged."""
        return [
            source
            for source in list(self._archive.ledger.sources.values())
            if source.entry and not source.deleted and source.path not in survey.unchanged
            if _has_gone(source.path)
        ]

    def _adopt(self, survey: Survey) -> None:
        archive, has_adopted = self._archive, False
        for path in adoption.undescribed(archive, survey.raws):
            stamp, known = files.stamp(survey.raws[path]), archive.ledger.raws.get(path)
            if self._strangers.get(path) == stamp or (
                known and known.looks_like(survey.raws[path])
            ):
                continue
            if adoption.adopt(archive, self._settings, path):
                has_adopted = True
            else:
                self._strangers[path] = stamp
        if has_adopted:
            adoption.claim_orphans(archive)

    def _is_settled(self, source: SourceRecord, survey: Survey) -> bool:
        if source.reason in (Reason.EXCLUDED, Reason.TOO_LARGE):
            return self._has_surveyed  # the settings may have changed since it was judged
        if source.reason is Reason.UNREADABLE or source.deleted:
            return False
        if not source.entry:
            return True
        copy, status = self._archive.ledger.held(source.entry), survey.raws.get(source.entry)
        return bool(status and (source.reason or (copy and copy.size <= status.st_size)))

    def _name_projects(self, homes: list[str]) -> None:
        """Match the files that have only a hash of their project against the known paths."""
        ledger = self._archive.ledger
        raws = list(ledger.raws.values())
        unnamed = [raw for raw in raws if raw.project_hash and not raw.project]
        if not unnamed:
            return
        known, paths = dict(self._paths), {raw.project for raw in raws} - {""}
        for client in clients.ALL:
            known |= {client.hash_project(path): path for path in paths}
            for home in homes:
                known |= {key: path for key, path in client.known_projects(home).items() if path}

        def name(raw: RawRecord) -> None:
            if ledger.raws.get(raw.path) == raw:
                ledger.put(replace(raw, project=known[raw.project_hash]))

        self._archive.in_turns(name, (raw for raw in unnamed if raw.project_hash in known))

    def _take_notes(self, homes: list[str]) -> None:
        """Record what a client has noted about its conversations, before that is gone too."""
        archive, notes = self._archive, dict[str, Metadata]()
        for client, home in product(clients.chosen(self._settings), homes):
            notes.update(client.notes(home))

        def outdated(session: str) -> list[RawRecord]:
            raws = archive.ledger.sessions[session]
            return [raw for raw in raws if raw.called and raw.updated_with(notes[session]) != raw]

        archive.in_turns(
            lambda session: side_files.tell(archive, outdated(session), notes[session]),
            filter(outdated, notes),
        )

    def _drop_vanished(self, survey: Survey) -> None:
        """Of the sources that were never copied: those that have gone, and links now followed."""
        ledger, walked = self._archive.ledger, tuple(f"{each}/" for each in survey.homes)

        def drop(source: SourceRecord) -> None:
            if ledger.sources.get(source.path) == source:
                ledger.put(Removal(source.path))

        def has_vanished(source: SourceRecord) -> bool:
            if source.path in survey.unchanged or source.path in survey.sources:
                return False
            is_link = source.path.startswith(walked) and not clients.classify(source.path)
            return is_link or not os.path.lexists(source.path)

        self._archive.in_turns(drop, filter(has_vanished, ledger.entry_sources[""]))

    def _stale(self, survey: Survey) -> dict[RenderJob, int]:
        archive, ledger = self._archive, self._archive.ledger
        if not self._renders:
            return {
                RenderJob(raw.conversation): 0 for raw in list(ledger.raws.values()) if raw.unsorted
            }
        stale = {}
        states, is_complete = archive.index.states()
        for name in ledger.conversations:
            plan = RenderInputs.of(name, ledger, self._recipe)
            stamp = files.stamp_of(folder.transcript(archive.root, name))
            is_current = states.get(name) == (plan.fingerprint, stamp)
            is_sorted = not any(raw.unsorted for raw in plan.raws)
            is_due = any(source in survey.sources for source in plan.sources)
            if not (is_current and is_sorted) and not is_due:
                stale[RenderJob(name)] = sum(raw.size for raw in plan.raws)
        for name in [*states, *list(ledger.published)]:
            if name not in ledger.conversations:
                stale[RenderJob(name)] = 0
        if not stale and not is_complete:
            with archive.index.lock():
                archive.index.write([], [], len(ledger.conversations))
        return stale


def _is_as_seen(source: SourceRecord, status: os.stat_result) -> bool:
    if source.stamp == files.stamp(status):
        return True
    return source.stamp == snapshot.stamp(source.path, status, clients.member(source.path))


def _has_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
