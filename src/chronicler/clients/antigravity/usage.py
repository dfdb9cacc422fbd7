"""Add the token counts that only a conversation's database has to those of its logs.

Older versions of Antigravity log no counts, and newer ones store each request in both places. The
two places share no ID, so a request is recognised by its step's number, or else by its counts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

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

    def combined(
        self, logged: dict[str, Usage], steps: Mapping[str, int], first_logged: int | None
    ) -> dict[str, Usage]:
        """Return the usage of each request that the logs or the database have, once.

        `logged` has the counts in the logs, and `steps` has the number of each logged step that a
        request produced, with or without counts. Both are keyed by the step's ID.
        """
        if not self._requests:
            return logged
        requests = self._own_requests(first_logged)
        keys = _pair(requests, logged, steps)
        found = {}
        for step_id, usage in logged.items():
            if step_id not in keys:
                found[step_id] = usage
                continue
            # The log's counts go under the database's key, which a fork's copy of them has too.
            stored = requests.pop(keys[step_id])
            found[keys[step_id]] = replace(usage, model=usage.model or stored.usage.model)
        return found | {key: request.usage for key, request in requests.items()}

    def _own_requests(self, first_logged: int | None) -> dict[str, Request]:
        """Return the requests, without those before the log of a fork, which are its parent's."""
        if not (self._is_fork and first_logged):
            return dict(self._requests)
        return {
            key: request
            for key, request in self._requests.items()
            if request.step is None or request.step >= first_logged
        }


def _pair(
    requests: Mapping[str, Request], logged: Mapping[str, Usage], steps: Mapping[str, int]
) -> dict[str, str]:
    """Map the ID of each logged step to the key of the same request in the database, if any.

    After a rewind several requests have one number, so one with equal counts is preferred.
    """
    numbers = set(steps.values())
    keys_by_step = defaultdict(list)
    keys_by_counts = defaultdict(list)
    for key, request in requests.items():
        # A request whose step is in the log, even without counts, cannot be another step's.
        if request.step in numbers:
            keys_by_step[request.step].append(key)
        else:
            keys_by_counts[counts_of(request.usage)].append(key)
    pairs = {}
    for step_id, usage in logged.items():
        counts = counts_of(usage)
        keys = keys_by_step[steps[step_id]] or keys_by_counts[counts]
        if keys:
            equal = (key for key in keys if counts_of(requests[key].usage) == counts)
            pairs[step_id] = next(equal, keys[-1])
            keys.remove(pairs[step_id])
    return pairs


def _key(session: str, request: Request) -> str:
    owner = request.response_id or session
    return f"{owner} {request.row} {request.usage.time} {request.usage.total}"
