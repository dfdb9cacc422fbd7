"""Decides which session owns a dependant: a subagent, or an empty file that resuming has left.

The session ID does not settle that alone, because a user may choose one ID again, in any project.
`Families` answers from the index's summaries. The functions answer from the ledger's records, for
files that the index may not have yet. Those have no start time, so only the project tells.

A forgotten session has neither, so `writer/sources/skip_rules.py` asks its tombstones instead.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from chronicler import clients
from chronicler.archive.records import RawRecord
from chronicler.projects.matching import folder_keys, is_other_folder
from chronicler.search.summary import Summary


class Families:
    """Relates the sessions among some conversations to their dependants."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._summaries = summaries
        self._by_session: defaultdict[str, list[Summary]] = defaultdict(list)
        self._by_parent: defaultdict[str, list[Summary]] = defaultdict(list)
        self._claimants: dict[str, tuple[_Claimants, _Claimants]] = {}
        for each in summaries:
            self._by_session[each.session].append(each)
            self._by_parent[each.parent].append(each)

    def with_dependants(self, chosen: Sequence[Summary], *, shared: bool) -> list[Summary]:
        """Return the chosen conversations with their subagents and their empty or unparsed files.

        With `shared`, also return those that may equally belong to another session with that ID.
        """
        found = {each.name: each for each in chosen}
        sessions = list(dict.fromkeys(each.session for each in chosen if each.session))
        for session in sessions:  # The list grows, as a subagent may have run others.
            for other in (*self._empty_files(session), *self._by_parent[session]):
                if other.name in found or not self._is_owned(other, session, found, shared=shared):
                    continue
                found[other.name] = other
                if other.session not in ("", session):
                    sessions.append(other.session)
        for other in self._unparsed_files(found.values()):
            found.setdefault(other.name, other)
        return list(found.values())

    def nested(self) -> list[tuple[Summary, int]]:
        """Return each conversation with its depth, moving subagents to just after their parent."""
        children = defaultdict(list)
        for each in self._summaries:
            parent = self._likeliest_parent(each)
            children[parent.name if parent else ""].append(each)

        def below(name: str, depth: int) -> Iterator[tuple[Summary, int]]:
            for child in children.pop(name, []):
                yield child, depth
                yield from below(child.name, depth + 1)

        rows = list(below("", 0))
        # What is left are subagents that name each other as their parents.
        return rows + [(each, 0) for left in children.values() for each in left]

    def _owners(self, dependant: Summary, session: str) -> list[Summary]:
        """Return the conversations with this session ID that are likeliest to own a dependant."""
        if session not in self._claimants:
            spoken = [each for each in self._with_id(session) if not _says_nothing(each)]
            self._claimants[session] = _Claimants(spoken), _Claimants(self._empty_files(session))
        spoken_claimants, empty_claimants = self._claimants[session]
        return spoken_claimants.of(dependant) or empty_claimants.of(dependant)

    def _is_owned(
        self, dependant: Summary, session: str, names: Container[str], *, shared: bool
    ) -> bool:
        """Return True if all of a dependant's owners have these names, or with `shared` any has."""
        claims = [owner.name in names for owner in self._owners(dependant, session)]
        return any(claims) and (shared or all(claims))

    def _likeliest_parent(self, summary: Summary) -> Summary | None:
        """Return the one conversation under which to show a subagent, or None."""
        if summary.kind != "subagent":
            return None
        if summary.parent:
            owners = self._owners(summary, summary.parent) or self._with_id(summary.parent)
            return next((each for each in owners if each.turns), None)
        if not summary.session:
            return None
        # A subagent that names no parent may share its parent's ID.
        same_id = self._by_session[summary.session]
        return next((each for each in same_id if each.kind == "session" and each.turns), None)

    def _with_id(self, session: str) -> list[Summary]:
        """Return the conversations with a session ID, but for subagents that share it."""
        return [each for each in self._by_session[session] if each.parent != session]

    def _empty_files(self, session: str) -> list[Summary]:
        return list(filter(_says_nothing, self._with_id(session)))

    def _unparsed_files(self, owners: Iterable[Summary]) -> list[Summary]:
        """Return the owners' files that could not be parsed, and have an ID only in their names."""
        folders_by_stem: defaultdict[str, set[str]] = defaultdict(set)
        for each in owners:
            for stem in _stems(each):
                folders_by_stem[stem] |= _folders(each)
        found = []
        for other in self._by_session[""]:
            if other.turns or other.checkpoint:
                continue
            stems = _stems(other) & folders_by_stem.keys()
            if any(_folders(other) <= folders_by_stem[stem] for stem in stems):
                found.append(other)
        return found


def is_empty(raw: RawRecord) -> bool:
    """Return True for a file that has a session's header, and in which nothing is said."""
    return bool(raw.session) and not raw.first_message and not raw.turn_hashes


def possible_owners(dependant: RawRecord, with_id: Iterable[RawRecord]) -> list[RawRecord]:
    """Return those of the files with the owner's session ID that may own a dependant."""
    keys = project_keys(dependant)
    return [each for each in with_id if not is_empty(each) and keys & project_keys(each)]


def project_keys(raw: RawRecord) -> set[str]:
    """Return all that identifies a file's project, because two projects may use one session ID."""
    return folder_keys(raw, clients.folder_of(raw.origin))


def with_late_dependants(
    chosen: set[str],
    new_files: Iterable[RawRecord],
    files_with_id: Callable[[str], Iterable[RawRecord]],
) -> set[str]:
    """Return the names in `chosen`, and those of the new files that can only belong to them."""
    owners = {}
    for raw in new_files:
        if raw.parent or is_empty(raw):
            candidates = files_with_id(raw.parent or raw.session)
            owners[raw.conversation] = {
                each.conversation for each in possible_owners(raw, candidates)
            }
    found = set(chosen)
    while True:  # A subagent may have run others.
        owned = {name for name, own in owners.items() if own and own <= found}
        if owned <= found:
            return found
        found |= owned


def _says_nothing(summary: Summary) -> bool:
    return not summary.turns and not summary.error


def _stems(summary: Summary) -> set[str]:
    return {clients.parse_name(path).stem for path in summary.files if "/" not in path}


class _Claimants:
    """The conversations with one session ID, of which a nightly job may have thousands."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._all = sorted(summaries, key=_started)
        self._by_folder = defaultdict(list)
        for each in self._all:
            for folder in _folders(each):
                self._by_folder[folder].append(each)

    def of(self, dependant: Summary) -> list[Summary]:
        """Return the likeliest owners: those in its project that started last before it did."""
        near = [
            each
            for folder in _folders(dependant)
            for each in _last_before(self._by_folder[folder], dependant)
        ]
        candidates = near or [each for each in self._all if not is_other_folder(each, dependant)]
        return _last_before(sorted(candidates, key=_started), dependant)


def _last_before(ordered: list[Summary], dependant: Summary) -> list[Summary]:
    """Return those that started last before the dependant did, or all if none started before."""
    end = bisect_right(ordered, dependant.started, key=_started)
    if not end:
        return ordered
    return ordered[bisect_left(ordered, ordered[end - 1].started, key=_started) : end]


def _started(summary: Summary) -> str:
    return summary.started


def _folders(summary: Summary) -> set[str]:
    return set(map(clients.folder_of, summary.sources)) - {""}
