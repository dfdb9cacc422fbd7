"""The first stage: copy sources into the archive."""

import os
import stat
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Raw, Reason, Side, Source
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

IsLastTry = Callable[[str, str], bool]
"""Given a source and its stamp: whether a failure now is final."""

_Projects = Mapping[Client, Projects]
_UNWANTED = (Reason.FORGOTTEN, Reason.EXCLUDED, Reason.NOT_CONVERSATION)


class _Staged(NamedTuple):
    """A source whose bytes are in a temporary file."""

    outcome: Outcome
    """So far: a failure if it does not parse, and is to be kept all the same."""
    snapshot: snapshot.Snapshot
    file: Callable[[], Filed | Homework | None]
    """Under the lock. None means that another writer came first, so it has to be taken again."""
    is_forgotten: Callable[[], bool]


class Intake:
    def __init__(self, archive: Archive, settings: Settings, paths: Mapping[str, str]) -> None:
        """`paths` has those of projects, by their hash."""
        self._paths = paths
        self._archive = archive
        self._settings = settings
        self._snapshots = snapshot.Snapshots(archive)

    def copy(self, sources: Sequence[str], is_last_try: IsLastTry) -> list[Outcome]:
        """Stage the sources and flush them, and only then take the lock to put them in place."""
        archive, started = self._archive, time.monotonic()
        outcomes: dict[str, Outcome] = {}
        try:
            with archive.staging():
                while left := [source for source in sources if source not in outcomes]:
                    archive.refresh()
                    left = [
                        path for path in left if not _member(path).owner
                    ] or left  # theirs first
                    stage = partial(self._stage, projects=self._projects(), is_last_try=is_last_try)
                    self._file_all([stage(source) for source in left], outcomes)
        except OSError as error:
            outcomes = {source: Outcome.blocked(source, error) for source in sources} | outcomes
        return [outcomes[source]._replace(started=started) for source in sources]

    def reason_to_skip(self, source: str) -> Reason:
        """Why a regular file would not be copied, found without copying it."""
        projects, member = self._projects(), _member(source)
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
        member = _member(source)
        return bool(member.owner) and not side_files.owner(self._archive, member, source, 0)

    def _reason_to_skip_side(self, source: str, member: Member) -> Reason:
        if os.path.getsize(source) > self._settings.max_side_file_mb * 1e6:
            return Reason.TOO_LARGE
        owner = side_files.owner(self._archive, member, source, 0)
        if self._is_excluded(owner or _blank(source, self._projects())):
            return Reason.EXCLUDED
        if self._known(source).reason is Reason.FORGOTTEN:
            key = side_files.key(member.relative, files.digest(source).hexdigest())
            return Reason.FORGOTTEN if self._archive.forgotten.holds_any([key]) else Reason.NONE
        return Reason.NONE

    def _stage(self, source: str, projects: _Projects, is_last_try: IsLastTry) -> _Staged | Outcome:
        """Whatever goes wrong with one file is that file's outcome, and no other's."""
        try:
            staged = self._take(source, projects)
        except OSError as error:
            return Outcome.blocked(source, error)
        except Exception as error:
            staged = _failure(Outcome(source, stamp=files.stamp_of(source)), error)
        outcome, known = staged.outcome if isinstance(staged, _Staged) else staged, self._known
        if outcome.status is not Status.FAILED:
            return staged
        is_news = (known(source).reason, known(source).stamp) != (outcome.reason, outcome.stamp)
        outcome = outcome._replace(is_news=is_news)
        if is_news and not is_last_try(source, outcome.stamp):
            _unstage(staged)
            return outcome._replace(status=Status.RETRY)
        return staged._replace(outcome=outcome) if isinstance(staged, _Staged) else outcome

    def _take(self, source: str, projects: _Projects) -> _Staged | Outcome:
        try:
            status = os.lstat(source)
        except (FileNotFoundError, NotADirectoryError):
            return Outcome(source)
        except OSError as error:
            raise snapshot.Unreadable(explain(error)) from error
        outcome, known = Outcome(source, stamp=files.stamp(status)), self._known(source)
        raw, member = _blank(source, projects), _member(source)
        if member.owner and not self._settings.max_side_file_mb:
            return Outcome(source)
        if not stat.S_ISREG(status.st_mode):
            return self._skipped(outcome, Reason.NOT_REGULAR)
        if self.is_waiting(source):
            return Outcome(source, Status.WAITING)
        if self._is_excluded(raw):
            return self._skipped(outcome, Reason.EXCLUDED)
        if (member.owner or known.reason in _UNWANTED) and (reason := self.reason_to_skip(source)):
            return self._skipped(outcome, reason)  # judged where it lies, to keep it out of staging
        if not (taken := self._snapshots.take(source, self._archive.ledger.raws.get(known.entry))):
            return Outcome(source)
        staged: _Staged | Outcome = outcome
        try:
            if member.owner:
                staged = self._identify_side(source, taken, member)
            else:
                staged = self._identify(taken, raw, projects)
        finally:
            if not isinstance(staged, _Staged):
                files.discard(taken.staged)
        return staged

    def _identify(
        self, taken: snapshot.Snapshot, raw: Raw, projects: _Projects
    ) -> _Staged | Outcome:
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
                return self._skipped(outcome, Reason.NOT_CONVERSATION)
            raw, opening = _described(raw, facts, projects), facts.opening
            if facts.error:
                outcome = _failure(outcome, Unparsable(facts.error))
        if self._is_excluded(raw):
            return self._skipped(outcome, Reason.EXCLUDED)
        is_unwanted = partial(is_forgotten, self._archive, raw, opening)
        if taken.extends:
            return _Staged(outcome, taken, partial(self._extend, taken, raw), is_unwanted)
        filing = Filing(self._archive, self._settings, taken.staged, raw)
        return _Staged(outcome, taken, filing.file, is_unwanted)

    def _identify_side(
        self, source: str, taken: snapshot.Snapshot, member: Member
    ) -> _Staged | Outcome:
        archive, status = self._archive, taken.status
        if not (owner := side_files.owner(archive, member, source, status.st_mtime_ns)):
            return Outcome(source, Status.WAITING)
        side = Side(
            size=status.st_size, mtime_ns=status.st_mtime_ns, sha256=taken.sha256, origin=source
        )
        return _Staged(
            Outcome(source, stamp=files.stamp(status), size=status.st_size),
            taken,
            side_files.SideFiling(archive, member, taken.staged, side, owner).file,
            partial(archive.forgotten.holds_any, [side_files.key(member.relative, taken.sha256)]),
        )

    def _file_all(self, items: list[_Staged | Outcome], outcomes: dict[str, Outcome]) -> None:
        """Adds the outcome of each, but of those that another writer makes us take again."""
        staged = [item for item in items if isinstance(item, _Staged)]
        try:
            # A tail needs none: it is flushed as part of its copy.
            files.flush([item.snapshot.staged for item in staged if not item.snapshot.extends])
            held_back: dict[str, deque[tuple[Homework, _Staged]]] = defaultdict(deque)
            while items:
                results = self._archive.in_turns(self._file, items)
                for item, result in reversed(list(zip(items, results, strict=True))):
                    if callable(result) and isinstance(item, _Staged):
                        held_back[os.path.basename(str(item.outcome.job))].appendleft(
                            (result, item)
                        )
                    elif isinstance(result, Outcome):
                        outcomes[str(result.job)] = result
                # One of a name at a time: filing it would void what was found for the others.
                items = [_guarded(*each.popleft()) for each in held_back.values() if each]
        finally:
            for item in staged:
                _unstage(item)

    def _file(self, item: _Staged | Outcome) -> Outcome | Homework | None:
        """Under the lock."""
        if isinstance(item, Outcome):
            return self._record(item, "")
        outcome, sha256 = item.outcome, item.snapshot.sha256
        if item.is_forgotten():
            return self._record(self._skipped(outcome, Reason.FORGOTTEN), "")
        try:
            filed = item.file()
        except OSError as error:
            return Outcome.blocked(outcome.job, error)
        if not isinstance(filed, Filed):
            return filed
        outcome = outcome._replace(entry=filed.entry, conversations=filed.conversations)
        if filed.change is not Change.KEPT or sha256 != self._known(str(outcome.job)).sha256:
            status = outcome.status if outcome.reason else Status.ARCHIVED
            outcome = outcome._replace(change=filed.change, status=status)
        return self._record(outcome, sha256)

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

    def _record(self, outcome: Outcome, sha256: str) -> Outcome:
        ledger, known = self._archive.ledger, self._known(str(outcome.job))
        if outcome.status is Status.BLOCKED:
            return outcome
        if outcome.status is not Status.RETRY and (outcome.entry or outcome.reason):
            known = replace(known, stamp=outcome.stamp, reason=outcome.reason, error=outcome.error)
            known = replace(known, deleted=False)
            if outcome.entry:
                archived_ns = time.time_ns() if outcome.change else known.archived_ns
                known = replace(known, entry=outcome.entry, sha256=sha256, archived_ns=archived_ns)
            ledger.put(known)
        if not outcome.entry and (copy := ledger.raws.get(known.entry)):
            # The survey leaves a transcript to its source's job, even if that copies nothing.
            return outcome._replace(conversations=(copy.conversation,))
        return outcome

    def _projects(self) -> _Projects:
        return {client: client.projects(self._paths) for client in clients.ALL}

    def _known(self, source: str) -> Source:
        return self._archive.ledger.sources.get(source) or Source(path=source)

    def _is_excluded(self, raw: Raw) -> bool:
        return is_excluded(raw, self._settings.exclude_projects)

    def _skipped(self, outcome: Outcome, reason: Reason) -> Outcome:
        known = self._known(str(outcome.job))
        is_news = reason != known.reason or not known.stamp
        return Outcome(outcome.job, Status.SKIPPED, outcome.stamp, reason=reason, is_news=is_news)


