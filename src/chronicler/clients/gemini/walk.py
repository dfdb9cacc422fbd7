"""Go through a .gemini directory: for its sources, and for the folders to watch."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from chronicler.clients.gemini import layout

Position = tuple[str, ...]
"""Of a file or folder under .gemini."""


def may_be_linked(parts: Sequence[str]) -> bool:
    """Whether a link here is followed: it is `tmp`, a project's folder, or its `chats`."""
    return parts[0] == "tmp" and tuple(parts[2:]) in ((), ("chats",))


def trees(home: str, archive: str) -> dict[str, Position]:
    """The folders whose trees hold all the sources: those at the top, and the followed links.

    A link is left out if it leads into a tree that is there already, or to a folder that holds one
    or the archive. So no file is met twice, and there is no loop.
    """
    found: dict[str, Position] = {}
    inside = {os.path.realpath(archive)}
    above = {*_ancestors(os.path.realpath(home)), *_ancestors(os.path.realpath(archive))}
    for path, parts in _candidates(home):
        real = os.path.realpath(path)
        if layout.is_sandbox(home) and os.path.islink(path):
            continue  # what runs in a container must not choose which of our folders are read
        if os.path.isdir(real) and real not in above and inside.isdisjoint(_ancestors(real)):
            found[path] = parts
            inside.add(real)
            above.update(_ancestors(real))
    return found


def sources(
    home: str, archive: str, on_error: Callable[[str, OSError], None]
) -> Iterator[tuple[str, os.stat_result]]:
    """All that is named like a source, regular file or not, and the links that may hide some."""
    followed = trees(home, archive)
    covered = {os.path.realpath(path) for path in followed}
    folders: list[tuple[str, Position]] = [(home, ()), *followed.items()]
    while folders:
        folder, above = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    parts = (*above, entry.name)
                    if above and entry.is_dir(follow_symlinks=False):
                        is_entered = not layout.is_look_alike(parts) or parts[2] == "tool-outputs"
                        folders += [(entry.path, parts)] if is_entered else []
                    is_link = entry.is_symlink() and entry.path not in followed
                    is_taken = layout.is_source(parts) or layout.owner_of(parts)
                    if is_taken or (is_link and _hides(entry.path, parts, covered)):
                        with suppress(FileNotFoundError):
                            yield entry.path, entry.stat(follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(folder, error)


def _candidates(home: str) -> Iterator[tuple[str, Position]]:
    for entry in _entries(home):
        if not layout.is_look_alike([entry.name]) and (
            entry.name == "tmp" or not entry.is_symlink()
        ):
            yield entry.path, (entry.name,)
    for project in _entries(f"{home}/tmp"):
        if project.is_symlink():
            yield project.path, ("tmp", project.name)
        if os.path.islink(chats := f"{project.path}/chats"):
            yield chats, ("tmp", project.name, "chats")


def _hides(link: str, parts: Position, covered: set[str]) -> bool:
    """Whether a link that is not followed may lead to sessions that are not met elsewhere."""
    if layout.is_look_alike(parts):
        return False
    if not os.path.exists(link):  # to a disk that is not mounted, or in a loop
        return may_be_linked(parts) or parts[-2:-1] == ("chats",)
    if not os.path.isdir(link) or not covered.isdisjoint(_ancestors(os.path.realpath(link))):
        return False
    names = (entry.name for entry in _entries(link))
    return parts[0] == "tmp" or any(n in ("tmp", "chats") or layout.is_source([n]) for n in names)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _ancestors(path: str) -> Iterator[str]:
    """A folder, and each that it is in."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)
