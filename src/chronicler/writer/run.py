"""The one writer, through which the daemon and every command change an archive.

Each job takes the archive's lock, reads what other processes have recorded, does all of its work
and releases the lock. Nothing can change in between, so nothing is checked twice.
"""

import os
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from enum import Enum, auto

from chronicler import clients
from chronicler.archive import folder
from chronicler.archive.records import RawRecord, Reason
from chronicler.clients.homes import Discovery
from chronicler.clients.scan import Scan
from chronicler.meaning.choice import Choice
from chronicler.reader import raw_files
from chronicler.reader.checks import Fault
from chronicler.reader.render import RenderCache
from chronicler.search import index
from chronicler.search.summary import Summary
from chronicler.settings import Settings
from chronicler.transcript.render import redaction_key
from chronicler.writer import events
from chronicler.writer.identity import compare
from chronicler.writer.jobs import OpenFile, Outcome, RenderJob
from chronicler.writer.maintenance import derived, erase, forget, migrate, repair
from chronicler.writer.maintenance.forget import Erased
from chronicler.writer.sources.copy import Copier, IsLastTry
from chronicler.writer.sources.plan import Plan, Planner
from chronicler.writer.sources.skip_rules import SkipRules
from chronicler.writer.store import Store
from chronicler.writer.transcripts.publish import Rendered, Transcripts
from chronicler.writer.vector_store import VectorStore


class Scope(Enum):
    """A scope says what a writer may do besides copying sources."""

    EVERYTHING = auto()
    ADD = auto()
    """The writer updates the index and adds missing transcripts, but replaces or removes none."""
    COPY = auto()
    """The writer makes no transcripts, and only marks the index as incomplete."""


