"""Find the raw file that has what a source last held.

That is usually the raw copy. But the overwrite rule goes by mtimes, so after the clock has been
set back, a source that is rewound or rewritten goes to a version. That version is marked.
"""

from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, State


def holder(ledger: Ledger, copy: RawRecord) -> RawRecord:
    """Return the raw copy, or the version of it, that has the state which its source last had."""
    raws = ledger.entries[copy.entry]
    marked = marked_version(ledger, copy)
    source = ledger.source(marked.origin if marked else copy.origin)
    for raw in sorted(raws, key=lambda raw: not raw.is_copy):
        if raw.sha256 == source.sha256 and raw.state is not State.BROKEN:
            return raw
    return marked or copy


def marked_version(ledger: Ledger, copy: RawRecord) -> RawRecord | None:
    """Return the version that is marked as a later state of the source than `copy`, if any is."""
    return next((raw for raw in ledger.entries[copy.entry] if raw.later_than == copy.sha256), None)
