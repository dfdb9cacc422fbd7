"""Choose a staged conversation file's name in the archive, and apply the overwrite rule.

The rule says that the newer file becomes the raw copy, or the larger if both are as new. The other
file is kept as a version unless the winner contains it. So nothing that either held is lost.
"""

import os
import stat
from enum import Enum, auto

from msgspec.structs import replace

from chronicler import clients
from chronicler.archive import last_state, names
from chronicler.archive.ledger import Ledger
from chronicler.archive.records import RawRecord, State
from chronicler.clients.base import File
from chronicler.clients.sources import ConversationFile
from chronicler.errors import ChroniclerError
from chronicler.projects.matching import is_same_folder
from chronicler.reader.raw_files import as_found
from chronicler.settings import Settings
from chronicler.writer.identity import adopt, conversations, moves
from chronicler.writer.jobs import Change, Filed
from chronicler.writer.store import Store


class UnusableCopy(ChroniclerError):
    """A raw copy cannot be read, or a link or a folder has been put in its place."""

    def __init__(self, path: str, problem: str, remedy: str) -> None:
        super().__init__(
            f"its raw copy {path} {problem}", f"{remedy} Until then, new text is kept in versions/."
        )


class Verdict(Enum):
    """A verdict says what the overwrite rule does with a source that differs from its raw copy."""

    REPLACE = auto()
    """The source contains the copy, and replaces it."""
    VERSION_THE_COPY = auto()
    """The source replaces the copy, which is kept as a version."""
    VERSION_THE_SOURCE = auto()
    """The copy stays, and the source is kept as a version."""
    KEEP = auto()
    """The copy stays, and contains the source."""


def file_raw_copy(store: Store, settings: Settings, staged: str, raw: RawRecord) -> Filed:
    """Move the flushed temporary file that `raw` describes into the archive, if it is needed."""
    return _Filing(store, settings, staged, raw).file()


def require_usable(store: Store, copy: RawRecord) -> None:
    """Raise UnusableCopy if what has a raw copy's name is not a regular file that we can read."""
    path = store.path(copy)
    if not os.path.lexists(path):
        return
    if not stat.S_ISREG(os.lstat(path).st_mode):
        problem = "has been replaced by something that is not a regular file"
        raise UnusableCopy(path, problem, "Put the file itself back, or remove what is there.")
    if not os.access(path, os.R_OK):
        raise UnusableCopy(path, "cannot be read", "Make that file readable.")


def edited_version(
    store: Store, settings: Settings, raw: RawRecord, replacement: str
) -> RawRecord | None:
    """Return a record under which to keep a damaged raw file, or None if it can simply go.

    `replacement` is a file with the right bytes. A file that has only decayed holds nothing more,
    but one that someone has written to may hold their text.
    """
    path = store.path(raw)
    if not os.path.isfile(path) or raw.looks_like(os.stat(path)):
        return None
    client = clients.for_file(raw.entry)
    if client.contains(File(replacement, raw.entry), File(path, raw.entry), settings):
        return None
    return replace(as_found(path, raw), state=State.BROKEN, serial=raw.serial - 1, lineage=0)