def _guarded(homework: Homework, item: _Staged) -> _Staged | Outcome:
    """The item, to be filed again now that more is known; or what has ended it."""
    try:
        homework()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.exists(item.snapshot.staged):
            return item  # another writer has moved the copy
        return Outcome.blocked(item.outcome.job, error)
    except Exception as error:
        return _failure(item.outcome, error)
    return item


def _failure(outcome: Outcome, error: Exception) -> Outcome:
    is_expected = isinstance(error, ChroniclerError)
    return outcome._replace(
        status=Status.FAILED,
        reason=Reason.BROKEN if isinstance(error, Unparsable) else Reason.UNREADABLE,
        error=str(error) if is_expected else trace(error),
        remedy=getattr(error, "remedy", "This is a fault in chronicler; please report it."),
    )


def _unstage(item: _Staged | Outcome) -> None:
    if isinstance(item, _Staged):
        files.discard(item.snapshot.staged)


def _described(raw: Raw, facts: Facts, projects: _Projects) -> Raw:
    raw = describe(raw, facts)
    return replace(
        raw, project=raw.project or projects[clients.of(raw.entry)].of(raw.origin, raw.project_hash)
    )


def _member(source: str) -> Member:
    return clients.classify(source) or Member()


def _blank(source: str, projects: _Projects) -> Raw:
    """What is known of a source from its path alone."""
    member, entry = _member(source), os.path.basename(source)
    project = projects[clients.of(entry)].of(source)
    return Raw(
        entry=entry,
        origin=source,
        parent=member.parent,
        project=project,
        project_hash=member.project_hash,
    )
