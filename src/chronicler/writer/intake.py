"""The first stage: copy sources into the archive."""

import math
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Reason
from chronicler.clients import database
from chronicler.settings import Settings
from chronicler.writer.filing import Homework
from chronicler.writer.outcome import Change, Filed, Outcome, Status
from chronicler.writer.screening import Screen
from chronicler.writer.snapshot import Outgrown
from chronicler.writer.staging import Staged, Stager, failure
from chronicler.writer.store import Archive

_T = TypeVar("_T")
IsLastTry = Callable[[str, str], bool]
"""Given a source and its stamp: whether a failure now is final."""


class Intake:
    def __init__(self, archive: Archive, settings: Settings, screen: Screen) -> None:
        self._archive = archive
        self._screen = screen
        self._stager = Stager(archive, settings, screen)

    def copy(
        self, sources: Sequence[str], is_last_try: IsLastTry, limit: float = math.inf
    ) -> list[Outcome]:
        """Stage the sources and flush them, and only then take the lock to put them in place.

        Those of more than `limit` bytes are left.
        """
        archive, started = self._archive, time.monotonic()
        outcomes: dict[str, Outcome] = {}
        try:
            with archive.staging():
                while left := [source for source in sources if source not in outcomes]:
                    archive.refresh()
                    logs = [path for path in left if not clients.member(path).owner]
                    left = logs or left  # a side file needs its session
                    self._file_all(self._stage_all(left, is_last_try, limit), outcomes)
        except OSError as error:
            outcomes = {source: Outcome.blocked(source, error) for source in sources} | outcomes
        return [outcomes[source]._replace(started=started) for source in sources]

    def _stage_all(
        self, sources: Sequence[str], is_last_try: IsLastTry, limit: float
    ) -> list[Staged | Outcome]:
        """Take all, and then identify all: in a row that is quicker than between copies."""
        take = partial(self._stager.take, lookups=self._screen.lookups(), limit=limit)
        taken = {source: _attempt(source, partial(take, source)) for source in sources}
        staged = (_attempt(path, each) if callable(each) else each for path, each in taken.items())
        return [self._put_off_if_failed(each, is_last_try) for each in staged]

    def _put_off_if_failed(
        self, staged: Staged | Outcome, is_last_try: IsLastTry
    ) -> Staged | Outcome:
        outcome = staged.outcome if isinstance(staged, Staged) else staged
        if outcome.status is not Status.FAILED:
            return staged
        known = self._archive.ledger.source(source := str(outcome.job))
        is_news = (known.reason, known.stamp) != (outcome.reason, outcome.stamp)
        outcome = outcome._replace(is_news=is_news)
        if is_news and not is_last_try(source, outcome.stamp):
            _unstage(staged)
            return outcome._replace(status=Status.RETRY)
        return staged._replace(outcome=outcome) if isinstance(staged, Staged) else outcome

    def _file_all(self, items: list[Staged | Outcome], outcomes: dict[str, Outcome]) -> None:
        """Adds the outcome of each, but of those that another writer makes us take again."""
        staged = [item for item in items if isinstance(item, Staged)]
        try:
            # A tail needs none: it is flushed as part of its copy.
            files.flush([item.snapshot.staged for item in staged if not item.snapshot.extends])
            held_back: dict[str, deque[tuple[Homework, Staged]]] = defaultdict(deque)
            while items:
                results = self._archive.in_turns(self._file, items)
                for item, result in reversed(list(zip(items, results, strict=True))):
                    if callable(result) and isinstance(item, Staged):
                        name = clients.entry_for(str(item.outcome.job))
                        held_back[name].appendleft((result, item))
                    elif isinstance(result, Outcome):
                        outcomes[str(result.job)] = result
                # One of a name at a time: filing it would void what was found for the others.
                items = [_guarded(*each.popleft()) for each in held_back.values() if each]
        finally:
            for item in staged:
                _unstage(item)

    def _file(self, item: Staged | Outcome) -> Outcome | Homework | None:
        """Under the lock."""
        if isinstance(item, Outcome):
            return self._record(item, "")
        outcome, sha256 = item.outcome, item.snapshot.sha256
        if item.is_forgotten():
            return self._record(self._stager.skipped(outcome, Reason.FORGOTTEN), "")
        try:
            filed = item.file()
        except OSError as error:
            return Outcome.blocked(outcome.job, error)
        if not isinstance(filed, Filed):
            return filed
        outcome = outcome._replace(entry=filed.entry, conversations=filed.conversations)
        if (
            filed.change is not Change.KEPT
            or sha256 != self._archive.ledger.source(str(outcome.job)).sha256
        ):
            status = outcome.status if outcome.reason else Status.ARCHIVED
            outcome = outcome._replace(change=filed.change, status=status)
        return self._record(outcome, sha256)

    def _record(self, outcome: Outcome, sha256: str) -> Outcome:
        ledger, known = self._archive.ledger, self._archive.ledger.source(str(outcome.job))
        if outcome.status is Status.BLOCKED:
            return outcome
        if outcome.status is not Status.RETRY and (outcome.entry or outcome.reason):
            known = replace(known, stamp=outcome.stamp, reason=outcome.reason, error=outcome.error)
            known = replace(known, deleted=False, project=outcome.project)
            if outcome.entry:
                archived_ns = time.time_ns() if outcome.change else known.archived_ns
                known = replace(known, entry=outcome.entry, sha256=sha256, archived_ns=archived_ns)
            ledger.put(known)
        if not outcome.entry and (copy := ledger.raws.get(known.entry)):
            # The survey leaves a transcript to its source's job, even if that copies nothing.
            return outcome._replace(conversations=(copy.conversation,))
        return outcome


def _attempt(source: str, step: Callable[[], _T]) -> _T | Outcome:
    """Whatever goes wrong with one file is that file's outcome, and no other's."""
    try:
        return step()
    except Outgrown:
        return Outcome(source, Status.OUTGROWN)
    except OSError as error:
        return Outcome.blocked(source, error)
    except Exception as error:
        stamp_of = database.stamp if clients.member(source).is_database else files.stamp_of
        return failure(Outcome(source, stamp=stamp_of(source)), error)


def _guarded(homework: Homework, item: Staged) -> Staged | Outcome:
    """The item, to be filed again now that more is known; or what has ended it."""
    try:
        homework()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.exists(item.snapshot.staged):
            return item  # another writer has moved the copy
        return Outcome.blocked(item.outcome.job, error)
    except Exception as error:
        return failure(item.outcome, error)
    return item


def _unstage(item: Staged | Outcome) -> None:
    if isinstance(item, Staged):
        files.discard(item.snapshot.staged)