class _Filing:
    """Holds the staged file and its record while `file_raw_copy` works on them."""

    def __init__(self, store: Store, settings: Settings, staged: str, raw: RawRecord) -> None:
        self._store = store
        self._ledger = store.ledger
        self._settings = settings
        self._staged = staged
        self._new = raw

    def file(self) -> Filed:
        store = self._store
        entry = self._choose_entry()
        self._new = replace(self._new, path=entry, entry=entry, serial=self._ledger.next_serial())
        copy = self._ledger.raws.get(entry)
        if not copy:
            new = conversations.assign(store, self._new)
            store.place(self._staged, new)
            return Filed(entry, Change.NEW, (new.conversation,))
        try:
            require_usable(store, copy)
        except UnusableCopy:
            if all(raw.sha256 != self._new.sha256 for raw in self._ledger.entries[entry]):
                self._keep_the_copy(copy, Verdict.VERSION_THE_SOURCE)
            raise
        path = store.path(copy)
        if not os.path.exists(path):
            return self._replace_the_copy(copy, is_continuation=copy.is_start_of(self._staged))
        found = as_found(path, copy)
        return self._apply_rule(copy) if found.sha256 == copy.sha256 else self._mend(copy, found)

    def _choose_entry(self) -> str:
        """Return the name of the source's raw copy: the one it has, or else a free one."""
        return self._earlier_entry() or self._free_entry()

    def _earlier_entry(self) -> str:
        """Return the name under which the source or its conversation was copied before, or ""."""
        ledger = self._ledger
        new = self._new
        same_named = self._store.by_base_name[new.base_name]
        earlier = [raw for raw in same_named if raw.origin == new.origin]
        earlier = earlier or list(filter(self._is_same_conversation, same_named))
        for entry in (ledger.source(new.origin).entry, *(raw.entry for raw in earlier)):
            if entry and self._is_ours_or_free(entry, even_broken=True):
                return entry
        return ""

    def _free_entry(self) -> str:
        """Return a name that is unused, or that an adopted file of the same conversation has."""
        new = self._new
        source = clients.source_at(new.origin)
        name = clients.parse_name(new.base_name)
        assert isinstance(source, ConversationFile)
        for entry in names.for_entry(name.stem, name.extension, source.label, new.origin):
            if self._is_ours_or_free(entry, even_broken=False):
                found = self._ledger.raws.get(entry)
                if not found or (not found.origin and self._is_same_conversation(found)):
                    return entry
        raise AssertionError("the names never run out")

    def _is_ours_or_free(self, entry: str, *, even_broken: bool) -> bool:
        """Return False if a foreign file has this name. Adopt a conversation file that has it."""
        root = self._store.root
        if entry in self._ledger.raws or not os.path.lexists(f"{root}/{entry}"):
            return True
        # On a disk that ignores case, the file may really have another name.
        if os.path.lexists(f"{root}/{entry.swapcase()}") and entry not in os.listdir(root):
            return False
        return adopt.adopt(self._store, self._settings, entry, even_broken=even_broken)

    def _is_same_conversation(self, other: RawRecord) -> bool:
        """Return True if an archived file with the same base name is of the same conversation."""
        new = self._new
        if new.session and other.session and new.session != other.session:
            return False
        if new.first_message and other.first_message:
            return new.first_message == other.first_message
        if new.state is other.state is State.PARSED:
            return conversations.start_alike(new, other)
        if new.sha256 == other.sha256 or is_same_folder(new, other):
            return True
        return not (other.origin or new.checkpoint or other.checkpoint)

    def _apply_rule(self, copy: RawRecord) -> Filed:
        """Archive the source by the overwrite rule, when its raw copy passes its checksum."""
        verdict = self._judge(copy)
        if verdict is Verdict.REPLACE:
            return self._replace_the_copy(copy, is_continuation=True)
        if verdict is Verdict.VERSION_THE_COPY:
            return self._replace_the_copy(copy, is_continuation=False, version=copy)
        return self._keep_the_copy(copy, verdict)

    def _judge(self, copy: RawRecord) -> Verdict:
        """Apply the overwrite rule. A file that parses always wins against one that does not."""
        source = self._new
        if source.sha256 == copy.sha256:
            return Verdict.KEEP
        source_is_broken = source.state is State.BROKEN
        copy_is_broken = copy.state is State.BROKEN
        if source_is_broken == copy_is_broken:
            source_wins = (source.mtime_ns, source.size) > (copy.mtime_ns, copy.size)
        else:
            source_wins = copy_is_broken
        path = self._store.path(copy)
        if source_wins:
            return (
                Verdict.REPLACE if self._contains(self._staged, path) else Verdict.VERSION_THE_COPY
            )
        if self._contains(path, self._staged):
            return Verdict.KEEP
        if (copy_is_broken or not source_is_broken) and self._contains(self._staged, path):
            return Verdict.REPLACE
        return Verdict.VERSION_THE_SOURCE

    def _mend(self, copy: RawRecord, found: RawRecord) -> Filed:
        """Archive the source when its existing raw copy fails its checksum.

        `copy` is the ledger's record of that raw copy, and `found` describes it as it is on disk.
        """
        store = self._store
        path = store.path(copy)
        has_grown = found.size > copy.size
        if copy.is_start_of(self._staged) and (not has_grown or self._contains(self._staged, path)):
            edited = edited_version(store, self._settings, copy, self._staged)
            return self._replace_the_copy(copy, is_continuation=True, version=edited)
        if not has_grown and not self._supersedes_damage(copy, found):
            # The source cannot supply the lost bytes. The damaged file keeps its old checksum as a
            # version, so that `verify` goes on reporting it.
            return self._replace_the_copy(copy, is_continuation=False, version=copy)
        if not adopt.adopt(store, self._settings, copy.path, even_broken=True):
            raise PermissionError(f"cannot read {path}")
        self._new = replace(self._new, serial=self._ledger.next_serial())
        return self._apply_rule(self._ledger.raws[copy.path])

    def _supersedes_damage(self, copy: RawRecord, found: RawRecord) -> bool:
        """Return True if the source shows that the copy's failed checksum does not matter."""
        new = self._new
        if (found.sha256, found.mtime_ns) == (new.sha256, new.mtime_ns):
            return True  # The file is a faithful copy, and the ledger is from an older backup.
        if clients.parse_name(copy.entry).is_log or not conversations.continues(new, copy):
            return False
        # A document is written anew at each turn, so its later form cannot match the checksum. It
        # is trusted if it is longer, unless it was restored from the damaged file.
        has_the_damage = found.size == copy.size and self._contains(
            self._staged, self._store.path(copy)
        )
        return new.size > copy.size and not has_the_damage

    def _contains(self, holder: str, other: str) -> bool:
        entry = self._new.entry
        client = clients.for_file(entry)
        return client.contains(File(holder, entry), File(other, entry), self._settings)

    def _keep_the_copy(self, copy: RawRecord, verdict: Verdict) -> Filed:
        store = self._store
        new = self._new.with_missing_metadata_from(copy)
        new = _note_last_state(self._ledger, copy, new)
        if verdict is Verdict.VERSION_THE_SOURCE:
            version = conversations.assign(store, conversations.as_version(store, new))
            store.place(self._staged, version)
            return Filed(copy.entry, Change.KEPT, (copy.conversation, version.conversation))
        known = copy.with_missing_metadata_from(new)
        if new.sha256 == copy.sha256:
            known = replace(known, origin=copy.origin or new.origin)
        if new.sha256 == copy.sha256 and new.mtime_ns > copy.mtime_ns:
            touched = replace(known, project=new.project, link=new.link, mtime_ns=new.mtime_ns)
            known = moves.continued(store, self._settings, known, touched)
            os.utime(store.path(copy), ns=(new.mtime_ns, new.mtime_ns))
        else:
            known = moves.also_in(self._settings, known, new, self._staged)
        self._ledger.put(known)
        return Filed(copy.entry, Change.KEPT, (copy.conversation,))

    def _replace_the_copy(
        self, copy: RawRecord, *, is_continuation: bool, version: RawRecord | None = None
    ) -> Filed:
        """Put the source in the copy's place, and first keep the copy's file as `version`.

        `is_continuation` says that the source contains all that the copy's record stands for.
        """
        store = self._store
        new = self._new.with_missing_metadata_from(copy)
        if is_continuation or conversations.continues(new, copy):
            new = moves.continued(store, self._settings, copy, new)
        had_text = copy.size and os.path.exists(store.path(copy))
        if version:
            version = conversations.as_version(store, version)
            store.keep(copy, version)
        is_same = (new.session, new.first_message) == (copy.session, copy.first_message)
        new = replace(
            new,
            conversation=copy.conversation,
            lineage=copy.lineage_id if is_continuation else 0,
            needs_comparison=copy.needs_comparison or not (is_same and is_continuation),
        )
        store.place(self._staged, new)
        if version and not is_continuation:
            change = Change.VERSIONED
            others = conversations.split_off(store, version)
        else:
            change = Change.UPDATED if had_text else Change.NEW
            others = conversations.keep_record_of_replaced(store, copy)
        return Filed(copy.entry, change, (copy.conversation, *others))


def _note_last_state(ledger: Ledger, copy: RawRecord, new: RawRecord) -> RawRecord:
    """Take note of a source's new state, which does not replace `copy`. Return its marked record.

    A source that never had the copy's state, such as an old backup, changes nothing.
    """
    if new.state is State.BROKEN or not _is_own_source(ledger, copy, new.origin):
        return new
    for raw in ledger.entries[copy.entry]:
        if raw.later_than:
            ledger.put(replace(raw, later_than=""))
    return replace(new, later_than=copy.sha256)


def _is_own_source(ledger: Ledger, copy: RawRecord, source: str) -> bool:
    """Return True if the copy, or the version that follows it, has been this source's state."""
    if copy.origin in ("", source):
        return True
    marked = last_state.marked_version(ledger, copy)
    states = [copy.sha256, marked.sha256] if marked else [copy.sha256]
    return ledger.source(source).sha256 in states or bool(marked and marked.origin == source)
