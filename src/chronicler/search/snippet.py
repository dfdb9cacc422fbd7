"""The stretch of a text that shows best why it was found."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chronicler.search import words
from chronicler.search.terms import Term

_LENGTH = 150  # characters
_LONGEST_WORD = 20  # that is kept whole at either end


class _Span(NamedTuple):
    start: int
    end: int
    term: int


def pieces(text: str, terms: Sequence[Term]) -> list[str]:
    """One line in pieces, of which every second is a match."""
    text = " ".join(text.split())
    spans = sorted(_spans(text, terms))
    start, end = _widened(text, *_densest(spans))
    found: list[str] = []
    done = start
    for span in spans:
        left, right = max(span.start, done), min(span.end, end)
        if left < right:
            if found and left == done:
                found[-1] += text[left:right]
            else:
                found += text[done:left], text[left:right]
            done = right
    found.append(text[done:end] + "…" * (end < len(text)))
    found[0] = "…" * (start > 0) + found[0]
    return found


def _spans(text: str, terms: Sequence[Term]) -> Iterator[_Span]:
    found = list(words.find(text))
    said = [words.plain(word[0]) for word in found]
    places = defaultdict(list)
    for place, word in enumerate(said):
        places[word].append(place)
    for number, term in enumerate(terms):
        if term.literal:
            literals = re.finditer(re.escape(term.literal), text, re.IGNORECASE)
            yield from (_Span(*each.span(), number) for each in literals)
            continue
        for spelling in term.spellings:
            *before, last = [words.plain(word[0]) for word in words.find(spelling)] or [""]
            endings = [w for w in places if w.startswith(last)] if term.is_prefix else [last]
            for place in (place for word in endings for place in places.get(word, ())):
                if (first := place - len(before)) >= 0 and said[first:place] == before:
                    yield _Span(found[first].start(), found[place].end(), number)


def _densest(spans: Sequence[_Span]) -> tuple[int, int]:
    """The first stretch that fits and has the most different terms."""
    inside: Counter[int] = Counter()
    first, most, best = 0, 0, (0, 0)
    for last, span in enumerate(spans):
        inside[span.term] += 1
        while first < last and span.end - spans[first].start > _LENGTH:
            inside[term := spans[first].term] -= 1
            if not inside[term]:
                del inside[term]
            first += 1
        if len(inside) > most:
            most, best = len(inside), (spans[first].start, span.end)
    return best


def _widened(text: str, start: int, end: int) -> tuple[int, int]:
    """To the full length, and to whole words."""
    spare = max(0, _LENGTH - (end - start))
    start = max(0, min(start - spare // 3, len(text) - _LENGTH))
    end = start + _LENGTH
    before = text[max(0, start - _LONGEST_WORD) : start]
    after = text[end : end + _LONGEST_WORD]
    if " " in before or start <= _LONGEST_WORD:
        start -= len(before.rpartition(" ")[2])
    if " " in after or end + _LONGEST_WORD >= len(text):
        end += len(after.partition(" ")[0])
    return start, end
