"""The one pipeline behind `watch`, `sync` and `gather`: copy, sort, render, publish."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import Reason, SideRecord, SourceRecord
from chronicler.logs import log
from chronicler.search.summary import Skip
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer.derive import Derived, derive_all
from chronicler.writer.discovery import Discovery
from chronicler.writer.draft import RenderCache, RenderInputs
from chronicler.writer.intake import Intake
from chronicler.writer.outcome import Outcome, RenderJob, Status
from chronicler.writer.publish import Rendered, publish, retire
from chronicler.writer.screening import Screen
from chronicler.writer.sorting import Sorter
from chronicler.writer.store import Archive
from chronicler.writer.survey import Survey, Surveyor

BATCH_BYTES = 16_000_000
BATCH_FILES = 200
_SHARES = 4  # of a batch, for the pool: a task for each file costs more than a small file does
_TRIES = 5  # at a conversation that other writers keep changing; the next scan has it after that

_Job = TypeVar("_Job")
Drafts = Callable[[str], RenderCache]
"""Supplies each conversation as it was last time, if the caller keeps them."""


class Scope(Enum):
    """What a pipeline may do besides copying."""

    EVERYTHING = auto()
    ADD = auto()
    """Bring the index up to date and add missing transcripts, but replace or remove none."""
    COPY = auto()
    """Nothing, but tell the index that it is behind."""
    BESIDE_OTHER_RELEASE = auto()
    """Nothing: the transcripts and the index are left to the daemon that is running."""


def batches(
    sizes: Iterable[tuple[_Job, int]], room: Callable[[int], int] = lambda _: BATCH_BYTES
) -> Iterator[list[_Job]]:
    """Group jobs, so that a flush and a commit serve for many.

    `room` gives the bytes that a batch may have, from those of all the batches before it.
    """
    batch: list[_Job] = []
    done = total = 0
    for job, size in sizes:
        if batch and (total + size > room(done) or len(batch) == BATCH_FILES):
            yield batch
            batch, done, total = [], done + total, 0
        batch.append(job)
        total += size
    if batch:
        yield batch


class Pipeline:
    def __init__(self, archive: Archive, settings: Settings, scope: Scope) -> None:
        self.archive = archive
        self.settings = settings
        self.scope = scope
        self.renders = scope in (Scope.EVERYTHING, Scope.ADD)
        self.discovery = Discovery(archive, settings)
        self.surveyor = Surveyor(archive, settings, self.discovery.projects, renders=self.renders)
        self.screen = Screen(archive, settings, self.discovery.projects)
        self.intake = Intake(archive, settings, self.screen)
        self._sorter = Sorter(archive, settings)
        self._recipe = recipe(settings)

    def rest(self) -> None:
        self._sorter.rest()
        self.archive.index.rest()

    def render(
        self,
        names: Sequence[str],
        *,
        pool: Executor | None = None,
        drafts: Drafts | None = None,
        just_copied: Set[str] = frozenset(),
        tries: int = _TRIES,
    ) -> Callable[[], dict[str, Rendered]]:
        """Begin to bring conversations up to date. Call the result to finish that.

        The work between is done in `pool`, or else in that call.
        """
        archive, held = self.archive, ExitStack()
        try:
            names = list(dict.fromkeys([*names, *self._sorter.sort(names)]))
            if not self.renders:
                self._note_copies()
                return dict
            archive.refresh()
            erasures = archive.tombstones.stamp
            plans = archive.in_turns(
                lambda n: RenderInputs.of(n, archive.ledger, self._recipe), names
            )
            rendered = self._current([plan for plan in plans if plan.raws])
            due = [
                plan._replace(just_copied=just_copied & {raw.path for raw in plan.raws})
                for plan in plans
                if plan.raws and plan.name not in rendered
            ]
            held.enter_context(archive.staging())
        except OSError as error:
            return {name: Rendered(error=error) for name in names}.copy
        may_replace = self.scope is Scope.EVERYTHING
        work = partial(derive_all, archive.root, self.settings, may_replace=may_replace)
        shares: list[Callable[[], dict[str, Derived | OSError]]] = [partial(work, due, drafts)]
        if pool:
            shares = [pool.submit(work, due[n::_SHARES]).result for n in range(_SHARES) if due[n:]]

        def finish() -> dict[str, Rendered]:
            with held:
                results = {name: each for share in shares for name, each in share().items()}
                rendered.update(self._publish(results, erasures))
            rendered.update(self._retire([plan.name for plan in plans if not plan.raws]))
            if tries > 1 and (overtaken := [name for name in names if name not in rendered]):
                rendered.update(self.render(overtaken, drafts=drafts, tries=tries - 1)())
            return rendered

        return finish

    def conversations_of(self, copied: Iterable[Outcome]) -> list[str]:
        """Those to render for these sources. One may have merged into another since its copy."""
        names = []
        for outcome in copied:
            copy = self.archive.ledger.held(outcome.entry)
            names += [*outcome.conversations, *([copy.conversation] if copy else [])]
        return names

    def conclude(self, copied: Outcome, rendered: Mapping[str, Rendered]) -> Outcome:
        """Log what became of a source, now that its transcript has been dealt with."""
        source = copied.job
        if copied.is_news and copied.status is Status.SKIPPED:
            if copied.reason is Reason.TOO_LARGE:
                remedy = "It is not copied. To have it, raise max_side_file_mb."
                log.warning("file.skipped", source=source, reason="too_large", remedy=remedy)
            else:
                log.info("file.skipped", source=source, reason=copied.reason.value)
        elif copied.is_news and copied.status is Status.FAILED:
            log.error("file.failed", source=source, error=copied.error, remedy=copied.remedy)
        if copied.reason or not copied.entry:
            return copied
        copy = self.archive.ledger.held(copied.entry)
        result = rendered.get(copy.conversation if copy else "", Rendered())
        if not copied.change:
            return copied._replace(status=_status(result)) if result.was_redone else copied
        log.info(
            "file.archived",
            source=source,
            name=copied.entry,
            copy=copied.change.value,
            markdown=self._markdown(result),
            bytes=copied.size,
            duration_ms=round((time.monotonic() - copied.started) * 1000, 1),
        )
        return (
            copied if SideRecord.is_one(copied.entry) else copied._replace(status=_status(result))
        )

    def outcome(self, job: RenderJob, rendered: Mapping[str, Rendered], *, alone: bool) -> Outcome:
        """What became of a conversation; `alone` if it was not rendered for a source's sake."""
        result = rendered.get(job.name, Rendered())
        if result.error:
            return Outcome.blocked(job, result.error)
        if alone and result.was_redone and (markdown := self._markdown(result)):
            log.debug("transcript.rebuilt", markdown=markdown)
        return Outcome(job, _status(result) if result.was_redone else Status.UNCHANGED)

    def log_deletions(self, survey: Survey) -> None:
        """Say, once, that the client has deleted something and the archive has it."""
        ledger = self.archive.ledger

        def mark(source: SourceRecord) -> bool:
            if is_news := ledger.sources.get(source.path) == source:
                ledger.put(replace(source, deleted=True))
            return is_news

        for sources in batches((source, 0) for source in self.surveyor.deleted(survey)):
            copies = {source: copy for source in sources if (copy := ledger.held(source.entry))}
            rendered = self.render([copy.conversation for copy in copies.values()])()
            for source, is_news in zip(sources, self.archive.in_turns(mark, sources), strict=True):
                result = rendered.get(copies[source].conversation) if source in copies else None
                summary = result.summary if result else None
                # The client clears away the sessions in which nothing was said.
                is_empty = summary and summary.skipped is Skip.TOO_SHORT and not summary.turns
                if is_news and result and not is_empty:
                    markdown = self._markdown(result)
                    log.info(
                        "source.deleted", source=source.path, name=source.entry, markdown=markdown
                    )

    def _note_copies(self) -> None:
        if self.scope is Scope.COPY:
            with self.archive.index.lock():
                self.archive.index.mark_incomplete()

    def _current(self, plans: list[RenderInputs]) -> dict[str, Rendered]:
        """Those that need nothing. The index is not waited for where a raw file has changed."""
        archive, current = self.archive, {}
        for plan in plans:
            if plan.published.inputs == plan.inputs:
                with suppress(OSError), archive.index.lock():
                    known = archive.index.get(plan.name)
                    stamp = files.stamp_of(folder.transcript(archive.root, plan.name))
                    if known and (known.fingerprint, known.stamp) == (plan.fingerprint, stamp):
                        current[plan.name] = Rendered(known)
        return current

    def _publish(
        self, results: Mapping[str, Derived | OSError], erasures: str
    ) -> dict[str, Rendered]:
        derived = [each for each in results.values() if isinstance(each, Derived)]
        failed = {n: Rendered(error=e) for n, e in results.items() if isinstance(e, OSError)}
        try:
            return failed | publish(self.archive, self._recipe, derived, erasures)
        except OSError as error:
            return dict.fromkeys(results, Rendered(error=error))
        finally:
            for each in derived:
                if each.staged:
                    files.discard(each.staged)

    def _retire(self, names: list[str]) -> dict[str, Rendered]:
        try:
            if names:
                retire(self.archive, names, may_remove=self.scope is Scope.EVERYTHING)
        except OSError as error:
            return dict.fromkeys(names, Rendered(error=error))
        return dict.fromkeys(names, Rendered())

    def _markdown(self, result: Rendered) -> str | None:
        if not result.summary or result.summary.skipped:
            return None
        return folder.transcript(self.archive.root, result.summary.name)


def _status(result: Rendered) -> Status:
    if result.is_newly_faulty:
        return Status.FAILED
    return Status.SKIPPED if result.summary and result.summary.skipped else Status.ARCHIVED
