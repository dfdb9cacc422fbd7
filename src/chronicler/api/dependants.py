"""What belongs to a session: its empty twins and its subagents.

A session id does not settle that, as one that the user chose may be used again, in any project.
"""

from collections import defaultdict
from collections.abc import Sequence

from chronicler import clients
from chronicler.search.summary import Summary


def with_dependants(
    summary: Summary, summaries: Sequence[Summary], *, shared: bool
) -> list[Summary]:
    """A conversation, and all that belongs to it; with `shared`, also what may be another's."""
    by_session, by_parent = defaultdict(list), defaultdict(list)
    for each in summaries:
        by_session[each.session].append(each)
        by_parent[each.parent].append(each)
    family = {summary.name: summary}
    sessions = [summary.session] if summary.session else []
    for session in sessions:
        namesakes = [each for each in by_session[session] if each.parent != session]
        twins = [each for each in namesakes if not each.turns and not each.error]
        spoken = [each for each in namesakes if each.turns or each.error]
        for other in (*twins, *by_parent[session]):
            owners = _owners(other, spoken) or _owners(other, twins)
            claims = [owner.name in family for owner in owners]
            if other.name not in family and any(claims) and (shared or all(claims)):
                family[other.name] = other
                sessions += [other.session] if other.session not in ("", session) else []
    stems = {stem for each in family.values() for stem in _stems(each)}
    for other in by_session[""]:  # one that could not be parsed has its id only in its name
        is_unread = not other.turns and not other.checkpoint and not stems.isdisjoint(_stems(other))
        if is_unread and _folders(other) <= _folders(summary):
            family.setdefault(other.name, other)
    return list(family.values())


def _stems(summary: Summary) -> set[str]:
    return {clients.parse(path).stem for path in summary.files if "/" not in path}


def _owners(dependant: Summary, claimants: Sequence[Summary]) -> list[Summary]:
    """Those of its project, and among them the last to have started before it."""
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
