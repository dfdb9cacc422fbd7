"""Compare the sources and the archive with the ledger, to find the work. It opens no source."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.ledger import Gone, Source
from chronicler.archive.store import Archive
from chronicler.gemini import layout
from chronicler.gemini.projects import folders, project_hash
from chronicler.pipeline.derive import Plan
from chronicler.pipeline.filing import Filing
from chronicler.pipeline.outcome import Job, Stale
from chronicler.settings import Settings
from chronicler.transcript.render import recipe

_ADOPTIONS_A_LOCK = 20  # so that a large old archive does not hold up live changes


@dataclass(slots=True)
class Survey:
    sources: dict[str, os.stat_result] = field(default_factory=dict)
    """Those that need a look, in the order of their paths."""
    stale: dict[Stale, int] = field(default_factory=dict)
    """With the size of their raw files."""
    unchanged: int = 0
    unreadable: dict[str, OSError] = field(default_factory=dict)
    """Folders."""

    @property
    def sizes(self) -> dict[Job, int]:
        sizes: dict[Job, int] = {path: status.st_size for path, status in self.sources.items()}
        sizes.update(self.stale.items())
        return sizes


class Surveyor:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._settings = settings
        self._recipe = recipe(settings)
        self._strangers: dict[str, str] = {}  # the stamps of files that were not adopted
        self._has_surveyed = False

    def survey(self, geminis: Iterable[str], *, read_only: bool = False) -> Survey:
        archive, survey, geminis = self._archive, Survey(), list(geminis)
        found = dict(
            pair
            for gemini in geminis
            for pair in layout.sources(gemini, survey.unreadable.__setitem__)
        )
        if read_only and not folder.exists(archive.root):
            self._compare(found, {}, survey)
            return survey
        if not read_only:
            archive.sweep()
        with archive.lock():
            present = dict(self._raw_files())
            unknown = [] if read_only else self._unknown(present)
        for start in range(0, len(unknown), _ADOPTIONS_A_LOCK):
            self._adopt(unknown[start : start + _ADOPTIONS_A_LOCK], present)
        with archive.lock():
            self._compare(found, present, survey)
            if not read_only:
                self._name_projects(geminis)
                self._drop_vanished(found)
                self._find_stale(survey)
        self._has_surveyed = True
        return survey

    def _compare(
        self, found: dict[str, os.stat_result], present: dict[str, os.stat_result], survey: Survey
    ) -> None:
        known = self._archive.ledger.sources
        for path, status in sorted(found.items()):
            if stat.S_ISREG(status.st_mode) and not status.st_size:
                continue
            source = known.get(path)
            if source and source.stamp == files.stamp(status) and self._is_settled(source, present):
                survey.unchanged += 1
            else:
                survey.sources[path] = status

    def _is_settled(self, source: Source, present: dict[str, os.stat_result]) -> bool:
        if source.reason == "excluded":
            return self._has_surveyed  # the settings may have changed since it was judged
        return source.reason != "unreadable" and (not source.entry or source.entry in present)

    def _raw_files(self) -> Iterator[tuple[str, os.stat_result]]:
        for prefix in ("", "versions/"):
            if os.path.isdir(directory := f"{self._archive.root}/{prefix}"):
                with os.scandir(directory) as entries:
                    for entry in entries:
                        if entry.is_file(follow_symlinks=False):
                            yield prefix + entry.name, entry.stat()

    def _unknown(self, present: dict[str, os.stat_result]) -> list[str]:
        """The files that were put into the archive, or replaced there, by hand; oldest first."""
        paths = [path for path, status in present.items() if self._is_unknown(path, status)]
        return sorted(paths, key=lambda path: ("/" in path, present[path].st_mtime_ns, path))

    def _is_unknown(self, path: str, status: os.stat_result) -> bool:
        raw = self._archive.ledger.raws.get(path)
        if raw and (raw.origin or (raw.size, raw.mtime_ns) == (status.st_size, status.st_mtime_ns)):
            return False
        return self._strangers.get(path) != files.stamp(status)

    def _adopt(self, paths: list[str], present: dict[str, os.stat_result]) -> None:
        with self._archive.lock():
            for path in paths:
                if self._is_unknown(path, present[path]) and not Filing(
                    self._archive, self._settings
                ).adopt(path):
                    self._strangers[path] = files.stamp(present[path])

    def _name_projects(self, geminis: list[str]) -> None:
        """Match the files that have only a hash of their project against the known paths."""
        ledger = self._archive.ledger
        unnamed = [raw for raw in ledger.raws.values() if raw.project_hash and not raw.project]
        if not unnamed:
            return
        paths = {raw.project for raw in ledger.raws.values()}
        for gemini in geminis:  # a project's own .gemini, for its settings, names it too
            paths.update([os.path.dirname(gemini), *folders(gemini).values()])
        known = {project_hash(path): path for path in paths}
        for raw in unnamed:
            ledger.put(replace(raw, project=known.get(raw.project_hash, "")))

    def _drop_vanished(self, found: dict[str, os.stat_result]) -> None:
        for source in self._archive.ledger.entry_sources[""]:
            if source.path not in found and not os.path.lexists(source.path):
                self._archive.ledger.put(Gone(source.path))

    def _find_stale(self, survey: Survey) -> None:
        archive, ledger = self._archive, self._archive.ledger
        states, is_complete = archive.index.states()
        for name in ledger.conversations:
            plan = Plan.of(name, ledger, self._recipe)
            stamp = files.stamp_of(folder.transcript(archive.root, name))
            is_due = any(source in survey.sources for source in plan.sources)
            if states.pop(name, None) != (plan.fingerprint, stamp) and not is_due:
                survey.stale[Stale(name)] = sum(raw.size for raw in plan.raws)
        survey.stale.update((Stale(name), 0) for name in states)
        if not survey.stale and not is_complete:
            archive.index.write([], [], len(ledger.conversations))
