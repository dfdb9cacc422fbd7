"""Choose a conversation's title."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from chronicler.conversation import Role, Turn
from chronicler.transcript.filters import Filters

_MAX_LENGTH = 100
_CANDIDATE_PROMPTS = 10  # so many of the first are candidates
_CANDIDATE_LINES = 20
_SHORT_REPLY = 400  # characters
# Scripts without spaces, and how much of a word a character is: ideographs, kana, Thai and its kin.
_UNSPACED_SCRIPTS = [
    ("\u3400", "\u9fff", 0.6),
    ("\u3040", "\u30ff", 0.3),
    ("\u0e00", "\u109f", 0.2),
    ("\u1780", "\u17ff", 0.2),
]
_GREETING_PUNCTUATION = re.compile("[,!，、！،]")
_QUESTION_MARKS = ("?", "？", "؟")


def choose(summary: str, turns: Sequence[Turn], filters: Filters) -> str:
    """The client's summary, or the first prompt that asks for something, or the longest."""
    title = _best_line(summary, filters)
    if not title:
        for prompt, answer in islice(_exchanges(turns), _CANDIDATE_PROMPTS):
            line = _best_line(prompt, filters)
            if _is_request(line, answer):
                title = line
                break
            title = max(title, line, key=len)
    return title if len(title) <= _MAX_LENGTH else title[: _MAX_LENGTH - 1].rstrip() + "…"


def _exchanges(turns: Sequence[Turn]) -> Iterator[tuple[str, list[Turn]]]:
    """What was typed in each prompt, and the first steps of its answer."""
    for index, turn in enumerate(turns):
        if turn.role is Role.USER:
            typed = turn.typed or "\n".join(
                text for text in turn.texts if text not in turn.shell_runs
            )
            if typed:
                following = turns[index + 1 : index + 4]
                yield typed, list(takewhile(lambda step: step.role is Role.MODEL, following))


def _best_line(text: str, filters: Filters) -> str:
    """The first, unless it is only a word or two and a longer one follows."""
    first = ""
    for line in (
        filters.without_noise(filters.safe(text))
        .lstrip()
        .split("\n", _CANDIDATE_LINES)[:_CANDIDATE_LINES]
    ):
        line = " ".join(line[: 10 * _MAX_LENGTH].split())
        if line.startswith(("```", "~~~")):
            if first:
                break
        elif _word_count(line) > (3 if _GREETING_PUNCTUATION.search(line) else 2):
            return line
        else:
            first = first or line
    return first


def _is_request(prompt: str, answer: list[Turn]) -> bool:
    """Judged by shape, in any language: small talk is short, and gets a short reply and no work."""
    words = _word_count(prompt)
    if words < 2:
        return prompt.startswith(("/", "@"))
    reply = "".join(step.text for step in answer)
    if words > 7 or len(reply) > _SHORT_REPLY or any(step.calls for step in answer):
        return True
    may_be_greeting = bool(_GREETING_PUNCTUATION.search(prompt))
    if words == 2 or (may_be_greeting and words <= 4):
        return False
    asks_back = any(mark in reply[-5:] for mark in _QUESTION_MARKS)
    return not (asks_back and (words == 3 or may_be_greeting or prompt.endswith(_QUESTION_MARKS)))


def _word_count(line: str) -> int:
    count = 0.0
    for word in line.split()[:10]:
        weights = [
            w for c in word if c > "\xff" for low, high, w in _UNSPACED_SCRIPTS if low <= c <= high
        ]
        count += sum(weights) or any(map(str.isalnum, word))
    return int(count)
