"""Check the archive, and repair what can be repaired."""

import time
from typing import NamedTuple

from chronicler import clients
from chronicler.api.view import ArchiveView
from chronicler.archive import folder
from chronicler.archive.records import SideRecord
from chronicler.clients.scan import scan
from chronicler.daemon.instance import daemon_report, needs_restart
from chronicler.daemon.once import open_writer, run_once
from chronicler.reader import checks
from chronicler.writer import Scope, Writer


class Verified(NamedTuple):
    """This result says what `verify` has checked, found and repaired."""

    raw_files: int
    faults: list[checks.Fault]
    repaired: list[str]
    """The paths within the archive of the files that had a fault and no longer have one."""
    is_partial: bool
    """True if some transcripts were not checked, because a `sync` has to render them first."""


def verify(view: ArchiveView, *, repair: bool) -> Verified:
    """Check the archive. With `repair`, mend the faults and return those that remain."""
    view.require_archive()
    writer = open_writer(view.settings, Scope.EVERYTHING if repair else Scope.ADD, view.options)
    if not repair:
        return _check(writer)
    writer.prepare()  # This migrates an earlier format, so that the check covers everything.
    before = _check(writer)
    changed = writer.repair(before.faults)
    homes = {clients.source_at(path).home for path in changed} - {""}
    run_once(writer, scan(homes, view.settings), time.monotonic())
    after = _check(writer) if before.faults else before
    left = {fault.path for fault in after.faults}
    return after._replace(repaired=[each.path for each in before.faults if each.path not in left])


def _check(writer: Writer) -> Verified:
    checker = checks.Checker(writer.settings, writer.paused)
    archive = checker.archive
    faults = checker.files()
    unrecorded = [fault.path for fault in faults if not SideRecord.is_side_path(fault.path)]
    raw_files = len({*archive.ledger.raws, *unrecorded})
    faults += checker.links()
    daemon = daemon_report(archive.root)
    if archive.format != folder.FORMAT or needs_restart(daemon):
        return Verified(raw_files, faults, [], is_partial=True)
    if writer.is_index_corrupt():
        faults.append(checks.Fault(checks.INDEX, "is corrupt"))
    faulty = {fault.conversation for fault in faults}
    faults += checker.transcripts(faulty, beside_daemon=daemon is not None)
    faults += checker.orphans()
    return Verified(raw_files, faults, [], is_partial=checker.awaits_sync)
