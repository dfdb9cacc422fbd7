"""Find what belongs to a session: its subagents, and the empty files that resuming it has left.

The session ID does not settle that alone, because a user may choose one ID again, in any project.
"""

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
        spoken = [each for each in same_id if each.turns or each.error]
        for other in (*empty, *by_parent[session]):
            owners = _owners(other, spoken) or _owners(other, empty)
            claims = [owner.name in found for owner in owners]
            if other.name not in found and any(claims) and (shared or all(claims)):
                found[other.name] = other
                sessions += [other.session] if other.session not in ("", session) else []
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


def _owners(dependant: Summary, claimants: Sequence[Summary]) -> list[Summary]:
    """Return the likeliest owners: those in its project that started last before it did."""
    folders = _folders(dependant)

    def claim(each: Summary) -> tuple[bool, str]:
        is_earlier = each.started <= dependant.started
        return not folders.isdisjoint(_folders(each)), each.started if is_earlier else ""

    def is_elsewhere(each: Summary) -> bool:
        known = [
            (getattr(each, key), getattr(dependant, key)) for key in ("project", "project_hash")
        ]
        return {first == second for first, second in known if first and second} == {False}

    claims = [(claim(each), each) for each in claimants]
    claims = [(rank, each) for rank, each in claims if rank[0] or not is_elsewhere(each)]
    best = max((rank for rank, _ in claims), default=None)
    return [each for rank, each in claims if rank == best]


def _folders(summary: Summary) -> set[str]:
    return set(map(clients.folder_of, summary.sources)) - {""}
