"""Answers `show --exchanges`: gives each prompt with its answer, for a knowledge base."""

import math

from chronicler.api.read import read_structure
from chronicler.api.view import ArchiveView
from chronicler.archive import ids
from chronicler.conversation import parse_time
from chronicler.reader.raw_files import session_prefix
from chronicler.search.summary import Summary
from chronicler.transcript.exchanges import Exchange, Source, exchanges


def read_exchanges(
    view: ArchiveView, identifier: str, turns: int | str | None, *, full: bool
) -> list[Exchange]:
    """Return a conversation's exchanges, or those that have a turn in the range `turns`."""
    summary, transcript, sections = read_structure(view, identifier, turns, full=full, brief=False)
    source = Source(
        id=summary.id,
        session=_session(view, summary),
        started=parse_time(summary.started),
        is_subagent=summary.kind == "subagent",
    )
    if turns is None:
        return list(exchanges(transcript, source, 1, math.inf))
    return list(exchanges(transcript, source, sections[0].turn, sections[-1].turn))


def _session(view: ArchiveView, summary: Summary) -> str:
    """Return the start of the session's ID, which a log without a header still has in its name."""
    if summary.checkpoint:
        return summary.id
    if summary.session:
        return summary.session[: ids.SHORT]
    (inputs,) = view.render_inputs([summary.name])
    return session_prefix(inputs.raws[0]) or summary.id
