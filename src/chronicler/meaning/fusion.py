"""Merge the ranking by words with the similarities by meaning into one order."""

import re
from collections.abc import Mapping, Sequence

from chronicler.search.ranking import Ranked, Ranking

_POSSIBLE = 0.2
"""A conversation that is less similar than this is hardly ever the one that was meant."""
_LIKELY = 0.35
"""Most queries that have an answer reach this similarity, and most that have none do not."""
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
    ranking: Ranking, by_words: Sequence[Ranked], sure_count: int, by_meaning: Mapping[int, float]
) -> bool:
    """Return True if neither words nor meaning suggest that the archive has an answer.

    A tool result has many words by chance, so it answers only one word or something pasted. Only
    those have a `sure_count` although no hit has all the words.
    """
    if not by_meaning or max(by_meaning.values()) >= _LIKELY:
        return False
    if any(each.has_all_words for each in by_words):
        return False
    return not (sure_count and ranking.has_result_with_all_terms())


def count_sure_hits(query: str, ranking: Ranking, by_words: Sequence[Ranked]) -> int:
    """Return how many of the first hits of the words stay first.

    Those are the hits that have all the words. A model makes little of an identifier or a pasted
    error, and never sees a tool result, so for such a query the best hit stays too.
    """
    if _is_one_word(query):
        return len(by_words)
    with_all_words = sum(each.has_all_words for each in by_words)
    return max(with_all_words, 1) if _is_pasted(query, ranking, by_words) else with_all_words


def found_mainly_by_meaning(unsure: Sequence[Ranked], by_meaning: Mapping[int, float]) -> set[int]:
    """Return the conversations that have a close meaning, and only a stray word of the query.

    The turn to show for those is the most similar one, and not the one that has the word.
    """
    return {
        each.number
        for each in unsure
        if each.coverage < _STRAY_COVERAGE and by_meaning.get(each.number, 0) >= _LIKELY
    }


def fuse(by_words: Sequence[Ranked], sure_count: int, by_meaning: Mapping[int, float]) -> list[int]:
    """Return the numbers of the conversations that words or meaning have found, best first.

    The first `sure_count` hits of the words keep their places, and so does one without vectors.
    The others are ordered by their similarity plus a part of their score by words. That part grows
    with the share of the query that the best passage of all has. So stray words count for little,
    and a near quotation is ranked by its words.
    """
    weight = _WORDS_WEIGHT * max((each.coverage for each in by_words), default=0)
    lowest = floor(by_words)
    scores = {number: score for number, score in by_meaning.items() if score >= lowest}
    fixed = {}
    for place, each in enumerate(by_words):
        if place < sure_count or each.number not in by_meaning:
            fixed[place] = each.number
            scores.pop(each.number, None)
        else:
            scores[each.number] = by_meaning[each.number] + weight * each.score
    order = sorted(scores, key=scores.__getitem__, reverse=True)
    for place, number in fixed.items():  # The places ascend, so no insertion moves an earlier one.
        order.insert(place, number)
    return order


def _is_pasted(query: str, ranking: Ranking, by_words: Sequence[Ranked]) -> bool:
    """Return True if a query looks like code or an error, or quotes its best hit's tool result."""
    if _PASTED.search(query):
        return True
    return bool(by_words) and ranking.has_quoted_result(by_words[0].number)


def _is_one_word(query: str) -> bool:
    """Return False for other scripts than Latin, in which a whole sentence may have no space."""
    return len(query.split()) == 1 and query.isascii()
