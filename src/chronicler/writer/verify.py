"""Check the folder against the ledger, each raw file against its checksum, and each transcript
against its raw files. A fault counts only if no writer was at the file meanwhile."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import RawRecord, Removal, SideRecord
from chronicler.errors import ChroniclerError, explain
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.transcript.render import recipe
from chronicler.writer import adoption, transcripts
from chronicler.writer.draft import RenderCache, RenderInputs
from chronicler.writer.filing import worth_keeping
from chronicler.writer.grouping import as_version
from chronicler.writer.store import Archive, temporary

_IN_FLIGHT_NS = 5_000_000_000
_INDEX = f"{folder.PRIVATE}/index.db"


class Fault(NamedTuple):
    path: str
    """Within the archive."""
    problem: str
    conversation: str = ""
    raw: RawRecord | SideRecord | None = None


def check_raws(archive: Archive, settings: Settings) -> Iterator[Fault]:
    archive.refresh()
    ledger, present = archive.ledger, adoption.raw_files(archive.root)
    behind = set(adoption.undescribed(archive, present))
    for path in sorted({*behind, *ledger.raws, *ledger.sides}):
        raw, stamp = ledger.held(path), files.stamp_of(f"{archive.root}/{path}")
        try:
            if not os.path.isfile(location := f"{archive.root}/{path}"):
                problem = "is missing" if raw else ""
            elif raw and files.digest(location).hexdigest() == raw.sha256:
                problem = ""
            elif not raw:
                is_ours = SideRecord.is_one(path) or adoption.examine(
                    archive, settings, path, even_broken=False
                )
                problem = "is not in the ledger" if is_ours else ""
            elif files.digest(location, raw.size).hexdigest() == raw.sha256:
                problem = "is longer than the ledger says"
            else:
                problem = "does not match its checksum"
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        if problem:
            with archive.lock():
                is_still = (ledger.held(path), files.stamp_of(location)) == (raw, stamp)
            if is_still:
                yield Fault(
                    path, problem, raw.conversation if isinstance(raw, RawRecord) else "", raw
                )


def check_derived(
    archive: Archive, settings: Settings, faulty: set[str], *, beside_daemon: bool
) -> Iterator[Fault]:
    """The index, and the transcripts but those of the `faulty` conversations."""
    ledger, wanted = archive.ledger, recipe(settings)
    if os.path.exists(index.location(archive.root)):
        is_sound = True  # for all that can be told on a read-only disk
        with suppress(OSError), archive.index.lock():
            is_sound = archive.index.is_sound()
        if not is_sound:
            yield Fault(_INDEX, "is corrupt")
    for name in sorted(set(ledger.conversations) - faulty):
        with archive.lock():
            plan = RenderInputs.of(name, ledger, wanted)
        if problem := _check_transcript(archive, plan, settings):
            with archive.lock():
                is_still = RenderInputs.of(name, ledger, wanted) == plan
                if not is_still or (beside_daemon and _is_in_flight(archive, plan)):
                    continue
            yield Fault(f"md/{name}.md", problem, name)
    yield from _orphans(archive)


def prepare_repair(archive: Archive, settings: Settings, faults: Sequence[Fault]) -> list[str]:
    """Copy again what a source still has, and mark the rest for the pipeline.

    Returns the sources that have changed since, which the pipeline must take as they are now.
    """
    ledger, changed = archive.ledger, []
    stale = [fault.conversation for fault in faults if fault.conversation]
    for fault in faults:
        if fault.path == _INDEX:
            with archive.index.lock():
                archive.index.discard()
        if not (raw := fault.raw) or fault.problem.startswith("is longer"):
            continue
        entry = raw.entry if isinstance(raw, RawRecord) else raw.path
        sources = [s.path for s in ledger.entry_sources[entry] if os.path.isfile(s.path)]
        if not any(_recopy(archive, settings, source, raw) for source in sources):
            changed += sources
    for path in adoption.undescribed(archive, adoption.raw_files(archive.root)):
        adoption.adopt(archive, settings, path)
    for name in set(stale):
        _accept_if_harmless(archive, settings, name)
    with archive.lock():
        for source in filter(None, map(ledger.sources.get, changed)):
            ledger.put(replace(source, stamp=""))
    with archive.index.lock():
        archive.index.write([], stale, len(ledger.conversations))
        if stale:
            archive.index.mark_incomplete()
    return changed


def _accept_if_harmless(archive: Archive, settings: Settings, name: str) -> None:
    """A backup that was taken beside the daemon may list a version that has since been dropped, or
    have a copy of another moment. If the transcript is just what the files give, they are right."""
    ledger = archive.ledger
    with archive.lock():
        plan = RenderInputs.of(name, ledger, "")
    sizes = {raw: files.stamp_of(archive.path(raw)).partition(":")[0] for raw in plan.raws}
    missing = [raw for raw, size in sizes.items() if not size and not raw.is_copy]
    resized = [raw for raw, size in sizes.items() if size not in ("", str(raw.size))]
    if not missing and not resized:
        return
    found = {
        raw: adoption.examine(archive, settings, raw.path, even_broken=False) for raw in resized
    }
    raws = tuple(found.get(raw) or raw for raw in plan.raws if raw not in missing)
    if (
        raws
        and all(found.values())
        and _is_rendered_from(archive, plan._replace(raws=raws), settings)
    ):
        for raw in resized:
            adoption.adopt(archive, settings, raw.path)
        with archive.lock():
            for raw in missing:
                if not os.path.lexists(archive.path(raw)):
                    ledger.put(Removal(raw.path))


def _check_transcript(archive: Archive, plan: RenderInputs, settings: Settings) -> str:
    if not plan.readable:
        return ""
    path = folder.transcript(archive.root, plan.name)
    try:
        transcript = RenderCache(archive.root, settings).render(plan).transcript
    except (ChroniclerError, OSError) as error:
        return f"cannot be made: {explain(error)}"
    if transcript.skipped:
        return f"should not exist ({transcript.skipped})" if transcripts.front_matter(path) else ""
    if not os.path.isfile(path):
        return "is missing"
    return "" if transcripts.equals(path, transcript.parts) else "does not match its raw copy"


def _is_rendered_from(archive: Archive, plan: RenderInputs, settings: Settings) -> bool:
    is_there = os.path.isfile(folder.transcript(archive.root, plan.name))
    return is_there and bool(plan.readable) and not _check_transcript(archive, plan, settings)


def _orphans(archive: Archive) -> Iterator[Fault]:
    """The transcripts that the ledger does not know, and that no raw file stands behind."""
    ledger, root = archive.ledger, archive.root
    for file in sorted(os.listdir(f"{root}/md")) if os.path.isdir(f"{root}/md") else ():
        name = file.removesuffix(".md")
        if name not in ledger.conversations and name not in ledger.published:
            source = transcripts.front_matter(f"{root}/md/{file}").get("source")
            if source and not any(os.path.exists(f"{root}/{d}{source}") for d in ("", "versions/")):
                yield Fault(
                    f"md/{file}",
                    f"is all that is left of {source}: move it out of md/, or delete it",
                )


def _is_in_flight(archive: Archive, plan: RenderInputs) -> bool:
    """Whether it was copied a moment ago, and its transcript is yet to follow."""
    copied = max((archive.ledger.sources[path].archived_ns for path in plan.sources), default=0)
    return plan.published.inputs != plan.inputs and time.time_ns() - copied < _IN_FLIGHT_NS


def _recopy(archive: Archive, settings: Settings, source: str, raw: RawRecord | SideRecord) -> bool:
    """Put a raw file back if the source still starts with exactly its bytes."""
    with archive.staging():
        staged, sha, path = temporary(archive.root), hashlib.sha256(), archive.path(raw)
        try:
            with files.opened(source) as file, open(staged, "xb") as target:
                for chunk in files.chunks(file, 0, raw.size):
                    sha.update(chunk)
                    target.write(chunk)
            if sha.hexdigest() != raw.sha256:
                return False
            os.utime(staged, ns=(raw.mtime_ns, raw.mtime_ns))
            files.fsync(staged)
            stamp = files.stamp_of(path)
            damaged = (
                worth_keeping(archive, settings, raw, staged) if type(raw) is RawRecord else None
            )
            with archive.lock():
                if (archive.ledger.held(raw.path), files.stamp_of(path)) == (raw, stamp):
                    if damaged and type(raw) is RawRecord:
                        archive.keep(raw, as_version(archive, damaged))
                    archive.place(staged, raw)
        finally:
            files.discard(staged)
    return True
