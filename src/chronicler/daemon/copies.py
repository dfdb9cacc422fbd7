"""When each kind of source is due to be copied."""

import time

from chronicler import clients
from chronicler.clients import database
from chronicler.daemon.schedule import FLOOD, QUIET, Schedule
from chronicler.writer.outcome import Outcome, Status
from chronicler.writer.run import Pipeline
from chronicler.writer.survey import Survey

_RECENT = 5.0  # a file that a scan finds this soon after its last write is live


def database_waits(size: int) -> tuple[float, float]:
    """How long it must be quiet for a snapshot, which copies it all; and the longest wait."""
    return min(3 + size / 5e6, 10), 30 + size / 5e5


class Copies(Schedule):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(lambda job: database.size(str(job)))  # of any other file, just its own
        self.use(pipeline)

    def use(self, pipeline: Pipeline) -> None:
        self._screen, self._ledger = pipeline.screen, pipeline.archive.ledger
        self._waiting: dict[str, set[str]] = {}  # side files, by the start of a session's id

    def notice(self, source: str) -> bool:
        """It has changed. Returns whether it is now due sooner."""
        now, member = time.monotonic(), clients.member(source)
        if member.is_database:
            return self.defer(source, now, *database_waits(database.size(source)))
        if member.is_stand_in and source not in self._ledger.sources:
            return self.defer(source, now, QUIET, QUIET)  # the better log is written just after
        return self.touch(source, now, member.is_fleeting)

    def take_in(self, survey: Survey) -> list[str]:
        """Returns the sources that the scan is to wait for."""
        waiting = {source for some in self._waiting.values() for source in some}
        sizes, recent = {}, []
        for source, status in survey.sources.items():
            is_database = clients.member(source).is_database
            if source not in waiting and not (is_database and self._is_put_off(source)):
                sizes[source] = status.st_size
                if abs(time.time() - status.st_mtime) < _RECENT and not is_database:
                    recent.append(source)
        self.add(sizes)
        if len(recent) > FLOOD:  # not as live ones, which stay in memory for minutes
            self.bring_forward(sorted(recent, key=lambda path: -survey.sources[path].st_mtime))
        else:
            for source in recent:
                self.notice(source)
        return list(sizes)

    def pair_side_files(self, outcome: Outcome) -> None:
        """One that has come before its session is taken again when that is copied."""
        source, due = str(outcome.job), set()
        if outcome.status is Status.WAITING and (member := clients.classify(source)):
            if self._screen.is_waiting(source):
                self._waiting.setdefault(member.owner[:8], set()).add(source)
            else:  # the other lane has just copied it
                due.add(source)
        elif raw := self._ledger.raws.get(outcome.entry):
            due = self._waiting.pop(raw.session[:8] or raw.family, set())
        for side_file in due:
            self.set_due(side_file, time.monotonic())

    def _is_put_off(self, source: str) -> bool:
        """A scan leaves a database that is in use to its own time, but for the first snapshot."""
        is_in_use = abs(time.time() - database.mtime_ns(source) / 1e9) < _RECENT
        if is_in_use and source in self._ledger.sources and source not in self:
            self.notice(source)
        return source in self
