"""Check the archive, and mend what can be."""

import time
from typing import NamedTuple

from chronicler import clients
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.archive.records import SideRecord
from chronicler.daemon.instance import daemon_report, is_of_another_release
from chronicler.daemon.once import open_pipeline, run_once
from chronicler.errors import RESTART
from chronicler.settings import Settings
from chronicler.writer.run import Scope
from chronicler.writer.store import Archive
from chronicler.writer.verify import Fault, check_derived, check_raws, prepare_repair


class Verified(NamedTuple):
    raw_files: int
    faults: list[Fault]
    repaired: list[str]
    unchecked: str
    """Why the transcripts and the index were not checked, and what to do; "" if they were."""


def verify(view: ArchiveView, *, repair: bool) -> Verified:
    view.require_archive()
    settings = view.settings
    if not repair:
        return _check(Archive(view.root), settings)
    pipeline = open_pipeline(settings, Scope.EVERYTHING)
    before = _check(pipeline.archive, settings)
    members = map(clients.classify, prepare_repair(pipeline.archive, settings, before.faults))
    survey = pipeline.surveyor.sources({member.home for member in members if member})
    run_once(pipeline, survey, time.monotonic())
    after = _check(pipeline.archive, settings) if before.faults else before
    left = {fault.path for fault in after.faults}
    return after._replace(repaired=[each.path for each in before.faults if each.path not in left])


def _check(archive: Archive, settings: Settings) -> Verified:
    faults, daemon = list(check_raws(archive, settings)), daemon_report(archive.root)
    raws = {
        *archive.ledger.raws,
        *(each.path for each in faults if not SideRecord.is_one(each.path)),
    }
    unchecked = ""
    if is_of_another_release(daemon):
        unchecked = f"the daemon is of another release. {RESTART}"
    elif archive.format != folder.FORMAT:
        unchecked = "the rest is an earlier release's. `chronicler sync` brings it up to date."
    else:
        faulty = {fault.conversation for fault in faults}
        faults += check_derived(archive, settings, faulty, beside_daemon=daemon is not None)
        archive.index.rest()
    return Verified(len(raws), faults, [], unchecked)
