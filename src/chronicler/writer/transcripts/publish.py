"""Bring transcripts and their rows in the index up to date, and log what was left out of them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive import folder, ids
from chronicler.archive.records import Removal, TranscriptRecord
from chronicler.batches import in_batches
from chronicler.clients.base import TOO_LARGE
from chronicler.logs import log
from chronicler.reader.render import RenderCache, RenderInputs
from chronicler.search.summary import Skip, Summary
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer.store import Store
from chronicler.writer.transcripts import drafts, kept, markdown_files
from chronicler.writer.transcripts.drafts import Action, Draft, SetAsideReason

# One flush and one commit serve this much.
_TASK_BYTES = 12_000_000
_TASK_CONVERSATIONS = 100
_FEWEST_POOL_TASKS = 4  # With fewer, a small batch would leave some of the pool's processes idle.


class Rendered(NamedTuple):
    """This result says how the update of one conversation's transcript and index rows went."""

    summary: Summary | None = None
    """The conversation's summary, or None if it has no files or could not be written."""
    was_rendered: bool = False
    """False if the transcript and the index were up to date already, or it was postponed."""
    is_newly_faulty: bool = False
    """True if a raw file is missing or damaged, and that was not known before."""
    error: OSError | None = None
    """The error that kept the transcript or the index from being written."""


