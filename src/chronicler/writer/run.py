"""The one writer behind `watch`, `sync`, `gather`, `forget` and `verify --repair`.

Each job takes the archive's lock, reads what other processes have recorded, does all of its work
and releases the lock. Nothing can change in between, so nothing is checked twice.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from enum import Enum, auto

from chronicler import clients
from chronicler.archive import folder
from chronicler.archive.records import Reason, SideRecord
from chronicler.clients.homes import Discovery
from chronicler.clients.scan import Scan
from chronicler.logs import log
from chronicler.reader.render import RenderCache
from chronicler.search.summary import Skip
from chronicler.settings import Settings
from chronicler.transcript.render import redaction_key
from chronicler.writer.identity import compare
from chronicler.writer.jobs import OpenFile, Outcome, RenderJob, Status
from chronicler.writer.maintenance import erase, migrate
from chronicler.writer.sources.copy import Copier, IsLastTry
from chronicler.writer.sources.plan import Plan, Planner
from chronicler.writer.sources.skip_rules import SkipRules
from chronicler.writer.store import Store
from chronicler.writer.transcripts.publish import Rendered, Transcripts


class Scope(Enum):
    """A scope says what a writer may do besides copying sources."""

    EVERYTHING = auto()
    ADD = auto()
    """The writer updates the index and adds missing transcripts, but replaces or removes none."""
    COPY = auto()
    """The writer makes no transcripts, and only marks the index as incomplete."""


class Writer:
    """Does the jobs on one archive. Only one thread may use it."""

    def __init__(
        self,
        settings: Settings,
        scope: Scope = Scope.EVERYTHING,
        in_force: Callable[[], Settings] | None = None,
    ) -> None:
        """Each job asks `in_force` for its settings, once it has got the lock."""
        self.scope = scope
        self.store = Store(settings.archive, settings.mask)
        self.discovery = Discovery(settings)
        self._in_force = in_force or (lambda: settings)
        self._settings_of_caches = settings
        self._has_migrated = False
        self._use(settings)

    def _use(self, settings: Settings) -> None:
        may_replace = self.scope is Scope.EVERYTHING
        self.settings = settings
        self.planner = Planner(self.store, settings, self.discovery.projects)
        self._transcripts = Transcripts(self.store, settings, may_replace=may_replace)
        # An older daemon may write the index beside any other writer, so only this one vouches.
        if may_replace:
            self.store.index.redaction = redaction_key(settings)

    @contextmanager
    def job(self) -> Iterator[Store]:
        """Hold the lock for one job, after finishing any migration or erasure that is due."""
        with self.store.locked():
            settings = self._in_force()
            if settings != self.settings:
                self._use(settings)
            if not self._has_migrated or self.store.format != folder.FORMAT:
                migrate.migrate(self.store, self.settings)
                self._has_migrated = True
            erase.finish(self.store)
            yield self.store

    def plan(self, found: Scan, *, sweep: bool) -> Plan:
        """Return the jobs that a scan shows to be due. With `sweep`, remove temporary files too.

        Raises OSError if the archive cannot be written.
        """
        with self.job() as store:
            if sweep:
                store.sweep()
            plan = self.planner.plan(found, renders=self.scope is not Scope.COPY)
        return plan if self.scope is Scope.EVERYTHING else plan._replace(deletions=[])

    def archive_live(
        self,
        path: str,
        open_files: Mapping[str, OpenFile],
        is_last_try: IsLastTry,
        caches: dict[str, RenderCache],
    ) -> list[Outcome]:
        """Copy one source and render its conversation in one job. Return the final outcomes.

        `caches` holds conversations in memory between calls. This one's becomes its last item.
        """
        try:
            with self.job():
                if self._settings_of_caches is not self.settings:
                    caches.clear()
                    self._settings_of_caches = self.settings
                outcomes, jobs = self._copy([path], open_files, is_last_try)
                for name in self._names(jobs)[:1]:
                    cache = caches.pop(name, None)
                    caches[name] = cache or RenderCache(self.store.root, self.settings)
                rendered = self._render(jobs, caches, None)
        except OSError as error:
            return [Outcome.blocked(path, error)]
        return outcomes + self._conclude(jobs, rendered)

    def copy(
        self, paths: Sequence[str], open_files: Mapping[str, OpenFile], is_last_try: IsLastTry
    ) -> tuple[list[Outcome], list[RenderJob]]:
        """Copy a batch of sources in one job, and leave their transcripts for `render`.

        Returns the outcomes that are final, and a RenderJob for each of the other sources.
        """
        try:
            with self.job():
                return self._copy(paths, open_files, is_last_try)
        except OSError as error:
            return [Outcome.blocked(path, error) for path in paths], []

    def render(self, jobs: Sequence[RenderJob], pool: Executor | None = None) -> list[Outcome]:
        """Bring a batch of conversations up to date in one job, and return the final outcomes."""
        try:
            with self.job():
                rendered = self._render(jobs, {}, pool)
        except OSError as error:
            return [Outcome.blocked(job, error) for job in jobs]
        return self._conclude(jobs, rendered)

    def scrub_old_redaction(self) -> None:
        """Remove what earlier redaction settings let into the index and set-aside transcripts.

        Call this when all of a scan's jobs are done. It raises OSError if it cannot write.
        """
        if self.scope is not Scope.EVERYTHING:
            return
        index = self.store.index
        is_due = (
            self._in_force() != self.settings
            or index.may_hold_unredacted_text()
            or self._transcripts.loose.has_unchecked()
        )
        if not is_due:
            return
        with self.job():
            try:
                if index.may_hold_unredacted_text():
                    self._render_all_outdated()
                    index.scrub()
                    index.mark_redacted()
            finally:
                self._transcripts.loose.redact_all()

    def skip_rules(self) -> SkipRules:
        return SkipRules(self.store, self.settings, self.discovery.projects)

    def close_idle(self) -> None:
        """Close the index, so that an idle process has nothing in the archive open for writing."""
        self.store.index.close()

    def _render_all_outdated(self) -> None:
        """Render what a scan's jobs have left out, or raise OSError.

        Those are the conversations that wait for their source, or came before a new pattern.
        """
        plan = self.planner.plan(Scan([], {}, {}), renders=True)
        if plan.error:
            raise plan.error
        for result in self._render(list(plan.renderings), {}, None).values():
            if result.error:
                raise result.error

    def _is_of_dropped_client(self, path: str, open_files: Mapping[str, OpenFile]) -> bool:
        """Return True if a source was queued before a reload took its client out of `clients`."""
        if len(self.settings.clients) == len(clients.ALL):
            return False
        is_readable = path in open_files or os.path.lexists(path)
        return is_readable and clients.source_at(path).client not in self.settings.clients

    def _copy(
        self, paths: Sequence[str], open_files: Mapping[str, OpenFile], is_last_try: IsLastTry
    ) -> tuple[list[Outcome], list[RenderJob]]:
        copier = Copier(self.store, self.settings, self.skip_rules(), open_files, is_last_try)
        dropped = [path for path in paths if self._is_of_dropped_client(path, open_files)]
        outcomes = copier.copy([path for path in paths if path not in dropped])
        outcomes += [Outcome(path) for path in dropped]
        self.store.commit()
        for outcome in outcomes:
            _log_skip_or_failure(outcome)
        jobs = [RenderJob(each.conversations[0], each) for each in outcomes if each.conversations]
        return [each for each in outcomes if not each.conversations], jobs

    def _render(
        self, jobs: Sequence[RenderJob], caches: Mapping[str, RenderCache], pool: Executor | None
    ) -> dict[str, Rendered]:
        # Adopted files, and files whose copy job was killed, have not been compared yet.
        changed = compare.compare_new_files(self.store, self.settings, self._names(jobs))
        if self.scope is not Scope.COPY:
            return self._transcripts.update([*self._names(jobs), *changed], caches, pool)
        self.store.index.mark_incomplete()
        return {}

    def _names(self, jobs: Sequence[RenderJob]) -> list[str]:
        """Return the conversations that these jobs concern."""
        names = [self._current_name(job) for job in jobs]
        return names + [name for job in jobs if job.copied for name in job.copied.conversations]

    def _current_name(self, job: RenderJob) -> str:
        """Return the name of a job's conversation, which may have merged since it was copied."""
        entry = job.copied.entry or job.copied.deleted_entry if job.copied else ""
        return copy.conversation if (copy := self.store.ledger.file(entry)) else job.name

    def _conclude(
        self, jobs: Sequence[RenderJob], rendered: Mapping[str, Rendered]
    ) -> list[Outcome]:
        """Log what became of each job now that its transcript is done, and return the outcomes."""
        outcomes = [Outcome.blocked(RenderJob(n), r.error) for n, r in rendered.items() if r.error]
        for job in jobs:
            result = rendered.get(self._current_name(job), Rendered())
            markdown = None
            if result.summary and not result.summary.skipped:
                markdown = folder.transcript(self.store.root, result.summary.name)
            if job.copied:
                outcomes.append(_conclude_copy(job.copied, result, markdown))
            elif not result.error:
                if result.was_rendered and markdown:
                    log.debug("transcript.rebuilt", markdown=markdown)
                outcomes.append(
                    Outcome(job, _status(result)) if result.was_rendered else Outcome(job)
                )
        return outcomes


