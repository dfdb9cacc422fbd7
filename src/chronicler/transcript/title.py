"""Choose a conversation's title."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from chronicler.conversation import Role, Turn
from chronicler.transcript.filters import Filters

_MAX_LENGTH = 100
_CANDIDATE_PROMPTS = 10
"""Only this many of the first prompts are considered for the title."""
_CANDIDATE_LINES = 20
"""Only this many of a prompt's first lines are considered for the title."""
_SHORT_REPLY = 400
"""A reply of up to this many characters may be small talk."""
# Each entry is the range of a script that has no spaces, and the fraction of a word that one of its
# characters counts for. They cover ideographs, kana, Thai and related scripts, and Khmer.
_UNSPACED_SCRIPTS = [
    ("\u3400", "\u9fff", 0.6),
    ("\u3040", "\u30ff", 0.3),
    ("\u0e00", "\u109f", 0.2),
    ("\u1780", "\u17ff", 0.2),
]
_GREETING_PUNCTUATION = re.compile("[,!，、！،]")
"""A comma or an exclamation mark in a short line suggests a greeting, as in "Hi, Gemini!"."""
_QUESTION_MARKS = ("?", "？", "؟")


def choose(summary: str, turns: Sequence[Turn], filters: Filters) -> str:
    """Return a one-line title of at most 100 characters, or "" if there is no text for one.

    The title comes from the client's summary, or else from the first prompt that asks for
    something. If the first prompts are all small talk, the longest of them is used.
    """
    title = _best_line(summary, filters) or _first_request(turns, filters)
    if len(title) <= _MAX_LENGTH:
        return title
    return title[: _MAX_LENGTH - 1].rstrip() + "…"


def _first_request(turns: Sequence[Turn], filters: Filters) -> str:
    """Return the best line of the first prompt that asks for something, or else the longest."""
    longest = ""
    for prompt, answer in islice(_exchanges(turns), _CANDIDATE_PROMPTS):
        line = _best_line(prompt, filters)
        if _is_request(line, answer):
            return line
        longest = max(longest, line, key=len)
    return longest


def _exchanges(turns: Sequence[Turn]) -> Iterator[tuple[str, list[Turn]]]:
    """Yield the typed text of each prompt, with up to three model turns that follow it."""
    for index, turn in enumerate(turns):
        if turn.role is Role.USER:
            typed = turn.typed or "\n".join(
                text for text in turn.texts if text not in turn.shell_runs
            )
            if typed:
                following = turns[index + 1 : index + 4]
                yield typed, list(takewhile(lambda step: step.role is Role.MODEL, following))


def _best_line(text: str, filters: Filters) -> str:
    """Return the line of a text that makes the best title, with secrets and noise removed.

    That is the first line of more than two words, or of more than three if it may be a greeting. If
    no line is that long, it is the first line that is not blank.
    """
    first = ""
    text = filters.without_noise(filters.safe(text)).lstrip()
    for line in text.split("\n", _CANDIDATE_LINES)[:_CANDIDATE_LINES]:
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
    """Return True if a prompt asks for something, and False if it is small talk.

    Only lengths and punctuation are used, so that this works in any language. Small talk is short,
    and gets a short reply with no tool call.
    """
    words = _word_count(prompt)
    if words < 2:
        return prompt.startswith(("/", "@"))
    reply = "".join(step.text for step in answer)
    if words > 7 or len(reply) > _SHORT_REPLY or any(step.calls for step in answer):
        return True
    return not _is_small_talk(prompt, words, reply)


def _is_small_talk(prompt: str, words: int, reply: str) -> bool:
    """Return True if a prompt of two to seven words, with its short reply, asks for nothing."""
    may_be_greeting = bool(_GREETING_PUNCTUATION.search(prompt))
    if words == 2 or (may_be_greeting and words <= 4):
        return True
    asks_back = any(mark in reply[-5:] for mark in _QUESTION_MARKS)
    return asks_back and (words == 3 or may_be_greeting or prompt.endswith(_QUESTION_MARKS))


def _word_count(line: str) -> int:
    """Estimate the number of words in a line, even in scripts that have no spaces.

    Only the first ten space-separated groups are counted.
    """
    count = 0.0
    for word in line.split()[:10]:
        weight = sum(_unspaced_weights(word))
        if weight:
            count += weight
        elif any(map(str.isalnum, word)):
            count += 1
    return int(count)


def _unspaced_weights(word: str) -> list[float]:
    """Return the share of a word that each character from a script without spaces counts as."""
    weights = []
    for character in word:
        if character > "\xff":
            for low, high, weight in _UNSPACED_SCRIPTS:
                if low <= character <= high:
                    weights.append(weight)
    return weights
