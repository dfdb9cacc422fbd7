"""Search the roots for homes, which are the .gemini directories that clients keep files in."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from chronicler import clients
from chronicler.archive.records import RawRecord
from chronicler.clients.base import HOME
from chronicler.logs import log
from chronicler.projects import is_within, mounts, project_hash
from chronicler.projects.hashes import KnownHashes
from chronicler.settings import Settings

_USUAL = list(dict.fromkeys(home for client in clients.ALL for home in client.homes))
_SANDBOXES = tuple(filter(None, (client.sandbox_prefix for client in clients.ALL)))
_PRIVATE = ("Library", "Desktop", "Documents", "Downloads", "Pictures", "Music", "Movies")
"""On macOS these folders of the user's raise privacy dialogs, so only a root leads into one."""


class Discovery:
    """Finds the homes under the roots, and on the way the projects that only a hash names."""

    def __init__(self, settings: Settings) -> None:
        self.projects = KnownHashes()
        """A search adds the path of each project that it finds here."""
        self._settings = settings
        self._searched: list[str] = []

    def homes(self) -> list[str]:
        """Return the homes in the usual places, and the others that the last search found."""
        usual = [home for root in self._settings.roots for home in self._usual_homes(root)]
        found = [*usual, *filter(os.path.isdir, self._searched), *sandboxes(self._settings)]
        by_target: dict[str, str] = {}
        for home in found:
            by_target.setdefault(os.path.realpath(home), home)
        return list(by_target.values())

    def search(
        self, archived: Sequence[RawRecord], pause: Callable[[], None] = lambda: None
    ) -> list[str]:
        """Walk the roots, and return all homes. That may take long, so `pause` is called often.

        The projects that are looked for are those of the homes and of the `archived` files.
        """
        wanted = self._unnamed_projects(archived)
        self._walk(wanted, pause)
        more = self._unnamed_projects(archived) - wanted
        if more:  # A new home has named these hashes.
            self._walk(more, pause)
        return self.homes()

    def _usual_homes(self, root: str) -> list[str]:
        home = self._enclosing_home(root)
        if home:
            return [home]
        homes = filter(os.path.isdir, (os.path.join(root, each) for each in _USUAL))
        return [root, *homes] if is_sandbox(root) else list(homes)

    def _enclosing_home(self, root: str) -> str:
        """Return the home if a root is one or lies among its sources, or else ""."""
        above, is_inside, below = f"{root}/".rpartition(f"/{HOME}/")
        home = f"{above}/{HOME}"
        archive = self._settings.archive
        folders = (each for client in clients.ALL for each in client.watch_folders(home, archive))
        if is_inside and (not below or any(f"{root}/".startswith(f"{f.path}/") for f in folders)):
            return home
        return ""

    def _walk(self, wanted: set[str], pause: Callable[[], None]) -> None:
        settings = self._settings
        found = []
        avoided = [os.path.realpath(settings.archive)]
        if sys.platform == "darwin":
            avoided += [os.path.join(os.path.realpath(Path.home()), name) for name in _PRIVATE]
        for root in (root for root in settings.roots if not self._enclosing_home(root)):
            real = os.path.realpath(root)
            below = []
            skipped = {os.path.join(root, os.path.relpath(path, real)) for path in avoided}
            inside = (path for path in mounts.mount_points() if is_within(path, real))
            mounted = {os.path.join(root, os.path.relpath(path, real)) for path in inside}
            for folder, homes in _folders(root, frozenset(settings.prune), skipped, mounted):
                pause()
                below += homes
                path = real.rstrip("/") + folder[len(root.rstrip("/")) :]
                if wanted and project_hash(path) in wanted:
                    self.projects.paths[project_hash(path)] = path
            found += sorted(below)
        self._searched = found

    def _unnamed_projects(self, archived: Sequence[RawRecord]) -> set[str]:
        """Return the hashes of the projects whose paths are not known."""
        hashes = {raw.project_hash for raw in archived if not raw.project}
        for client, home in product(clients.ALL, self.homes()):
            hashes.update(key for key, path in client.metadata(home).projects().items() if not path)
        named = {raw.project_hash for raw in archived if raw.project}
        return hashes - {"", *self.projects.paths, *named}


def is_sandbox(home: str) -> bool:
    """Return True if a folder is named like the home that a client makes for a container."""
    return os.path.basename(home).startswith(_SANDBOXES)


def sandboxes(settings: Settings) -> list[str]:
    """Return the homes of containers. Only the user's own count, as anyone may create one."""
    found = []
    for folder in settings.sandboxes:
        with suppress(OSError):
            for name in sorted(name for name in os.listdir(folder) if name.startswith(_SANDBOXES)):
                path = os.path.join(folder, name)
                with suppress(OSError):
                    status = os.lstat(path)
                    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
                        found.append(path)
    return found


def _folders(
    root: str, pruned: frozenset[str], skipped: set[str], mounted: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder under a root with the homes in it.

    Virtual environments are left out, and so are those of the `mounted` folders that have hung.
    """
    folders = [root]
    while folders:
        folder = folders.pop()
        if folder in mounted and mounts.is_hung(folder):
            log.warning(
                "watch.degraded",
                path=folder,
                error="the mount does not answer, so it was not searched for conversations",
                remedy="Reconnect or unmount that file system.",
            )
            continue
        below = []
        homes = []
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
            continue  # A user's home has many unreadable folders that hold no conversations.
        yield folder, homes
        if not is_environment:
            folders += below
