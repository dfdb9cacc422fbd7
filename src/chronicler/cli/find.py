import os
import re
import sqlite3
import sys
from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Annotated

import typer

from chronicler.archive import folder, index, lookup, search
from chronicler.archive.summary import Summary
from chronicler.cli import catalog, output, pager
from chronicler.cli.common import AsJson, command, load
from chronicler.config import Options, absolute
from chronicler.conversation import iso
from chronicler.errors import ChroniclerError, UsageError
from chronicler.gemini.projects import project_hash
from chronicler.settings import Settings

_WHEN = "2026-12-24, '2026-12-24 09:30', 2026-12, today, yesterday, or an age such as 12h, 7d or 2w"
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_SPEAKERS = {"user": "User", "model": "Gemini", "warning": "Warning", "error": "Error"}

Project = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Only this project: a path, `.`, or its folder's name."),
]
Since = Annotated[str | None, typer.Option(metavar="WHEN", help=f"Last updated since: {_WHEN}.")]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Last updated until, inclusive.")]
Everything = Annotated[
    bool, typer.Option("--all", help="Also those that a filter left without a transcript.")
]


@command
def list_command(
    options: Options,
    project: Project = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most this many.")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first.

    "deleted" marks those that Gemini CLI no longer has. Subagents sit under their parent.

    \b
    Examples:
      chronicler list --project . --since 7d
      chronicler list --all --json
    """
    settings = load(options)
    selection = _selection(settings, project, since, until, everything)
    summaries = catalog.consult(settings, index.summaries)
    rows = _nested(lookup.newest_first(list(filter(selection.matches, summaries))))[:limit]
    if as_json:
        output.as_json([_fields(summary, settings) for summary, _ in rows])
    if not rows:
        has_hidden = any(map(selection._replace(everything=True).matches, summaries))
        raise _nothing(settings, not summaries, has_hidden, "Try it with fewer filters.")
    if not as_json:
        lines = output.table(
            ("ID", "UPDATED", "PROJECT", "TURNS", "NOTE", "TITLE"),
            (output.CYAN, "", "", "", output.YELLOW, ""),
            [_row(summary, depth, settings) for summary, depth in rows],
        )
        pager.page_if_long(lines)


@command
def search_command(
    options: Options,
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words, or a quoted phrase.")],
    project: Project = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most this many.")] = 20,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Find conversations by their words, best first.

    It covers prompts and replies in full, and the commands and paths of tool calls. All the words
    must be in one turn; case and accents do not matter.

    \b
    Examples:
      chronicler search cart rounding
      chronicler search '"exact phrase"' --project . --since 30d
    """
    settings = load(options)
    selection = _selection(settings, project, since, until, everything)
    query = search.Query(" ".join(words))

    def ask(db: sqlite3.Connection) -> list[tuple[Summary, search.Hit]] | ChroniclerError:
        wanted = (pair for pair in query.conversations(db) if selection.matches(pair[0]))
        hits = [(s, query.hit(db, rowid)) for s, rowid in islice(wanted, limit)]
        if index.with_ids(db, [summary for summary, _ in hits]):
            return hits
        wider = selection._replace(everything=True)
        has_hidden = any(wider.matches(summary) for summary, _ in query.conversations(db))
        return _nothing(settings, index.is_empty(db), has_hidden, "Try fewer words or filters.")

    hits = catalog.consult(settings, ask)
    if isinstance(hits, ChroniclerError):
        if as_json:
            output.as_json([])
        raise hits
    if as_json:
        output.as_json([_fields(s, settings) | _hit_fields(hit) for s, hit in hits])
    else:
        print("\n\n".join(_hit_lines(summary, hit, settings) for summary, hit in hits))


def _nothing(settings: Settings, is_empty: bool, has_hidden: bool, remedy: str) -> ChroniclerError:
    if is_empty:
        return catalog.empty(settings)
    hint = "Add --all: a conversation without a transcript does." if has_hidden else remedy
    return ChroniclerError("no conversation matches", hint)


def _selection(
    settings: Settings, project: str | None, since: str | None, until: str | None, everything: bool
) -> lookup.Selection:
    names: set[str] = set()
    if project:
        paths = {absolute(project), os.path.realpath(absolute(project))}
        names = {project, *paths, *map(project_hash, paths)}
    return lookup.Selection(
        frozenset(names),
        _time("--since", since, time.min, settings) if since else "",
        _time("--until", until, time.max, settings) if until else "",
        everything,
    )


def _time(flag: str, text: str, time_of_day: time, settings: Settings) -> str:
    now, word = datetime.now(settings.zone), text.strip().lower()
    try:
        if age := re.fullmatch(r"(\d+) ?([hdw])", word):
            parsed = now - timedelta(**{_UNITS[age[2]]: int(age[1])})
        elif word in ("today", "yesterday"):
            parsed = datetime.combine(now - timedelta(word == "yesterday"), time_of_day)
        elif month := re.fullmatch(r"(\d{4})-(\d\d?)", word):
            year, number = map(int, month.groups())
            day = 1 if time_of_day == time.min else monthrange(year, number)[1]
            parsed = datetime.combine(date(year, number, day), time_of_day)
        elif len(word) <= 10:
            parsed = datetime.combine(date.fromisoformat(word), time_of_day)
        else:
            parsed = datetime.fromisoformat(word.upper())
        return iso(parsed.replace(tzinfo=parsed.tzinfo or settings.zone), UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{flag} {text!r} is not a time", f"Write it as {_WHEN}.") from None


def _nested(summaries: Sequence[Summary]) -> list[tuple[Summary, int]]:
    """Each conversation with its depth, subagents after their parent."""
    sessions = {summary.session for summary in summaries if summary.session}
    children: dict[str, list[Summary]] = {}
    for summary in summaries:
        children.setdefault(summary.parent if summary.parent in sessions else "", []).append(
            summary
        )

    def below(parent: str, depth: int) -> Iterator[tuple[Summary, int]]:
        for summary in children.pop(parent, []):
            yield summary, depth
            if summary.session and summary.turns:
                yield from below(summary.session, depth + 1)

    rows = list(below("", 0))
    return rows + [(summary, 0) for orphans in children.values() for summary in orphans]


def _row(summary: Summary, depth: int, settings: Settings) -> list[str]:
    return [
        summary.id,
        output.when(summary.updated, settings.zone),
        summary.project_label,
        f"{summary.turns:5}" if sys.stdout.isatty() else str(summary.turns),
        ", ".join(filter(None, ["deleted" if summary.is_deleted else "", summary.skipped])),
        ("  " * (depth - 1) + "└ " if depth else "") + summary.title,
    ]


def _transcript(summary: Summary, settings: Settings) -> str | None:
    return None if summary.skipped else folder.transcript(settings.archive, summary.name)


def _fields(summary: Summary, settings: Settings) -> dict[str, object]:
    return {
        "id": summary.id,
        "name": summary.name,
        "kind": "checkpoint" if summary.checkpoint else "subagent" if summary.parent else "session",
        "session": summary.session or None,
        "parent": summary.parent or None,
        "project": summary.project or None,
        "title": summary.title,
        "started": summary.started,
        "updated": summary.updated,
        "turns": summary.turns,
        "deleted": summary.is_deleted,
        "skipped": summary.skipped or None,
        "transcript": _transcript(summary, settings),
        "files": [f"{settings.archive}/{path}" for path in summary.files],
    }


def _hit_fields(hit: search.Hit) -> dict[str, object]:
    snippet = hit.snippet.replace(search.START, "").replace(search.END, "")
    return {"role": hit.role, "time": hit.time or None, "rewound": hit.rewound, "snippet": snippet}


def _hit_lines(summary: Summary, hit: search.Hit, settings: Settings) -> str:
    head = [
        output.paint(summary.id, output.CYAN),
        output.when(hit.time or summary.updated, settings.zone),
        output.paint(summary.project_label),
        *([output.paint("deleted", output.YELLOW)] if summary.is_deleted else []),
        output.paint(summary.title, output.BOLD),
    ]
    pieces = re.split(f"[{search.START}{search.END}]", hit.snippet)
    colours = ("", f"{output.BOLD};{output.YELLOW}")
    snippet = "".join(output.paint(piece, colours[n % 2]) for n, piece in enumerate(pieces))
    speaker = _SPEAKERS.get(hit.role, hit.role) + (" (rewound)" if hit.rewound else "")
    path = _transcript(summary, settings) or f"no transcript ({summary.skipped})"
    place = output.paint(output.home_relative(path), output.DIM)
    return f"{'  '.join(head)}\n  {speaker}: {snippet}\n  {place}"
