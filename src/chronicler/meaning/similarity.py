"""Compare a query with the stored vectors of the selected conversations."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chronicler.batches import in_batches
from chronicler.meaning import vectors
from chronicler.meaning.choice import ENABLE, Choice
from chronicler.meaning.runtime import Model
from chronicler.meaning.vectors import Vectors
from chronicler.search import index
from chronicler.search.selection import Selection
from chronicler.text import count

_BATCH_BYTES = 500_000


class Match(NamedTuple):
    """A piece that is similar to the query. Its text may have changed since it was embedded."""

    rowid: int
    digest: bytes


class Similarity:
    """How similar each selected conversation is to one query.

    A similarity is a cosine, scaled so that 0 is usual for unrelated texts whatever the model. The
    files are read a few at a time, so memory does not grow with the archive.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        root: str,
        chosen: Choice,
        model: Model,
        query: str,
        selection: Selection,
        hidden: Collection[int] = (),
    ) -> None:
        """`model` is `chosen`, loaded. The passages whose rowids are in `hidden` are ignored."""
        self._root = root
        self._chosen = chosen
        self._model = model
        self._query = model.query_vector(query) / vectors.LENGTH
        self._hidden: defaultdict[int, list[int]] = defaultdict(list)
        for rowid in hidden:
            number, position = divmod(rowid, 1 << index.POSITION_BITS)
            self._hidden[number].append(position)
        self._files: dict[int, str] = {}
        self._damaged = 0
        self._missing = 0
        self.best: dict[int, float] = {}
        """The similarity of the best piece of each conversation that has vectors."""
        self._find_files(db, selection)
        self._scan()

    def knows_word(self, word: str) -> bool:
        """Return True if the model knows a word, and there are vectors in which to look for it."""
        return bool(self.best) and self._model.knows_word(word)

    def problem(self) -> str | None:
        """Say what is wrong with the vectors. A few new conversations may be without any."""
        if self._damaged:
            number, state = self._damaged, "damaged"
        elif self._missing > len(self.best):
            number, state = self._missing, "missing"
        else:
            return None
        conversations = count(number, "conversation")
        return f"Only words were searched in {conversations}, whose vectors are {state}. {ENABLE}"

    def matches(self, number: int, floor: float) -> Iterator[Match]:
        """Yield a conversation's pieces that are at least as similar as `floor`, best first.

        The title comes last, because the other pieces have a turn that the user can open.
        """
        stored = self._read(number) if self.best.get(number, 0) >= floor else None
        if not stored:
            return
        scores = self._similarities({number: stored})
        positions = _positions(stored)
        similar = np.flatnonzero(scores >= floor).tolist()
        similar.sort(key=lambda piece: (positions[piece] == 0, -scores[piece]))
        first_rowid, _ = index.rowids(number)
        for piece in similar:
            yield Match(first_rowid + int(positions[piece]), stored.digest(piece))

    def _find_files(self, db: sqlite3.Connection, selection: Selection) -> None:
        """Note the file of each selected conversation. The newest is first, and so wins a tie."""
        present = vectors.by_stem(self._root)
        query = f"""SELECT id, name, skipped FROM conversations WHERE {selection.condition}
            ORDER BY updated DESC, name DESC"""
        for number, name, skipped in db.execute(query, selection.values):
            file_name = present.get(vectors.stem(os.fsdecode(name)))
            if file_name:
                self._files[number] = file_name
            elif not skipped:
                self._missing += 1

    def _scan(self) -> None:
        """Fill `best`, from batches of conversations. Calling NumPy for each would take longer."""
        sizes = (((number, each), len(each.values)) for number, each in self._read_all())
        for batch in in_batches(sizes, _BATCH_BYTES, most_items=len(self._files)):
            stored = dict(batch)
            best = np.maximum.reduceat(self._similarities(stored), _starts(stored.values()))
            self.best.update(zip(stored, best.tolist(), strict=True))

    def _read_all(self) -> Iterator[tuple[int, Vectors]]:
        """Yield the number and the vectors of each selected conversation that has any."""
        for number in self._files:
            stored = self._read(number)
            if stored:
                yield number, stored

    def _read(self, number: int) -> Vectors | None:
        try:
            return vectors.read(self._root, self._files[number], self._chosen)
        except ValueError:
            self._damaged += 1
            return None

    def _similarities(self, stored: Mapping[int, Vectors]) -> NDArray[np.float32]:
        """Return the similarity of each piece of these conversations, or 0 for a hidden piece."""
        values = b"".join([each.values for each in stored.values()])
        matrix = np.frombuffer(values, np.int8).reshape(-1, len(self._query))
        # Unlike `@`, this makes no copy of the matrix in floats, and starts no threads.
        cosines: NDArray[np.float32] = np.einsum("ij,j", matrix, self._query)
        baseline = self._chosen.baseline
        similarities = (cosines - baseline) / (1 - baseline)
        if any(number in self._hidden for number in stored):
            is_hidden = [
                np.isin(_positions(each), self._hidden.get(number, []))
                for number, each in stored.items()
            ]
            similarities[np.concatenate(is_hidden)] = 0
        return similarities


def _starts(stored: Iterable[Vectors]) -> list[int]:
    """Return the index of each conversation's first piece, if their pieces follow each other."""
    return list(accumulate(map(len, stored), initial=0))[:-1]


def _positions(stored: Vectors) -> NDArray[np.uint32]:
    return np.frombuffer(stored.positions, "<u4")
