"""Search the roots: for .gemini directories, and for the projects that only a hash names."""

import os
from collections.abc import Iterable
from contextlib import suppress

from chronicler.archive.store import Archive
from chronicler.gemini import layout
from chronicler.gemini.projects import is_hash, project_hash
from chronicler.settings import Settings


class Discovery:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.projects: dict[str, str] = {}
        """The paths that a search has passed, by the hashes that were wanted."""
        self._archive = archive
        self._settings = settings
        self._deep: list[str] = []

    def geminis(self) -> list[str]:
        """Those in the usual places now, and those that the last search found."""
        settings = self._settings
        usual = layout.discover(settings.roots, settings.prune, settings.archive, deep=False)
        return layout.distinct([*usual, *filter(os.path.isdir, self._deep)])

    def search(self) -> list[str]:
        wanted = self._unnamed(self.geminis())
        self._walk(wanted)
        if more := self._unnamed(self.geminis()) - wanted:  # of a .gemini that was just found
            self._walk(more)
        return self.geminis()

    def _walk(self, wanted: set[str]) -> None:
        def consider(folder: str) -> None:
            if (hashed := project_hash(folder)) in wanted:
                self.projects[hashed] = folder

        settings, visit = self._settings, consider if wanted else None
        found = layout.discover(settings.roots, settings.prune, settings.archive, visit=visit)
        self._deep = list(found)

    def _unnamed(self, geminis: Iterable[str]) -> set[str]:
        with suppress(OSError):
            self._archive.refresh()
        raws = list(self._archive.ledger.raws.values())
        hashes = {raw.project_hash for raw in raws if not raw.project}
        for gemini in geminis:
            with suppress(OSError):
                hashes.update(filter(is_hash, os.listdir(f"{gemini}/tmp")))
        return hashes - {"", *self.projects, *(raw.project_hash for raw in raws if raw.project)}
