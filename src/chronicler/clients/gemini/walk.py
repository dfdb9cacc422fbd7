"""Walk a .gemini directory to find Gemini CLI's sources and the folders to watch."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from chronicler.clients.gemini import layout

Position = tuple[str, ...]
"""The path of a file or folder below a .gemini directory, split into its parts."""


def may_be_linked(parts: Sequence[str]) -> bool:
    """Return True if a link at this position is followed: `tmp`, a project or its `chats`."""
    return parts[0] == "tmp" and tuple(parts[2:]) in ((), ("chats",))


def trees(home: str, archive: str) -> dict[str, Position]:
    """Return the folders whose trees hold all the sources, each with its position.

    They are the folders at the top of the home, and the links that are followed. A link is left out
    if it leads into one of these trees, or to a folder that holds one of them or the archive. So no
    file is met twice, and there is no loop.
    """
    found: dict[str, Position] = {}
    inside = {os.path.realpath(archive)}
    above = {*_ancestors(os.path.realpath(home)), *_ancestors(os.path.realpath(archive))}
    for path, parts in _candidates(home):
        real = os.path.realpath(path)
        if layout.is_sandbox(home) and os.path.islink(path):
            continue  # Code in a container must not choose which of the user's folders are read.
        if os.path.isdir(real) and real not in above and inside.isdisjoint(_ancestors(real)):
            found[path] = parts
            inside.add(real)
            above.update(_ancestors(real))
    return found


def sources(
    home: str, archive: str, on_error: Callable[[str, OSError], None]
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield whatever is named like a source, and each unfollowed link that may lead to sources."""
    followed = trees(home, archive)
    covered = {os.path.realpath(path) for path in followed}
    folders: list[tuple[str, Position]] = [(home, ()), *followed.items()]
    while folders:
        folder, above = folders.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    parts = (*above, entry.name)
                    if above and entry.is_dir(follow_symlinks=False) and _is_entered(parts):
                        folders.append((entry.path, parts))
                    is_link = entry.is_symlink() and entry.path not in followed
                    is_taken = layout.is_source(parts) or layout.side_file_session(parts)
                    if is_taken or (is_link and _hides(entry.path, parts, covered)):
                        with suppress(FileNotFoundError):
                            yield entry.path, entry.stat(follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(folder, error)


def _is_entered(parts: Position) -> bool:
    """Return True if the walk goes into the folder at this position."""
    return not layout.is_look_alike(parts) or parts[2] == "tool-outputs"


def _candidates(home: str) -> Iterator[tuple[str, Position]]:
    """Yield the entries at the top of a home that may hold sources, and the links to follow."""
    for entry in _entries(home):
        if not layout.is_look_alike([entry.name]) and (
            entry.name == "tmp" or not entry.is_symlink()
        ):
            yield entry.path, (entry.name,)
    for project in _entries(f"{home}/tmp"):
        if project.is_symlink():
            yield project.path, ("tmp", project.name)
        chats = f"{project.path}/chats"
        if os.path.islink(chats):
            yield chats, ("tmp", project.name, "chats")


def _hides(link: str, parts: Position, covered: set[str]) -> bool:
    """Return True if an unfollowed link may lead to sessions outside the `covered` trees."""
    if layout.is_look_alike(parts):
        return False
    if not os.path.exists(link):  # It leads to an unmounted disk, or in a loop.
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
    """Yield a folder's path, and then the path of each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        path = parent
        yield path
