"""From what was typed to what is looked for. Nothing is syntax but "a phrase" and a prefix*."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from chronicler.errors import ChroniclerError
from chronicler.search import words
from chronicler.text import clean

_TERM = re.compile(r'["“]([^"“”]+)["”]|(\S+)')
_MAX_WORDS = 500
_STOP_WORDS = """
a about after all also am an and any are as at be because been before being but by can could d did
do does doing for from had has have having he her here hers him his how i if in into is it its ll m
me my of on or our re s she should so some t than that the their them then there these they this
those to us ve was we were what when where which while who whom whose why will with would you your
"""
_MONTHS = "january february march april may june july august september october november december"


class Term(NamedTuple):
    spellings: tuple[str, ...]
    """Any of these, each a word or words in a row. None if it is only punctuation."""
    is_prefix: bool = False
    literal: str = ""
    """FTS5 sees no punctuation, so `C++`, and `->` on its own, are looked for letter by letter."""

    def expression(self, indexed: Callable[[str], str]) -> str:
        return " OR ".join(phrase(indexed(each)) + "*" * self.is_prefix for each in self.spellings)


class Query(NamedTuple):
    """For ranking by any term."""

    exact: list[Term]
    any_terms: list[Term]
    as_phrase: list[Term]
    """All of it as a phrase, as an error message is pasted; none if it has under three words."""
    months: list[str]
    """Those that it names, each as `2026-03`, or with no year as `____-03`."""

    @classmethod
    def parse(cls, typed: str, forms: Callable[[str], tuple[str, ...]]) -> "Query":
        """Each word counts in all its `forms`."""
        typed_words = re.findall(r"\w+", typed.replace("may", ""))  # which is a month only as "May"
        lowered = {word.lower() for word in typed_words}
        years = sorted(word for word in lowered if re.fullmatch(r"20\d\d", word)) or ["____"]
        months = [number for number, name in enumerate(_MONTHS.split(), 1) if name in lowered]
        dates = [f"{year}-{month:02}" for year in years for month in months]
        as_phrase = [Term((clean(typed),))] if len(typed_words) >= 3 else []
        return cls(exact(typed), _any_terms(typed, cache(forms)), as_phrase, dates)


def phrase(text: str) -> str:
    return '"{}"'.format(text.replace('"', " "))


def exact(typed: str) -> list[Term]:
    """A term is a run of words, as `foo-bar` is."""
    if (
        len({word[0] for word in words.find(typed)}) > _MAX_WORDS
        or len(set(typed.split())) > _MAX_WORDS
    ):
        raise ChroniclerError(f"a query has at most {_MAX_WORDS} different words", "Shorten it.")
    return _distinct([_term(text) for text, _ in _split_query(typed)])


def _any_terms(typed: str, forms: Callable[[str], tuple[str, ...]]) -> list[Term]:
    """Each word counts by itself, unless it is quoted or only a filler."""
    stop_words, terms = _STOP_WORDS.split(), []
    for text, is_quoted in _split_query(typed):
        term_as_typed = _term(text)
        if is_quoted or term_as_typed.literal or term_as_typed.is_prefix:
            terms.append(term_as_typed)
            continue
        parts = [part for part in _split_words(text) if part not in stop_words]
        terms += [Term(forms(part)) for part in parts]
        if len(parts) > 1:  # better still if they are in a row
            terms.append(term_as_typed)
    return _distinct([term for term in terms if term.spellings] or exact(typed))


def _split_query(typed: str) -> Iterator[tuple[str, bool]]:
    for quoted, bare in _TERM.findall(unicodedata.normalize("NFC", clean(typed))):
        if text := (quoted or bare).strip():
            yield text, bool(quoted)


def _term(text: str) -> Term:
    if not any(map(str.isalnum, text)):
        return Term((), literal=text)
    return Term((text,), text.endswith("*"), text if text.endswith(("+", "#")) else "")


def _distinct(terms: list[Term]) -> list[Term]:
    """Punctuation counts only where there is nothing else."""
    return list(dict.fromkeys([term for term in terms if term.spellings] or terms))


def _split_words(text: str) -> Iterator[str]:
    """Its words. Where no spaces tell where those end, each two characters stand for one."""
    for is_unspaced, group in groupby((word[0] for word in words.find(text)), words.is_unspaced):
        run = list(group)
        if is_unspaced and len(run) > 1:
            yield from map(" ".join, pairwise(run))
        else:
            yield from map(words.normalize, run)
