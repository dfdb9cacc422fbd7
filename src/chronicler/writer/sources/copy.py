"""Copy a batch of sources into the archive, and record what became of each.

What a log has gained is appended to its raw copy at once. Any other source is first staged, which
means copied to a temporary file. The staged files are flushed together, and then filed one by one.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Reason, SideRecord
from chronicler.clients.base import Unparsable
from chronicler.clients.sources import (
    ConversationFile,
    Database,
    Log,
    LogFolder,
    SideFile,
    SourceFile,
)
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import trace
from chronicler.reader import raw_files
from chronicler.reader.raw_files import session_prefix
from chronicler.settings import Settings
from chronicler.writer.identity import compare, raw_copies
from chronicler.writer.identity.raw_copies import UnusableCopy
from chronicler.writer.jobs import Change, Filed, OpenFile, Outcome, Status
from chronicler.writer.sources import forgotten, side_files, source_bytes, unknown_logs
from chronicler.writer.sources.skip_rules import SkipRules
from chronicler.writer.store import Store

IsLastTry = Callable[[str, str], bool]
"""A function that is given a source's path and stamp, and says whether a failure now is final."""

_UNWANTED = (Reason.FORGOTTEN, Reason.EXCLUDED, Reason.NOT_CONVERSATION)
_NAME_ERRORS = (errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
"""These errors concern one name in the archive, so they do not mean that it is unavailable."""


class _Staged(NamedTuple):
    """A source whose bytes are in a temporary file, ready to be filed."""

    source: SourceFile
    path: str
    record: RawRecord | SideRecord
    outcome: Outcome
    """The outcome so far. It is a failure if the file does not parse and is kept all the same."""
    about: Metadata = Metadata()
    """The project, title and model that a database gives for its conversation."""


class Copier:
    """Copies one batch of sources. Use it under the archive's lock."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        rules: SkipRules,
        open_files: Mapping[str, OpenFile],
        is_last_try: IsLastTry,
    ) -> None:
        self._store = store
        self._ledger = store.ledger
        self._settings = settings
        self._rules = rules
        self._open_files = open_files
        self._is_last_try = is_last_try
        self._started = time.monotonic()
        self._temporaries: list[str] = []
        self._deleted: set[str] = set()
        self._replaced: set[str] = set()  # These paths name a newer file than the one held open.

    def copy(self, paths: Sequence[str]) -> list[Outcome]:
        """Copy these sources. The side files go last, because each needs its session."""
        sources = list(map(clients.source_at, paths))
        try:
            outcomes = self._copy_all([s for s in sources if not isinstance(s, SideFile)])
            names = [name for outcome in outcomes for name in outcome.conversations]
            if changed := compare.compare_new_files(self._store, self._settings, names):
                first = next(n for n, outcome in enumerate(outcomes) if outcome.conversations)
                conversations = (*outcomes[first].conversations, *changed)
                outcomes[first] = outcomes[first]._replace(conversations=conversations)
            return outcomes + self._copy_all([s for s in sources if isinstance(s, SideFile)])
        finally:
            for path in self._temporaries:
                files.discard(path)

    def _copy_all(self, sources: Sequence[SourceFile]) -> list[Outcome]:
        """Read, flush and file. Whatever goes wrong with one source affects only its outcome."""
        results: list[_Staged | Outcome] = []
        for source in sources:
            try:
                results.append(self._read(source))
            except Exception as error:
                results.append(self._failure(source, error))
        files.flush([each.path for each in results if isinstance(each, _Staged)])
        outcomes = []
        for source, result in zip(sources, results, strict=True):
            try:
                outcome = self._file(result) if isinstance(result, _Staged) else result
            except Exception as error:
                outcome = self._failure(source, error)
            outcomes.append(self._record(outcome))
        return outcomes

    def _read(self, source: SourceFile) -> _Staged | Outcome:
        """Stage a source or append its new lines, unless there is a reason to skip it."""
        if isinstance(source, LogFolder):
            names = self._rules.metadata(source).unknown_logs(source.path)
            reason = self._rules.reason_to_skip(source)
            return unknown_logs.report(self._ledger, source, names, reason)
        if isinstance(source, Log) and source.session:
            unknown_logs.withdraw_for_log(self._ledger, source)
        path, held = source.path, self._open_files.get(source.path)
        if not (at_path := source_bytes.status_of(path)):
            self._deleted.add(path)
        if not (status := os.fstat(held.descriptor) if held else at_path):
            return Outcome(path, Status.GONE)
        if at_path and not os.path.samestat(at_path, status):
            self._replaced.add(path)
        outcome = Outcome(path, stamp=source.stamp(status))
        if self._is_ignored(source):
            return Outcome(path)
        if not stat.S_ISREG(status.st_mode):
            return self._skipped(outcome, Reason.NOT_REGULAR)
        if not isinstance(source, ConversationFile | SideFile):  # The scan saw a link here.
            return Outcome(path)
        if isinstance(source, SideFile):
            if not (owner := self._owner(source)):
                return Outcome(path, Status.WAITING)
            if reason := self._rules.reason_to_skip_side_file(source, owner, status.st_size):
                return self._skipped(outcome, reason)
            if isinstance(source, Database):
                return self._read_database(source, owner, outcome)
        elif at_path and path not in self._replaced:
            # A source that was unwanted last time is judged where it lies, so that none of its text
            # is written to the archive's disk, even for a moment.
            was_unwanted = self._ledger.source(path).reason in _UNWANTED
            if was_unwanted and (reason := self._rules.reason_to_skip(source)):
                return self._skipped(outcome, reason, self._project_to_store(source))
        with nullcontext(held.descriptor) if held else source_bytes.opened(path) as file:
            if file is None or not (status := os.fstat(file)).st_size:
                return Outcome(path)
            outcome = Outcome(path, stamp=files.stamp(status), size=status.st_size)
            if isinstance(source, ConversationFile):
                return self._read_conversation(source, file, status, outcome)
            contents = source_bytes.stage(self._store, file, status, staged := self._temporary())
            return _Staged(source, staged, SideRecord(**contents._asdict(), origin=path), outcome)

    def _owner(self, source: SideFile) -> RawRecord | None:
        if source.path in self._deleted:  # The files that would show an exclusion may be gone too.
            return side_files.archived_owner(self._store, source)
        return self._rules.owner(source)

    def _is_ignored(self, source: SourceFile) -> bool:
        """Return True for a source that is passed over without a record or an event."""
        if isinstance(source, SideFile):
            return not self._settings.max_side_file_mb
        if isinstance(source, Log) and source.fuller_log and source.path in self._deleted:
            # The two logs can no longer be compared, so the choice that was made before stands.
            copied = [self._ledger.source(path).entry for path in (source.fuller_log, source.path)]
            return bool(copied[0]) and not copied[1]
        return self._rules.metadata(source).is_redundant(source.path)

    def _read_conversation(
        self, source: ConversationFile, file: int, status: os.stat_result, outcome: Outcome
    ) -> _Staged | Outcome:
        store, known, held = (
            self._store,
            self._ledger.source(source.path),
            self._open_files.get(source.path),
        )
        noted = held.metadata if held else None
        raw, excluded_project = self._rules.first_record(source, noted)
        if excluded_project or self._rules.is_excluded(raw):
            return self._skipped(outcome, Reason.EXCLUDED, self._project_to_store(source, noted))
        copy = self._ledger.raws.get(known.entry)
        if copy and known.reason and known.stamp == outcome.stamp:
            raw_copies.require_usable(store, copy)  # Its bytes are in a version already.
        if copy and forgotten.is_left_by_resume(store, copy):
            copy = None  # The file is identified anew, instead of being appended to.
        if copy and (gained := source_bytes.read_tail(store, file, status, copy)):
            return self._append(copy.with_missing_metadata_from(raw), *gained, outcome)
        contents = source_bytes.stage(store, file, status, staged := self._temporary())
        if not (identity := raw_files.identify(staged, raw, self._settings)):
            return self._skipped(outcome, Reason.NOT_CONVERSATION)
        raw = self._rules.described(source, replace(raw, **contents._asdict()), identity)
        if self._rules.is_excluded(raw):
            return self._skipped(outcome, Reason.EXCLUDED)
        if self._rules.is_forgotten(raw, identity.opening_ids):
            forgotten.pass_on(store, raw)
            return self._skipped(outcome, Reason.FORGOTTEN)
        # A half-written file that has been replaced is kept like any other, but is no failure.
        if identity.error and source.path not in self._replaced:
            outcome = self._failure(source, Unparsable(identity.error), outcome)
        return outcome if outcome.status is Status.RETRY else _Staged(source, staged, raw, outcome)

    def _append(
        self, copy: RawRecord, contents: source_bytes.Contents, tail: bytes, outcome: Outcome
    ) -> Outcome:
        if self._rules.is_excluded(copy):
            return self._skipped(outcome, Reason.EXCLUDED)
        if self._rules.is_forgotten(replace(copy, origin=str(outcome.job))):
            return self._skipped(outcome, Reason.FORGOTTEN)
        if tail or contents.mtime_ns > copy.mtime_ns:
            # A log that held no message yet could not be told apart from others of its session.
            needs_comparison = copy.needs_comparison or not copy.first_message
            grown = replace(copy, **contents._asdict(), needs_comparison=needs_comparison)
            self._store.append(grown, tail)
        filed = Filed(copy.entry, Change.UPDATED if tail else Change.KEPT, (copy.conversation,))
        return self._filed(outcome, filed, contents.sha256)

    def _read_database(
        self, source: Database, owner: RawRecord, outcome: Outcome
    ) -> _Staged | Outcome:
        known = self._ledger.source(source.path)
        is_unchanged = known.stamp == outcome.stamp and not known.reason
        if is_unchanged and side_files.has_whole_copy(self._store, known):
            return Outcome(source.path)
        if not (contents := source_bytes.stage_database(source, staged := self._temporary())):
            return Outcome(source.path)
        files.set_permissions(staged, self._store.mask)
        if not owner.size and source.rows_in(staged) is None:
            return self._skipped(outcome, Reason.NOT_CONVERSATION)
        about = self._rules.metadata(source).about(source.path, staged)
        projects = [owner.updated_with(about).project, *about.workspaces]
        if project := self._rules.first_excluded(projects):
            # Only the database may name the project, so the log's record has to remember it.
            side_files.record_metadata(self._store, owner.conversation, about)
            if source.log and source.log.path in self._ledger.sources:
                self._ledger.put(replace(self._ledger.source(source.log.path), project=project))
            return self._skipped(outcome, Reason.EXCLUDED)
        # A database that the client has only just created may yet name an excluded project.
        may_be_excluded = self._settings.exclude_projects and not any(projects)
        if may_be_excluded and not owner.path and not source.rows_in(staged):
            return self._skipped(outcome, Reason.NOT_CONVERSATION)
        side = SideRecord(**contents._asdict(), origin=source.path)
        return _Staged(source, staged, side, outcome._replace(size=contents.size), about)

    def _file(self, staged: _Staged) -> Outcome:
        store, source, record, outcome = self._store, staged.source, staged.record, staged.outcome
        if isinstance(record, RawRecord):
            filed = raw_copies.file_raw_copy(store, self._settings, staged.path, record)
            return self._filed(outcome, filed, record.sha256)
        assert isinstance(source, SideFile)
        # An earlier side file of this batch may have added the empty log that stands for the owner.
        if not (owner := self._owner(source)):
            return Outcome(source.path, Status.WAITING)
        if self._rules.is_side_file_forgotten(source, owner, record.sha256):
            return self._skipped(outcome, Reason.FORGOTTEN)
        filed = side_files.file_side_file(store, source, staged.path, record, owner)
        side_files.record_metadata(store, filed.conversations[0], staged.about)
        return self._filed(outcome, filed, record.sha256)

    def _record(self, outcome: Outcome) -> Outcome:
        """Note a source's final outcome in the ledger, and name the conversation to render."""
        outcome, path = outcome._replace(started=self._started), str(outcome.job)
        if outcome.status in (Status.BLOCKED, Status.RETRY):
            return outcome
        known = self._ledger.source(path)
        if outcome.entry or outcome.reason:
            known = replace(known, stamp=outcome.stamp, reason=outcome.reason, error=outcome.error)
            is_still_deleted = known.deleted and path in self._deleted
            known = replace(known, deleted=is_still_deleted, project=outcome.project)
        if outcome.entry:
            known = replace(known, entry=outcome.entry, sha256=outcome.sha256)
            known = replace(known, archived_ns=time.time_ns()) if outcome.change else known
        if path in self._deleted and known.entry and not known.deleted:
            known = replace(known, deleted=True)
            outcome = outcome._replace(deleted_entry=known.entry)
        if known.stamp or known.entry:
            self._ledger.put(known)
        # A scan leaves a transcript to its source's job, even when that job copies nothing.
        copy = self._ledger.file(known.entry)
        if outcome.entry or not copy:
            return outcome
        has_log = any(raw.size for raw in self._ledger.conversations[copy.conversation])
        if isinstance(copy, RawRecord) or outcome.deleted_entry or not has_log:
            return outcome._replace(conversations=(copy.conversation,))
        return outcome

    def _filed(self, outcome: Outcome, filed: Filed, sha256: str) -> Outcome:
        outcome = outcome._replace(entry=filed.entry, conversations=filed.conversations)
        if raw := self._ledger.raws.get(filed.entry):
            outcome = outcome._replace(session=raw.session or session_prefix(raw))
        if filed.change is Change.KEPT and sha256 == self._ledger.source(str(outcome.job)).sha256:
            return outcome._replace(sha256=sha256)
        status = outcome.status if outcome.reason else Status.ARCHIVED
        return outcome._replace(sha256=sha256, change=filed.change, status=status)

    def _skipped(self, outcome: Outcome, reason: Reason, project: str = "") -> Outcome:
        known = self._ledger.source(str(outcome.job))
        skipped = Outcome(outcome.job, Status.SKIPPED, outcome.stamp, reason=reason)
        return skipped._replace(project=project, is_news=reason != known.reason or not known.stamp)

    def _project_to_store(self, source: SourceFile, noted: Metadata | None = None) -> str:
        """Return the excluded project of a source whose path no other project can reuse, or ""."""
        if isinstance(source, Log) and source.session:
            return self._rules.first_record(source, noted)[1]
        return ""

    def _failure(
        self, source: SourceFile, error: Exception, outcome: Outcome | None = None
    ) -> Outcome:
        """Return the outcome for an error. `outcome` describes the bytes, if they were all read."""
        if isinstance(error, OSError):
            if error.errno not in _NAME_ERRORS or not self._store.private.is_dir():
                return Outcome.blocked(source.path, error)
            error = ChroniclerError(
                explain(error), "Move whatever is in the way out of the archive."
            )
        outcome = outcome or Outcome(source.path, stamp=source.current_stamp())
        known = self._ledger.source(source.path)
        reason = Reason.BROKEN if isinstance(error, Unparsable) else Reason.UNREADABLE
        is_news = (known.reason, known.stamp) != (reason, outcome.stamp)
        if isinstance(error, UnusableCopy):  # Neither another try nor another event would help.
            status, is_news = Status.FAILED, known.error != str(error)
        else:
            is_final = not is_news or source.path in self._deleted
            is_final = is_final or self._is_last_try(source.path, outcome.stamp)
            status = Status.FAILED if is_final else Status.RETRY
        return outcome._replace(
            status=status,
            reason=reason,
            error=str(error) if isinstance(error, ChroniclerError) else trace(error),
            remedy=getattr(error, "remedy", "This is a fault in chronicler; please report it."),
            is_news=is_news,
        )

    def _temporary(self) -> str:
        self._temporaries.append(self._store.temporary())
        return self._temporaries[-1]
