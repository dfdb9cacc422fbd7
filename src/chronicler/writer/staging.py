"""Take a source into a temporary file, unless there is a reason not to. It needs no lock."""

import os
import stat
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import Metadata, RawRecord, Reason, SideRecord
from chronicler.clients import database
from chronicler.clients.base import SourceFile, Unparsable
from chronicler.errors import ChroniclerError, explain
from chronicler.logs import trace
from chronicler.settings import Settings
from chronicler.writer import side_files, snapshot
from chronicler.writer.adoption import probe
from chronicler.writer.filing import Filing, Homework
from chronicler.writer.forget import is_forgotten
from chronicler.writer.outcome import Change, Filed, Outcome, Status
from chronicler.writer.screening import Lookups, Screen, described
from chronicler.writer.store import Archive

_UNWANTED = (Reason.FORGOTTEN, Reason.EXCLUDED, Reason.NOT_CONVERSATION)


class Staged(NamedTuple):
    """A source whose bytes are in a temporary file."""

    outcome: Outcome
    """So far: a failure if it does not parse, and is to be kept all the same."""
    snapshot: snapshot.Snapshot
    file: Callable[[], Filed | Homework | None]
    """Under the lock. None means that another writer came first, so it has to be taken again."""
    is_forgotten: Callable[[], bool]


Identify = Callable[[], Staged | Outcome]
"""What is left to do once a source's bytes have been taken."""


