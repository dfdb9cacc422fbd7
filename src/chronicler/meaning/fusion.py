"""Merge the ranking by words with the similarities by meaning into one order."""

import re
from collections.abc import Mapping, Sequence

from chronicler.search.ranking import Ranked, Ranking

_POSSIBLE = 0.2
"""A conversation that is less similar than this is hardly ever the one that was meant."""
_LIKELY = 0.35
"""A query that has no answer seldom reaches this similarity. One in five that have one miss it."""
_STRAY_COVERAGE = 0.25
"""A passage that has less than this share of the query has only stray words of it."""
_WORDS_WEIGHT = 0.55
"""More weight suits questions that reuse a conversation's words, and less suits paraphrases."""
_PASTED = re.compile(
    r"""
    \w_\w | \b[a-z]{2,}[A-Z][a-z]  # snake_case or camelCase
    | \w(Error|Exception)\b | \bE[A-Z]{4,}\b | \b[A-Z]+-?\d{3}  # KeyError, ENOSPC or TS2345
    | \w:[ :] | \w\( | /\w+/ | ["“`]  # a message, a call, a path or a quotation
    """,
    re.VERBOSE,
)


def has_meaning(query: str) -> bool:
    """Return False if a query has only phrases, prefixes and punctuation, which ask for letters."""
    rest = re.sub(r'["“][^"“”]*["”]|\S*\*(?!\S)', "", query)
    return any(map(str.isalpha, rest))


def floor(by_words: Sequence[Ranked]) -> float:
    """Return how similar a conversation must be to count as a hit without any of the words.

    If the words find nothing at all, the archive probably has no answer, so more is asked.
    """
    return _POSSIBLE if by_words else _LIKELY


def is_doubtful(
    query: str, ranking: Ranking, by_words: Sequence[Ranked], by_meaning: Mapping[int, float]
) -> bool:
    """Return True if neither words nor meaning suggest that the archive has an answer.

    A tool result has many words by chance, so it answers only one word or something pasted.
    """
    if not by_meaning or max(by_meaning.values()) >= _LIKELY:
        return False
    if any(each.has_all_words for each in by_words):
        return False
    is_literal = _is_one_word(query) or _PASTED.search(query)
    return not (is_literal and ranking.has_result_with_all_terms())


def found_mainly_by_meaning(
    query: str, by_words: Sequence[Ranked], by_meaning: Mapping[int, float]
) -> set[int]:
    """Return the conversations that have a close meaning, and only a stray word of the query.

    The turn to show for those is the most similar one, and not the one that has the word.
    """
    return {
        each.number
        for each in by_words[_count_sure_hits(query, by_words) :]
        if each.coverage < _STRAY_COVERAGE and by_meaning.get(each.number, 0) >= _LIKELY
    }


def fuse(query: str, by_words: Sequence[Ranked], by_meaning: Mapping[int, float]) -> list[int]:
    """Return the numbers of the conversations that words or meaning have found, best first.

    The surest hits of the words keep their places. The others are ordered by their similarity plus
    a part of their score by words. That part grows with the share of the query that the best
    passage has. So a stray word counts for little, and a near quotation is ranked by its words.
    """
    weight = _WORDS_WEIGHT * max((each.coverage for each in by_words), default=0)
    scores = {}
    for each in by_words:
        # A conversation may have no vectors yet, and its coverage is on much the same scale.
        similarity = by_meaning.get(each.number, each.coverage)
        scores[each.number] = similarity + weight * each.score
    lowest = floor(by_words)
    for number, similarity in by_meaning.items():
        if similarity >= lowest:
            scores.setdefault(number, similarity)
    kept = [each.number for each in by_words[: _count_sure_hits(query, by_words)]]
    others = sorted(scores, key=scores.__getitem__, reverse=True)
    return list(dict.fromkeys([*kept, *others]))


def _count_sure_hits(query: str, by_words: Sequence[Ranked]) -> int:
    """Return how many of the first hits of the words stay first.

    Those are the hits that have all the words. A model makes little of an identifier or a pasted
    error, so for such a query the best hit stays too.
    """
    if _is_one_word(query):
        return len(by_words)
    with_all_words = sum(each.has_all_words for each in by_words)
    return max(with_all_words, 1) if _PASTED.search(query) else with_all_words


def _is_one_word(query: str) -> bool:
    """Return False for other scripts than Latin, in which a whole sentence may have no space."""
    return len(query.split()) == 1 and query.isascii()
