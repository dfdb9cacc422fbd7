"""Parses a typed query into search terms. The only syntax is a "quoted phrase" and a prefix*."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from chronicler.errors import ChroniclerError
from chronicler.search import words
from chronicler.text import clean

_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
_MAX_WORDS = 500
_SHORTEST_QUOTATION = 3
_LONGEST_QUOTATION = 6
_MAX_QUOTATIONS = 100
_STOP_WORDS = """
a about after all also am an and any are as at be because been before being but by can could d did
do does doing for from had has have having he her here hers him his how i if in into is it its ll m
me my of on or our re s she should so some t than that the their them then there these they this
those to us ve was we were what when where which while who whom whose why will with would you your
"""
_MONTHS = "january february march april may june july august september october november december"
STOP_WORDS = frozenset(_STOP_WORDS.split())

Spellings = Callable[[str, tuple[str, ...]], tuple[str, ...]]
"""This function takes a word and its known equivalents, and returns all that should match it."""


class Term(NamedTuple):
    """A term is one word, phrase or piece of punctuation to search for."""

    spellings: tuple[str, ...]
    """The term matches any of these words or phrases. A term of only punctuation has none."""
    is_prefix: bool = False
    literal: str = ""
    """If this text is set, a passage must contain it character for character.

    FTS5 ignores punctuation, so it cannot find `C++`, or `->` on its own, without this check.
    """

    def expression(self) -> str:
        """Return the term as an FTS5 query."""
        suffix = "*" if self.is_prefix else ""
        return " OR ".join(phrase(words.indexed(each)) + suffix for each in self.spellings)


class Query(NamedTuple):
    """A parsed query for `search --any` has each of the forms that the ranking needs."""

    exact: list[Term]
    """These terms are the query as typed. A passage that has them all is an exact match."""
    any_terms: list[Term]
    """These terms are scored one by one. They leave out stop words, and include word forms."""
    as_phrase: list[Term]
    """This is the whole query as one phrase, which finds a pasted error message.

    The list is empty if the query is a single word. `tide_table` is two, as it is in the index.
    """
    quotations: list[str]
    """Each is half of the query's words in a row, but at least three and at most six of them.

    A text that has one of these phrases is probably where the query was pasted from.
    """
    months: list[str]
    """These are the months that the query names, as `2026-03`, or `____-03` for any year."""

    @classmethod
    def parse(cls, typed: str, spellings: Spellings) -> "Query":
        """Parse a typed query. Phrases and prefixes are not passed to `spellings`."""
        is_phrase = len(list(words.find(typed))) > 1
        as_phrase = [Term((clean(typed),))] if is_phrase else []
        # The word "may" names a month only when it has a capital letter.
        typed_words = re.findall(r"\w+", typed.replace("may", ""))
        return cls(
            exact=exact(typed),
            any_terms=_any_terms(typed, spellings),
            as_phrase=as_phrase,
            quotations=_quotations(typed),
            months=_months(typed_words),
        )


def phrase(text: str) -> str:
    """Quote text as an FTS5 phrase, so that nothing in it is taken as FTS5 syntax."""
    return '"{}"'.format(text.replace('"', " "))


def exact(typed: str) -> list[Term]:
    """Return the terms of a query as typed, or raise an error if it has too many words.

    Words that are joined by punctuation, as in `foo-bar`, make one term and must be adjacent.
    """
    different_words = {word[0] for word in words.find(typed)}
    different_parts = set(typed.split())
    if max(len(different_words), len(different_parts)) > _MAX_WORDS:
        raise ChroniclerError(
            f"a query may have at most {_MAX_WORDS} different words", "Shorten the query."
        )
    return _distinct([_term(text) for text, _ in _split_query(typed)])


def _quotations(typed: str) -> list[str]:
    """Return `Query.quotations`. One such as "in the file" is left out, as it could be anywhere."""
    found = [words.normalize(word[0]) for word in words.find(clean(typed))]
    half = math.ceil(len(found) / 2)
    length = min(max(half, _SHORTEST_QUOTATION), _LONGEST_QUOTATION)
    quotations = []
    for start in range(len(found) - length + 1):
        run = found[start : start + length]
        if sum(word not in STOP_WORDS for word in run) >= 2:
            quotations.append(" ".join(run))
    return list(dict.fromkeys(quotations))[:_MAX_QUOTATIONS]


def _months(typed_words: list[str]) -> list[str]:
    """Return each month that the words name, in each year that they name, as in `Query.months`."""
    lowered = {word.lower() for word in typed_words}
    years = sorted(word for word in lowered if re.fullmatch(r"20\d\d", word)) or ["____"]
    months = [number for number, name in enumerate(_MONTHS.split(), 1) if name in lowered]
    return [f"{year}-{month:02}" for year in years for month in months]


def _any_terms(typed: str, spellings: Spellings) -> list[Term]:
    """Return a term for each word, except that phrases stay whole and stop words are dropped.

    If that leaves no word, the terms of the query as typed are returned.
    """
    terms = []
    for text, is_quoted in _split_query(typed):
        term_as_typed = _term(text)
        if is_quoted or term_as_typed.literal or term_as_typed.is_prefix:
            terms.append(term_as_typed)
        else:
            terms += _unquoted_terms(text, spellings)
    with_words = [term for term in terms if term.spellings]
    return _distinct(with_words or exact(typed))


def _unquoted_terms(text: str, spellings: Spellings) -> Iterator[Term]:
    """Yield the terms for one space-separated part of a query, such as `retry` or `max-age`."""
    found = [word for word in _split_words(text) if words.normalize(word) not in STOP_WORDS]
    for word in found:
        yield from _word_terms(word, spellings)
    if len(found) < 2:
        return
    # A passage scores more if it has the words next to each other.
    if "_" in text or "-" in text:
        joined = "".join(word[0] for word in words.find(text))
        yield Term((text, joined))
    else:
        yield Term((text,))


def _word_terms(word: str, spellings: Spellings) -> Iterator[Term]:
    """Yield the term for a word. An identifier also gives a term for each of its parts."""
    parts = words.parts(word)
    equivalents = (" ".join(parts),) if parts else ()
    whole_spellings = spellings(words.normalize(word), equivalents)
    for part in parts:
        if len(part) > 1 and part not in STOP_WORDS:
            yield Term(spellings(part, whole_spellings))
    yield Term(whole_spellings)


def _split_query(typed: str) -> Iterator[tuple[str, bool]]:
    """Yield each quoted phrase or space-separated part of a query, and whether it was quoted."""
    for quoted, bare in _TERM.findall(unicodedata.normalize("NFC", clean(typed))):
        text = (quoted or bare).strip()
        if text:
            yield text, bool(quoted)


def _term(text: str) -> Term:
    if not any(map(str.isalnum, text)):
        return Term((), literal=text)
    literal = text if text.endswith(("+", "#")) else ""
    return Term((text,), is_prefix=text.endswith("*"), literal=literal)


def _distinct(terms: list[Term]) -> list[Term]:
    """Drop repeated terms, and drop terms of only punctuation unless there are no others."""
    return list(dict.fromkeys([term for term in terms if term.spellings] or terms))


def _split_words(text: str) -> Iterator[str]:
    """Yield the words of a text.

    In a script without spaces, such as Chinese, each pair of adjacent characters counts as a word.
    """
    for is_unspaced, group in groupby((word[0] for word in words.find(text)), words.is_unspaced):
        run = list(group)
        if is_unspaced and len(run) > 1:
            yield from map(" ".join, pairwise(run))
        else:
            yield from run
