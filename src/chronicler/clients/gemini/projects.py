"""Find the project that a Gemini CLI conversation belongs to."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from chronicler import codec
from chronicler.archive.records import Metadata
from chronicler.clients.gemini import layout
from chronicler.clients.lookups import optional
from chronicler.projects import project_hash as project_hash

MARKER = ".project_root"
"""The file in a project's folder under `tmp` that holds the project's path."""


class GeminiMetadata:
    """Implements `HomeMetadata` for Gemini CLI, which keeps only the project outside its logs."""

    def __init__(self, home: str) -> None:
        self._home = home

    def about(self, source: str, snapshot: str = "") -> Metadata:
        return self.project(source)

    @optional(Metadata)
    def project(self, source: str, hashed: str = "") -> Metadata:
        found = layout.classify(source)
        folder = found.folder if found else ""
        project = _read(f"{folder}/{MARKER}") if folder else ""
        if not project and self._home:
            project = self._paths.get(os.path.basename(folder)) or self._paths.get(hashed, "")
        return Metadata(project)

    def is_redundant(self, source: str) -> bool:
        return False

    def has_log(self, side_file: str) -> bool:
        return True

    def unknown_logs(self, folder: str) -> list[str]:
        return []

    def encrypted(self) -> list[str]:
        return []

    def by_session(self) -> Mapping[str, Metadata]:
        return {}

    @optional(dict)
    def projects(self) -> dict[str, str]:
        hashed = {}
        with suppress(OSError):
            hashed = dict.fromkeys(filter(layout.is_hash, os.listdir(f"{self._home}/tmp")), "")
        # A project may have a .gemini directory of its own for settings, which names it too.
        paths = [*folders(self._home).values(), os.path.dirname(self._home)]
        return hashed | {project_hash(path): path for path in paths}

    @cached_property
    def _paths(self) -> dict[str, str]:
        """The path of each known project, both by its folder's name and by its hash."""
        return folders(self._home) | self.projects()


@optional(dict)
def folders(gemini: str) -> dict[str, str]:
    """Return the project path of each folder in `tmp` for which the client has recorded one."""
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


@optional(str)
def _read(path: str) -> str:
    """Return the text of a small file, or "" if it cannot be read or is a link in a sandbox."""
    if os.path.islink(path) and layout.is_sandbox(layout.locate(path)[0]):
        return ""
    with suppress(OSError, UnicodeError):
        if os.path.isfile(path):  # Opening a FIFO would block.
            with open(path, "rb") as file:
                return codec.text(file.read(4_000_000), "surrogateescape").strip("\r\n\0")
    return ""
