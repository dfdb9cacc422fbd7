"""Erase conversations, and keep them from being archived again."""

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from chronicler.archive.forgotten import Forgotten
from chronicler.archive.ledger import Raw, Source
from chronicler.archive.store import Archive
from chronicler.gemini import layout


def identities(raw: Raw) -> list[str]:
    """The ways in which a file is recognised after it has been forgotten.

    A checkpoint is known only by its bytes, so a tag that is saved anew is archived. A session is
    known however it grows, wherever it is copied to, and even if it loses its header.
    """
    keys = [f"bytes {raw.base_name} {raw.sha256}"] if raw.sha256 else []
    if raw.checkpoint:
        return keys
    stem = layout.split_name(raw.base_name)[0]
    keys.append(f"file {raw.session or os.path.dirname(raw.origin)} {stem}")
    if raw.first_message:
        keys.append(f"message {raw.session or stem} {raw.first_message}")
    return [*keys, _subagent_of(raw.parent)] if raw.parent else keys


def forget(archive: Archive, names: Sequence[str]) -> int:
    """Returns the number of raw files erased. If it is cut short, it can be run again."""
    with archive.lock():
        ledger = archive.ledger
        raws = [raw for name in names for raw in ledger.conversations[name]]
        sources = {raw: ledger.entry_sources[raw.entry] if raw.is_copy else [] for raw in raws}
        Forgotten(archive.private).add(key for raw in raws for key in _keys(raw, sources[raw]))
        for name in names:
            archive.erase_markdown(name)
        for raw in raws:
            archive.remove(raw)
            for source in sources[raw]:
                ledger.put(Source(path=source.path, reason="forgotten"))
        ledger.compact()
        archive.index.write([], names, len(ledger.conversations))
        archive.index.scrub()
    archive.sweep(wait=True)
    archive.rest()
    return len(raws)


def _keys(raw: Raw, sources: Sequence[Source]) -> Iterator[str]:
    raw = replace(raw, parent="")  # its fellow subagents are not forgotten with it
    for each in (raw, *(replace(raw, origin=s.path, sha256=s.sha256) for s in sources)):
        yield from identities(each)
        yield from identities(replace(each, session=""))
    if raw.session:
        yield _subagent_of(raw.session)


def _subagent_of(session: str) -> str:
    return f"subagent of {session}"