class Stager:
    def __init__(self, archive: Archive, settings: Settings, screen: Screen) -> None:
        self._archive = archive
        self._settings = settings
        self._screen = screen
        self._snapshots = snapshot.Snapshots(archive)

    def take(self, source: str, lookups: Lookups, limit: float) -> Identify | Outcome:
        """Raises Unreadable or Outgrown for the source, and OSError for the archive."""
        try:
            status = os.lstat(source)
        except (FileNotFoundError, NotADirectoryError):
            return Outcome(source)
        except OSError as error:
            raise snapshot.Unreadable(explain(error)) from error
        member, client = clients.member(source), clients.of(clients.entry_for(source))
        outcome = Outcome(source, stamp=snapshot.stamp(source, status, member))
        if client.is_spare(source) or not self._screen.can_hold(member):
            return Outcome(source)
        if not stat.S_ISREG(status.st_mode):
            return self.skipped(outcome, Reason.NOT_REGULAR)
        if member.owner:
            return self._take_side(source, member, outcome, lookups, limit)
        ledger = self._archive.ledger
        known, raw = ledger.source(source), self._screen.blank(source, lookups)
        if self._screen.is_excluded(raw):
            skipped = self.skipped(outcome, Reason.EXCLUDED)
            return skipped._replace(project=raw.project if member.name else "")
        if known.reason in _UNWANTED and (reason := self._screen.reason_to_skip(source, lookups)):
            return self.skipped(outcome, reason)  # judged where it lies, to keep it out of staging
        taken = self._snapshots.take(source, ledger.raws.get(known.entry), limit)
        identify = partial(self._identify, raw=raw, lookups=lookups)
        return partial(_identified, source, taken, identify)

    def skipped(self, outcome: Outcome, reason: Reason) -> Outcome:
        known = self._archive.ledger.source(str(outcome.job))
        is_news = reason != known.reason or not known.stamp
        return Outcome(outcome.job, Status.SKIPPED, outcome.stamp, reason=reason, is_news=is_news)

    def _identify(
        self, taken: snapshot.Snapshot, raw: RawRecord, lookups: Lookups
    ) -> Staged | Outcome:
        opening: tuple[str, ...] = ()
        outcome = Outcome(raw.origin, stamp=taken.stamp, size=taken.size)
        raw = replace(
            taken.extends.with_missing_metadata_from(raw) if taken.extends else raw,
            size=taken.size,
            mtime_ns=taken.mtime_ns,
            sha256=taken.sha256,
        )
        if not taken.extends:
            if not (facts := probe(taken.staged, raw, self._settings)):
                return self.skipped(outcome, Reason.NOT_CONVERSATION)
            raw, opening = described(raw, facts, lookups), facts.opening
            if facts.error:
                outcome = failure(outcome, Unparsable(facts.error))
        if self._screen.is_excluded(raw):
            return self.skipped(outcome, Reason.EXCLUDED)
        is_unwanted = partial(is_forgotten, self._archive, raw, opening)
        if taken.extends:
            return Staged(outcome, taken, partial(self._extend, taken, raw), is_unwanted)
        filing = Filing(self._archive, self._settings, taken.staged, raw)
        return Staged(outcome, taken, filing.file, is_unwanted)

    def _extend(self, tail: snapshot.Snapshot, raw: RawRecord) -> Filed | None:
        archive, before = self._archive, tail.extends
        copy = archive.ledger.raws.get(raw.path)
        if not (before and copy and (copy.serial, copy.sha256) == (before.serial, before.sha256)):
            return None
        if not files.stamp_of(archive.path(copy)).startswith(f"{copy.size}:"):
            return None
        has_grown = raw.size > copy.size
        if has_grown or raw.mtime_ns > copy.mtime_ns:
            grown = replace(
                copy.with_missing_metadata_from(raw),
                size=raw.size,
                mtime_ns=raw.mtime_ns,
                sha256=raw.sha256,
                unsorted=copy.unsorted or not copy.first_message,
            )
            archive.extend(grown, tail.staged)
        return Filed(copy.entry, Change.UPDATED if has_grown else Change.KEPT, (copy.conversation,))

    def _take_side(
        self, source: str, member: SourceFile, outcome: Outcome, lookups: Lookups, limit: float
    ) -> Identify | Outcome:
        archive, known = self._archive, self._archive.ledger.source(source)
        if not (owner := self._screen.owner(source, member, lookups)):
            return Outcome(source, Status.WAITING)
        try:
            if reason := self._screen.reason_to_skip_side(source, member, owner):
                return self.skipped(outcome, reason)
        except FileNotFoundError:
            return Outcome(source)
        except OSError as error:
            raise snapshot.Unreadable(explain(error)) from error
        if not member.is_database:
            taken = self._snapshots.take(source, None, limit)
        elif (
            known.stamp == outcome.stamp and not known.reason and side_files.is_held(archive, known)
        ):
            return Outcome(source)
        else:
            taken = self._snapshots.of_database(source, member.table)

        def identify(taken: snapshot.Snapshot) -> Staged | Outcome:
            about = Metadata()
            if member.is_database:
                if not owner.size and database.count(taken.staged, member.table) is None:
                    return self.skipped(outcome, Reason.NOT_CONVERSATION)
                about = lookups(owner.entry).about(source, taken.staged)
                if self._screen.is_excluded(owner.updated_with(about)):
                    with archive.lock():  # so that no more of it is copied
                        raws = archive.ledger.conversations[owner.conversation]
                        side_files.tell(archive, raws, about)
                    return self.skipped(outcome, Reason.EXCLUDED)
            side = SideRecord(
                size=taken.size, mtime_ns=taken.mtime_ns, sha256=taken.sha256, origin=source
            )
            return Staged(
                Outcome(source, stamp=taken.stamp, size=taken.size),
                taken,
                side_files.SideFiling(archive, member, taken.staged, side, owner, about).file,
                partial(self._screen.is_side_forgotten, member, owner, taken.sha256),
            )

        return partial(_identified, source, taken, identify)


def failure(outcome: Outcome, error: Exception) -> Outcome:
    is_expected = isinstance(error, ChroniclerError)
    return outcome._replace(
        status=Status.FAILED,
        reason=Reason.BROKEN if isinstance(error, Unparsable) else Reason.UNREADABLE,
        error=str(error) if is_expected else trace(error),
        remedy=getattr(error, "remedy", "This is a fault in chronicler; please report it."),
    )


def _identified(
    source: str,
    taken: snapshot.Snapshot | None,
    identify: Callable[[snapshot.Snapshot], Staged | Outcome],
) -> Staged | Outcome:
    """The temporary file goes unless it is to be filed."""
    staged: Staged | Outcome = Outcome(source)
    if taken:
        try:
            staged = identify(taken)
        finally:
            if not isinstance(staged, Staged):
                files.discard(taken.staged)
    return staged
