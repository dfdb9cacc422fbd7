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
_MOST = 500
_FILLERS = """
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
    loose: list[Term]
    whole: list[Term]
    """All of it as a phrase, as an error message is pasted; none if it has under three words."""
    months: list[str]
    """Those that it names, each as `2026-03`, or with no year as `____-03`."""

    @classmethod
    def of(cls, typed: str, forms: Callable[[str], tuple[str, ...]]) -> "Query":
        """Each word counts in all its `forms`."""
        said = re.findall(r"\w+", typed.replace("may", ""))  # which is a month only as "May"
        named = {word.lower() for word in said}
        years = sorted(word for word in named if re.fullmatch(r"20\d\d", word)) or ["____"]
        months = [number for number, name in enumerate(_MONTHS.split(), 1) if name in named]
        dates = [f"{year}-{month:02}" for year in years for month in months]
        whole = [Term((clean(typed),))] if len(said) >= 3 else []
        return cls(exact(typed), _loose(typed, cache(forms)), whole, dates)


def phrase(text: str) -> str:
    return '"{}"'.format(text.replace('"', " "))


def exact(typed: str) -> list[Term]:
    """A term is a run of words, as `foo-bar` is."""
    if len({word[0] for word in words.find(typed)}) > _MOST or len(set(typed.split())) > _MOST:
        raise ChroniclerError(f"a query has at most {_MOST} different words", "Shorten it.")
    return _distinct([_term(text) for text, _ in _pieces(typed)])


def _loose(typed: str, forms: Callable[[str], tuple[str, ...]]) -> list[Term]:
    """Each word counts by itself, unless it is quoted or only a filler."""
    fillers, terms = _FILLERS.split(), []
    for text, is_quoted in _pieces(typed):
        whole = _term(text)
        if is_quoted or whole.literal or whole.is_prefix:
            terms.append(whole)
            continue
        parts = [part for part in _parts(text) if part not in fillers]
        terms += [Term(forms(part)) for part in parts]
        if len(parts) > 1:  # better still if they are in a row
            terms.append(whole)
    return _distinct([term for term in terms if term.spellings] or exact(typed))


def _pieces(typed: str) -> Iterator[tuple[str, bool]]:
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


def _parts(text: str) -> Iterator[str]:
    """Its words. Where no spaces tell where those end, each two characters stand for one."""
    for is_unspaced, found in groupby((word[0] for word in words.find(text)), words.is_unspaced):
        run = list(found)
        if is_unspaced and len(run) > 1:
            yield from map(" ".join, pairwise(run))
        else:
            yield from map(words.plain, run)
