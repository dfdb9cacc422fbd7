"""Turn a conversation into the exchanges that `show --exchanges` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from chronicler.conversation import (
    SUCCEEDED,
    Role,
    ToolCall,
    Turn,
    format_time,
    parse_time,
)
from chronicler.files import short_hash
from chronicler.transcript import arguments
from chronicler.transcript.exchange_turns import ExchangeTurns, divide, keys
from chronicler.transcript.filters import Filters
from chronicler.transcript.note import Items, Prose, note, quoted_end
from chronicler.transcript.render import Transcript, is_answer_unfinished
from chronicler.transcript.sections import changed_files

_SHORT_PROMPT = 40
"""A prompt with fewer characters, such as "yes, do that", may make no sense alone."""
_RUNNING = ("running", "executing")
_ENDINGS = {
    Role.CANCELLATION: "The user cancelled the request.",
    Role.ERROR: "The request ended in an error.",
}


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """An exchange is one prompt and all that the agent did in answer, filtered and redacted."""

    key: str
    """An identifier that is unique in the archive, and stays as the conversation changes."""
    revision: str
    """A hash of the exchange's own words and calls, after redaction."""
    turn: int
    """The prompt's number, as `--turns` takes it."""
    time: str | None
    """The prompt's time in ISO 8601 with its zone, or None if the client recorded none."""
    rewound: bool
    """True if a rewind dropped the exchange from the client's history."""
    finished: bool
    """False if this is the last exchange, and the agent has yet to give its final reply."""
    prompt: str
    answer: str
    """The agent's replies, and the dialogs that the user answered. Thoughts are left out."""
    commands: list[str]
    """The shell commands that ran: first those that the user ran with `!`, then the agent's."""
    changed: list[str]
    """The files that successful tool calls wrote or edited."""
    text: str
    """A note that makes sense alone. Its first line is `TITLE: ` and the conversation's title."""

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as `show --exchanges` prints them."""
        return asdict(self)


class Source(NamedTuple):
    """The facts about a conversation that its exchanges need and its transcript lacks."""

    id: str
    session: str
    """A text that all of the conversation's files have in common, and that a fork of it lacks."""
    started: datetime | None
    """The time that dates an exchange which has no time of its own."""
    is_subagent: bool


class _Content(NamedTuple):
    """An exchange's own words and calls, after the filters. Its revision is a hash of these.

    Tool results are no part of it, and a path is as the call gave it, whatever the project is.
    """

    prompt: str
    attachments: list[str]
    user_commands: list[str]
    answer: str
    agent_commands: list[str]
    calls: list[str]
    written: list[str]


def exchanges(
    transcript: Transcript, source: Source, first: int, last: float
) -> Iterator[Exchange]:
    """Yield the exchanges of a structured transcript that have a turn from `first` to `last`.

    An exchange of which the filters have left nothing is skipped.
    """
    filters = Filters(transcript.settings, transcript.known)
    divided = divide(transcript.placed_turns)
    contexts: dict[ExchangeTurns | None, Prose] = {None: Prose("", "")}
    for turns, key in zip(divided, keys(divided, source.session, source.id), strict=True):
        content = _content(turns, filters)
        context = contexts[turns.previous]
        contexts[turns] = _context_after(content) or context
        is_wanted = any(first <= number <= last for each in turns.all for number in each.numbers)
        if not is_wanted or not any(content):
            continue
        is_unfinished = turns is divided[-1] and _may_continue(turns)
        time = parse_time(turns.head.turn.time)
        changed = list(dict.fromkeys(path for each in turns.all for path in each.changed))
        facts = _facts(transcript, source, turns, is_unfinished=is_unfinished)
        yield Exchange(
            key=key,
            revision=short_hash(repr(tuple(content)), 16),
            turn=turns.head.numbers[0],
            time=format_time(time, transcript.settings.zone) if time else None,
            rewound=turns.rewound,
            finished=not is_unfinished,
            prompt=content.prompt,
            answer=content.answer,
            commands=content.user_commands + content.agent_commands,
            changed=changed,
            text=note(transcript.title, facts, _parts(content, context, changed)),
        )


def _may_continue(turns: ExchangeTurns) -> bool:
    """Return True if the agent still owes a final reply, or a subagent its report."""
    if turns.rewound or any(_report(call) for each in turns.response for call in each.turn.calls):
        return False
    return is_answer_unfinished([each.turn for each in turns.all])


