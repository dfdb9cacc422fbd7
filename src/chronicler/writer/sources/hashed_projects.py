"""Give a path to the projects that a client has recorded only as a hash.

The path is stored in the record of each raw file that has the hash, so it outlives the index.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from chronicler import clients, files
from chronicler.archive.records import RawRecord
from chronicler.clients.sources import ConversationFile
from chronicler.projects import hashes, project_hash
from chronicler.projects.hashes import KnownHashes
from chronicler.writer.store import Store


def is_unnamed(raw: RawRecord) -> bool:
    """Return True if a hash is all that is known of a file's project."""
    return bool(raw.project_hash) and not raw.project


class HashedProjects:
    """Names projects during one job. Only the methods that say so write to the ledger."""

    def __init__(self, store: Store, known: KnownHashes) -> None:
        self._store = store
        self._known = known
        self._searched_folders: set[tuple[str, str]] = set()
        self._has_new_path = False

    def path_of(self, hashed: str) -> str:
        """Return the path that has this hash, or "" if it is not known. No file is read."""
        return self._known.paths.get(hashed) or self._recorded.get(hashed, "")

    def named(self, raw: RawRecord, file: str) -> RawRecord:
        """Return a record with its project's path, for which `file` is searched if need be.

        `file` has the bytes that the record describes.
        """
        if not is_unnamed(raw):
            return raw
        if not self.path_of(raw.project_hash):
            with suppress(OSError):  # A later scan searches the raw file.
                self._search(file, raw.project_hash, raw.searched, raw.size)
                raw = replace(raw, searched=raw.size)
        return replace(raw, project=self.path_of(raw.project_hash))

    def search_folder(self, folder: str, hashed: str) -> None:
        """Search the sources in a client's folder for one project, until one of them names it."""
        if self.path_of(hashed) or (folder, hashed) in self._searched_folders:
            return
        self._searched_folders.add((folder, hashed))
        for path in _conversation_files(folder):
            with suppress(OSError):
                self._search_source(path, hashed)
            if self.path_of(hashed):
                return

    def record_new_paths(self) -> list[str]:
        """Write the paths that this job found to the ledger. Return the conversations concerned."""
        if not self._has_new_path:
            return []
        named = [raw for raw in self._unnamed() if self.path_of(raw.project_hash)]
        for raw in named:
            self._store.ledger.put(replace(raw, project=self.path_of(raw.project_hash)))
        return [raw.conversation for raw in named]

    def record_all(self, from_clients: Mapping[str, str]) -> None:
        """Write every path that can be found to the ledger. Each raw file is searched only once.

        `from_clients` has the paths that the clients' own files give, by their hashes.
        """
        self._known.paths.update(from_clients)
        for raw in self._unnamed():
            self._store.ledger.put(self.named(raw, self._store.path(raw)))
        self.record_new_paths()

    def _unnamed(self) -> list[RawRecord]:
        return [raw for raw in self._store.ledger.raws.values() if is_unnamed(raw)]

    @cached_property
    def _recorded(self) -> dict[str, str]:
        """The projects of the archived files and of the excluded sources, by their hashes."""
        ledger = self._store.ledger
        paths = {raw.project for raw in ledger.raws.values()}
        paths.update(source.project for source in ledger.sources.values())
        return {project_hash(path): path for path in paths if path}

    def _search_source(self, path: str, hashed: str) -> None:
        """Search a source, unless that was done before and it has not changed since."""
        status = os.lstat(path)
        stamp = files.stamp(status)
        record = self._store.ledger.source(path)
        is_archived = record.entry and record.stamp == stamp
        if not is_archived and self._known.searched.get(path) != stamp:
            self._search(path, hashed, 0, status.st_size)
            self._known.searched[path] = stamp

    def _search(self, file: str, hashed: str, start: int, end: int) -> None:
        if start >= end:
            return
        with files.opened(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW) as descriptor:
            path = hashes.find_in_file(descriptor, hashed, start, end)
        if path:
            self._known.paths[hashed] = path
            self._has_new_path = True


def _conversation_files(folder: str) -> Iterator[str]:
    for directory, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(directory, name)
            if isinstance(clients.classify(path), ConversationFile):
                yield path
