"""Pick conversations: by ID, by project and by date."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from chronicler.archive.summary import Summary
from chronicler.errors import ChroniclerError
from chronicler.files import short_hash

SHORT = 8
_CANDIDATES_SHOWN = 20


class Selection(NamedTuple):
    """The filters of `list` and `search`. Times are ISO 8601 in UTC, so they compare as text."""

    projects: frozenset[str] = frozenset()
    """Any of: a path, a hash of one, a last component. Empty matches every project."""
    since: str = ""
    until: str = ""
    everything: bool = False

    def matches(self, summary: Summary) -> bool:
        names = (summary.project or summary.project_hash, os.path.basename(summary.project))
        return (
            (self.everything or not summary.skipped)
            and (not self.projects or not self.projects.isdisjoint(names))
            and self.since <= summary.updated
            and (not self.until or summary.updated <= self.until)
        )


class Ambiguous(ChroniclerError):
    def __init__(self, identifier: str, candidates: Sequence[Summary]) -> None:
        super().__init__(
            f"{identifier} matches {len(candidates)} conversations", "Give one of these names:"
        )
        self.details = [
            f"{each.name}  {each.updated[:10]}  {each.title}"
            for each in newest_first(candidates)[:_CANDIDATES_SHOWN]
        ]


def newest_first(summaries: Sequence[Summary]) -> list[Summary]:
    return sorted(summaries, key=lambda summary: (summary.updated, summary.name), reverse=True)


def resolve(identifier: str, summaries: Sequence[Summary]) -> Summary:
    """The conversation with this archive name, this session id, or a prefix of one."""
    name = os.path.basename(identifier)
    for matches in (
        lambda s: name in (s.name, _handle(s.name)),
        lambda s: f"{s.name}.md" == name or name in map(os.path.basename, s.files),
        lambda s: s.session == identifier,
        lambda s: s.session.startswith(identifier),
        lambda s: s.checkpoint and s.name.endswith(f"checkpoint-{identifier}"),
        # A log without a header, or too large to parse, has its id only in its name.
        lambda s: not s.session and s.name.endswith(f"-{identifier[:SHORT]}"),
    ):
        if identifier and (found := list(filter(matches, summaries))):
            # `--resume` can leave an empty twin with the same session id.
            if found[0].session and len({summary.session for summary in found}) == 1:
                found = [summary for summary in found if summary.turns] or found[:1]
            if len(found) > 1:
                raise Ambiguous(identifier, found)
            return found[0]
    raise ChroniclerError(
        f"no conversation has the ID {identifier!r}",
        "`chronicler list --all` shows the IDs; `chronicler search` finds one by its words.",
    )


def _handle(name: str) -> str:
    """A name, or if that is long or hard to type, a hash of it."""
    return name if re.fullmatch(r"\w[\w.-]{0,23}", name) else short_hash(name, SHORT)


def short_ids(conversations: Sequence[tuple[str, str, int]]) -> dict[str, str]:
    """Given each name, session id and number of turns: an ID that `resolve` takes to each name.

    That is the start of the session id where it is enough, and otherwise stands for the name.
    """
    rivals = Counter(session[:SHORT] for session in {session for _, session, _ in conversations})
    spoken = Counter(session for _, session, turns in conversations if turns)
    return {
        name: session[:SHORT]
        if session and turns and rivals[session[:SHORT]] == spoken[session] == 1
        else _handle(name)
        for name, session, turns in conversations
    }


def with_dependants(summary: Summary, summaries: Sequence[Summary]) -> list[Summary]:
    """A conversation, its empty twins, and its subagents and theirs."""
    family = {summary.name: summary}
    sessions = [summary.session] if summary.session else []
    for session in sessions:
        for other in summaries:
            is_twin = other.session == session and not other.turns and not other.error
            if other.name not in family and (is_twin or other.parent == session):
                family[other.name] = other
                sessions += filter(None, [other.session])
    return list(family.values())