def _report(call: ToolCall) -> str:
    return call.report if call.status in SUCCEEDED else ""


def _content(turns: ExchangeTurns, filters: Filters) -> _Content:
    opening = [each.turn for each in turns.opening]
    replies = [each.turn for each in turns.response if each.turn.role is Role.MODEL]
    calls = [call for turn in replies for call in turn.calls]
    runs = [run for turn in opening for run in map(turn.shell_runs.get, turn.texts) if run]
    return _Content(
        prompt=_joined([_words(_typed_text(turn), filters) for turn in opening]),
        attachments=[filters.safe(each.name) for turn in opening for each in turn.attachments],
        user_commands=[filters.code(run.command) for run in runs],
        answer=_joined([text for turn in replies for text in _said_in_reply(turn, filters)]),
        agent_commands=[filters.code(call.command) for call in calls if _has_run(call)],
        calls=[_described(call, filters) for call in calls],
        written=[filters.safe(path) for turn in replies for path in changed_files(turn)],
    )


def _typed_text(turn: Turn) -> str:
    return turn.typed or _joined([text for text in turn.texts if text not in turn.shell_runs])


def _said_in_reply(turn: Turn, filters: Filters) -> Iterator[str]:
    """Yield a reply's text, a subagent's report, and each question and answer of a dialog."""
    yield _words(turn.text, filters, is_markdown=True)
    for call in turn.calls:
        if _report(call):
            yield _words(call.report, filters, is_markdown=True)
        if not call.answers:
            continue
        questions = arguments.filtered(call.arguments, filters)
        for topic, text in call.answers:
            yield questions.get(topic, "")
            yield f"The user answered: {_words(text, filters)}"


def _words(text: str, filters: Filters, *, is_markdown: bool = False) -> str:
    """Redact a prompt or a reply, remove its noise and truncate it, as the transcript does."""
    text = filters.without_noise(filters.safe(text), keep_fences=is_markdown)
    return filters.truncated(text.strip("\n"))


def _joined(texts: Sequence[str]) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _has_run(call: ToolCall) -> bool:
    """Return True for a shell command that ran, whatever its exit code, and was not cancelled."""
    if not (call.is_shell and call.command):
        return False
    if not call.status:
        return call.has_result
    return call.status in SUCCEEDED or call.status in _RUNNING


def _described(call: ToolCall, filters: Filters) -> str:
    """Return a call's name and arguments, each redacted as the transcript redacts it."""
    texts = call.name, call.command, arguments.as_lines(call.arguments), call.diff
    return "\n".join(filters.safe(text) for text in texts if text)


def _context_after(content: _Content) -> Prose | None:
    """Return what a short prompt after this exchange refers to, or None if it adds nothing."""
    if content.answer:
        return Prose("End of the previous answer", quoted_end(content.answer))
    if len(content.prompt) >= _SHORT_PROMPT:
        return Prose("End of the previous prompt, which got no reply", quoted_end(content.prompt))
    return None


def _facts(
    transcript: Transcript, source: Source, turns: ExchangeTurns, *, is_unfinished: bool
) -> dict[str, str]:
    """Return the lines that follow a note's title, by their labels."""
    time = parse_time(turns.head.turn.time) or source.started
    remarks = []
    if source.is_subagent:
        remarks.append("Another agent wrote the prompt, as a task for a subagent.")
    if turns.rewound:
        remarks.append("This exchange was later rewound.")
    if is_unfinished:
        remarks.append("The answer is unfinished.")
    elif turns.response and turns.response[-1].turn.role in _ENDINGS:
        remarks.append(_ENDINGS[turns.response[-1].turn.role])
    elif not turns.response:
        remarks.append("The prompt got no reply.")
    return {
        "Project": transcript.project,
        "Date": time.astimezone(transcript.settings.zone).date().isoformat() if time else "",
        "Note": " ".join(remarks),
    }


def _parts(content: _Content, context: Prose, changed: list[str]) -> list[Prose | Items]:
    parts: list[Prose | Items] = [
        Items("Commands that the user ran first", content.user_commands),
        Prose("Prompt", content.prompt, weight=2),
        Items("Attached", content.attachments),
        Prose("Answer", content.answer, weight=4),
        Items("Commands", content.agent_commands),
        Items("Changed files", changed),
    ]
    if len(content.prompt) < _SHORT_PROMPT:
        parts.insert(0, context)
    return parts
