"""Read the prompts and replies in a snapshot of a conversation's database.

Each row of the table `steps` is one step, and has the number that the step has in the log. The
payload is protobuf without a published schema, so the field numbers here come from real files.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from chronicler.clients import database
from chronicler.clients.antigravity import layout
from chronicler.clients.antigravity.protobuf import integer_at, string_at
from chronicler.clients.antigravity.steps import Step, StepKind, as_request
from chronicler.clients.base import TOO_LARGE
from chronicler.conversation import format_time

_PROMPT, _REPLY, _SUMMARY = 14, 15, 23  # These are values of the column `step_type`.
_PROMPT_TEXT, _REPLY_TEXT, _THOUGHTS, _TITLE = (19, 2), (20, 1), (20, 3), (30, 4)
_SECONDS, _SOURCE = (5, 1, 1), (5, 3)
_TYPED = (0, 4)  # The user typed a prompt that has no source or this one.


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
                yield Step(number, StepKind.REPLY, _time(payload), text, record, is_short=False)
        elif text := string_at(payload, *_PROMPT_TEXT):
            record = {} if integer_at(payload, *_SOURCE) in _TYPED else {"source": "SYSTEM"}
            yield Step(
                number, StepKind.PROMPT, _time(payload), as_request(text), record, is_short=False
            )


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
    with suppress(ValueError, OverflowError, OSError):
        if seconds := integer_at(payload, *_SECONDS):
            return format_time(datetime.fromtimestamp(seconds, UTC))
    return ""
