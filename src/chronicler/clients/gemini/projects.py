"""Which project a conversation belongs to."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from chronicler import codec
from chronicler.archive.records import Metadata
from chronicler.clients.base import SourceFile
from chronicler.clients.gemini import layout
from chronicler.files import short_hash

MARKER = ".project_root"


def project_hash(path: str) -> str:
    return short_hash(path, 64)


def folders(gemini: str) -> dict[str, str]:
    """The project path of each folder in `tmp` that the client has named one for."""
    known: dict[str, str] = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        registry = json.loads(_read(f"{gemini}/projects.json"))["projects"]
        known = {
            slug: path
            for path, slug in registry.items()
            if isinstance(slug, str) and "/" not in slug and slug.strip(".")
        }
    with suppress(OSError):
        for name in sorted(os.listdir(f"{gemini}/tmp")):
            if project := _read(f"{gemini}/tmp/{name}/{MARKER}"):
                known[name] = project
    return known


def known_projects(gemini: str) -> dict[str, str]:
    hashed = {}
    with suppress(OSError):
        hashed = dict.fromkeys(filter(layout.is_hash, os.listdir(f"{gemini}/tmp")), "")
    # A project's own .gemini, for its settings, names it too.
    paths = [*folders(gemini).values(), os.path.dirname(gemini)]
    return hashed | {project_hash(path): path for path in paths}


def _read(path: str) -> str:
    if os.path.islink(path) and layout.is_sandbox(layout.locate(path)[0]):
        return ""
    with suppress(OSError, UnicodeError):
        if os.path.isfile(path):  # opening a FIFO would block
            with open(path, "rb") as file:
                return codec.text(file.read(4_000_000), "surrogateescape").strip("\r\n\0")
    return ""


class Projects:
    """Looks projects up and remembers the answers, so it serves for one batch of files."""

    def __init__(self, by_hash: Mapping[str, str]) -> None:
        self._by_hash = by_hash
        self._marker = cache(lambda folder: _read(f"{folder}/{MARKER}"))
        self._registry = cache(lambda gemini: folders(gemini) | known_projects(gemini))

    def about(self, source: str, snapshot: str = "") -> Metadata:
        return Metadata(self.project(source))

    def project(self, source: str, hashed: str = "") -> str:
        """The path of a source's project; "" if nothing names it."""
        gemini, folder = (layout.classify(source) or SourceFile())[:2]
        if project := folder and self._marker(folder):
            return project
        known = self._registry(gemini) if gemini else {}
        keys = os.path.basename(folder), hashed
        return next(
            (each[key] for each in (known, self._by_hash) for key in keys if each.get(key)), ""
        )
