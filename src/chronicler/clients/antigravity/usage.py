"""Add the token counts that only a conversation's database has to those of its logs.

Older versions of Antigravity log no counts, and newer ones store each request in both places. The
two places share no ID, so a request is recognised by its step's number, or else by its counts.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from chronicler.clients.antigravity import snapshot
from chronicler.clients.antigravity.snapshot import Request, counts_of
from chronicler.conversation import Usage


class StoredRequests:
    """Holds the requests in the snapshots of one conversation's database."""

    def __init__(self, session: str = "", paths: Sequence[str] = ()) -> None:
        # Two snapshots, or a fork and its parent, give a request that they share the same key.
        self._requests = {
            _key(session, request): request for path in paths for request in snapshot.requests(path)
        }
        self._is_fork = bool(self._requests) and any(map(snapshot.is_fork, paths))

    def unlogged(
        self, logged: Mapping[str, Usage], steps: Mapping[str, int], first_logged: int | None
    ) -> dict[str, Usage]:
        """Return the usage of each request that the logs do not count, by a key of its own.

        `logged` has the counts in the logs, and `steps` has the number of each logged step that a
        request produced, with or without counts. Both are keyed by the step's ID.
        """
        if not self._requests:
            return {}
        requests = dict(self._requests)
        if self._is_fork and first_logged:
            # The steps before the log of a fork are its parent's, and count there.
            requests = {
                key: request
                for key, request in requests.items()
                if request.step is None or request.step >= first_logged
            }
        unpaired = _remove_by_step(requests, logged, steps)
        # A request whose step is in the log without counts cannot be another step's.
        numbers = set(steps.values())
        found = {}
        for key, request in requests.items():
            counts = counts_of(request.usage)
            if request.step not in numbers and unpaired[counts]:
                unpaired[counts] -= 1
            else:
                found[key] = request.usage
        return found


def _remove_by_step(
    requests: dict[str, Request], logged: Mapping[str, Usage], steps: Mapping[str, int]
) -> Counter[tuple[int, int, int]]:
    """Remove a request for each logged step with its number. Return the other steps' counts.

    After a rewind several requests have one number, so one with equal counts is preferred.
    """
    keys_by_step = defaultdict(list)
    for key, request in requests.items():
        keys_by_step[request.step].append(key)
    unpaired: Counter[tuple[int, int, int]] = Counter()
    for step_id, usage in logged.items():
        counts = counts_of(usage)
        keys = keys_by_step[steps[step_id]]
        if not keys:
            unpaired[counts] += 1
            continue
        key = next((key for key in keys if counts_of(requests[key].usage) == counts), keys[-1])
        keys.remove(key)
        del requests[key]
    return unpaired


def _key(session: str, request: Request) -> str:
    owner = request.response_id or session
    return f"{owner} {request.row} {request.usage.time} {request.usage.total}"
