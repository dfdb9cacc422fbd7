"""Find what belongs to a session: its subagents, and the empty files that resuming it has left.

The session ID does not settle that alone, because a user may choose one ID again, in any project.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from chronicler import clients
from chronicler.search.summary import Summary


def with_dependants(
    summary: Summary, summaries: Sequence[Summary], *, shared: bool
) -> list[Summary]:
    """Return a conversation with its subagents and its empty or unparsed files, from `summaries`.

    With `shared`, also return those that may equally belong to another session with the same ID.
    """
    return all_with_dependants([summary], summaries, shared=shared)


def all_with_dependants(
    chosen: Sequence[Summary], summaries: Sequence[Summary], *, shared: bool
) -> list[Summary]:
    """Return what `with_dependants` does, for several conversations in one pass."""
    by_session, by_parent = defaultdict(list), defaultdict(list)
    for each in summaries:
        by_session[each.session].append(each)
        by_parent[each.parent].append(each)
    found = {each.name: each for each in chosen}
    sessions = list(dict.fromkeys(each.session for each in chosen if each.session))
    for session in sessions:
        same_id = [each for each in by_session[session] if each.parent != session]
        empty = [each for each in same_id if not each.turns and not each.error]
        spoken_owners = _Claimants([each for each in same_id if each.turns or each.error])
        empty_owners = _Claimants(empty)
        for other in (*empty, *by_parent[session]):
            if other.name in found:
                continue
            owners = spoken_owners.of(other) or empty_owners.of(other)
            claims = [owner.name in found for owner in owners]
            if any(claims) and (shared or all(claims)):
                found[other.name] = other
                if other.session not in ("", session):
                    sessions.append(other.session)
    folders_by_stem: defaultdict[str, set[str]] = defaultdict(set)
    for each in found.values():
        for stem in _stems(each):
            folders_by_stem[stem] |= _folders(each)
    for other in by_session[""]:  # A file that could not be parsed has its ID only in its name.
        stems = set() if other.turns or other.checkpoint else _stems(other) & folders_by_stem.keys()
        if any(_folders(other) <= folders_by_stem[stem] for stem in stems):
            found.setdefault(other.name, other)
    return list(found.values())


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
        candidates = near or [each for each in self._all if not _is_elsewhere(each, dependant)]
        return _last_before(sorted(candidates, key=_started), dependant)


def _last_before(ordered: list[Summary], dependant: Summary) -> list[Summary]:
    """Return those that started last before the dependant did, or all if none started before."""
    end = bisect_right(ordered, dependant.started, key=_started)
    if not end:
        return ordered
    return ordered[bisect_left(ordered, ordered[end - 1].started, key=_started) : end]


def _started(summary: Summary) -> str:
    return summary.started


def _is_elsewhere(first: Summary, second: Summary) -> bool:
    """Return True if all that is known of both projects shows that they differ."""
    known = [(first.project, second.project), (first.project_hash, second.project_hash)]
    return {mine == theirs for mine, theirs in known if mine and theirs} == {False}


def _folders(summary: Summary) -> set[str]:
    return set(map(clients.folder_of, summary.sources)) - {""}
