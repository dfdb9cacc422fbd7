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
        left, right = max(span.start, position), min(span.end, end)
        if left < right:
            if result and left == position:
                result[-1] += text[left:right]
            else:
                result += text[position:left], text[left:right]
            position = right
    result.append(text[position:end] + "…" * (end < len(text)))
    result[0] = "…" * (start > 0) + result[0]
    return result


def _find_matches(text: str, terms: Sequence[Term]) -> Iterator[_Span]:
    matches = list(words.find(text))
    normalized = [words.normalize(word[0]) for word in matches]
    positions = defaultdict(list)
    for position, word in enumerate(normalized):
        positions[word].append(position)
    for term_index, term in enumerate(terms):
        if term.literal:
            literals = re.finditer(re.escape(term.literal), text, re.IGNORECASE)
            yield from (_Span(*literal.span(), term_index) for literal in literals)
            continue
        for spelling in term.spellings:
            *leading, last = [words.normalize(word[0]) for word in words.find(spelling)] or [""]
            last_words = [w for w in positions if w.startswith(last)] if term.is_prefix else [last]
            for position in (
                position for word in last_words for position in positions.get(word, ())
            ):
                if (first := position - len(leading)) >= 0 and normalized[
                    first:position
                ] == leading:
                    yield _Span(matches[first].start(), matches[position].end(), term_index)


def _densest_range(spans: Sequence[_Span]) -> tuple[int, int]:
    """Return the offsets of the first range that fits a snippet and has the most distinct terms."""
    term_counts: Counter[int] = Counter()
    first, most_terms, best = 0, 0, (0, 0)
    for last, span in enumerate(spans):
        term_counts[span.term] += 1
        while first < last and span.end - spans[first].start > _SNIPPET_LENGTH:
            term_counts[term := spans[first].term] -= 1
            if not term_counts[term]:
                del term_counts[term]
            first += 1
        if len(term_counts) > most_terms:
            most_terms, best = len(term_counts), (spans[first].start, span.end)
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
