"""Find the conversations that repeat a prompt of some others, such as a session's checkpoint.

Each prompt in the index is read once, however many conversations are asked about. A full-text
query for each prompt would take quadratic time, because prompts share their words.
"""

import os
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable

from chronicler.search import index, words

_DISTINCTIVE = 12
"""A prompt with fewer characters than this, such as "yes" or "go on", is in every conversation."""


def conversations_repeating(db: sqlite3.Connection, names: Collection[str]) -> set[str]:
    """Return the names of the other conversations that contain a prompt of the named ones."""
    rows = db.execute("SELECT name, id FROM conversations")
    numbers = {os.fsdecode(name): number for name, number in rows}
    others = numbers.keys() - names
    if not others:
        return set()
    wanted = _Prompts(
        prompt
        for name in numbers.keys() - others
        for prompt in _distinctive(_prompts_of(db, numbers[name]))
    )
    return {name for name in others if any(map(wanted.are_in, _prompts_of(db, numbers[name])))}


def _prompts_of(db: sqlite3.Connection, number: int) -> set[str]:
    query = "SELECT text FROM texts WHERE id BETWEEN ? AND ? AND role = 'user'"
    return {text for (text,) in db.execute(query, index.rowids(number))}


def _distinctive(prompts: set[str]) -> list[str]:
    """Leave out a conversation's very short prompts, unless it has no longer one."""
    shortest = min(_DISTINCTIVE, max(map(len, prompts), default=0))
    return [prompt for prompt in prompts if len(prompt) >= shortest]


class _Prompts:
    """A set of prompts that are all looked for in one pass over a text."""

    def __init__(self, prompts: Iterable[str]) -> None:
        self._whole = set(prompts)
        self._by_opening: dict[str, list[str]] = defaultdict(list)
        """Sorted lists in which no prompt starts with another, so a bisection finds any match."""
        self._longest: dict[str, int] = defaultdict(int)
        for prompt in sorted(map(_from_first_word, self._whole)):
            opening = prompt[:_DISTINCTIVE]
            alike = self._by_opening[opening]
            if len(prompt) >= _DISTINCTIVE and not (alike and prompt.startswith(alike[-1])):
                alike.append(prompt)
                self._longest[opening] = max(self._longest[opening], len(prompt))

    def are_in(self, text: str) -> bool:
        """Return True if the text is one of the prompts, or quotes a distinctive one."""
        if text in self._whole:
            return True
        for word in words.find(text):
            start = word.start()
            opening = text[start : start + _DISTINCTIVE]
            if opening in self._longest:
                rest = text[start : start + self._longest[opening]]
                alike = self._by_opening[opening]
                if rest.startswith(alike[bisect_right(alike, rest) - 1]):
                    return True
        return False


def _from_first_word(prompt: str) -> str:
    first = next(words.find(prompt), None)
    return prompt[first.start() :] if first else ""
