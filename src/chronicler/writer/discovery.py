"""Search the roots: for .gemini directories, and for the projects that only a hash names."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product

from chronicler import clients
from chronicler.settings import Settings
from chronicler.writer.homes import discover, distinct, sandboxes
from chronicler.writer.store import Archive


class Discovery:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.projects: dict[str, str] = {}
        """The paths that a search has passed, by the hashes that were wanted."""
        self._archive = archive
        self._settings = settings
        self._deep: list[str] = []

    def homes(self) -> list[str]:
        """Those in the usual places now, and those that the last search found."""
        settings = self._settings
        usual = discover(settings.roots, settings.prune, settings.archive, deep=False)
        return distinct(
            [*usual, *filter(os.path.isdir, self._deep), *sandboxes(settings.sandboxes)]
        )

    def search(self, pause: Callable[[], None] = lambda: None) -> list[str]:
        """It may take long, so it calls `pause` after each folder."""
        wanted = self._unnamed(self.homes())
        self._walk(wanted, pause)
        if more := self._unnamed(self.homes()) - wanted:  # of a .gemini that was just found
            self._walk(more, pause)
        return self.homes()

    def _walk(self, wanted: set[str], pause: Callable[[], None]) -> None:
        def consider(folder: str) -> None:
            pause()
            for client in clients.ALL if wanted else ():
                if (hashed := client.hash_project(folder)) in wanted:
                    self.projects[hashed] = folder

        settings = self._settings
        found = discover(settings.roots, settings.prune, settings.archive, visit=consider)
        self._deep = list(found)

    def _unnamed(self, homes: Iterable[str]) -> set[str]:
        with suppress(OSError):
            self._archive.refresh()
        raws = list(self._archive.ledger.raws.values())
        hashes = {raw.project_hash for raw in raws if not raw.project}
        for client, home in product(clients.ALL, homes):
            hashes.update(key for key, path in client.known_projects(home).items() if not path)
        return hashes - {"", *self.projects, *(raw.project_hash for raw in raws if raw.project)}
