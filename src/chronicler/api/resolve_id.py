"""Find the conversation that a user means by an ID, a name, a tag or a prefix."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from chronicler import clients
from chronicler.archive import ids
from chronicler.conversation import parse_time
from chronicler.errors import ChroniclerError
from chronicler.search.summary import Summary

if TYPE_CHECKING:
    from chronicler.api.list import Listing

_Row = TypeVar("_Row", Summary, "Listing")
_CANDIDATES_SHOWN = 20
LATEST = "latest"


class Ambiguous(ChroniclerError):
    """An ID matches several conversations. The error lists an exact ID for each."""

    def __init__(
        self, identifier: str, found: Sequence[Summary], tags: set[str], zone: tzinfo | None
    ) -> None:
        """A conversation whose ID is also one of the `tags` is offered by the name of its file."""
        super().__init__(
            f"{identifier} matches {len(found)} conversations", "Give one of these IDs:"
        )
        self.details = []
        for each in found[:_CANDIDATES_SHOWN]:
            is_id_exact = each.id != identifier and each.id not in tags
            offered = each.id if is_id_exact else os.path.basename(each.files[-1])
            day = _day(each.updated, zone)
            self.details.append(f"{offered}  {day}  {each.name}  {each.title}")


def resolve(
    identifier: str,
    summaries: Sequence[Summary],
    *,
    is_retired: bool,
    strict: bool = False,
    zone: tzinfo | None = None,
) -> Summary:
    """Return the conversation that an ID means, trying each kind in the order of docs/commands.md.

    `summaries` come newest first. `is_retired` says that the identifier named a conversation that
    was forgotten, so it is not tried as a session ID or as the start of one. With `strict`, exact
    matches of different kinds are ambiguous, and "latest" is only a name. An error gives days in
    `zone`, or with None in the machine's.
    """
    found = _matches(identifier, summaries, is_retired=is_retired, strict=strict)
    if len(found) == 1:
        return found[0]
    if found:
        tags = {tag for each in summaries for tag in _tags(each)}
        raise Ambiguous(identifier, found, tags, zone)
    if is_retired:
        raise ChroniclerError(
            f"{identifier} has been forgotten",
            "Run `chronicler list` to see the remaining conversations.",
        )
    if strict and identifier == LATEST:
        raise ChroniclerError(
            "`latest` cannot be erased, because it may name another conversation at any moment",
            "Run `chronicler list`, and give the conversation's ID.",
        )
    raise ChroniclerError(
        f"no conversation has the ID {identifier!r}",
        "Run `chronicler list --all` to see the IDs, or `chronicler search` to find one.",
    )


def resolve_all(
    identifiers: Sequence[str],
    summaries: Sequence[Summary],
    is_retired: Callable[[str], bool],
    zone: tzinfo | None = None,
) -> list[Summary]:
    """Resolve each identifier strictly, comparing it only with the conversations that may match."""
    positions = defaultdict(set)
    for position, summary in enumerate(summaries):
        for key in _keys(summary):
            positions[key].add(position)
    found = []
    for each in identifiers:
        near = positions[each] | positions[os.path.basename(each)] | positions[each[: ids.SHORT]]
        resolve_among = partial(resolve, each, is_retired=is_retired(each), strict=True, zone=zone)
        try:
            found.append(resolve_among([summaries[position] for position in sorted(near)]))
        except Ambiguous:  # The IDs that the error offers depend on all conversations.
            found.append(resolve_among(summaries))
    return found


def _matches(
    identifier: str, summaries: Sequence[Summary], *, is_retired: bool, strict: bool
) -> list[Summary]:
    """Return the conversations that the first kind of ID to match any of them gives."""
    if not identifier:
        return []
    found = _by_printed_id(identifier, summaries)
    may_be_session = not found and not is_retired
    if strict or not found:
        found += _by_name_or_tag(identifier, summaries) or _by_file_name(identifier, summaries)
    if may_be_session and (strict or not found):
        found += _by_session_id(identifier, summaries)
    if not found and identifier == LATEST and not strict:
        found = latest(summaries)
    if not found and may_be_session:
        found = _by_start_of_session_id(identifier, summaries)
    return list({each.name: each for each in found}.values())


def _by_printed_id(identifier: str, summaries: Sequence[Summary]) -> list[Summary]:
    return [each for each in summaries if identifier in each.ids]


def _by_name_or_tag(identifier: str, summaries: Sequence[Summary]) -> list[Summary]:
    return [
        each
        for each in summaries
        if identifier in (each.name, ids.for_name(each.name), *_tags(each))
    ]


def _by_file_name(path: str, summaries: Sequence[Summary]) -> list[Summary]:
    name = os.path.basename(path)
    return [each for each in summaries if name in _file_names(each)]


def _by_session_id(identifier: str, summaries: Sequence[Summary]) -> list[Summary]:
    return _without_empty([each for each in summaries if each.session == identifier])


def latest(newest_first: Sequence[_Row]) -> list[_Row]:
    """Return the newest session that has a transcript, or else the newest of any kind that has."""
    with_transcript = [each for each in newest_first if not each.skipped]
    sessions = [each for each in with_transcript if each.kind == "session"]
    return (sessions or with_transcript)[:1]


def _by_start_of_session_id(start: str, summaries: Sequence[Summary]) -> list[Summary]:
    found = (
        _by_short_id(start, summaries)
        or [each for each in summaries if each.session.startswith(start)]
        or _without_session_id(start, summaries)
    )
    sessions = {each.session for each in found}
    if len(sessions) == 1 and "" not in sessions:
        return _without_empty(found)
    return found


def _by_short_id(short_id: str, summaries: Sequence[Summary]) -> list[Summary]:
    """Match the short ID that users read off a file's name. The file's session may have another."""
    return [each for each in summaries if each.turns and short_id in _short_ids(each)]


def _without_session_id(start: str, summaries: Sequence[Summary]) -> list[Summary]:
    """Match the logs that have no header or are too large to parse, by the ID in their names."""
    short_id = start[: ids.SHORT]
    return [each for each in summaries if not each.session and short_id in _short_ids(each)]


def _without_empty(of_one_session: Sequence[Summary]) -> list[Summary]:
    """Drop the empty files that resuming a session leaves. If all are empty, keep the newest."""
    spoken = [each for each in of_one_session if each.turns]
    return spoken or list(of_one_session[:1])


def _day(time: str, zone: tzinfo | None) -> str:
    parsed = parse_time(time)
    if not parsed:
        return ""
    local = parsed.astimezone(zone)
    return f"{local.date()} {local.tzname()}"


def _keys(summary: Summary) -> Iterator[str]:
    """Yield each identifier, or start of one, by which `resolve` may find a conversation."""
    yield from summary.ids
    yield ids.for_name(summary.name)
    yield from _file_names(summary)
    yield from _tags(summary)
    yield from _short_ids(summary)
    yield from (summary.session[: length + 1] for length in range(ids.SHORT))


def _file_names(summary: Summary) -> list[str]:
    """Return the names of a conversation's transcript, with and without `.md`, and raw files."""
    return [summary.name, f"{summary.name}.md", *map(os.path.basename, summary.files)]


def _short_ids(summary: Summary) -> set[str]:
    """Return the short session IDs that the client has put in the names of a session's files."""
    if summary.checkpoint:
        return set()
    paths = (*summary.files, *summary.sources)
    return {clients.parse_name(os.path.basename(path)).session_prefix for path in paths}


def _tags(summary: Summary) -> Iterator[str]:
    """Yield a checkpoint's tag as typed and as stored, unless the tag has been saved over."""
    if not summary.checkpoint:
        return
    copies = [path for path in summary.files if "/" not in path]
    if not copies:
        return
    for path in (*copies, *summary.sources):
        yield from clients.parse_name(os.path.basename(path)).tags
