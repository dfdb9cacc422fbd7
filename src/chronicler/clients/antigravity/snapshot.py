"""Read the prompts, replies and token counts in a snapshot of a conversation's database.

Each row of the table `steps` is one step, and has the number that the step has in the log. The
payload is protobuf without a published schema, so the field numbers here come from real files.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from chronicler.clients import database
from chronicler.clients.antigravity import layout
from chronicler.clients.antigravity.protobuf import bytes_at, entry_at, integer_at, string_at
from chronicler.clients.antigravity.steps import Step, StepKind, as_request, usage_of
from chronicler.clients.base import TOO_LARGE
from chronicler.conversation import Usage, format_time

_PROMPT, _REPLY, _SUMMARY = 14, 15, 23  # These are values of the column `step_type`.
_PROMPT_TEXT, _REPLY_TEXT, _THOUGHTS, _TITLE = (19, 2), (20, 1), (20, 3), (30, 4)
_SECONDS, _SOURCE = (5, 1, 1), (5, 3)
_TYPED = (0, 4)  # The user typed a prompt that has no source or this one.
_SUMMARY_COUNTS = (5, 9)
# A row of `gen_metadata` describes one request in its field 1, and these are fields of that.
_COUNTS, _LABELS, _MODEL_ID, _MODEL_NAME = 4, 20, 19, 21
_REQUEST_TIME = (9, 4)
# These are the fields of the token counts, in a request and in a summary step alike.
_UNCACHED, _OUTPUT, _CACHED, _RESPONSE_ID = 2, 3, 5, 11


class Request(NamedTuple):
    """One request to the model, as the database records it."""

    row: str
    """The table and the number of the request's row."""
    response_id: str
    """The server's ID for the response, or "" if the database has none."""
    step: int | None
    """The number of the step that the request produced, if the database tells it."""
    usage: Usage


def steps(
    path: str, max_bytes: int, report: Callable[[str], None], after: int = -1
) -> Iterator[Step]:
    """Yield the prompts and replies that have text, in order, with one row in memory at a time.

    Only the rows with a number above `after` are read. A row of more than `max_bytes` is left out,
    and `report` is told.
    """
    query = (
        f"SELECT idx, step_type, CASE WHEN length(step_payload) > {max_bytes} THEN NULL "
        f"ELSE ifnull(step_payload, X'') END FROM {layout.STEPS} "
        f"WHERE step_type IN ({_PROMPT}, {_REPLY}) AND typeof(idx) = 'integer' "
        f"AND idx > {min(after, 2**63 - 1)} ORDER BY idx"
    )
    for number, step_type, payload in database.stream(path, query):
        if payload is None:
            report(TOO_LARGE)
        elif step_type == _REPLY:
            text, record = (
                string_at(payload, *_REPLY_TEXT),
                {"thinking": string_at(payload, *_THOUGHTS)},
            )
            if text or record["thinking"]:
                yield Step(number, StepKind.REPLY, _time(payload), text, record)
        elif text := string_at(payload, *_PROMPT_TEXT):
            record = {} if integer_at(payload, *_SOURCE) in _TYPED else {"source": "SYSTEM"}
            yield Step(number, StepKind.PROMPT, _time(payload), as_request(text), record)


def requests(path: str) -> list[Request]:
    """Return the requests that have token counts: those for replies, and those for compactions."""
    replies = list(_reply_requests(path))
    found = list(replies)
    known = {(request.step, counts_of(request.usage)) for request in found}
    for compaction in _compactions(path, replies):
        # Google's runtime gives a compaction no row in `gen_metadata`, but another program may.
        counts = counts_of(compaction.usage)
        if known.isdisjoint([(compaction.step, counts), (None, counts)]):
            found.append(compaction)
    return [request for request in found if request.usage.total]


def counts_of(usage: Usage) -> tuple[int, int, int]:
    """Return a request's token counts, by which another record of it is recognised."""
    return usage.input, usage.cached, usage.output


def _reply_requests(path: str) -> Iterator[Request]:
    for row, data in database.stream(path, "SELECT rowid, data FROM gen_metadata ORDER BY rowid"):
        request = bytes_at(data, 1)
        previous = entry_at(request, _LABELS, "last_step_index")
        step = int(previous) + 1 if re.fullmatch("[0-9]{1,18}", previous) else None
        time = _format(integer_at(request, *_REQUEST_TIME, 1))
        model = string_at(request, _MODEL_NAME) or string_at(request, _MODEL_ID)
        yield _request(f"request {row}", step, time, model, bytes_at(request, _COUNTS))


def _compactions(path: str, replies: Sequence[Request]) -> Iterator[Request]:
    """Yield the requests for summary steps, except the one that only gives the title.

    Such a step names no model, so it gets that of the last reply before it.
    """
    models = {each.step: each.usage.model for each in replies if each.step is not None}
    numbers = sorted(models)
    query = (
        f"SELECT idx, step_payload FROM {layout.STEPS} "
        f"WHERE step_type = {_SUMMARY} AND typeof(idx) = 'integer' ORDER BY idx"
    )
    for position, (number, payload) in enumerate(database.stream(path, query)):
        if position or not string_at(payload, *_TITLE):
            counts = bytes_at(payload, *_SUMMARY_COUNTS)
            earlier = bisect(numbers, number)
            model = models[numbers[earlier - 1]] if earlier else ""
            yield _request(f"step {number}", number, _time(payload), model, counts)


def _request(row: str, step: int | None, time: str, model: str, counts: bytes) -> Request:
    tokens = [integer_at(counts, field) for field in (_UNCACHED, _CACHED, _OUTPUT)]
    return Request(row, string_at(counts, _RESPONSE_ID), step, usage_of(time, model, tokens))


def title(path: str) -> str:
    """Return the title in the first summary step, which only early versions write, or ""."""
    query = (
        f"SELECT step_payload FROM {layout.STEPS} WHERE step_type = {_SUMMARY} ORDER BY idx LIMIT 1"
    )
    return "".join(string_at(payload, *_TITLE) for (payload,) in database.rows(path, query))


def is_fork(path: str) -> bool:
    """Return True if the conversation was forked from another one."""
    return bool(database.count(path, "parent_references"))


def _time(payload: object) -> str:
    """Return the time at which a step was created, as the log would give it, or ""."""
    return _format(integer_at(payload, *_SECONDS))


def _format(seconds: int) -> str:
    """Format seconds since 1970 as a time. Return "" for 0, and for a number out of range."""
    with suppress(ValueError, OverflowError, OSError):
        if seconds:
            return format_time(datetime.fromtimestamp(seconds, UTC))
    return ""
