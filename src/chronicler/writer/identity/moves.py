"""Record that a conversation has gone on in another folder, so that it belongs to both.

That happens after `restore --project`, when a user copies a session to another project, and when a
user edits the path that the client has stored.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive.records import RawRecord, Stay
from chronicler.clients.base import File, Unparsable
from chronicler.projects import project_hash, repositories
from chronicler.reader.render import RenderInputs
from chronicler.settings import Settings
from chronicler.writer.store import Store

_EXACT_MOVES = 5
"""After this many moves, only the raw copy's turns are counted, and not those of its versions.

Each move may add a version, so reading them all at each move would take quadratic time. The count
decides only against which folder a relative path in `changed` is resolved.
"""


def continued(store: Store, settings: Settings, copy: RawRecord, new: RawRecord) -> RawRecord:
    """Return the record of a raw copy's next state, with the folders that it has been in.

    Call this while the archive's files are still in their earlier state.
    """
    if not _is_elsewhere(copy, new):
        is_link_kept = copy.project == new.project and repositories.is_settled(copy.place)
        return replace(new, earlier=copy.earlier, link=copy.link if is_link_kept else new.link)
    if _is_first_folder(new) and not copy.earlier:  # The copy was of a duplicate made elsewhere.
        return replace(new, earlier=(Stay(copy.place, 0),))
    raws = [copy]
    if len(copy.earlier) < _EXACT_MOVES:
        raws = RenderInputs.of(copy.conversation, store.ledger, "").readable
    turns = _count_turns([File(store.path(raw), raw.entry) for raw in raws], settings)
    turns = max([turns, *(stay.turns for stay in copy.earlier)])
    return replace(new, earlier=(*copy.earlier, Stay(copy.place, turns)))


def also_in(settings: Settings, copy: RawRecord, other: RawRecord, path: str) -> RawRecord:
    """Return a raw copy's record with the folder of a file that it contains, which is at `path`.

    That file's turns count as spoken in its folder, unless the session is known to have begun in
    another. The file is then only a duplicate.
    """
    is_known = any(place.folder == other.project for place in copy.places)
    if is_known or not _is_elsewhere(copy, other):
        return copy
    has_begun_there = _is_first_folder(other) or not other.project_hash
    turns = _count_turns([File(path, other.entry)], settings) if has_begun_there else 0
    return replace(copy, earlier=(Stay(other.place, turns), *copy.earlier))


def _is_first_folder(raw: RawRecord) -> bool:
    """Return True if a session began in a file's folder. Its header keeps the hash of that one."""
    return raw.project_hash == project_hash(raw.project)


def _is_elsewhere(copy: RawRecord, other: RawRecord) -> bool:
    """Return True if another state of a raw copy is known to be from another folder."""
    if not other.project or other.is_guess or copy.is_guess:
        return False
    if copy.project:
        return other.project != copy.project
    is_other_source = copy.origin not in ("", other.origin)
    return is_other_source and copy.project_hash not in ("", project_hash(other.project))


def _count_turns(files: Iterable[File], settings: Settings) -> int:
    """Return the number of turns that some files of one conversation have together."""
    reader = None
    for path, name in files:
        reader = reader or clients.for_file(name).reader(settings, lambda result: "")
        with suppress(OSError, Unparsable), open(path, "rb") as file:
            reader.begin(name)
            reader.read_from(file, os.path.getsize(path))
    return len(reader.conversation.turns) if reader else 0
