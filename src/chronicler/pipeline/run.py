"""The one pipeline behind `watch`, `sync` and `gather`: copy, read, filter, render, index."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.store import Archive
from chronicler.archive.summary import Summary
from chronicler.logs import log
from chronicler.pipeline.derive import Derived, Draft, Plan, derive_all
from chronicler.pipeline.intake import Intake, IsLastTry
from chronicler.pipeline.outcome import Job, Outcome, Stale, Status
from chronicler.pipeline.publish import publish
from chronicler.pipeline.survey import Surveyor
from chronicler.settings import Settings
from chronicler.transcript.render import recipe

BATCH_BYTES = 16_000_000
BATCH_FILES = 200
_SHARES = 4  # of a batch, for the pool: a task for each file costs more than a small file does


@dataclass(slots=True)
class Batch:
    """Jobs whose sources are copied, and whose transcripts are under way."""

    outcomes: list[Outcome]
    started: float
    held: ExitStack = field(default_factory=ExitStack)
    rendering: list[Callable[[], dict[str, Derived | OSError]]] = field(default_factory=list)
    current: dict[str, Summary] = field(default_factory=dict)
    emptied: list[str] = field(default_factory=list)


def batches(sizes: Iterable[tuple[Job, int]]) -> Iterator[list[Job]]:
    """Group jobs, so that a flush and a commit serve for many."""
    batch: list[Job] = []
    total = 0
    for job, size in sizes:
        if batch and (total + size > BATCH_BYTES or len(batch) == BATCH_FILES):
            yield batch
            batch, total = [], 0
        batch.append(job)
        total += size
    if batch:
        yield batch


class Pipeline:
    def __init__(self, archive: Archive, settings: Settings, *, render: bool = True) -> None:
        self.archive = archive
        self.settings = settings
        self.survey = Surveyor(archive, settings).survey
        self.intake = Intake(archive, settings)
        self._recipe = recipe(settings)
        self.renders = render

    def begin(
        self,
        jobs: Sequence[Job],
        is_last_try: IsLastTry,
        *,
        pool: Executor | None = None,
        drafts: Callable[[str], Draft] | None = None,
    ) -> Batch:
        """Copy the sources, and set the rendering going: in `pool`, or else in `finish`.

        `drafts` supplies each conversation as it was last time, if the caller keeps them.
        """
        batch = Batch([Outcome(job) for job in jobs], time.monotonic())
        try:
            batch.held.enter_context(self.archive.staging())
            sources = [job for job in jobs if isinstance(job, str)]
            batch.outcomes = self.intake.copy(sources, is_last_try) if sources else []
            batch.outcomes += [
                Outcome(j, conversation=j.name) for j in jobs if isinstance(j, Stale)
            ]
            plans = self._plans(batch)
            work = partial(derive_all, self.archive.root, self.settings)
            if pool:
                shares = [plans[start::_SHARES] for start in range(min(_SHARES, len(plans)))]
                batch.rendering = [pool.submit(work, share).result for share in shares]
            else:
                batch.rendering = [partial(work, plans, drafts)]
        except OSError as error:
            for outcome in batch.outcomes:
                if not outcome.reason:
                    outcome.block(error)
        return batch

    def finish(self, batch: Batch) -> list[Outcome]:
        """Publish the transcripts, and log what happened."""
        with batch.held:
            rendered = [pair for render in batch.rendering for pair in render().items()]
            results = {name: each for name, each in rendered if isinstance(each, Derived)}
            errors = {name: each for name, each in rendered if isinstance(each, OSError)}
            try:
                if results or batch.emptied:
                    errors |= publish(self.archive, self._recipe, results, batch.emptied)
            except OSError as error:
                errors |= dict.fromkeys([*results, *batch.emptied], error)
            for derived in results.values():
                if derived.staged:
                    files.discard(derived.staged)
        duration_ms = round((time.monotonic() - batch.started) * 1000, 1)
        for outcome in batch.outcomes:
            made = results.get(outcome.conversation)
            summary = made.update.summary if made else batch.current.get(outcome.conversation)
            blocked = errors.keys() & {outcome.conversation, *outcome.affected}
            self._conclude(outcome, None if blocked else summary, bool(made), duration_ms)
            if blocked:
                outcome.block(errors[blocked.pop()])
        return batch.outcomes

    def _plans(self, batch: Batch) -> list[Plan]:
        archive, plans = self.archive, []
        with archive.lock():
            if not self.renders:
                archive.index.mark_incomplete()
                return []
            names: list[str] = []
            for outcome in batch.outcomes:
                # Even a source that was not copied: the survey leaves its transcript to this job.
                source = archive.ledger.sources.get(str(outcome.job))
                if source and (copy := archive.ledger.raws.get(source.entry)):
                    outcome.conversation = copy.conversation
                names += filter(None, [outcome.conversation, *sorted(outcome.affected)])
            changed = {o.conversation for o in batch.outcomes if o.copy not in ("", "kept")}
            for name in dict.fromkeys(names):
                plan = Plan.of(name, archive.ledger, self._recipe)
                known = None if name in changed else archive.index.get(name)
                stamp = files.stamp_of(folder.transcript(archive.root, name))
                if not plan.raws:
                    batch.emptied.append(name)
                elif known and (known.fingerprint, known.stamp) == (plan.fingerprint, stamp):
                    batch.current[name] = known
                else:
                    plans.append(plan)
        return plans

    def _conclude(
        self, outcome: Outcome, summary: Summary | None, was_rendered: bool, duration_ms: float
    ) -> None:
        source = outcome.job
        if outcome.reason:
            if outcome.is_news and outcome.status is Status.SKIPPED:
                log.info("file.skipped", source=source, reason=outcome.reason)
            elif outcome.is_news and outcome.status is Status.FAILED:
                log.error("file.failed", source=source, error=outcome.error, remedy=outcome.remedy)
            return
        is_rebuilt = was_rendered and summary is not None
        if not outcome.copy and not is_rebuilt:
            return
        markdown = None
        if summary and not summary.skipped:
            markdown = folder.transcript(self.archive.root, summary.name)
        if summary and summary.skipped:
            outcome.status = Status.FAILED if summary.error else Status.SKIPPED
        elif outcome.status is Status.UNCHANGED:
            outcome.status = Status.ARCHIVED
        if outcome.name:
            log.info(
                "file.archived",
                source=source,
                name=outcome.name,
                copy=outcome.copy or "kept",
                markdown=markdown,
                bytes=outcome.size,
                duration_ms=duration_ms,
            )
        elif markdown:
            log.debug("transcript.rebuilt", markdown=markdown)
