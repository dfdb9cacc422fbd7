"""Check each raw file against its checksum and each transcript against its raw files."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder, index
from chronicler.archive.ledger import Raw
from chronicler.archive.store import Archive, temporary
from chronicler.errors import ChroniclerError, explain
from chronicler.pipeline import transcripts
from chronicler.pipeline.derive import Draft, Plan
from chronicler.settings import Settings
from chronicler.transcript.render import recipe

_IN_FLIGHT_NS = 5_000_000_000


class Fault(NamedTuple):
    path: str
    """Within the archive."""
    problem: str
    conversation: str = ""
    raw: Raw | None = None


def verify(archive: Archive, settings: Settings, *, beside_daemon: bool) -> Iterator[Fault]:
    """The lock is held only to confirm a fault, so that the daemon can work meanwhile."""
    with archive.lock():
        names = sorted(archive.ledger.conversations)
        is_sound = not os.path.exists(index.location(archive.root)) or archive.index.is_sound()
    if not is_sound:
        yield Fault(f"{folder.PRIVATE}/index.db", "is corrupt")
    for name in names:
        with archive.lock():
            plan = Plan.of(name, archive.ledger, recipe(settings))
        faults = list(_check_raws(archive, plan.raws))
        if faults:
            with archive.lock():
                faults = list(_check_raws(archive, archive.ledger.conversations[name]))
        elif _check_transcript(archive, plan, settings):
            with archive.lock():
                plan = Plan.of(name, archive.ledger, recipe(settings))
                if not (beside_daemon and _is_in_flight(archive, plan)):
                    problem = _check_transcript(archive, plan, settings)
                    faults = [Fault(f"md/{name}.md", problem, name)] if problem else []
        yield from faults


def prepare_repair(archive: Archive, faults: Iterable[Fault]) -> list[str]:
    """Copy again what a source still has, and mark the rest for the pipeline.

    Returns the sources that have changed since, which the pipeline must take as they are now.
    """
    changed = []
    with archive.staging(), archive.lock():
        ledger = archive.ledger
        for fault in faults:
            if not fault.conversation:
                archive.index.discard()
                continue
            if fault.raw and ledger.raws.get(fault.path) == fault.raw:
                known = ledger.entry_sources[fault.raw.entry]
                sources = [source for source in known if os.path.isfile(source.path)]
                if not any(_recopy(archive, source.path, fault.raw) for source in sources):
                    for source in sources:
                        ledger.put(replace(source, stamp=""))
                        changed.append(source.path)
                    continue
            archive.index.write([], [fault.conversation], len(ledger.conversations))
    return changed


def _check_raws(archive: Archive, raws: Iterable[Raw]) -> Iterator[Fault]:
    for raw in raws:
        try:
            if not os.path.isfile(archive.path(raw)):
                problem = "is missing"
            elif files.digest(archive.path(raw)).hexdigest() != raw.sha256:
                problem = "does not match its checksum"
            else:
                continue
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        yield Fault(raw.path, problem, raw.conversation, raw)


def _check_transcript(archive: Archive, plan: Plan, settings: Settings) -> str:
    if all(raw.state == "broken" for raw in plan.raws):
        return ""
    path = folder.transcript(archive.root, plan.name)
    try:
        transcript = Draft(archive.root, settings).render(plan)
    except (ChroniclerError, OSError) as error:
        return f"cannot be made: {explain(error)}"
    if transcript.skipped:
        is_ours = os.path.isfile(path) and not transcripts.is_foreign(path)
        return f"should not exist ({transcript.skipped})" if is_ours else ""
    if not os.path.isfile(path):
        return "is missing"
    return "" if transcripts.holds(path, transcript.parts) else "does not match its raw copy"


def _is_in_flight(archive: Archive, plan: Plan) -> bool:
    """Whether it was copied a moment ago, and its transcript is yet to follow."""
    copied = max((archive.ledger.sources[path].archived_ns for path in plan.sources), default=0)
    known = archive.index.get(plan.name)
    is_published = known is not None and known.fingerprint == plan.fingerprint
    return not is_published and time.time_ns() - copied < _IN_FLIGHT_NS


def _recopy(archive: Archive, source: str, raw: Raw) -> bool:
    """Put a raw file back if the source still starts with exactly its bytes."""
    staged, sha = temporary(archive.root), hashlib.sha256()
    try:
        with files.opened(source) as file, open(staged, "xb") as target:
            for chunk in files.chunks(file, 0, raw.size):
                sha.update(chunk)
                target.write(chunk)
        if sha.hexdigest() != raw.sha256:
            return False
        os.utime(staged, ns=(raw.mtime_ns, raw.mtime_ns))
        files.fsync(staged)
        archive.place(staged, replace(raw, serial=raw.serial + 1))
    finally:
        files.discard(staged)
    return True
