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
from chronicler.archive.records import Metadata, RawRecord, Reason, SideRecord, SourceRecord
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
from chronicler.reader.raw_files import session_prefix
from chronicler.settings import Settings
from chronicler.writer.identity import compare, moves, raw_copies
from chronicler.writer.identity.raw_copies import UnusableCopy
from chronicler.writer.jobs import Change, Filed, OpenFile, Outcome, Status
from chronicler.writer.sources import forgotten, side_files, source_bytes, unknown_logs
from chronicler.writer.sources.skip_rules import SkipRules, Undecided, is_path_unique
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
        sources = [clients.source_at(path) for path in paths]
        try:
            outcomes = self._copy_all([s for s in sources if not isinstance(s, SideFile)])
            self._compare(outcomes)
            self._name_projects(outcomes)
            return outcomes + self._copy_all([s for s in sources if isinstance(s, SideFile)])
        finally:
            for path in self._temporaries:
                files.discard(path)

    def _compare(self, outcomes: list[Outcome]) -> None:
        """Compare the new raw files, and have one outcome render the conversations that change."""
        names = [name for outcome in outcomes for name in outcome.conversations]
        changed = compare.compare_new_files(self._store, self._settings, names)
        if changed:
            first = next(n for n, outcome in enumerate(outcomes) if outcome.conversations)
            conversations = (*outcomes[first].conversations, *changed)
            outcomes[first] = outcomes[first]._replace(conversations=conversations)

    def _name_projects(self, outcomes: list[Outcome]) -> None:
        """Pass on the paths that were found for hashes, and have one outcome render the result."""
        changed = self._rules.hashed_projects.record_new_paths()
        if not changed:
            return
        for name in changed:
            self._rules.locator.link_conversation(name)
        for number, outcome in enumerate(outcomes):
            if outcome.conversations or outcome.status is Status.SKIPPED:
                conversations = (*outcome.conversations, *changed)
                outcomes[number] = outcome._replace(conversations=conversations)
                return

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
        status = self._status(source.path)
        if not status:
            return Outcome(source.path, Status.GONE)
        outcome = Outcome(source.path, stamp=source.stamp(status))
        if self._rules.is_ignored(source, is_deleted=source.path in self._deleted):
            return Outcome(source.path)
        if not stat.S_ISREG(status.st_mode):
            return self._skipped(outcome, Reason.NOT_REGULAR)
        if isinstance(source, SideFile):
            return self._read_side_file(source, status.st_size, outcome)
        if not isinstance(source, ConversationFile):  # The scan saw a link here.
            return Outcome(source.path)
        reason = self._reason_if_still_unwanted(source)
        if reason:
            return self._skipped_conversation(source, outcome, reason)
        return self._read_bytes(source)

    def _status(self, path: str) -> os.stat_result | None:
        """Return the status of the file to be read, and note if its path no longer names it."""
        at_path = source_bytes.status_of(path)
        if not at_path:
            self._deleted.add(path)
        held = self._open_files.get(path)
        if not held:
            return at_path
        status = os.fstat(held.descriptor)
        if at_path and not os.path.samestat(at_path, status):
            self._replaced.add(path)
        return status

    def _reason_if_still_unwanted(self, source: ConversationFile) -> Reason:
        """Judge a source that was unwanted last time where it lies.

        That way none of its text is written to the archive's disk, even for a moment.
        """
        if source.path in self._deleted or source.path in self._replaced:
            return Reason.NONE
        if self._ledger.source(source.path).reason not in _UNWANTED:
            return Reason.NONE
        return self._rules.reason_to_skip(source)

    def _read_side_file(self, source: SideFile, size: int, outcome: Outcome) -> _Staged | Outcome:
        owner = self._owner(source)
        if not owner:
            return Outcome(source.path, Status.WAITING)
        reason = self._rules.reason_to_skip_side_file(source, owner, size)
        if reason:
            return self._skipped(outcome, reason)
        if isinstance(source, Database):
            return self._read_database(source, owner, outcome)
        return self._read_bytes(source)

    def _read_bytes(self, source: ConversationFile | SideFile) -> _Staged | Outcome:
        path = source.path
        held = self._open_files.get(path)
        with nullcontext(held.descriptor) if held else source_bytes.opened(path) as file:
            if file is None:
                return Outcome(path)
            status = os.fstat(file)
            if not status.st_size:
                return Outcome(path)
            outcome = Outcome(path, stamp=files.stamp(status), size=status.st_size)
            if isinstance(source, ConversationFile):
                return self._read_conversation(source, file, status, outcome)
            staged = self._temporary()
            contents = source_bytes.stage(self._store, file, status, staged)
            return _Staged(source, staged, SideRecord(**contents._asdict(), origin=path), outcome)

    def _owner(self, source: SideFile) -> RawRecord | None:
        if source.path in self._deleted:  # The files that would show an exclusion may be gone too.
            return side_files.archived_owner(self._store, source)
        return self._rules.owner(source)

    def _read_conversation(
        self, source: ConversationFile, file: int, status: os.stat_result, outcome: Outcome
    ) -> _Staged | Outcome:
        reason, raw, _ = self._rules.judge_unread(source, self._noted(source))
        if reason:
            return self._skipped_conversation(source, outcome, reason)
        copy = self._copy_to_extend(source.path, outcome.stamp)
        if copy:
            gained = source_bytes.read_tail(self._store, file, status, copy)
            if gained:
                contents, tail = gained
                copy = copy.with_missing_metadata_from(raw)
                if tail and raw.project:
                    grown = copy.with_place(raw.place)
                    copy = moves.continued(self._store, self._settings, copy, grown)
                return self._append(source, copy, contents, tail, outcome)
        staged = self._temporary()
        contents = source_bytes.stage(self._store, file, status, staged)
        raw = replace(raw, **contents._asdict())
        reason, raw, error = self._rules.judge_contents(source, staged, raw)
        if reason is Reason.FORGOTTEN:
            forgotten.pass_on(self._store, raw)
        if reason:
            return self._skipped_conversation(source, outcome, reason)
        # A half-written file that has been replaced is kept like any other, but is no failure.
        if error and source.path not in self._replaced:
            outcome = self._failure(source, Unparsable(error), outcome)
        return outcome if outcome.status is Status.RETRY else _Staged(source, staged, raw, outcome)

    def _noted(self, source: SourceFile) -> Metadata | None:
        held = self._open_files.get(source.path)
        return held.metadata if held else None

    def _copy_to_extend(self, path: str, stamp: str) -> RawRecord | None:
        """Return the raw copy to which a source's new lines may be appended, if it has one."""
        known = self._ledger.source(path)
        copy = self._ledger.raws.get(known.entry)
        if not copy:
            return None
        if known.reason and known.stamp == stamp:
            raw_copies.require_usable(self._store, copy)  # Its bytes are in a version already.
        if forgotten.is_left_by_resume(self._store, copy):
            return None  # The file has to be identified anew.
        return copy

    def _append(
        self,
        source: SourceFile,
        copy: RawRecord,
        contents: source_bytes.Contents,
        tail: bytes,
        outcome: Outcome,
    ) -> Outcome:
        named = self._rules.with_project_named(
            source, replace(copy, size=contents.size), source.path
        )
        copy = replace(named, size=copy.size)
        reason = self._rules.reason_for_record(replace(copy, origin=source.path))
        if reason:
            return self._skipped(outcome, reason)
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
        staged = self._temporary()
        contents = source_bytes.stage_database(source, staged)
        if not contents:
            return Outcome(source.path)
        files.set_permissions(staged, self._store.mask)
        reason, about, excluded = self._rules.judge_snapshot(source, owner, staged)
        if excluded:
            # Only the database may name the project, so the log's record has to remember it.
            self._record_metadata(owner.conversation, about)
            if source.log and source.log.path in self._ledger.sources:
                log_record = self._ledger.source(source.log.path)
                self._ledger.put(replace(log_record, project=excluded.folder, place=excluded))
        if reason:
            return self._skipped(outcome, reason)._replace(place=excluded)
        side = SideRecord(**contents._asdict(), origin=source.path)
        return _Staged(source, staged, side, outcome._replace(size=contents.size), about)

    def _file(self, staged: _Staged) -> Outcome:
        store = self._store
        source = staged.source
        record = staged.record
        outcome = staged.outcome
        if isinstance(record, RawRecord):
            filed = raw_copies.file_raw_copy(store, self._settings, staged.path, record)
            return self._filed(outcome, filed, record.sha256)
        assert isinstance(source, SideFile)
        # An earlier side file of this batch may have added the empty log that stands for the owner.
        owner = self._owner(source)
        if not owner:
            return Outcome(source.path, Status.WAITING)
        if self._rules.is_side_file_forgotten(source, owner, record.sha256):
            return self._skipped(outcome, Reason.FORGOTTEN)
        filed = side_files.file_side_file(store, source, staged.path, record, owner)
        # A database that adds nothing to its snapshot does not show that a conversation went on.
        may_move = filed.change is not Change.KEPT
        self._record_metadata(filed.conversations[0], staged.about, may_move=may_move)
        return self._filed(outcome, filed, record.sha256)

    def _record_metadata(self, name: str, about: Metadata, *, may_move: bool = True) -> None:
        """Record what a database says about its conversation, which may be a new folder."""
        side_files.record_metadata(self._store, name, about)
        if not about.project:
            return
        for raw in self._ledger.conversations[name]:
            is_elsewhere = raw.project not in (about.project, *about.workspaces)
            if may_move and is_elsewhere and not about.is_guess:
                moved = replace(raw, project=about.project)
                self._ledger.put(moves.continued(self._store, self._settings, raw, moved))
        self._rules.locator.link_conversation(name)

    def _record(self, outcome: Outcome) -> Outcome:
        """Note a source's final outcome in the ledger, and name the conversation to render."""
        outcome = outcome._replace(started=self._started)
        if outcome.status in (Status.BLOCKED, Status.RETRY):
            return outcome
        known = self._updated_record(outcome)
        if known.path in self._deleted and known.entry and not known.deleted:
            known = replace(known, deleted=True)
            outcome = outcome._replace(deleted_entry=known.entry)
        if known.stamp or known.entry:
            self._ledger.put(known)
        return outcome if outcome.entry else self._with_conversation(outcome, known)

    def _updated_record(self, outcome: Outcome) -> SourceRecord:
        known = self._ledger.source(str(outcome.job))
        if not outcome.entry and not outcome.reason:
            return known
        known = replace(
            known,
            stamp=outcome.stamp,
            reason=outcome.reason,
            error=outcome.error,
            deleted=known.deleted and known.path in self._deleted,
        )
        if not outcome.reason.is_failure:
            known = replace(known, project=outcome.project, place=outcome.place)
        if not outcome.entry:
            return known
        archived_ns = time.time_ns() if outcome.change else known.archived_ns
        return replace(known, entry=outcome.entry, sha256=outcome.sha256, archived_ns=archived_ns)

    def _with_conversation(self, outcome: Outcome, known: SourceRecord) -> Outcome:
        """Name the conversation, which a scan leaves even to a job that copies nothing."""
        copy = self._ledger.file(known.entry)
        if not copy:
            return outcome
        has_log = any(raw.size for raw in self._ledger.conversations[copy.conversation])
        if isinstance(copy, RawRecord) or outcome.deleted_entry or not has_log:
            return outcome._replace(conversations=(copy.conversation,))
        return outcome

    def _filed(self, outcome: Outcome, filed: Filed, sha256: str) -> Outcome:
        outcome = outcome._replace(entry=filed.entry, conversations=filed.conversations)
        raw = self._ledger.raws.get(filed.entry)
        if raw:
            outcome = outcome._replace(session=raw.session or session_prefix(raw))
        if filed.change is Change.KEPT and sha256 == self._ledger.source(str(outcome.job)).sha256:
            return outcome._replace(sha256=sha256)
        status = outcome.status if outcome.reason else Status.ARCHIVED
        return outcome._replace(sha256=sha256, change=filed.change, status=status)

    def _skipped(self, outcome: Outcome, reason: Reason) -> Outcome:
        known = self._ledger.source(str(outcome.job))
        skipped = Outcome(outcome.job, Status.SKIPPED, outcome.stamp, reason=reason)
        return skipped._replace(is_news=reason != known.reason or not known.stamp)

    def _skipped_conversation(
        self, source: ConversationFile, outcome: Outcome, reason: Reason
    ) -> Outcome:
        """Return the outcome of a skipped conversation file, with the place that excludes it."""
        skipped = self._skipped(outcome, reason)
        is_excluded = reason is Reason.EXCLUDED
        place = self._rules.excluded_place(source, self._noted(source)) if is_excluded else None
        if not place:
            return skipped
        return skipped._replace(place=place, project=place.folder if is_path_unique(source) else "")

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
            status = Status.FAILED
            is_news = known.error != str(error)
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
            is_undecided=isinstance(error, Undecided),
        )

    def _temporary(self) -> str:
        self._temporaries.append(self._store.temporary())
        return self._temporaries[-1]
