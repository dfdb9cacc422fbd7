"""Read the logs of one Antigravity conversation, and its database if they lack some turns."""

import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from msgspec.structs import replace

from chronicler import files
from chronicler.archive.records import State
from chronicler.clients.antigravity import layout, snapshot
from chronicler.clients.antigravity.history import Slot
from chronicler.clients.antigravity.merge import merge
from chronicler.clients.antigravity.steps import Step, StepKind, StepReader
from chronicler.clients.antigravity.turn_builder import TurnBuilder
from chronicler.clients.antigravity.usage import StoredRequests
from chronicler.clients.base import TOO_LARGE, File, Identity
from chronicler.conversation import Conversation
from chronicler.settings import Settings

_KINDS_OF_DAMAGE = 20  # No more are reported, so that no input can flood the log.


class Reader:
    """Replays logs, oldest first, into one conversation."""

    _name: str
    _lines: StepReader

    def __init__(self, settings: Settings, condense: Callable[[str], str]) -> None:
        self._builder = TurnBuilder(condense, keeps_thoughts=settings.thoughts)
        self._recovered = TurnBuilder(condense, keeps_thoughts=settings.thoughts, is_database=True)
        self._first_logged: int | None = None  # This is the lowest step number that a log has.
        self._stored = StoredRequests()
        self.has_recovered = False
        self.recovered_end = 0
        self.damage: dict[tuple[str, str], int | None] = {}
        self._max_line = _max_line(settings)
        self._max_log = int(settings.max_jsonl_mb * 1e6)

    @property
    def conversation(self) -> Conversation:
        """This has the turns and tokens of the logs, and those that only the database has."""
        logged = self._builder.conversation
        steps = self._builder.request_steps
        usage = self._stored.combined(logged.usage, steps, self._first_logged)
        if usage is not logged.usage:
            logged = replace(logged, usage=usage)
        entries = []
        if self.has_recovered:
            entries = merge(self._builder.history, self._recovered.history)
        places = [place for place, each in enumerate(entries) if not each.is_logged]
        self.recovered_end = places[-1] + 1 if places else 0
        if not places:
            return logged
        return replace(
            logged,
            turns=[each.turn for each in entries],
            recovered_turns=sum(rank == place for rank, place in enumerate(places)),
            summary=logged.summary or self._recovered.conversation.summary,
        )

    def begin(self, name: str) -> None:
        # The weak reference avoids a cycle, so a large conversation is freed as soon as it is
        # dropped. An idle daemon would not run the garbage collector for a long time.
        self._lines = StepReader(self._max_line, partial(Reader._report, weakref.proxy(self)))
        self._name = name
        session = layout.session_of(name)
        self._builder.conversation.session = session
        self._recovered.conversation.session = session
        self._builder.history.begin_file()

    def read_from(self, file: BinaryIO, size: int) -> None:
        unknown = self._builder.unknown
        kind = layout.kind_of(self._name)
        lines: dict[Slot, int] = {}
        if size > self._max_log:
            self._report(TOO_LARGE)
        for record in self._lines.read(file, min(size, self._max_log)):
            step = Step.of(record, kind)
            if not step:
                self._report("an unknown record")
                continue
            if self._first_logged is None or step.number < self._first_logged:
                self._first_logged = step.number
            slot = self._builder.take(step)
            if slot and slot in unknown:
                lines[slot] = self._lines.line
        for slot, line in lines.items():
            if slot in unknown:  # Otherwise the step has turned out to be a tool's result.
                name = unknown[slot] if re.fullmatch(r"[A-Z_\d]{1,60}", unknown[slot]) else "?"
                self._report(f"an unknown step ({name})", line)

    def recover(self, snapshots: Callable[[], Sequence[str]]) -> None:
        if self._first_logged is None or self._first_logged > 0:
            paths = snapshots()
            # The log of a fork starts late by design, because the earlier turns are its parent's.
            if self._first_logged is None or not any(map(snapshot.is_fork, paths)):
                self.recover_all(paths)

    def recover_all(self, paths: Sequence[str]) -> None:
        """Take every turn that the logs lack from these snapshots, of which the oldest is first."""
        self.has_recovered = bool(paths)
        for path in paths:
            self._recovered.history.begin_file()
            self._recovered.conversation.summary = snapshot.title(path)
            for step in snapshot.steps(path, self._max_line, self._report):
                self._recovered.take(step)

    def read_usage(self, paths: Sequence[str]) -> None:
        """Take the token counts that the logs lack from these snapshots, and no others."""
        self._stored = StoredRequests(self._builder.conversation.session, paths)

    def has_stopped(self, path: str, *, is_much_newer: bool) -> bool:
        """Return True if a snapshot is further ahead of the logs than it gets in normal use.

        That takes two prompts, or one with a reply if the snapshot is much newer than the logs.
        """
        history = self._builder.history
        prompts = 0
        for step in snapshot.steps(path, self._max_line, lambda _: None, history.end):
            if history.has(step.number, step.time):
                continue
            if step.kind is StepKind.PROMPT and not step.field("source"):
                prompts += 1
            has_reply = prompts > 0 and step.kind is StepKind.REPLY
            if prompts > 1 or (has_reply and is_much_newer):
                return True
        return False

    def note_if_unfinished(self, size: int) -> None:
        is_unfinished = self._lines.offset + 2 < size <= self._max_log
        if is_unfinished and (self._name, TOO_LARGE) not in self.damage:
            self._report("an unfinished last line")

    def complete(self, folders: Sequence[str]) -> None:
        """Do nothing, because no side file has more of a tool's result than the log has."""

    def _report(self, kind: str, line: int = 0) -> None:
        if len(self.damage) < _KINDS_OF_DAMAGE or kind == TOO_LARGE:
            self.damage.setdefault((self._name, kind), line or self._lines.line)


def identify(file: File, settings: Settings) -> Identity | None:
    """Identify a log by its name, because it has no header. It is kept whatever is in it."""
    if session := layout.session_of(file.name):
        return Identity(
            State.PARSED, session=session, first_message=session, logical_name=file.name
        )
    records = islice(_records(file, settings, lambda _: None), 10)
    return Identity(State.PARSED) if any(map(Step.of, records)) else None


def contains(holder: File, other: File, settings: Settings) -> bool:
    """Return True if `holder` has each record of `other`, in the same order, with every field."""
    with files.opened(holder.path) as first, files.opened(other.path) as second:
        if files.same_start(first, second, os.fstat(second).st_size):
            return True
    damage: list[str] = []
    held = _records(holder, settings, lambda _: None)
    wanted = _records(other, settings, damage.append)
    return all(any(_holds(new, old) for new in held) for old in wanted) and not damage


def _holds(new: Any, old: Any) -> bool:
    return isinstance(new, dict) and isinstance(old, dict) and old.items() <= new.items()


def _records(file: File, settings: Settings, report: Callable[[str], None]) -> Iterator[Any]:
    with open(file.path, "rb") as stream:
        lines = StepReader(_max_line(settings), report)
        size = os.fstat(stream.fileno()).st_size
        yield from lines.read(stream, size)
        if lines.offset < size:
            report("an unfinished last line")


def _max_line(settings: Settings) -> int:
    return max(1, int(settings.max_document_mb * 1e6))
