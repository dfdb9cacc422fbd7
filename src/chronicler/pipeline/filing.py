"""Give a file its entry and its conversation, and apply the overwrite rule. All under the lock."""

import os
import re
from collections.abc import Iterable

from msgspec.structs import replace

from chronicler.archive import folder, names
from chronicler.archive.ledger import Raw
from chronicler.archive.rule import Verdict, judge
from chronicler.archive.store import Archive, as_found
from chronicler.gemini import layout, projects
from chronicler.gemini.compare import Contents
from chronicler.gemini.reader import Facts, Reader, State
from chronicler.pipeline.transcripts import is_foreign
from chronicler.settings import Settings

_VERSION = re.compile(r"(.*)\.[0-9a-f]{8,64}", re.DOTALL)


def describe(raw: Raw, facts: Facts) -> Raw:
    return replace(
        raw,
        state=facts.state.value,
        checkpoint=facts.checkpoint or (bool(facts.error) and raw.entry.startswith("checkpoint")),
        session=facts.session,
        first_message=facts.first_message,
        project_hash=facts.project_hash or raw.project_hash,
    )


class Filing:
    """Files one source, or adopts one file. Not for a second: it remembers what it has parsed."""

    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.affected: set[str] = set()
        """The conversations that gained or lost a file."""
        self._archive = archive
        self._ledger = archive.ledger
        self._settings = settings
        self._contents: dict[int, Contents] = {}  # by serial

    def store(self, staged: str, new: Raw) -> tuple[str, str]:
        """File a snapshot. Returns the name of its entry, and what happened to the copy."""
        new = replace(new, serial=self._ledger.next_serial())
        self._contents[new.serial] = Contents(staged, new.base_name, self._settings)
        entry = self._choose_entry(new)
        new = replace(new, path=entry, entry=entry)
        recorded = self._ledger.raws.get(entry)
        held = self._on_disk(self._ledger.entries[entry])
        copy = next((raw for raw in held if raw.is_copy), None)
        versions = [raw for raw in held if not raw.is_copy]
        if recorded:
            new = replace(
                new,
                conversation=recorded.conversation,
                inherited=recorded.inherited,
                project=new.project or recorded.project,
            )
        if copy is None or (recorded and recorded.sha256 == new.sha256 != copy.sha256):
            self._place(staged, new if recorded else self._with_conversation(new, versions))
            return entry, "updated" if copy else "new"
        if new.sha256 == copy.sha256:
            self._touch(copy, new)
            return entry, "kept"
        verdict = judge(new, copy, versions, self._contains)
        if verdict is Verdict.KEEP:
            if recorded and not recorded.project:
                self._ledger.put(replace(recorded, project=new.project))
            return entry, "kept"
        if verdict is Verdict.VERSION_THE_SOURCE:
            version = self._with_conversation(self._as_version(new), [copy, *versions])
            self._place(staged, version)
            self._drop_contained(version, versions)
            return entry, "kept"
        if verdict is Verdict.VERSION_THE_COPY:
            version = self._as_version(copy)
            self._archive.keep(copy, version)
            self._drop_contained(version, versions)
        if not self._continues(new, copy):
            self._split_off(copy)
        self._place(staged, new)
        return entry, "updated" if verdict is Verdict.REPLACE else "versioned"

    def extend(self, copy: Raw, grown: Raw, staged: str) -> None:
        self._archive.extend(grown, staged)
        if not copy.first_message:
            facts = Reader(self._settings).probe(self._archive.path(grown), grown.entry)
            if facts and facts.first_message:
                self._ledger.put(grown := describe(grown, facts))
                self._join(grown)

    def adopt(self, path: str) -> Raw | None:
        """Record a file that someone else has put in the archive, if it is a conversation."""
        location = f"{self._archive.root}/{path}"
        stem, extension = layout.split_name(os.path.basename(path))
        if not extension or os.path.islink(location) or not os.path.isfile(location):
            return None
        facts = os.access(location, os.R_OK) and Reader(self._settings).probe(location, path)
        if not facts or (
            facts.error and not (os.path.getsize(location) and layout.is_source([path]))
        ):
            return None
        version = _VERSION.fullmatch(stem) if "/" in path else None
        entry = (version[1] if version else stem) + extension
        raw = self._ledger.raws.get(path) or Raw(path=path, entry=entry)
        raw = describe(as_found(location, replace(raw, serial=self._ledger.next_serial())), facts)
        if not raw.conversation:
            raw = self._with_conversation(raw, self._on_disk(self._ledger.entries[entry]))
        self._ledger.put(raw)
        self._join(raw)
        return raw

    def _of(self, raw: Raw) -> Contents:
        if raw.serial not in self._contents:
            self._contents[raw.serial] = Contents(
                self._archive.path(raw), raw.entry, self._settings
            )
        return self._contents[raw.serial]

    def _contains(self, holder: Raw, other: Raw) -> bool:
        return self._of(holder).contains(self._of(other))

    def _on_disk(self, raws: Iterable[Raw]) -> list[Raw]:
        """Those that exist. A copy that has been tampered with is described as it is now."""
        held = []
        for raw in raws:
            if not os.path.isfile(path := self._archive.path(raw)):
                continue
            if raw.is_copy and (found := as_found(path, raw)).sha256 != raw.sha256:
                facts = Reader(self._settings).probe(path, raw.entry) or Facts(State.BROKEN)
                raw = describe(replace(found, mtime_ns=raw.mtime_ns), facts)
            held.append(raw)
        return held

    def _choose_entry(self, new: Raw) -> str:
        if (known := self._ledger.sources.get(new.origin)) and known.entry:
            return known.entry
        namesakes = self._ledger.base_names[new.base_name]
        for raw in sorted(namesakes, key=lambda raw: raw.origin != new.origin):
            if raw.origin == new.origin or self._is_namesake_the_same(new, raw):
                return raw.entry
        stem, extension = layout.split_name(new.base_name)
        for name in names.for_entry(stem, extension, projects.label(new.origin), new.origin):
            if not os.path.lexists(f"{self._archive.root}/{name}"):
                if name not in self._ledger.raws:
                    return name
                continue
            found = self._ledger.raws.get(name)
            # The listing is for disks that ignore case, where the file may have another name.
            if not found and name in os.listdir(self._archive.root):
                found = self.adopt(name)
            if found and not found.origin and self._is_namesake_the_same(new, found):
                return name
        raise AssertionError("the names never run out")

    def _is_namesake_the_same(self, new: Raw, raw: Raw) -> bool:
        if _sessions_differ(new, raw) or not os.path.isfile(self._archive.path(raw)):
            return raw.sha256 == new.sha256
        return self._of(new).is_same_conversation(self._of(raw))

    def _continues(self, new: Raw, old: Raw) -> bool:
        """Whether two files of one entry are one conversation. Only a tag is ever saved over."""
        if not (new.checkpoint and old.checkpoint and new.state == old.state == "parsed"):
            return True
        return self._of(new).is_same_conversation(self._of(old))

    def _with_conversation(self, raw: Raw, relatives: Iterable[Raw]) -> Raw:
        """Put a file in the conversation of its entry that it continues, or in a new one."""
        for relative in relatives:
            if self._continues(raw, relative):
                return replace(raw, conversation=relative.conversation, inherited=False)
        if kin := self._kin(raw):
            return replace(raw, conversation=kin[0].conversation)
        name = self._new_name(raw)
        inherited = is_foreign(folder.transcript(self._archive.root, name))
        return replace(raw, conversation=name, inherited=inherited)

    def _new_name(self, raw: Raw) -> str:
        candidates = names.for_transcript(*layout.split_name(os.path.basename(raw.path)))
        return next(name for name in candidates if not self._ledger.conversations[name])

    def _kin(self, raw: Raw) -> list[Raw]:
        """Files in other conversations that are, all the same, of this file's."""
        if raw.checkpoint or raw.state != "parsed":
            return []
        sessions = self._ledger.sessions
        others = sessions[raw.session] + sessions[""] if raw.session else self._ledger.raws.values()
        kin = [o for o in others if o.conversation != raw.conversation and self._is_kin(raw, o)]
        kin.sort(key=lambda other: (_family(other) != _family(raw), other.serial))
        return kin if raw.session else kin[:1]  # or it might bridge two different sessions

    def _is_kin(self, raw: Raw, other: Raw) -> bool:
        if other.checkpoint or other.entry == raw.entry:
            return False
        if raw.sha256 == other.sha256 or (raw.first_message or None) == other.first_message:
            return True
        if not raw.session or not other.session:
            if _family(raw) != _family(other):
                return False
            stems = {layout.split_name(each.entry)[0] for each in (raw, other)}
            if len(stems) == 1 and any(layout.is_set_aside(each.entry) for each in (raw, other)):
                return True
        if not (raw.first_message and other.first_message):
            return False
        exists = os.path.isfile(self._archive.path(other))
        return exists and self._of(raw).shares_a_message(self._of(other))

    def _join(self, raw: Raw) -> None:
        """Merge the conversations that this file shows to be one."""
        self.affected.add(raw.conversation)
        if kin := self._kin(raw):
            merged = {raw.conversation, *(other.conversation for other in kin)}
            self._move(
                [member for name in merged for member in self._ledger.conversations[name]],
                kin[0].conversation,
            )

    def _split_off(self, copy: Raw) -> None:
        """The copy is about to be another conversation: its versions get their own transcript."""
        versions = [v for v in self._ledger.conversations[copy.conversation] if not v.is_copy]
        whole = [version for version in versions if version.state == "parsed"]
        if whole:
            self._move(versions, self._new_name(min(whole, key=lambda version: version.serial)))

    def _move(self, raws: Iterable[Raw], conversation: str) -> None:
        for raw in raws:
            self.affected.update((raw.conversation, conversation))
            self._ledger.put(replace(raw, conversation=conversation))

    def _place(self, staged: str, raw: Raw) -> None:
        self._archive.place(staged, raw)
        self._of(raw).path = self._archive.path(raw)
        self._join(raw)

    def _touch(self, copy: Raw, new: Raw) -> None:
        """The bytes are the same, but the source may be newer, or know its project."""
        known = replace(
            new,
            serial=copy.serial,
            mtime_ns=max(copy.mtime_ns, new.mtime_ns),
            origin=copy.origin or new.origin,
            project=new.project if new.mtime_ns > copy.mtime_ns else copy.project or new.project,
        )
        if known.mtime_ns != copy.mtime_ns:
            os.utime(self._archive.path(copy), ns=(known.mtime_ns, known.mtime_ns))
        self._ledger.put(known)

    def _as_version(self, raw: Raw) -> Raw:
        for path in names.for_version(*layout.split_name(raw.entry), raw.sha256):
            taken = self._ledger.raws.get(path)
            if not taken or (taken.entry, taken.sha256) == (raw.entry, raw.sha256):
                break
        return replace(raw, path=path)

    def _drop_contained(self, version: Raw, versions: Iterable[Raw]) -> None:
        for older in versions:
            if older.path != version.path and self._contains(version, older):
                self.affected.add(older.conversation)
                self._archive.remove(older)


def _sessions_differ(first: Raw, second: Raw) -> bool:
    return bool(first.session and second.session and first.session != second.session)


def _family(raw: Raw) -> str:
    """The end of a file's stem, which the client takes from the session id."""
    return layout.split_name(raw.base_name)[0].rpartition("-")[2]
