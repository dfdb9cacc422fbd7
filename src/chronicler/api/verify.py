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
from chronicler.writer.maintenance import repair as checks
from chronicler.writer.run import Scope, Writer


class Verified(NamedTuple):
    """This result says what `verify` has checked, found and repaired."""

    raw_files: int
    faults: list[checks.Fault]
    repaired: list[str]
    """The paths within the archive of the files that had a fault and no longer have one."""
    is_partial: bool
    """True if an earlier release wrote the transcripts, so only the raw files were checked."""


def verify(view: ArchiveView, *, repair: bool) -> Verified:
    """Check the archive. With `repair`, mend the faults and return those that remain."""
    view.require_archive()
    writer = open_writer(view.settings, Scope.EVERYTHING if repair else Scope.ADD, view.options)
    if not repair:
        return _check(writer)
    with writer.job():  # This migrates an earlier format, so that the check covers everything.
        pass
    before = _check(writer)
    with writer.job() as store:
        changed = checks.repair(store, view.settings, before.faults)
    homes = {clients.source_at(path).home for path in changed} - {""}
    run_once(writer, scan(homes, view.settings), time.monotonic())
    after = _check(writer) if before.faults else before
    left = {fault.path for fault in after.faults}
    return after._replace(repaired=[each.path for each in before.faults if each.path not in left])


def _check(writer: Writer) -> Verified:
    store, settings = writer.store, writer.settings
    faults = checks.check_files(store, settings)
    raws = {*store.ledger.raws, *(f.path for f in faults if not SideRecord.is_side_path(f.path))}
    faults += checks.check_links(store)
    daemon = daemon_report(store.root)
    if not (is_partial := store.format != folder.FORMAT or needs_restart(daemon)):
        faulty, has_daemon = {f.conversation for f in faults}, daemon is not None
        faults += checks.check_transcripts(store, settings, faulty, beside_daemon=has_daemon)
    return Verified(len(raws), faults, [], is_partial)
