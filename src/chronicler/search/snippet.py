"""Cuts a short excerpt from a matching text, to show why a search found that text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chronicler.search import words
from chronicler.search.terms import Term

_SNIPPET_LENGTH = 150
"""A snippet has this many characters, before it is extended to whole words."""
_LONGEST_WORD = 20
"""A snippet is extended by at most this many characters at each end to complete a word."""


class _Span(NamedTuple):
    """A span has the character offsets of one match, and the index of the term that matched."""

    start: int
    end: int
    term: int


def pieces(text: str, terms: Sequence[Term]) -> list[str]:
    """Return a one-line snippet of `text`, split so that the matches can be highlighted.

    The pieces alternate between plain text and a match, and the first piece is plain text.
    """
    text = " ".join(text.split())
    spans = sorted(_find_matches(text, terms))
    start, end = _widen(text, *_densest_range(spans))
    result: list[str] = []
    position = start
    for span in spans:
        left = max(span.start, position)
        right = min(span.end, end)
        if left >= right:
            continue
        if result and left == position:
            result[-1] += text[left:right]
        else:
            result.append(text[position:left])
            result.append(text[left:right])
        position = right
    result.append(text[position:end])
    if start > 0:
        result[0] = "…" + result[0]
    if end < len(text):
        result[-1] += "…"
    return result


class _TextWords:
    """Holds the words of one text, so that a word or a phrase can be found in it."""

    def __init__(self, text: str) -> None:
        self._matches = list(words.find(text))
        self._normalized = [words.normalize(match[0]) for match in self._matches]
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        for position, word in enumerate(self._normalized):
            self._positions[word].append(position)

    def find(self, phrase: str, *, is_prefix: bool) -> Iterator[tuple[int, int]]:
        """Yield the offsets of each occurrence. With `is_prefix`, the last word may go on."""
        wanted = [words.normalize(match[0]) for match in words.find(phrase)]
        *leading, last_word = wanted or [""]
        for last in self._positions_of(last_word, is_prefix=is_prefix):
            first = last - len(leading)
            if first >= 0 and self._normalized[first:last] == leading:
                yield self._matches[first].start(), self._matches[last].end()

    def _positions_of(self, wanted: str, *, is_prefix: bool) -> Iterator[int]:
        if not is_prefix:
            yield from self._positions.get(wanted, ())
            return
        for word, positions in self._positions.items():
            if word.startswith(wanted):
                yield from positions


def _find_matches(text: str, terms: Sequence[Term]) -> Iterator[_Span]:
    text_words = _TextWords(text)
    for term_index, term in enumerate(terms):
        if term.literal:
            for literal in re.finditer(re.escape(term.literal), text, re.IGNORECASE):
                yield _Span(literal.start(), literal.end(), term_index)
            continue
        for spelling in term.spellings:
            for start, end in text_words.find(spelling, is_prefix=term.is_prefix):
                yield _Span(start, end, term_index)


def _densest_range(spans: Sequence[_Span]) -> tuple[int, int]:
    """Return the offsets of the first range that fits a snippet and has the most distinct terms."""
    term_counts: Counter[int] = Counter()
    first = 0
    most_terms = 0
    best = (0, 0)
    for last, span in enumerate(spans):
        term_counts[span.term] += 1
        while first < last and span.end - spans[first].start > _SNIPPET_LENGTH:
            term = spans[first].term
            term_counts[term] -= 1
            if not term_counts[term]:
                del term_counts[term]
            first += 1
        if len(term_counts) > most_terms:
            most_terms = len(term_counts)
            best = (spans[first].start, span.end)
    return best


def _widen(text: str, start: int, end: int) -> tuple[int, int]:
    """Extend a range of `text` to the length of a snippet, and then to whole words."""
    spare = max(0, _SNIPPET_LENGTH - (end - start))
    start = max(0, min(start - spare // 3, len(text) - _SNIPPET_LENGTH))
    end = start + _SNIPPET_LENGTH
    before = text[max(0, start - _LONGEST_WORD) : start]
    after = text[end : end + _LONGEST_WORD]
    if " " in before or start <= _LONGEST_WORD:
        start -= len(before.rpartition(" ")[2])
    if " " in after or end + _LONGEST_WORD >= len(text):
        end += len(after.partition(" ")[0])
    return start, end
