"""Keep track of the raw file that has what a source last held.

That is usually the raw copy. But the overwrite rule goes by mtimes, so after the clock has been
set back, a source that is rewound or rewritten goes to a version. That version is marked.
"""

from msgspec.structs import replace

from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, State


def note(ledger: Ledger, copy: RawRecord, new: RawRecord) -> RawRecord:
    """Take note of a source's new state, which does not replace `copy`. Return its marked record.

    A source that never had the copy's state, such as an old backup, changes nothing.
    """
    if new.state is State.BROKEN or not _is_own_source(ledger, copy, new.origin):
        return new
    for raw in ledger.entries[copy.entry]:
        if raw.later_than:
            ledger.put(replace(raw, later_than=""))
    return replace(new, later_than=copy.sha256)


def holder(ledger: Ledger, copy: RawRecord) -> RawRecord:
    """Return the raw copy, or the version of it, that has the state which its source last had."""
    raws = ledger.entries[copy.entry]
    marked = _marked(ledger, copy)
    source = ledger.source(marked.origin if marked else copy.origin)
    for raw in sorted(raws, key=lambda raw: not raw.is_copy):
        if raw.sha256 == source.sha256 and raw.state is not State.BROKEN:
            return raw
    return marked or copy


def _marked(ledger: Ledger, copy: RawRecord) -> RawRecord | None:
    return next((raw for raw in ledger.entries[copy.entry] if raw.later_than == copy.sha256), None)


def _is_own_source(ledger: Ledger, copy: RawRecord, source: str) -> bool:
    """Return True if the copy, or the version that follows it, has been this source's state."""
    if copy.origin in ("", source):
        return True
    marked = _marked(ledger, copy)
    states = [copy.sha256, marked.sha256] if marked else [copy.sha256]
    return ledger.source(source).sha256 in states or bool(marked and marked.origin == source)