class Transcripts:
    """Renders conversations and puts the results in place. Use it under the archive's lock."""

    def __init__(self, store: Store, settings: Settings, *, may_replace: bool) -> None:
        """Without `may_replace`, missing transcripts are added, but none is replaced or removed."""
        self._store = store
        self._ledger = store.ledger
        self._settings = settings
        self._may_replace = may_replace
        self._recipe = recipe(settings)

    def update(
        self, names: Iterable[str], caches: Mapping[str, RenderCache], pool: Executor | None
    ) -> dict[str, Rendered]:
        """Bring these conversations up to date, in this order, and return the result for each."""
        results = {}
        due = []
        merged = []
        for name in dict.fromkeys(names):
            inputs = RenderInputs.of(name, self._ledger, self._recipe)
            if not inputs.raws:
                merged.append(name)
                continue
            summary = self._summary_if_current(inputs)
            if summary:
                results[name] = Rendered(summary)
            else:
                due.append((inputs, inputs.size))
        if due:
            self._store.make_folder(folder.TEMPORARY)
        prepare = partial(
            drafts.prepare_all,
            settings=self._settings,
            caches=caches,
            may_replace=self._may_replace,
        )
        share = sum(size for _, size in due) // (_FEWEST_POOL_TASKS if pool else 1)
        tasks = in_batches(due, min(share, _TASK_BYTES), _TASK_CONVERSATIONS)
        all_prepared = pool.map(prepare, tasks) if pool else map(prepare, tasks)
        for prepared in all_prepared:
            results |= self._publish(prepared)
        results |= self._retire(merged)
        return results

    def _summary_if_current(self, inputs: RenderInputs) -> Summary | None:
        if inputs.has_new_raw_bytes:  # Even a current transcript then needs a new record.
            return None
        with suppress(OSError):
            known = self._store.index.get(inputs.name)
            if known and inputs.is_current(self._store.root, known.fingerprint, known.stamp):
                return known
        return None

    def _publish(self, prepared: Mapping[str, Draft | OSError]) -> dict[str, Rendered]:
        """Put drafts in place and then index them. A failure of the index stops no transcript."""
        ready = []
        results = {}
        for name, each in prepared.items():
            if isinstance(each, Draft):
                ready.append(each)
            else:
                results[name] = Rendered(error=each)
        try:
            results |= self._place_all(ready)
        except OSError as error:
            return dict.fromkeys(prepared, Rendered(error=error))
        placed = [draft for draft in ready if draft.inputs.name not in results]
        return results | self._index(placed)

    def _place_all(self, ready: Sequence[Draft]) -> dict[str, Rendered]:
        """Flush, place and record these drafts. Return the results of only those that failed."""
        staged = [draft.staged for draft in ready if draft.staged]
        failures = {}
        try:
            files.flush(staged)
            for draft in ready:
                try:
                    self._place(draft)
                except OSError as error:
                    failures[draft.inputs.name] = Rendered(error=error)
            self._store.commit()
        finally:
            for path in staged:
                files.discard(path)
        return failures

    def _index(self, placed: Sequence[Draft]) -> dict[str, Rendered]:
        """Write these drafts' rows to the index, and log what each has newly left out."""
        index = self._store.index
        try:
            before = [index.get(draft.inputs.name) for draft in placed]
            index.write([draft.update for draft in placed], [], len(self._ledger.conversations))
        except OSError as error:  # Nothing is logged, or it would be again when the index is back.
            return {d.inputs.name: Rendered(d.update.summary, True, error=error) for d in placed}
        results = {}
        for draft, earlier in zip(placed, before, strict=True):
            summary = draft.update.summary
            is_faulty = bool(summary.error) and not (earlier and earlier.error == summary.error)
            is_news = is_faulty or draft.action is not Action.POSTPONE
            results[summary.name] = Rendered(summary, is_news, is_faulty)
            self._log_omissions(draft, earlier)
        return results

    def _place(self, draft: Draft) -> None:
        """Carry out a draft's action, and put the IDs and the new stamp in its summary."""
        store = self._store
        inputs = draft.inputs
        summary = draft.update.summary
        path = folder.transcript(store.root, inputs.name)
        record = self._with_id(inputs, summary)
        if draft.set_aside_reason and draft.action in (Action.WRITE, Action.REMOVE):
            self._set_aside(inputs.name, inputs.name, draft.set_aside_reason)
        if draft.action is Action.REMOVE:
            if os.path.isfile(path):
                os.unlink(path)
            record = TranscriptRecord(path=record.path, ids=record.ids)
        elif draft.record:
            record = replace(draft.record, ids=record.ids, stamp="")
            if draft.staged:
                store.make_folder("md")
                with store.changing(record):
                    os.replace(draft.staged, path)
            record = replace(record, stamp=files.stamp_of(path))
        elif draft.action is Action.REDACT:
            os.replace(draft.staged, path)
        self._ledger.put(record if record.basis else replace(record, inputs=inputs.checksums))
        summary.ids = record.ids or (ids.for_name(inputs.name),)
        summary.stamp = "" if draft.action is Action.POSTPONE else files.stamp_of(path)

    def _with_id(self, inputs: RenderInputs, summary: Summary) -> TranscriptRecord:
        """Return the transcript's record, with a new ID if the conversation has none yet.

        An empty session gets none, so that the session which it resumed can have the short one.
        """
        store = self._store
        ledger = self._ledger
        record = inputs.transcript
        if record.ids or not (summary.turns or summary.checkpoint):
            return record

        def is_taken(identifier: str) -> bool:
            # Users read a short ID off a file's name, so it is left to the file that carries it.
            named = [raw for raw in store.by_session_prefix[identifier] if raw.first_message]
            return (
                (bool(named) and all(raw.conversation != inputs.name for raw in named))
                or (identifier != inputs.name and identifier in ledger.conversations)
                or identifier in ledger.ids
                or store.tombstones.is_retired(identifier)
            )

        raw = inputs.raws[-1]
        stem = clients.parse_name(raw.entry).stem
        saves = ledger.entries[raw.entry] if raw.checkpoint else []
        earlier = [r for r in saves if r.conversation != inputs.name and r.mtime_ns < raw.mtime_ns]
        identifier = ids.choose(inputs.name, stem, summary.session, [*earlier, raw], is_taken)
        return replace(record, ids=(identifier,))

    def _retire(self, names: Sequence[str]) -> dict[str, Rendered]:
        """Clear up after conversations that have no files left, usually because they merged."""
        try:
            if self._may_replace:
                for name in names:
                    self._remove_merged_transcript(name)
            if names:
                self._store.index.write([], names, len(self._ledger.conversations))
        except OSError as error:
            return dict.fromkeys(names, Rendered(error=error))
        return dict.fromkeys(names, Rendered())

    def _remove_merged_transcript(self, name: str) -> None:
        """Delete a transcript if the raw files can reproduce it, or else set it aside."""
        store = self._store
        record = self._ledger.transcript(name)
        path = folder.transcript(store.root, name)
        raws = self._ledger.raws.values()
        made_from = {}
        if record.basis:
            made_from = {raw.lineage_id: raw for raw in raws if str(raw.lineage_id) in record.basis}
        if made_from and os.path.lexists(path):
            if drafts.is_reproducible(store, record, list(made_from.values())):
                os.unlink(path)
            else:
                owner = next(iter(made_from.values())).conversation
                self._set_aside(name, owner, SetAsideReason.UNVERIFIED)
        self._ledger.put(Removal(record.path))

    def _set_aside(self, name: str, owner: str, reason: SetAsideReason) -> None:
        new_path = markdown_files.set_aside(self._store, name, owner)
        path = folder.transcript(self._store.root, name)
        log.warning("transcript.set_aside", markdown=path, kept=new_path, reason=reason.value)
        if self._settings.redact_patterns:
            with suppress(OSError):  # The cleaning after a scan tries again, and reports a failure.
                kept.redact(self._store, self._settings, new_path)

    def _log_omissions(self, draft: Draft, before: Summary | None) -> None:
        """Log the damage, failure or skip of a conversation, unless its last summary had it too."""
        inputs = draft.inputs
        summary = draft.update.summary
        sources = {raw.entry: raw.origin or self._store.path(raw) for raw in inputs.raws}
        for (entry, kind), line in draft.damage:
            if not before or (entry, kind) not in before.damage:
                _log_damage(sources[entry], kind, line)
        if not before or (before.skipped, before.error) != (summary.skipped, summary.error):
            _log_failure_or_skip(sources[inputs.raws[-1].entry], draft)


def _log_damage(source: str, kind: str, line: int | None) -> None:
    if kind == TOO_LARGE:
        remedy = "It is copied. To have it parsed, raise max_document_mb or max_jsonl_mb."
        log.warning("file.skipped", source=source, reason="too_large", remedy=remedy)
    else:
        remedy = "The raw copy keeps it. If the client's format is new, upgrade chronicler."
        log.warning("file.damaged", source=source, error=kind, line=line, remedy=remedy)


def _log_failure_or_skip(source: str, draft: Draft) -> None:
    summary = draft.update.summary
    # A source that does not parse was logged as a failure when it was copied.
    is_logged = summary.skipped is Skip.BROKEN and draft.inputs.sources
    if summary.error and not is_logged:
        log.error("file.failed", source=source, error=summary.error, remedy=draft.remedy)
    elif summary.skipped is Skip.META_SESSION:
        marker = summary.marker
        turn = summary.marker_turn
        log.info("file.skipped", source=source, reason="meta_session", marker=marker, turn=turn)
    elif summary.skipped in (Skip.TOO_SHORT, Skip.NO_LOG):
        log.info("file.skipped", source=source, reason=summary.skipped.value)
