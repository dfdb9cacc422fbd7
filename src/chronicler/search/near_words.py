"""Finds the indexed words that may stand for a word of a query, for `search --any`.

Those are the word's other forms, the identifiers that have it as a part, and the closest words if
it is misspelled. All come from the vocabulary of the index. That vocabulary covers every project
and may predate the redaction settings, so an identifier or a correction is used only after it has
been seen in a text that the caller may read.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from string import ascii_lowercase

from chronicler.search import identifiers, index, word_forms, words
from chronicler.search.index import POSITION_BITS, TABLES
from chronicler.search.selection import Selection
from chronicler.search.terms import phrase

_MAX_WORDS = 12
"""Only this many words of a query are looked up, so that a pasted text is still searched fast."""
_MIN_PART_LENGTH = 3
_MIN_CORRECTED_LENGTH = 4
_MIN_LENGTH_FOR_TWO_EDITS = 8
_MAX_CORRECTIONS = 3
_MAX_CANDIDATES = 300
"""For each word of a query, this many of the identifiers that have it as a part are looked up."""
_MAX_IDENTIFIERS = 50
"""At most this many of those candidates are used, once they have been seen in a visible text."""
_MAX_PASSAGES_READ = 20
"""A word counts as missing if the settings hide it in this many passages."""


class NearWords:
    """Finds the spellings to search for, and records which words it has corrected."""

    def __init__(
        self,
        db: sqlite3.Connection,
        selection: Selection,
        hidden: Collection[int],
        filter_text: Callable[[str, str], str] | None,
        is_known_word: Callable[[str], bool],
    ) -> None:
        """Use only the selected passages that are not in `hidden`, as `filter_text` shows them.

        A word that `is_known_word` is not misspelled, so only its other forms may stand for it.
        """
        self._db = db
        self._hidden = hidden
        self._filter_text = filter_text
        self._is_known_word = is_known_word
        query = f"SELECT id FROM conversations WHERE {selection.condition}"
        self._selected = {number for (number,) in db.execute(query, selection.values)}
        self._spellings: dict[tuple[str, tuple[str, ...]], tuple[str, ...]] = {}
        self.corrections: dict[str, list[str]] = {}
        """This maps each word that was not found to the words that were used in its place."""

    def spellings(self, word: str, equivalents: tuple[str, ...]) -> tuple[str, ...]:
        """Return the words and phrases that should match a normalized word.

        The `equivalents` match too, and the word is not corrected if one of them is found.
        """
        key = (word, equivalents)
        if key not in self._spellings:
            found = {*word_forms.forms(self._db, word), *equivalents}
            if len(self._spellings) < _MAX_WORDS and not words.is_unspaced(word):
                found.update(self._near(word, equivalents, found))
            self._spellings[key] = tuple(sorted(found))
        return self._spellings[key]

    def _near(self, word: str, equivalents: Iterable[str], forms: Iterable[str]) -> list[str]:
        """Return the identifiers that contain a word, or else its corrections if it is missing."""
        containing = self._identifiers(word)
        if containing or any(map(self._is_visible, (word, *equivalents))):
            return containing
        corrections = self._first_visible(word, forms) or self._closest(word)
        if corrections:
            self.corrections[word] = corrections
        spellings: list[str] = []
        for correction in corrections:
            spellings += word_forms.forms(self._db, correction)
            spellings += self._identifiers(correction)
        return spellings

    def _identifiers(self, word: str) -> list[str]:
        """Return the identifiers that have a form of the word as one of their parts."""
        if len(word) < _MIN_PART_LENGTH or not word[0].isalpha():
            return []
        stem = word_forms.stems([word])[word]
        root = word[: max(_MIN_PART_LENGTH, _shared_length(word, stem))]
        rows = identifiers.starting_with(self._db, root)
        stems = word_forms.stems(list({part for part, _ in rows}))
        candidates = {each for part, each in rows if stems.get(part) == stem}
        shortest = sorted(candidates, key=lambda each: (len(each), each))[:_MAX_CANDIDATES]
        return list(islice(filter(self._is_visible, shortest), _MAX_IDENTIFIERS))

    def _closest(self, word: str) -> list[str]:
        """Return the visible words that are the fewest edits away, if they are close enough."""
        if len(word) < _MIN_CORRECTED_LENGTH or not word.isalpha():
            return []
        if self._is_known_word(word):
            return []
        # The import takes tens of milliseconds, so only a query with a missing word pays for it.
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        known = list({each for start in _starts(word) for each in self._words_from(start)})
        most = 2 if len(word) >= _MIN_LENGTH_FOR_TWO_EDITS else 1
        close = process.extract(word, known, scorer=OSA.distance, score_cutoff=most, limit=None)
        for edits in range(1, most + 1):
            candidates = (each for each, distance, _ in close if distance == edits)
            found = self._first_visible(word, candidates)
            if found:
                return found
        return []

    def _words_from(self, start: str) -> Iterator[str]:
        """Yield the indexed words that have this beginning."""
        for table in TABLES:
            query = f"SELECT term FROM {table}_words WHERE term BETWEEN ? AND ?"
            yield from (term for (term,) in self._db.execute(query, [start, f"{start}\uffff"]))

    def _first_visible(self, word: str, candidates: Iterable[str]) -> list[str]:
        """Return a few visible candidates, and prefer those that start as the word does."""
        ordered = sorted(candidates, key=lambda each: (-_shared_length(each, word), each))
        return list(islice(filter(self._is_visible, ordered), _MAX_CORRECTIONS))

    def _is_visible(self, spelling: str) -> bool:
        """Return whether a passage still shows a word, or a phrase's last word, to the caller."""
        wanted = spelling.rpartition(" ")[2]
        for rowid in islice(self._rowids(spelling), _MAX_PASSAGES_READ):
            _, role, _, _, text = index.passage(self._db, rowid)
            shown = self._filter_text(role, text) if self._filter_text else text
            # Splitting is much faster than finding every word, and rules out most of the text.
            chunks = (c for c in shown.split() if wanted in c.lower() or not c.isascii())
            if any(words.normalize(match[0]) == wanted for match in words.find(" ".join(chunks))):
                return True
        return False

    def _rowids(self, spelling: str) -> Iterator[int]:
        """Yield the selected passages that contain a word or phrase, unless they are hidden."""
        for table in TABLES:
            query = f"SELECT rowid FROM {table} WHERE {table} MATCH ? AND rowid BETWEEN ? AND ?"
            for (rowid,) in self._db.execute(query, [phrase(spelling), *self._span]):
                if rowid >> POSITION_BITS in self._selected and rowid not in self._hidden:
                    yield rowid

    @cached_property
    def _span(self) -> tuple[int, int]:
        first = min(self._selected, default=0)
        last = max(self._selected, default=0)
        return index.rowids(first)[0], index.rowids(last)[1]


def _shared_length(first: str, second: str) -> int:
    """Return the number of letters with which both words start."""
    length = 0
    for letter, other in zip(first, second, strict=False):
        if letter != other:
            break
        length += 1
    return length


def _starts(word: str) -> set[str]:
    """Return the beginnings that the intended word may have, so that the index is not scanned.

    They are the word's first two letters, and the beginnings that have one of those two mended.
    """
    first, second, rest = word[0], word[1], word[2:]
    mended = {
        second + rest,
        first + rest,
        second + first + rest,
        first + rest[0] + second + rest[1:],
    }
    for letter in {*ascii_lowercase, *word}:
        mended |= {letter + word, letter + second + rest}
        mended |= {first + letter + second + rest, first + letter + rest}
    # The letters of other alphabets cannot all be tried, so there any second letter is accepted.
    unmended = word[:2] if word.isascii() else first
    return {unmended, *(each[:5] for each in mended)}
