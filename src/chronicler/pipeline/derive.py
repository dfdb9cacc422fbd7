"""The second stage: from a conversation's raw files to its transcript. It needs no lock."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.index import Update
from chronicler.archive.ledger import Ledger, Raw
from chronicler.archive.store import temporary
from chronicler.archive.summary import Summary
from chronicler.conversation import Passage, iso
from chronicler.errors import ChroniclerError, explain
from chronicler.gemini import layout
from chronicler.gemini.reader import Reader, has_oversized
from chronicler.gemini.records import Unparsable
from chronicler.logs import trace
from chronicler.pipeline import transcripts
from chronicler.settings import Settings
from chronicler.transcript.render import Origin, Renderer, Transcript

_SETTLED_NS = 2_000_000_000  # after this long, a half-written last line will stay that way


class Plan(NamedTuple):
    """All that a transcript is made from."""

    name: str
    raws: tuple[Raw, ...]
    """In the order of reading: the file that may still grow comes last."""
    sources: tuple[str, ...]
    fingerprint: str

    @classmethod
    def of(cls, name: str, ledger: Ledger, recipe: str) -> "Plan":
        raws = tuple(sorted(ledger.conversations[name], key=_reading_order))
        sources = sorted(s.path for r in raws if r.is_copy for s in ledger.entry_sources[r.entry])
        inputs = [(raw.path, raw.sha256, raw.project, raw.parent) for raw in raws]
        return cls(
            name, raws, tuple(sources), files.short_hash(repr((recipe, inputs, sources)), 24)
        )

    def latest(self, field: str) -> str:
        return next((value for raw in self.raws[::-1] if (value := getattr(raw, field))), "")


def _reading_order(raw: Raw) -> tuple[bool, bool, bool, int]:
    return layout.is_log(raw.entry), raw.is_copy, not layout.is_set_aside(raw.entry), raw.serial


class Draft:
    """A conversation in memory. While its last file only grows, only the new lines are read."""

    def __init__(self, root: str, settings: Settings) -> None:
        self.previous: tuple[str, Sequence[Passage]] | None = None
        self._root = root
        self._settings = settings
        self._start()

    def _start(self) -> None:
        self._renderer = Renderer(self._settings)
        self.reader = Reader(self._settings, self._renderer.condense)
        self._read: list[Raw] = []

    def render(self, plan: Plan) -> Transcript:
        """Raises ChroniclerError if there is nothing to render from."""
        paths = {raw: f"{self._root}/{raw.path}" for raw in plan.raws if raw.state != "broken"}
        if not paths:
            raise Unparsable("the raw copy is not valid JSON")
        raws = [raw for raw, path in paths.items() if os.path.isfile(path)]
        if not raws:
            raise ChroniclerError("the raw copy is missing", "Run `chronicler verify --repair`.")
        last = raws[-1]
        if self._has_only_grown(raws):
            self._read = []  # until this has worked
            self.reader.read_on(paths[last], last.size)
        else:
            self._start()
            for raw in raws:
                self.reader.read(paths[raw], raw.entry, raw.size)
        self._read = raws
        if self.reader.is_unfinished(last.size) and time.time_ns() - last.mtime_ns > _SETTLED_NS:
            self.reader.note_unfinished()
        names = tuple(raw.base_name for raw in raws)
        origin = Origin(
            os.path.basename(last.path), plan.latest("project"), plan.latest("parent"), names
        )
        return self._renderer.render(self.reader.replay.conversation, origin)

    def _has_only_grown(self, raws: list[Raw]) -> bool:
        before, last = self._read, raws[-1]
        return (
            layout.is_log(last.entry)
            and [raw.serial for raw in before] == [raw.serial for raw in raws]
            and before[:-1] == raws[:-1]
            and before[-1].size <= last.size
        )


@dataclass(slots=True)
class Derived:
    update: Update
    staged: str = ""
    """The new transcript; "" if there is to be none, or if the one in place is the same."""
    damage: dict[tuple[str, str], int | None] = field(default_factory=dict)
    remedy: str = ""


def derive_all(
    root: str,
    settings: Settings,
    plans: Sequence[Plan],
    drafts: Callable[[str], Draft] | None = None,
) -> dict[str, Derived | OSError]:
    """Render each plan and stage the result, or give the error that kept it from being written."""
    results: dict[str, Derived | OSError] = {}
    for plan in plans:
        try:
            draft = drafts(plan.name) if drafts else Draft(root, settings)
            results[plan.name] = _derive(plan, root, draft)
        except OSError as error:
            results[plan.name] = error
    return results


def _derive(plan: Plan, root: str, draft: Draft) -> Derived:
    path = folder.transcript(root, plan.name)
    written = datetime.fromtimestamp(max(0, plan.raws[-1].mtime_ns // 10**9), UTC)
    summary = Summary(
        name=plan.name,
        fingerprint=plan.fingerprint,
        title=plan.raws[-1].entry,
        session=plan.latest("session"),
        parent=plan.latest("parent"),
        project=plan.latest("project"),
        project_hash=plan.latest("project_hash"),
        checkpoint=plan.raws[-1].checkpoint,
        started=iso(written),
        updated=iso(written),
        files=tuple(raw.path for raw in plan.raws),
        sources=plan.sources,
        stamp=files.stamp_of(path),
    )
    try:
        if summary.stamp and any(_is_damaged(raw, root) for raw in plan.raws):
            raise ChroniclerError("the raw copy is damaged", "Run `chronicler verify --repair`.")
        transcript = draft.render(plan)
    except Exception as error:  # a transcript that is there stays: it may be all that is left
        is_expected = isinstance(error, ChroniclerError | OSError)
        summary.skipped = "broken" if all(raw.state == "broken" for raw in plan.raws) else "failed"
        summary.error = explain(error) if is_expected else trace(error)
        remedy = getattr(error, "remedy", "Run `chronicler verify`.")
        return Derived(Update(summary, ()), remedy=remedy)
    summary.title, summary.turns = transcript.title, transcript.turns
    summary.session = draft.reader.replay.conversation.session
    summary.started = iso(transcript.started or written)
    summary.updated = iso(transcript.updated or written)
    summary.marker, summary.marker_turn = transcript.marker or ("", 0)
    summary.skipped = transcript.skipped
    summary.damage = tuple(draft.reader.damage)
    if summary.skipped == "too_short" and has_oversized(summary.damage):
        summary.skipped = "too_large"
    derived = Derived(Update(summary, transcript.passages, draft.previous))
    derived.damage = dict(draft.reader.damage)
    draft.previous = plan.fingerprint, transcript.passages
    if not summary.skipped and not transcripts.holds(path, transcript.parts):
        derived.staged = temporary(root)
        transcripts.write(derived.staged, transcript.parts)
    return derived


def _is_damaged(raw: Raw, root: str) -> bool:
    if not os.path.isfile(path := f"{root}/{raw.path}"):
        return False
    status = os.stat(path)
    is_untouched = (status.st_size, status.st_mtime_ns) == (raw.size, raw.mtime_ns)
    return not is_untouched and files.digest(path, raw.size).hexdigest() != raw.sha256
