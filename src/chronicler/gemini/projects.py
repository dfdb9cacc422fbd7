"""Which project a conversation belongs to."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from chronicler.gemini import layout

MARKER = ".project_root"


def project_hash(project: str) -> str:
    return hashlib.sha256(project.encode(errors="surrogatepass")).hexdigest()


def is_hash(folder_name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", folder_name))


def label(source: str) -> str:
    """A short word for the project folder of a source, to tell equal names apart."""
    name = os.path.basename(layout.project_folder(source) or os.path.dirname(source))
    return name[:8] if is_hash(name) else name.lstrip(".")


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


def _read(path: str) -> str:
    if not os.path.isfile(path):  # opening a FIFO would block
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(4_000_000).strip("\r\n\0")
    except OSError:
        return ""


class Projects:
    """Looks projects up and remembers the answers, so it serves for one batch of files."""

    def __init__(self, by_hash: Mapping[str, str]) -> None:
        self._by_hash = by_hash
        self._marker = cache(lambda folder: _read(f"{folder}/{MARKER}"))
        self._registry = cache(self._read_registry)

    def of(self, source: str, hashed: str = "") -> str:
        """The path of a source's project; "" if nothing names it."""
        gemini, folder = layout.locate(source)[0], layout.project_folder(source)
        if project := folder and self._marker(folder):
            return project
        known = self._registry(gemini) if gemini else {}
        keys = os.path.basename(folder), hashed
        return next(
            (each[key] for each in (known, self._by_hash) for key in keys if key in each), ""
        )

    @staticmethod
    def _read_registry(gemini: str) -> dict[str, str]:
        known = folders(gemini)
        paths = [*known.values(), os.path.dirname(gemini)]
        return known | {project_hash(path): path for path in paths}


def is_excluded(project: str, hashes: Iterable[str], patterns: Iterable[str]) -> bool:
    """Whether a pattern covers the project, known by its path or only by a hash of that."""
    for given in patterns:
        for pattern in {given, os.path.realpath(given) if os.path.isabs(given) else given}:
            if project_hash(pattern) in hashes:
                return True
            below = pattern.rstrip("/") + "/"
            if project and (
                f"{project}/".startswith(below) or fnmatchcase(f"{project}/", f"{below}*")
            ):
                return True
    return False
