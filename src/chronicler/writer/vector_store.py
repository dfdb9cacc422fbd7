"""Store and remove the vectors for search by meaning. `meaning/vectors.py` has their format.

A vector is made from text, so it must not outlive that text. It is written only if the index has
its piece at that moment, under the archive's lock.
"""

import os
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from chronicler import codec, files
from chronicler.errors import ChroniclerError
from chronicler.meaning import choice, pieces, vectors
from chronicler.meaning.choice import Choice
from chronicler.meaning.vectors import Embeddable, Vectors
from chronicler.reader import index_access
from chronicler.search import index
from chronicler.settings import Settings
from chronicler.transcript.render import redaction_key
from chronicler.writer.store import Store


class VectorStore:
    """The vectors and the record of their model. Call the methods that write under the lock."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._root = store.root
        self._folder = Path(vectors.location(store.root))
        self._redaction = redaction_key(settings)

    def choose(self, chosen: Choice | None) -> None:
        """Record the model, or that there is none. The vectors of another model are deleted."""
        earlier = self._chosen()
        if not (earlier and chosen and earlier.key == chosen.key):
            self.remove_all()
        record = choice.location(self._root)
        if chosen is None:
            files.remove(record)
            files.fsync(record.parent)
        elif chosen != earlier:
            files.replace(record, codec.dumps(chosen), self._store.mask)

    def put(self, name: str, chosen: Choice, known: Mapping[bytes, bytes]) -> bool:
        """Store those of the `known` vectors, by digest, whose text the conversation still has.

        Returns False, and stores nothing, if the archive no longer uses this model.
        """
        current = self._chosen()
        if current is None or current.key != chosen.key:
            return False
        if name not in self._store.ledger.conversations:
            return True
        stem = vectors.stem(name)
        old_files = [each for each in self._files() if vectors.stem_of_file(each) == stem]
        old_file = old_files.pop() if old_files else None
        for surplus in old_files:  # A backup has brought these back.
            files.remove(self._folder / surplus)
        with index_access.connect(self._settings) as db:
            for conversation in vectors.embeddable(db, name):
                self._write(db, conversation, chosen, known, old_file)
        return True

    def has_other_redaction(self) -> bool:
        """Return True if any vectors were made under other redaction settings."""
        return not all(vectors.has_redaction(each, self._redaction) for each in self._files())

    def is_empty(self) -> bool:
        return not self._files()

    def erase(self, names: Collection[str]) -> None:
        """Delete the vectors of these conversations, and of all that have left the archive.

        The latter have merged into other conversations, which may be the ones to be erased.
        """
        present = self._files()
        if present:
            kept = {vectors.stem(name) for name in self._store.ledger.conversations}
            kept -= {vectors.stem(name) for name in names}
            self._remove(each for each in present if vectors.stem_of_file(each) not in kept)

    def trim(self) -> None:
        """Drop each vector whose text is no longer in the index, and keep the others.

        Raises sqlite3.Error if the index cannot say which those are.
        """
        chosen = self._chosen()
        if chosen is None:
            self.remove_all()
            return
        with index_access.connect(self._settings) as db:
            if not index.is_usable(db):
                raise sqlite3.DatabaseError("the index is incomplete")
            conversations = {each.stem: each for each in vectors.embeddable(db)}
            for file_name in self._files():
                conversation = conversations.get(vectors.stem_of_file(file_name))
                if conversation is None:
                    files.remove(self._folder / file_name)
                elif file_name != conversation.file_name(chosen, self._redaction):
                    self._trim_file(db, conversation, chosen, file_name)
        self._flush()

    def remove_all(self) -> None:
        self._remove(self._files())
        with suppress(OSError):
            self._folder.rmdir()

    def _trim_file(
        self, db: sqlite3.Connection, conversation: Embeddable, chosen: Choice, file_name: str
    ) -> None:
        known = vectors.reusable(self._root, file_name, chosen)
        try:
            self._write(db, conversation, chosen, known, file_name)
        except OSError:  # This works on a full disk too.
            files.remove(self._folder / file_name)

    def _write(
        self,
        db: sqlite3.Connection,
        conversation: Embeddable,
        chosen: Choice,
        known: Mapping[bytes, bytes],
        old_file: str | None,
    ) -> None:
        """Write a conversation's file. It keeps its old name until it has its new contents.

        So a conversation never has two files. A checksum makes up for not flushing the file.
        """
        wanted = pieces.of_conversation(db, conversation.number)
        stored = Vectors.of(chosen.key, wanted, known)
        is_complete = len(stored) == len(wanted)
        new_file = conversation.file_name(chosen, self._redaction, is_complete=is_complete)
        path = self._folder / (old_file or new_file)
        self._store.make_folder(os.path.relpath(self._folder, self._root))
        files.replace(path, stored.encode(), self._store.mask, durable=False)
        path.rename(self._folder / new_file)

    def _files(self) -> list[str]:
        return vectors.file_names(self._root)

    def _remove(self, file_names: Iterable[str]) -> None:
        for file_name in file_names:
            files.remove(self._folder / file_name)
        self._flush()

    def _flush(self) -> None:
        with suppress(FileNotFoundError):
            files.fsync(self._folder)

    def _chosen(self) -> Choice | None:
        try:
            return choice.read(self._root)
        except ChroniclerError:
            return None
