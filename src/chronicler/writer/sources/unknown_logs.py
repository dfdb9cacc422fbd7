"""Report a conversation whose folder for logs has only files that chronicler does not know.

That happens when a client renames its log. The report is the folder's record in the ledger, so it
is logged once, and `status` shows it until it is withdrawn.
"""

import os
from collections.abc import Iterable, Sequence

from chronicler import clients
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, Reason, Removal, SourceRecord
from chronicler.clients.sources import Log, LogFolder
from chronicler.writer.jobs import Outcome, Status

_MOST_NAMES = 5


def report(ledger: Ledger, folder: LogFolder, names: Sequence[str], reason: Reason) -> Outcome:
    """Return the outcome for a folder, given its unknown files and the reason to skip it."""
    stamp = folder.current_stamp()
    if not names:
        _withdraw(ledger, folder.path)
        return Outcome(folder.path)
    if reason is not Reason.UNKNOWN_LOG:
        # The user does not want this conversation. The record keeps scans from asking again.
        ledger.put(SourceRecord(path=folder.path, stamp=stamp))
        return Outcome(folder.path)
    return Outcome(
        folder.path,
        Status.SKIPPED,
        stamp,
        reason=Reason.UNKNOWN_LOG,
        error=f"it has no known log, only {', '.join(names[:_MOST_NAMES])}",
        is_news=ledger.source(folder.path).reason is not Reason.UNKNOWN_LOG,
    )


def withdraw_for_log(ledger: Ledger, log: Log) -> None:
    """Withdraw any report on the folder in which a known log has appeared."""
    _withdraw(ledger, f"{os.path.dirname(log.path)}/")


def withdraw_for_forgotten(ledger: Ledger, raws: Iterable[RawRecord]) -> None:
    """Withdraw the reports on the conversations of these raw files, which are being erased."""
    sessions = {raw.session for raw in raws}
    for record in ledger.sources_by_entry[""]:
        source = clients.classify(record.path)
        if isinstance(source, LogFolder) and source.log.session in sessions:
            _withdraw(ledger, source.path)


def _withdraw(ledger: Ledger, path: str) -> None:
    if path in ledger.sources:
        ledger.put(Removal(path))