class Writer:
    """Does the jobs on one archive. Only one thread may use it, except where a method says so.

    A method raises OSError if the archive cannot be written, unless it returns outcomes or a plan.
    """

    def __init__(
        self,
        settings: Settings,
        scope: Scope = Scope.EVERYTHING,
        in_force: Callable[[], Settings] | None = None,
    ) -> None:
        """Each job asks `in_force` for its settings, once it has got the lock."""
        self.root = settings.archive
        self.scope = scope
        self._store = Store(settings.archive, settings.mask)
        self._discovery = Discovery(settings)
        self._in_force = in_force or (lambda: settings)
        self._settings_of_caches = settings
        self._has_migrated = False
        self._archived: tuple[RawRecord, ...] = ()
        """The raw records as of the last plan, for the thread that searches the roots."""
        self._use(settings)

    # Questions that take no lock.

    def read_ledger(self) -> None:
        """Read the ledger before the first job. That job reports any failure to read it."""
        with suppress(OSError):
            self._store.refresh()
        self._archived = tuple(self._store.ledger.raws.values())

    def homes(self) -> list[str]:
        """Return the homes that are known without a new search. Any thread may call this."""
        return self._discovery.homes()

    def search_roots(self, pause: Callable[[], None] = lambda: None) -> list[str]:
        """Search the roots, and return all homes. One other thread may call this.

        The search may take long, so `pause` is called often.
        """
        return self._discovery.search(self._archived, pause)

    def knows_source(self, path: str) -> bool:
        """Return True if the ledger has a record of this source."""
        return path in self._store.ledger.sources

    def is_waiting_for_lock(self) -> bool:
        """Return True while a job waits for another process. Any thread may call this."""
        return self._store.is_waiting_for_lock

    def preview(self, found: Scan) -> tuple[dict[str, Reason], int]:
        """Return the due sources with their reasons to be skipped, and the number of the others."""
        present = raw_files.archived_files(self.root) if folder.exists(self.root) else {}
        changed, unchanged = self._planner.changed_sources(found, present)
        statuses = {path: found.sources[path] for path in changed}
        return self._skip_rules().preview(statuses), unchanged

    def files_of(self, names: Collection[str]) -> dict[str, list[str]]:
        """Return the paths within the archive that `forget` would remove, for each conversation."""
        self._store.refresh()
        return forget.files_of(self._store, self._derived, names)

    # Archiving.

    def plan(self, found: Scan, *, sweep: bool) -> Plan:
        """Return the jobs that a scan shows to be due. With `sweep`, remove temporary files too."""
        try:
            with self._job():
                if sweep:
                    self._store.sweep()
                plan = self._planner.plan(found, renders=self.scope is not Scope.COPY)
                self._archived = tuple(self._store.ledger.raws.values())
        except OSError as error:
            return Plan({}, [], {}, 0, error)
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
            with self._job():
                if self._settings_of_caches is not self.settings:
                    caches.clear()
                    self._settings_of_caches = self.settings
                outcomes, jobs = self._copy([path], open_files, is_last_try)
                if jobs:
                    name = self._current_name(jobs[0])
                    cache = caches.pop(name, None)
                    caches[name] = cache or RenderCache(self.root, self.settings)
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
            with self._job():
                return self._copy(paths, open_files, is_last_try)
        except OSError as error:
            return [Outcome.blocked(path, error) for path in paths], []

    def render(self, jobs: Sequence[RenderJob], pool: Executor | None = None) -> list[Outcome]:
        """Bring a batch of conversations up to date in one job, and return the final outcomes."""
        try:
            with self._job():
                rendered = self._render(jobs, {}, pool)
        except OSError as error:
            return [Outcome.blocked(job, error) for job in jobs]
        return self._conclude(jobs, rendered)

    def on_new_index(self, callback: Callable[[], None]) -> None:
        """Have `callback` called whenever a job has had to start the index anew."""
        self._store.index.on_reset = callback

    def close_idle(self) -> None:
        """Close the index, so that an idle process has nothing in the archive open for writing."""
        self._store.index.close()

    # Search by meaning.

    def choose_model(self, chosen: Choice | None) -> None:
        """Record the embedding model, or that there is none. Delete any other model's vectors."""
        with self._job():
            VectorStore(self._store, self.settings).choose(chosen)

    def sole_embedder(self, before_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Keep other processes from embedding during a block. Their jobs go on as usual."""
        return self._store.embedding_lock(before_waiting)

    def store_vectors(self, name: str, chosen: Choice, known: Mapping[bytes, bytes]) -> bool:
        """Store a conversation's vectors, except those whose text has been erased or changed.

        Returns False, and stores nothing, if the archive no longer uses this model.
        """
        with self._job():
            return VectorStore(self._store, self.settings).put(name, chosen, known)

    # Maintenance.

    def prepare(self) -> None:
        """Wait for the job of any other process, and finish a migration or erasure that is due."""
        with self._job():
            self.close_idle()

    def scrub_old_redaction(self) -> None:
        """Remove what earlier redaction settings let in. Call this when a scan's jobs are done."""
        if self.scope is not Scope.EVERYTHING:
            return
        has_new_settings = self._in_force() != self.settings
        if has_new_settings or any(each.has_old_redaction() for each in self._derived):
            with self._job():
                derived.redact_all(self._derived)

    def forget(
        self,
        chosen: Sequence[Summary],
        considered: Container[str],
        *,
        if_unchanged: Mapping[str, set[str]],
    ) -> Erased:
        """Erase the `chosen` conversations, and their subagents that came after those `considered`.

        Nothing is erased unless the conversations in `if_unchanged` still have those checksums.
        """
        with self._job():
            forget.require_unchanged(self._store, if_unchanged)
            return forget.forget(self._store, self._derived, chosen, considered)

    def scrub(self) -> None:
        """Remove all traces of outdated text, such as a title that has been changed since."""
        with self._job():
            erase.scrub(self._store, self._derived, [])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep all writers out while the caller checks the archive, without migrating it.

        An archive that we cannot write is not locked.
        """
        if not folder.is_writable(self.root):
            yield
            return
        with self._store.locked():
            erase.finish(self._store, self._derived)
            yield

    def is_index_corrupt(self) -> bool:
        """Check the whole index, if there is one."""
        with self.paused(), closing(self._store.index):
            return self._has_corrupt_index()

    def discard_index_if_corrupt(self) -> None:
        """Delete the index if it is corrupt. The next plan rebuilds it."""
        with self._job():
            if self._has_corrupt_index():
                self._store.index.discard()

    def repair(self, faults: Sequence[Fault]) -> list[str]:
        """Repair what the sources allow. Return the sources that the caller then has to sync."""
        with self._job():
            return repair.repair(self._store, self.settings, faults)

    @contextmanager
    def _job(self) -> Iterator[None]:
        """Hold the lock for one job, after finishing any migration or erasure that is due."""
        with self._store.locked():
            settings = self._in_force()
            if settings != self.settings:
                self._use(settings)
            if not self._has_migrated or self._store.format != folder.FORMAT:
                migrate.migrate(self._store, self.settings)
                self._has_migrated = True
            erase.finish(self._store, self._derived)
            yield

    def _use(self, settings: Settings) -> None:
        store = self._store
        may_replace = self.scope is Scope.EVERYTHING
        self.settings = settings
        self._planner = Planner(store, settings, self._discovery.projects)
        self._transcripts = Transcripts(store, settings, may_replace=may_replace)
        self._derived = derived.all_stores(store, settings, self._render_all_outdated)
        store.index.redaction = redaction_key(settings)

    def _skip_rules(self) -> SkipRules:
        return SkipRules(self._store, self.settings, self._discovery.projects)

    def _has_corrupt_index(self) -> bool:
        return os.path.exists(index.location(self.root)) and self._store.index.is_corrupt()

    def _render_all_outdated(self) -> None:
        """Render what a scan's jobs have left out, or raise OSError.

        Those are the conversations that wait for their source, or came before a new pattern.
        """
        plan = self._planner.plan(Scan([], {}, {}), renders=True)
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
        copier = Copier(self._store, self.settings, self._skip_rules(), open_files, is_last_try)
        dropped = [path for path in paths if self._is_of_dropped_client(path, open_files)]
        outcomes = copier.copy([path for path in paths if path not in dropped])
        outcomes += [Outcome(path) for path in dropped]
        self._store.commit()
        final = []
        jobs = []
        for outcome in outcomes:
            events.log_skip_or_failure(outcome)
            if outcome.conversations:
                jobs.append(RenderJob(outcome.conversations[0], outcome))
            else:
                final.append(outcome)
        return final, jobs

    def _render(
        self, jobs: Sequence[RenderJob], caches: Mapping[str, RenderCache], pool: Executor | None
    ) -> dict[str, Rendered]:
        # Adopted files, and files whose copy job was killed, have not been compared yet.
        changed = compare.compare_new_files(self._store, self.settings, self._names(jobs))
        if self.scope is not Scope.COPY:
            return self._transcripts.update([*self._names(jobs), *changed], caches, pool)
        self._store.index.mark_incomplete()
        return {}

    def _names(self, jobs: Sequence[RenderJob]) -> list[str]:
        """Return the conversations that these jobs concern."""
        names = [self._current_name(job) for job in jobs]
        return names + [name for job in jobs if job.copied for name in job.copied.conversations]

    def _current_name(self, job: RenderJob) -> str:
        """Return the name of a job's conversation, which may have merged since it was copied."""
        if not job.copied:
            return job.name
        copy = self._store.ledger.file(job.copied.entry or job.copied.deleted_entry)
        return copy.conversation if copy else job.name

    def _conclude(
        self, jobs: Sequence[RenderJob], rendered: Mapping[str, Rendered]
    ) -> list[Outcome]:
        """Log what became of each job now that its transcript is done, and return the outcomes."""
        outcomes = []
        for name, result in rendered.items():
            if result.error:
                outcomes.append(Outcome.blocked(RenderJob(name), result.error))
        for job in jobs:
            name = self._current_name(job)
            outcome = events.conclude(self._store, name, job, rendered.get(name, Rendered()))
            if outcome:
                outcomes.append(outcome)
        return outcomes
