"""The one list of the stores that hold text which was derived from the raw files.

`forget` and a change of the redaction settings walk this list. To add a store, write a subclass of
`DerivedStore`, and add it in `all_stores`.
"""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import TranscriptRecord
from chronicler.errors import explain
from chronicler.logs import log
from chronicler.reader import index_access, transcript_files
from chronicler.settings import Settings
from chronicler.writer.store import Store
from chronicler.writer.transcripts import kept
from chronicler.writer.vector_store import VectorStore


class DerivedStore(ABC):
    """A place in the archive that holds the conversations' text, or something made from it.

    The methods that write are called under the archive's lock, and fail with an OSError.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    @abstractmethod
    def files_of(self, names: Collection[str]) -> Mapping[str, list[str]]:
        """Return the paths within the archive of the files that belong to one conversation alone.

        The keys are conversations' names. `forget` shows these files, and then removes them.
        """

    @abstractmethod
    def erase(self, names: Sequence[str]) -> None:
        """Remove these conversations, and all traces of deleted text, from the shared files.

        This must work on a full disk. After a crash it is called again with the same names.
        """

    @abstractmethod
    def make_room(self, names: Sequence[str]) -> None:
        """Delete what can be rebuilt, because the disk is too full to erase these conversations."""

    @abstractmethod
    def has_old_redaction(self) -> bool:
        """Return True if the store may hold text that the settings redact.

        This is asked after each scan, without the lock, so it must be cheap and must not write.
        """

    @abstractmethod
    def redact(self) -> None:
        """Remove all text that the settings redact. The stores before this one have had a try."""


def all_stores(
    store: Store, settings: Settings, render_outdated: Callable[[], None]
) -> list[DerivedStore]:
    """Return the stores, in the order in which they are cleaned.

    `render_outdated` brings every conversation's transcript and rows in the index up to date.
    """
    return [
        _Transcripts(store, settings),
        _Vectors(store, settings, render_outdated),  # This reads a mark that the index clears.
        _Index(store, settings, render_outdated),
        _SetAsideTranscripts(store, settings),  # Rendering for the index may add to these.
    ]


def redact_all(stores: Sequence[DerivedStore]) -> None:
    """Redact every store that needs it, and then raise the first OSError, if there was one."""
    errors = []
    for each in stores:
        try:
            if each.has_old_redaction():
                each.redact()
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]


class _MarkdownFiles(DerivedStore):
    """A folder of transcripts, of which those that no rendering replaces are redacted in place.

    Nothing is stored about those. Each process reads each of them once, which also finishes the
    work of a process that was killed.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(store, settings)
        self._checked: dict[str, str] = {}  # The stamp of each file that needs no change.

    def erase(self, names: Sequence[str]) -> None:
        """Do nothing, because conversations share no transcript."""

    def has_old_redaction(self) -> bool:
        return bool(self._unchecked())

    def redact(self) -> None:
        errors = []
        for path in self._unchecked():
            try:
                if self._is_ours(path):
                    kept.redact(self._store, self._settings, path)
                self._checked[path] = files.stamp_of(path)
            except OSError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _unchecked(self) -> list[str]:
        if not self._settings.redact_patterns:
            return []
        paths = self._never_rendered()
        return [path for path in paths if self._checked.get(path) != files.stamp_of(path)]

    @abstractmethod
    def _never_rendered(self) -> list[str]:
        """Return the absolute paths of the files that no rendering will replace."""

    def _is_ours(self, path: str) -> bool:
        return True


class _Transcripts(_MarkdownFiles):
    """The folder `md/`. New settings outdate a conversation's transcript, so a scan renders it."""

    def files_of(self, names: Collection[str]) -> Mapping[str, list[str]]:
        return {name: [TranscriptRecord.path_of(name)] for name in names}

    def make_room(self, names: Sequence[str]) -> None:
        for name in names:
            files.discard(folder.transcript(self._store.root, name))

    def _never_rendered(self) -> list[str]:
        names = transcript_files.names_without_conversation(self._store)
        return [folder.transcript(self._store.root, name) for name in names]

    def _is_ours(self, path: str) -> bool:
        return bool(transcript_files.lost_source(self._store.root, path))


class _SetAsideTranscripts(_MarkdownFiles):
    """The folder `versions/md/`."""

    def files_of(self, names: Collection[str]) -> Mapping[str, list[str]]:
        # The first transcript that is set aside has its conversation's name, later ones its hash.
        found = defaultdict(list)
        for path in transcript_files.set_aside_paths(self._store.root, names):
            file = os.path.basename(path)
            found[file].append(path)
            found[file.partition(".")[0]].append(path)
        return {name: found[f"{name}.md"] + found[files.short_hash(name)] for name in names}

    def make_room(self, names: Sequence[str]) -> None:
        """Do nothing, because these transcripts cannot be rebuilt."""

    def _never_rendered(self) -> list[str]:
        directory = f"{self._store.root}/{folder.SET_ASIDE}"
        return [f"{directory}/{name}.md" for name in transcript_files.names_in(directory)]


class _Index(DerivedStore):
    """The search index."""

    def __init__(
        self, store: Store, settings: Settings, render_outdated: Callable[[], None]
    ) -> None:
        super().__init__(store, settings)
        self._index = store.index
        self._render_outdated = render_outdated

    def files_of(self, names: Collection[str]) -> Mapping[str, list[str]]:
        return {}

    def erase(self, names: Sequence[str]) -> None:
        is_name_reused = any(name in self._store.ledger.conversations for name in names)
        try:
            self._index.erase(names, is_complete=not is_name_reused)
            with folder.only_scrubbing(self._store.root):
                self._index.scrub()
        except OSError as error:
            self._index.discard()  # This erases the text just as well. If it fails too, so do we.
            remedy = "The index was deleted instead. It is rebuilt when the disk has room for it."
            log.warning("index.discarded", error=explain(error), remedy=remedy)

    def make_room(self, names: Sequence[str]) -> None:
        self._index.discard()

    def has_old_redaction(self) -> bool:
        return self._index.may_hold_unredacted_text()

    def redact(self) -> None:
        self._render_outdated()
        self._index.scrub()
        self._index.mark_redacted()


class _Vectors(DerivedStore):
    """The vectors for search by meaning."""

    def __init__(
        self, store: Store, settings: Settings, render_outdated: Callable[[], None]
    ) -> None:
        super().__init__(store, settings)
        self._vectors = VectorStore(store, settings)
        self._render_outdated = render_outdated

    def files_of(self, names: Collection[str]) -> Mapping[str, list[str]]:
        return {}

    def erase(self, names: Sequence[str]) -> None:
        if self._vectors.is_empty():
            return
        self._vectors.erase(names)
        # Without the index, the other conversations keep vectors that took hours to make.
        with suppress(*index_access.ERRORS):
            self._vectors.trim()

    def make_room(self, names: Sequence[str]) -> None:
        self._vectors.erase(names)

    def has_old_redaction(self) -> bool:
        if self._vectors.is_empty():
            return False
        return self._vectors.has_other_redaction() or self._store.index.may_hold_unredacted_text()

    def redact(self) -> None:
        try:
            self._render_outdated()
        finally:
            try:
                self._vectors.trim()
            except index_access.ERRORS:
                self._vectors.remove_all()
