"""Compare new raw files with related ones, by reading them.

Files that share a message are merged into one conversation, and a version is removed if another
file contains it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.ledger import Groups
from chronicler.archive.records import RawRecord, State
from chronicler.clients.base import File
from chronicler.reader import raw_files
from chronicler.reader.raw_files import session_prefix
from chronicler.settings import Settings
from chronicler.writer.identity import conversations
from chronicler.writer.store import Store


def compare_new_files(store: Store, settings: Settings, names: Iterable[str]) -> list[str]:
    """Compare these conversations' new raw files with the related files in the archive.

    Conversations that share a message are merged, a tag that was saved over is split, and a version
    that another file contains is removed. Returns the names of the conversations that changed.
    """
    members = (raw for name in set(names) for raw in store.ledger.conversations[name])
    raws = sorted((raw for raw in members if raw.needs_comparison), key=lambda raw: raw.serial)
    return _Comparison(store, settings).run(raws) if raws else []


class _Comparison:
    """Remembers the message IDs that one call of `compare_new_files` has read."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._ledger = store.ledger
        self._settings = settings
        self._message_ids: dict[str, set[str]] = {}  # The key is a file's checksum.

    def run(self, raws: list[RawRecord]) -> list[str]:
        """Each step changes records, so the next looks them up again by their paths."""
        store = self._store
        current = self._ledger.raws
        changed = []
        raws = list(map(self._identified, raws))
        for raw in raws:
            if raw.checkpoint:  # This is done with the copy, unless a crash came in between.
                changed += conversations.split_off(store, current[raw.path])
        for first, second in list(self._pairs_to_merge(raws)):
            names = current[first].conversation, current[second].conversation
            changed += conversations.merge(store, *names)
        for raw in raws:
            if raw.path in current:
                changed += self._drop_contained(current[raw.path])
        for raw in raws:
            if raw.path in current:
                self._ledger.put(replace(current[raw.path], needs_comparison=False))
        return changed

    def _identified(self, raw: RawRecord) -> RawRecord:
        """Identify a log again if it was first copied before anything was said in it."""
        is_log = clients.parse_name(raw.entry).is_log
        if is_log and not raw.first_message and raw.state is State.PARSED:
            with suppress(OSError):  # A missing file is for `verify` to report.
                identity = raw_files.identify(self._store.path(raw), raw, self._settings)
                if identity and not identity.error:
                    raw = raw_files.with_identity(raw, identity)
                    self._ledger.put(raw)
        return raw

    def _pairs_to_merge(self, raws: list[RawRecord]) -> Iterator[tuple[str, str]]:
        """Yield the paths of each two files that are of one conversation but not yet in one."""
        holders: dict[str, dict[str, RawRecord]] = defaultdict(dict)
        keys = {raw: self._keys(raw) for raw in self._candidates(raws)}
        for raw, own in keys.items():
            for key in own:
                holders[key].setdefault(raw.conversation, raw)
        for raw in raws:
            sharing = {name: o for key in keys.get(raw, ()) for name, o in holders[key].items()}
            prefix = session_prefix(raw)
            for other in sorted(
                sharing.values(), key=lambda o: (session_prefix(o) != prefix, o.serial)
            ):
                is_other_session = raw.session and other.session not in ("", raw.session)
                if other.conversation != raw.conversation and not is_other_session:
                    yield raw.path, other.path

    def _candidates(self, raws: list[RawRecord]) -> list[RawRecord]:
        """Return those of `raws` and their relatives that may belong in another conversation."""
        store = self._store
        candidates = set()
        for groups in (store.by_session, store.by_session_prefix, store.by_first_message):
            for members in _mergeable_groups(groups, raws):
                # Files that all have a header are related only by the session that it names.
                if groups is store.by_session or not all(raw.session for raw in members):
                    candidates.update(members)
        if len({raw.conversation for raw in candidates if raw.first_message}) > 1:
            for raw in candidates:
                self._read_message_ids(raw)
        return sorted(candidates, key=lambda raw: raw.serial)

    def _keys(self, raw: RawRecord) -> list[str]:
        """Return keys of which two files of one conversation share at least one."""
        keys = [raw.sha256]
        if raw.first_message:
            keys.append(raw.first_message)
        keys += self._message_ids.get(raw.sha256, ())
        successor = clients.parse_name(raw.entry).successor
        if not successor:
            keys.append(raw.entry)
        elif not raw.session:
            keys.append(successor)
        return keys

    def _drop_contained(self, new: RawRecord) -> list[str]:
        """Remove a new version if another file contains it, or else the versions it contains."""
        others = [
            raw
            for raw in self._ledger.entries[new.entry]
            if raw.path != new.path and conversations.continues(new, raw)
        ]
        if len(others) > 2:  # The IDs rule out most pairs more quickly than a comparison does.
            for raw in (new, *others):
                self._read_message_ids(raw)
        if not new.is_copy:
            for holder in sorted(others, key=lambda raw: not raw.is_copy):
                changed = self._drop(new, holder)
                if changed:
                    return changed
        return self._drop_versions_within(new, others)

    def _drop_versions_within(self, new: RawRecord, others: list[RawRecord]) -> list[str]:
        versions = [raw for raw in others if not raw.is_copy]
        if new.is_copy and not new.checkpoint:  # The overwrite rule has compared it with the last.
            versions = [raw for raw in versions if raw.state is State.BROKEN]
        changed = []
        for version in versions:
            changed += self._drop(version, new)
        return changed

    def _read_message_ids(self, raw: RawRecord) -> None:
        if raw.first_message and raw.sha256 not in self._message_ids:
            with suppress(OSError):
                client = clients.for_file(raw.entry)
                file = File(self._store.path(raw), raw.entry)
                identity = client.identify(file, self._settings, with_message_ids=True)
                self._message_ids[raw.sha256] = set(identity.message_ids if identity else ())

    def _drop(self, version: RawRecord, holder: RawRecord) -> list[str]:
        """Remove a version if `holder` contains it. Return the conversations that changed."""
        store = self._store
        ledger = self._ledger
        if not self._contains(holder, version):
            return []
        holder = ledger.raws[holder.path]
        version = ledger.raws[version.path]
        names = conversations.merge(store, holder.conversation, version.conversation)
        names = names or [version.conversation]
        for name in names:
            # The holder can now reproduce whatever a transcript had from the version.
            transcript = ledger.transcript(name)
            if transcript.basis:
                successors = {str(version.lineage_id): str(holder.lineage_id)}
                basis = tuple(successors.get(each, each) for each in transcript.basis)
                ledger.put(replace(transcript, basis=basis))
        if version.later_than and not holder.is_copy:  # The holder now has the source's last state.
            ledger.put(replace(ledger.raws[holder.path], later_than=version.later_than))
        store.commit()
        store.remove(version.path)
        return names

    def _contains(self, holder: RawRecord, version: RawRecord) -> bool:
        """Return True if `holder` has all that `version` has, and both pass their checksums."""
        if holder.state is not State.PARSED and version.state is State.PARSED:
            return False
        held_ids = self._message_ids.get(holder.sha256)
        own_ids = self._message_ids.get(version.sha256)
        if held_ids and own_ids and not own_ids <= held_ids:
            return False
        outer = self._store.path(holder)
        inner = self._store.path(version)
        if not raw_files.is_readable_file(outer) or not raw_files.is_readable_file(inner):
            return False
        entry = holder.entry
        client = clients.for_file(entry)
        if not client.contains(File(outer, entry), File(inner, entry), self._settings):
            return False
        return files.sha256(outer) == holder.sha256 and files.sha256(inner) == version.sha256


def _can_merge(raw: RawRecord) -> bool:
    return not raw.checkpoint and raw.state is State.PARSED


def _mergeable_groups(
    groups: Groups[RawRecord], raws: list[RawRecord]
) -> Iterator[list[RawRecord]]:
    """Yield the files of each group that has one of `raws`, and spans several conversations."""
    for key in {groups.key(raw) for raw in raws if _can_merge(raw)} - {""}:
        members = list(filter(_can_merge, groups[key]))
        if len({raw.conversation for raw in members}) > 1:
            yield members
