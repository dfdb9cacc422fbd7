"""Find the homes, which are the .gemini directories that clients keep their files in."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from chronicler import clients
from chronicler.clients.base import HOME

_USUAL = list(dict.fromkeys(home for client in clients.ALL for home in client.homes))
_SANDBOXES = tuple(filter(None, (client.sandbox_prefix for client in clients.ALL)))


def discover(
    roots: Iterable[str],
    prune: Iterable[str],
    archive: str,
    *,
    deep: bool = True,
    visit: Callable[[str], None] | None = None,
) -> Iterator[str]:
    """Each .gemini directory under the roots; without `deep`, those in the usual places.

    `visit` is given the real path of each folder that the search enters.
    """
    pruned, avoided = frozenset(prune), [os.path.realpath(archive)]
    if sys.platform == "darwin":  # where a walk through it raises privacy prompts
        avoided.append(os.path.realpath(Path.home() / "Library"))
    for root in roots:
        above, is_inside, below = f"{root}/".rpartition(f"/{HOME}/")
        home = f"{above}/{HOME}"
        places = (p for c in clients.ALL for p in (*c.places(home, archive), *c.folders(home)))
        if is_inside and (not below or any(f"{root}/".startswith(f"{p}/") for p in places)):
            yield home  # the root is itself .gemini, or among its sources
            continue
        if is_sandbox(root):  # one that a crash has left
            yield root
        yield from filter(os.path.isdir, (os.path.join(root, each) for each in _USUAL))
        if deep:
            real = os.path.realpath(root)
            skipped = {os.path.join(root, os.path.relpath(path, real)) for path in avoided}
            found = []
            for folder, homes in _search(root, pruned, skipped):
                found += homes
                if visit:
                    visit(real.rstrip("/") + folder[len(root.rstrip("/")) :])
            yield from sorted(found)


def _search(
    root: str, pruned: frozenset[str], skipped: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each folder, with the .gemini directories that it has."""
    folders = [root]
    while folders:
        folder, below, homes = folders.pop(), [], []
        is_environment = False
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name == HOME:
                        if os.path.isdir(entry.path):
                            homes.append(entry.path)
                    elif entry.name == "pyvenv.cfg":
                        is_environment = folder != root
                    elif not entry.is_dir(follow_symlinks=False) or entry.path in skipped:
                        continue
                    elif entry.name not in pruned:
                        below.append(entry.path)
                    elif f"{entry.name}/{HOME}" in _USUAL and os.path.isdir(f"{entry.path}/{HOME}"):
                        homes.append(f"{entry.path}/{HOME}")
        except OSError:
            continue  # a home directory is full of folders that are none of our business
        yield folder, homes
        if not is_environment:
            folders += below


def is_sandbox(home: str) -> bool:
    return os.path.basename(home).startswith(_SANDBOXES)


def sandboxes(folders: Iterable[str]) -> list[str]:
    """The homes of containers. Anyone may write there, so only the user's real folders count."""
    found = []
    for folder in folders:
        with suppress(OSError):
            for name in sorted(name for name in os.listdir(folder) if is_sandbox(name)):
                with suppress(OSError):
                    status = os.lstat(path := os.path.join(folder, name))
                    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
                        found.append(path)
    return found


def distinct(directories: Iterable[str]) -> list[str]:
    """The directories, each once however many links lead to it."""
    by_target: dict[str, str] = {}
    for directory in directories:
        by_target.setdefault(os.path.realpath(directory), directory)
    return list(by_target.values())
