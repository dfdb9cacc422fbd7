"""The first stage: copy sources into the archive."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from chronicler import files
from chronicler.archive.forgotten import Forgotten
from chronicler.archive.ledger import Raw, Source
from chronicler.archive.store import Archive
from chronicler.errors import ChroniclerError, explain
from chronicler.gemini import layout
from chronicler.gemini.projects import Projects, is_excluded, is_hash
from chronicler.gemini.reader import Reader
from chronicler.gemini.records import Unparsable
from chronicler.logs import trace
from chronicler.pipeline.filing import Filing, describe
from chronicler.pipeline.forget import identities
from chronicler.pipeline.outcome import Outcome, Status
from chronicler.pipeline.snapshot import Camera, Snapshot, Unreadable
from chronicler.settings import Settings

IsLastTry = Callable[[str, str], bool]
"""Given a source and its stamp: whether a failure now is final."""

_UNWANTED = ("forgotten", "excluded", "not_conversation")


@dataclass(slots=True)
class _Item:
    known: Source
    copy: Raw | None
    outcome: Outcome
    snapshot: Snapshot | None = None
    raw: Raw | None = None


class Intake:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._settings = settings
        self._camera = Camera(archive)

    def copy(self, sources: Sequence[str], is_last_try: IsLastTry) -> list[Outcome]:
        """Stage the sources and flush them, and only then take the lock to put them in place."""
        archive, ledger = self._archive, self._archive.ledger
        with archive.lock():
            known = [ledger.sources.get(path) or Source(path=path) for path in sources]
            items = [_Item(k, ledger.raws.get(k.entry), Outcome(k.path)) for k in known]
        projects = Projects()
        try:
            for item in items:
                self._guarded(item, is_last_try, self._stage, projects)
            _flush(items)
            with archive.lock():
                forgotten = Forgotten(archive.private)
                for item in items:
                    if item.snapshot:
                        self._guarded(item, is_last_try, self._store, projects, forgotten)
                    self._record(item)
        finally:
            for item in items:
                self._unstage(item)
        return [item.outcome for item in items]

    def _guarded(
        self, item: _Item, is_last_try: IsLastTry, step: Callable[..., None], *arguments: object
    ) -> None:
        """Whatever goes wrong with one file is that file's outcome, and no other's."""
        outcome, known = item.outcome, item.known
        try:
            step(item, *arguments)
            return
        except OSError as error:
            outcome.block(error)
            self._unstage(item)
            return
        except ChroniclerError as error:
            outcome.reason = "broken" if isinstance(error, Unparsable) else "unreadable"
            outcome.error, outcome.remedy = str(error), error.remedy
        except Exception as error:
            outcome.reason, outcome.error = "unreadable", trace(error)
            outcome.remedy = "This is a fault in chronicler; please report it."
        outcome.is_news = (known.reason, known.stamp) != (outcome.reason, outcome.stamp)
        is_final = not outcome.is_news or is_last_try(known.path, outcome.stamp)
        outcome.status = Status.FAILED if is_final else Status.RETRY
        if not is_final or outcome.reason != "broken":
            self._unstage(item)

    def _stage(self, item: _Item, projects: Projects) -> None:
        source, outcome = item.known.path, item.outcome
        try:
            status = os.lstat(source)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise Unreadable(explain(error)) from error
        outcome.stamp = files.stamp(status)
        raw = _blank(source, projects)
        if not stat.S_ISREG(status.st_mode):
            self._skip(item, "not_regular")
        elif self._is_excluded(raw):
            self._skip(item, "excluded")
        elif item.known.reason in _UNWANTED and (reason := self.reason_to_skip(source)):
            self._skip(item, reason)  # judged where it lies, to keep it even out of staging
        elif status.st_size:
            item.snapshot = self._camera.take(source, item.copy)
            if item.snapshot:
                self._describe(item, item.snapshot, raw, projects)

    def _describe(self, item: _Item, snapshot: Snapshot, raw: Raw, projects: Projects) -> None:
        status = snapshot.status
        item.outcome.stamp, item.outcome.size = files.stamp(status), status.st_size
        raw = replace(
            snapshot.extends or raw,
            size=status.st_size,
            mtime_ns=status.st_mtime_ns,
            sha256=snapshot.sha256,
        )
        facts = None
        if not snapshot.extends and status.st_size:
            facts = Reader(self._settings).probe(snapshot.staged, raw.entry)
            if not facts:
                self._skip(item, "not_conversation")
                return
            raw = describe(raw, facts)
        item.raw = replace(raw, project=raw.project or projects.of(raw.origin, raw.project_hash))
        if not status.st_size:
            self._unstage(item)
        elif self._is_excluded(item.raw):
            self._skip(item, "excluded")
        elif facts and facts.error:
            raise Unparsable(facts.error)

    def _is_excluded(self, raw: Raw) -> bool:
        return is_excluded(raw.project, [raw.project_hash], self._settings.exclude_projects)

    def reason_to_skip(self, source: str) -> str:
        """Why a regular file would not be copied, found without copying it; "" if it would be."""
        projects = Projects()
        raw = _blank(source, projects)
        try:
            if not (facts := Reader(self._settings).probe(source, raw.entry)):
                return "not_conversation"
            sha256 = "" if facts.session else files.digest(source).hexdigest()
        except OSError:
            return ""
        raw = describe(replace(raw, sha256=sha256), facts)
        if Forgotten(self._archive.private).holds_any(identities(raw)):
            return "forgotten"
        raw = replace(raw, project=projects.of(source, raw.project_hash))
        return "excluded" if self._is_excluded(raw) else ""

    def _store(self, item: _Item, projects: Projects, forgotten: Forgotten) -> None:
        archive, outcome = self._archive, item.outcome
        item.known = archive.ledger.sources.get(item.known.path) or Source(path=item.known.path)
        copy = archive.ledger.raws.get(item.known.entry)
        if item.snapshot and item.snapshot.extends and item.snapshot.extends != copy:
            self._unstage(item)  # another writer came first
            item.copy = copy
            self._stage(item, projects)
            _flush([item])
        snapshot, raw = item.snapshot, item.raw
        if not snapshot or not raw:
            return
        if forgotten and forgotten.holds_any(identities(raw)):
            self._skip(item, "forgotten")
            return
        filing = Filing(archive, self._settings)
        if not snapshot.extends:
            outcome.name, outcome.copy = filing.store(snapshot.staged, raw)
        else:
            has_grown = raw.size > snapshot.extends.size
            if has_grown or raw.mtime_ns > snapshot.extends.mtime_ns:
                filing.extend(snapshot.extends, raw, snapshot.staged)
            outcome.name, outcome.copy = raw.entry, "updated" if has_grown else "kept"
        if outcome.copy == "kept" and raw.sha256 == item.known.sha256:
            outcome.copy = ""
        elif outcome.status is Status.UNCHANGED:
            outcome.status = Status.ARCHIVED
        outcome.conversation = archive.ledger.raws[outcome.name].conversation
        outcome.affected = filing.affected

    def _record(self, item: _Item) -> None:
        outcome, ledger = item.outcome, self._archive.ledger
        if outcome.status in (Status.RETRY, Status.BLOCKED) or not (outcome.name or outcome.reason):
            return
        known = ledger.sources.get(item.known.path) or Source(path=item.known.path)
        known = replace(known, stamp=outcome.stamp, reason=outcome.reason, error=outcome.error)
        if outcome.name and item.raw:
            archived_ns = time.time_ns() if outcome.copy else known.archived_ns
            known = replace(
                known, entry=outcome.name, sha256=item.raw.sha256, archived_ns=archived_ns
            )
        ledger.put(known)

    def _skip(self, item: _Item, reason: str) -> None:
        outcome = item.outcome
        outcome.status, outcome.reason, outcome.error = Status.SKIPPED, reason, ""
        outcome.is_news = reason != item.known.reason or not item.known.stamp
        self._unstage(item)

    @staticmethod
    def _unstage(item: _Item) -> None:
        if item.snapshot:
            files.discard(item.snapshot.staged)
        item.snapshot = None


def _flush(items: Sequence[_Item]) -> None:
    """A tail needs none: it is flushed as part of its copy."""
    files.flush([i.snapshot.staged for i in items if i.snapshot and not i.snapshot.extends])


def _blank(source: str, projects: Projects) -> Raw:
    """What is known of a source from its path alone."""
    folder = os.path.basename(layout.project_folder(source))
    return Raw(
        entry=os.path.basename(source),
        origin=source,
        parent=layout.parent_session(source),
        project=projects.of(source),
        project_hash=folder if is_hash(folder) else "",
    )
