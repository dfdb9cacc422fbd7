"""Take a source into a temporary file, unless there is a reason not to. It needs no lock."""

import os
import stat
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Raw, Reason, Side
from chronicler.archive.store import Archive
from chronicler.clients.base import Client, Facts, Member, Projects, Unparsable
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import trace
from chronicler.pipeline import side_files, snapshot
from chronicler.pipeline.adoption import describe, probe
from chronicler.pipeline.exclusion import is_excluded
from chronicler.pipeline.filing import Filing, Homework
from chronicler.pipeline.forget import is_forgotten
from chronicler.pipeline.outcome import Change, Filed, Outcome, Status
from chronicler.settings import Settings

_Projects = Mapping[Client, Projects]
_UNWANTED = (Reason.FORGOTTEN, Reason.EXCLUDED, Reason.NOT_CONVERSATION)


class Staged(NamedTuple):
    """A source whose bytes are in a temporary file."""

    outcome: Outcome
    """So far: a failure if it does not parse, and is to be kept all the same."""
    snapshot: snapshot.Snapshot
    file: Callable[[], Filed | Homework | None]
    """Under the lock. None means that another writer came first, so it has to be taken again."""
    is_forgotten: Callable[[], bool]


class Stager:
    def __init__(self, archive: Archive, settings: Settings, paths: Mapping[str, str]) -> None:
        """`paths` has those of projects, by their hash."""
        self._archive = archive
        self._settings = settings
        self._paths = paths
        self._snapshots = snapshot.Snapshots(archive)

    def take(self, source: str, projects: _Projects) -> Staged | Outcome:
        """Raises Unreadable for the source, and OSError for the archive."""
        try:
            status = os.lstat(source)
        except (FileNotFoundError, NotADirectoryError):
            return Outcome(source)
        except OSError as error:
            raise snapshot.Unreadable(explain(error)) from error
        outcome, known = (
            Outcome(source, stamp=files.stamp(status)),
            self._archive.ledger.source(source),
        )
        raw, member = _blank(source, projects), clients.member(source)
        if member.owner and not self._settings.max_side_file_mb:
            return Outcome(source)
        if not stat.S_ISREG(status.st_mode):
            return self.skipped(outcome, Reason.NOT_REGULAR)
        if self.is_waiting(source):
            return Outcome(source, Status.WAITING)
        if self._is_excluded(raw):
            return self.skipped(outcome, Reason.EXCLUDED)
        if (member.owner or known.reason in _UNWANTED) and (reason := self.reason_to_skip(source)):
            return self.skipped(outcome, reason)  # judged where it lies, to keep it out of staging
        if not (taken := self._snapshots.take(source, self._archive.ledger.raws.get(known.entry))):
            return Outcome(source)
        staged: Staged | Outcome = outcome
        try:
            if member.owner:
                staged = self._identify_side(source, taken, member)
            else:
                staged = self._identify(taken, raw, projects)
        finally:
            if not isinstance(staged, Staged):
                files.discard(taken.staged)
        return staged

    def _identify(
        self, taken: snapshot.Snapshot, raw: Raw, projects: _Projects
    ) -> Staged | Outcome:
        status = taken.status
        opening: tuple[str, ...] = ()
        outcome = Outcome(raw.origin, stamp=files.stamp(status), size=status.st_size)
        raw = replace(
            taken.extends or raw,
            size=status.st_size,
            mtime_ns=status.st_mtime_ns,
            sha256=taken.sha256,
            project=(taken.extends and taken.extends.project) or raw.project,
        )
        if not taken.extends:
            if not (facts := probe(taken.staged, raw, self._settings)):
                return self.skipped(outcome, Reason.NOT_CONVERSATION)
            raw, opening = _described(raw, facts, projects), facts.opening
            if facts.error:
                outcome = failure(outcome, Unparsable(facts.error))
        if self._is_excluded(raw):
            return self.skipped(outcome, Reason.EXCLUDED)
        is_unwanted = partial(is_forgotten, self._archive, raw, opening)
        if taken.extends:
            return Staged(outcome, taken, partial(self._extend, taken, raw), is_unwanted)
        filing = Filing(self._archive, self._settings, taken.staged, raw)
        return Staged(outcome, taken, filing.file, is_unwanted)

    def _identify_side(
        self, source: str, taken: snapshot.Snapshot, member: Member
    ) -> Staged | Outcome:
        archive, status = self._archive, taken.status
        if not (owner := side_files.owner(archive, member, source)):
            return Outcome(source, Status.WAITING)
        side = Side(
            size=status.st_size, mtime_ns=status.st_mtime_ns, sha256=taken.sha256, origin=source
        )
        return Staged(
            Outcome(source, stamp=files.stamp(status), size=status.st_size),
            taken,
            side_files.SideFiling(archive, member, taken.staged, side, owner).file,
            partial(archive.forgotten.holds_any, [side_files.key(member.relative, taken.sha256)]),
        )

    def reason_to_skip(self, source: str) -> Reason:
        """Why a regular file would not be copied, found without copying it."""
        projects, member = self.projects(), clients.member(source)
        raw = _blank(source, projects)
        try:
            if member.owner:
                return self._reason_to_skip_side(source, member)
            if not (facts := probe(source, raw, self._settings)):
                return Reason.NOT_CONVERSATION
            sha256 = "" if facts.session else files.digest(source).hexdigest()
        except OSError:
            return Reason.NONE
        raw = _described(replace(raw, sha256=sha256), facts, projects)
        if is_forgotten(self._archive, raw, facts.opening):
            return Reason.FORGOTTEN
        return Reason.EXCLUDED if self._is_excluded(raw) else Reason.NONE

    def is_waiting(self, source: str) -> bool:
        """Whether this is a side file whose session is not archived."""
        member = clients.member(source)
        return bool(member.owner) and not side_files.owner(self._archive, member, source)

    def _reason_to_skip_side(self, source: str, member: Member) -> Reason:
        if os.path.getsize(source) > self._settings.max_side_file_mb * 1e6:
            return Reason.TOO_LARGE
        owner = side_files.owner(self._archive, member, source)
        if self._is_excluded(owner or _blank(source, self.projects())):
            return Reason.EXCLUDED
        if self._archive.ledger.source(source).reason is Reason.FORGOTTEN:
            key = side_files.key(member.relative, files.digest(source).hexdigest())
            return Reason.FORGOTTEN if self._archive.forgotten.holds_any([key]) else Reason.NONE
        return Reason.NONE

    def _extend(self, tail: snapshot.Snapshot, raw: Raw) -> Filed | None:
        archive, before = self._archive, tail.extends
        copy = archive.ledger.raws.get(raw.path)
        if not (before and copy and (copy.serial, copy.sha256) == (before.serial, before.sha256)):
            return None
        if not files.stamp_of(archive.path(copy)).startswith(f"{copy.size}:"):
            return None
        has_grown = raw.size > copy.size
        if has_grown or raw.mtime_ns > copy.mtime_ns:
            grown = replace(
                copy,
                size=raw.size,
                mtime_ns=raw.mtime_ns,
                sha256=raw.sha256,
                project=copy.project or raw.project,
                unsorted=copy.unsorted or not copy.first_message,
            )
            archive.extend(grown, tail.staged)
        return Filed(copy.entry, Change.UPDATED if has_grown else Change.KEPT, (copy.conversation,))

    def projects(self) -> _Projects:
        """They remember their answers, so they serve for one batch."""
        return {client: client.projects(self._paths) for client in clients.ALL}

    def _is_excluded(self, raw: Raw) -> bool:
        return is_excluded(raw, self._settings.exclude_projects)

    def skipped(self, outcome: Outcome, reason: Reason) -> Outcome:
        known = self._archive.ledger.source(str(outcome.job))
        is_news = reason != known.reason or not known.stamp
        return Outcome(outcome.job, Status.SKIPPED, outcome.stamp, reason=reason, is_news=is_news)


def failure(outcome: Outcome, error: Exception) -> Outcome:
    is_expected = isinstance(error, ChroniclerError)
    return outcome._replace(
        status=Status.FAILED,
        reason=Reason.BROKEN if isinstance(error, Unparsable) else Reason.UNREADABLE,
        error=str(error) if is_expected else trace(error),
        remedy=getattr(error, "remedy", "This is a fault in chronicler; please report it."),
    )


def _described(raw: Raw, facts: Facts, projects: _Projects) -> Raw:
    raw = describe(raw, facts)
    return replace(
        raw, project=raw.project or projects[clients.of(raw.entry)].of(raw.origin, raw.project_hash)
    )


def _blank(source: str, projects: _Projects) -> Raw:
    """What is known of a source from its path alone."""
    member, entry = clients.member(source), os.path.basename(source)
    project = projects[clients.of(entry)].of(source)
    return Raw(
        entry=entry,
        origin=source,
        parent=member.parent,
        project=project,
        project_hash=member.project_hash,
    )