def _log_skip_or_failure(outcome: Outcome) -> None:
    source = outcome.job
    if outcome.is_news and outcome.reason is Reason.TOO_LARGE:
        remedy = "It is not copied. To have it, raise max_side_file_mb."
        log.warning("file.skipped", source=source, reason="too_large", remedy=remedy)
    elif outcome.is_news and outcome.reason is Reason.UNKNOWN_LOG:
        log.warning("file.skipped", source=source, reason="unknown_log", error=outcome.error)
    elif outcome.is_news and outcome.status is Status.SKIPPED:
        log.info("file.skipped", source=source, reason=outcome.reason.value)
    elif outcome.is_news and outcome.status is Status.FAILED:
        log.error("file.failed", source=source, error=outcome.error, remedy=outcome.remedy)


def _conclude_copy(copied: Outcome, result: Rendered, markdown: str | None) -> Outcome:
    """Log that a source was archived or deleted, and return its outcome with the final status."""
    is_filed = copied.entry and not copied.reason
    if is_filed and copied.change:
        log.info(
            "file.archived",
            source=copied.job,
            name=copied.entry,
            copy=copied.change.value,
            markdown=markdown,
            bytes=copied.size,
            duration_ms=round((time.monotonic() - copied.started) * 1000, 1),
        )
    # Clients clear away the sessions in which nothing was said, which is no news to the user.
    summary = result.summary
    is_empty = summary and summary.skipped is Skip.TOO_SHORT and not summary.turns
    if copied.deleted_entry and not is_empty:
        log.info("source.deleted", source=copied.job, name=copied.deleted_entry, markdown=markdown)
    is_side_file = SideRecord.is_side_path(copied.entry)
    if is_filed and (not is_side_file if copied.change else result.was_rendered):
        copied = copied._replace(status=_status(result))
    return copied._replace(conversations=())


def _status(result: Rendered) -> Status:
    if result.is_newly_faulty:
        return Status.FAILED
    return Status.SKIPPED if result.summary and result.summary.skipped else Status.ARCHIVED
