"""Find the conversation that a user means by an ID, a name, a tag or a prefix."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from chronicler import clients
from chronicler.archive import ids
from chronicler.errors import ChroniclerError
from chronicler.search.summary import Summary

_CANDIDATES_SHOWN = 20
_LATEST = "latest"


class Ambiguous(ChroniclerError):
    """An ID matches several conversations. The error lists an exact ID for each."""

    def __init__(self, identifier: str, found: Sequence[Summary], tags: set[str]) -> None:
        """A conversation whose ID is also one of the `tags` is offered by the name of its file."""
        super().__init__(
            f"{identifier} matches {len(found)} conversations", "Give one of these IDs:"
        )
        self.details = []
        for each in found[:_CANDIDATES_SHOWN]:
            offered = (
                os.path.basename(each.files[-1]) if each.id in {identifier, *tags} else each.id
            )
            day = f"{each.updated[:10]} UTC" if each.updated else ""
            self.details.append(f"{offered}  {day}  {each.name}  {each.title}")


def resolve(
    identifier: str, summaries: Sequence[Summary], *, is_retired: bool, strict: bool = False
) -> Summary:
    """Return the conversation with this ID, name, tag or session ID, or else with this ID prefix.

    "latest" means the first of `summaries` that is a session with a transcript. `is_retired` says
    that the identifier named a conversation that was forgotten, so it is not tried as a prefix.
    With `strict`, exact matches of different kinds are ambiguous, and "latest" is only a name.
    """

    def having(test: Callable[[Summary], bool]) -> list[Summary]:
        return list(filter(test, summaries)) if identifier else []

    file = os.path.basename(identifier)
    printed = having(lambda s: identifier in s.ids)
    named = having(lambda s: identifier in (s.name, ids.for_name(s.name), *_tags(s))) or having(
        lambda s: file in (s.name, f"{s.name}.md", *map(os.path.basename, s.files))
    )
    sessions = [] if printed or is_retired else having(lambda s: s.session == identifier)
    spoken = [summary for summary in sessions if summary.turns]  # Resuming leaves empty files.
    exact = [printed, named, spoken or sessions[:1]]
    found = [s for kind in exact for s in kind] if strict else next(filter(None, exact), [])
    if not found and identifier == _LATEST and not strict:
        found = (
            having(lambda s: not s.skipped and s.kind == "session")[:1]
            or having(lambda s: not s.skipped)[:1]
        )
    if not found and is_retired:
        raise ChroniclerError(
            f"{identifier} has been forgotten",
            "Run `chronicler list` to see the remaining conversations.",
        )
    if not found:
        found = (
            # Users read a short ID off a file's name, and the file's session may have another.
            having(lambda s: bool(s.turns) and identifier in _short_ids(s))
            or having(lambda s: s.session.startswith(identifier))
            # A log that has no header, or is too large to parse, has its ID only in its name.
            or having(lambda s: not s.session and identifier[: ids.SHORT] in _short_ids(s))
        )
        if found and found[0].session and len({summary.session for summary in found}) == 1:
            found = [summary for summary in found if summary.turns] or found[:1]
    if len(found := list({summary.name: summary for summary in found}.values())) > 1:
        raise Ambiguous(identifier, found, {tag for each in summaries for tag in _tags(each)})
    if not found:
        raise ChroniclerError(
            f"no conversation has the ID {identifier!r}",
            "Run `chronicler list --all` to see the IDs, or `chronicler search` to find one.",
        )
    return found[0]


def resolve_all(
    identifiers: Sequence[str], summaries: Sequence[Summary], is_retired: Callable[[str], bool]
) -> list[Summary]:
    """Resolve each identifier strictly, comparing it only with the conversations that may match."""
    positions = defaultdict(set)
    for position, summary in enumerate(summaries):
        for key in _keys(summary):
            positions[key].add(position)
    found = []
    for each in identifiers:
        near = positions[each] | positions[os.path.basename(each)] | positions[each[: ids.SHORT]]
        resolve_among = partial(resolve, each, is_retired=is_retired(each), strict=True)
        try:
            found.append(resolve_among([summaries[position] for position in sorted(near)]))
        except Ambiguous:  # The IDs that the error offers depend on all conversations.
            found.append(resolve_among(summaries))
    return found


def _keys(summary: Summary) -> Iterator[str]:
    """Yield each identifier, or start of one, by which `resolve` may find a conversation."""
    yield from (*summary.ids, summary.name, f"{summary.name}.md", ids.for_name(summary.name))
    yield from (*map(os.path.basename, summary.files), *_tags(summary), *_short_ids(summary))
    yield from (summary.session[: length + 1] for length in range(ids.SHORT))


def _short_ids(summary: Summary) -> set[str]:
    """Return the short session IDs that the client has put in the names of a session's files."""
    paths = () if summary.checkpoint else (*summary.files, *summary.sources)
    return {clients.parse_name(os.path.basename(path)).session_prefix for path in paths}


def _tags(summary: Summary) -> Iterator[str]:
    """Yield a checkpoint's tag as typed and as stored, unless the tag has been saved over."""
    copies = [path for path in summary.files if "/" not in path] if summary.checkpoint else []
    for path in (*copies, *summary.sources) if copies else ():
        yield from clients.parse_name(os.path.basename(path)).tags
