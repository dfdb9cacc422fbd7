"""Find the folder that a project's hash stands for, among the paths in a conversation's file.

Gemini CLI before 0.29 records only the SHA-256 of a project's path. A folder with that hash is the
project for certain, so the search may try any text that looks like a path, and needs no parser.
"""

import ntpath
import os
import posixpath
import re
from collections.abc import Iterator

from chronicler import codec, files
from chronicler.projects import project_hash

_OVERLAP = 32 * 1024
"""Reads overlap by this many bytes, so that none cuts a path or the start of a command in two."""
_DEEPEST = 64
"""No project is looked for deeper than this many folders, which bounds the work for one path."""

_JSON_PATH = re.compile(rb'"(?<!\\")((?=/|\\/|\\\\\\\\|[A-Za-z]:[\\/])(?:[^"\\]|\\.){1,4096})')
_JSON_COMMAND = re.compile(rb'"command"\s{0,9}:\s{0,9}"((?:[^"\\]|\\.){1,32000})')
_WORKING_FOLDER = re.compile(rb'working in the directory: ((?:[^"\\]|\\[^n]){1,4096})')
"""A checkpoint begins with a prompt in which the client tells the model where it runs."""
_START = r"(?:/|\\\\|[A-Za-z]:[\\/])"
_PATH_IN_COMMAND = re.compile(
    rf"""(?<="){_START}[^"\n]*
      | (?<='){_START}[^'\n]*
      | (?<![\w./\\]){_START}(?:\\[ ]|[^\s"'`;&|<>()])*""",
    re.VERBOSE,
)


class KnownHashes:
    """What one process has found out about the projects that a client records only as a hash."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        """The path of each project, by its hash."""
        self.searched: dict[str, str] = {}
        """The stamp that each source had when it was searched on behalf of another."""


def find_in_file(descriptor: int, hashed: str, start: int, end: int) -> str:
    """Return the folder with this hash if a JSON file has a path in or below it, or else "".

    Only the bytes from `start` to `end` are new to the search.
    """
    for offset in range(start, end, files.CHUNK):
        first = max(0, offset - _OVERLAP)
        data = os.pread(descriptor, min(offset + files.CHUNK, end) - first, first)
        for path in set(_paths_in(data)):
            for folder in _enclosing_folders(path):
                if project_hash(folder) == hashed and "\0" not in folder:
                    return folder
    return ""


def _paths_in(data: bytes) -> Iterator[str]:
    """Yield the JSON strings that are absolute paths, any working folder, and commands' paths."""
    yield from map(_unescaped, set(_JSON_PATH.findall(data)))
    yield from map(_unescaped, _WORKING_FOLDER.findall(data))
    for command in set(_JSON_COMMAND.findall(data)):
        for path in _PATH_IN_COMMAND.findall(_unescaped(command)):
            yield path.replace("\\ ", " ")


def _unescaped(contents: bytes) -> str:
    """Return the text of a JSON string, or "" if the string is damaged."""
    try:
        return str(codec.loads(b'"' + contents + b'"'))
    except ValueError:
        return ""


def _enclosing_folders(path: str) -> Iterator[str]:
    """Yield a path and each folder above it, in the ways that the client may have spelled them."""
    if path.startswith("/"):
        yield from _from_the_top("/", posixpath.normpath(path), "/")
        return
    drive, rest = ntpath.splitdrive(ntpath.normpath(path))
    # Windows keeps the case in which a drive's letter was typed.
    drives = {drive.upper(), drive.lower()} if drive.endswith(":") else {drive}
    for each in drives:
        yield from _from_the_top(f"{each}\\", rest, "\\")


def _from_the_top(top: str, below: str, separator: str) -> Iterator[str]:
    names = below.strip(separator).split(separator)[:_DEEPEST]
    for depth in range(len(names) + 1):
        yield top + separator.join(names[:depth])
