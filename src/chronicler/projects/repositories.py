"""Find the git repository that a folder lies in, by reading git's files. Git is never run.

A working tree has `.git` at its top. That is the git directory, or a file that names it. The git
directory of a linked worktree has a file `commondir`, which leads to that of the main checkout or
to a bare repository. A submodule's git directory has no such file.
"""

import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from chronicler import files
from chronicler.archive.records import Place
from chronicler.projects import is_local, is_within, mounts

_MOST_BYTES = 65_536  # No more is read of any of git's files.
_WORKTREE_SETTING = re.compile(r'^[ \t]*worktree[ \t]*=[ \t]*"?([^"\r\n]+)', re.MULTILINE)
_GEMINI_WORKTREE = re.compile(r"(.+?)[/\\]\.gemini[/\\]worktrees[/\\].+", re.DOTALL)
_ANTIGRAVITY_WORKTREES = re.compile(r".*/\.gemini/antigravity[^/]*/worktrees/([^/]+)", re.DOTALL)
_USUAL_HOME = re.compile(r"/|/root|(/|[A-Za-z]:\\)(home|Users)([/\\][^/\\]+)?")
_SIGNS_OF_A_HOME = ("projects.json", "installation_id", "tmp/*/chats", "antigravity*/brain")
"""A user's .gemini directory has one of these. The one that holds a project's settings has none."""


class Found(NamedTuple):
    """What the disk says about a folder."""

    place: Place
    exists: bool
    """False if the folder has gone. The place is then only what the path shows."""


def find(folder: str) -> Found:
    """Look up a folder's repository. Raise `mounts.Hung` if the disk does not answer."""
    if not is_local(folder):
        return Found(from_path(folder), exists=False)
    return mounts.ask(_find, folder)


def place_of(folder: str) -> Place:
    """Return a folder's place. If the disk does not answer, only the path is considered."""
    try:
        return find(folder).place
    except mounts.Hung:
        return from_path(folder)


def from_path(folder: str) -> Place:
    """Return the place that a path shows by itself, which it does for the clients' worktrees.

    The path of Antigravity's worktree has only the project's name. The folder of that name stands
    in for the root, and `owner_of_worktrees` may know better.
    """
    gemini = _GEMINI_WORKTREE.fullmatch(folder)
    if gemini and not is_usual_home(gemini[1]):
        # The worktree's name may have slashes, and the client starts at the worktree's top.
        return Place(folder, checkout=folder, root=gemini[1])
    antigravity = _ANTIGRAVITY_WORKTREES.match(folder)
    if antigravity and antigravity[0] != folder:
        name = folder[antigravity.end() :].split("/")[1]
        return Place(folder, checkout=f"{antigravity[0]}/{name}", root=antigravity[0])
    return Place(folder)


def name_in_worktrees(root: str) -> str:
    """Return the project's name if a root is Antigravity's folder for its worktrees, or else ""."""
    match = _ANTIGRAVITY_WORKTREES.fullmatch(root)
    return match[1] if match else ""


def is_settled(place: Place) -> bool:
    """Return True if a place's repository is known. Such a place is never looked up again."""
    return bool(place.root) and not name_in_worktrees(place.root)


def owner_of_worktrees(folder: str, known: Iterable[Place]) -> str:
    """Return the root of the one repository that a folder of Antigravity's worktrees can be for.

    Other worktrees in the folder show it, or else the folder's name does. If they show no
    repository or several, the folder itself is returned.
    """
    settled = list(filter(is_settled, known))
    name = name_in_worktrees(folder)
    of_siblings = {place.root for place in settled if is_within(place.folder, folder)}
    roots = of_siblings or {each.root for each in settled if os.path.basename(each.root) == name}
    return roots.pop() if len(roots) == 1 else folder


def worktrees_of(checkout: str) -> list[Place]:
    """Return the linked worktrees that a repository lists. A deleted one stays until pruned."""
    try:
        return mounts.ask(_worktrees_of, checkout) if is_local(checkout) else []
    except (mounts.Hung, ValueError):
        return []


def matching(pattern: str) -> list[Place]:
    """Return the working trees at, or directly below, the folders that a glob pattern matches."""
    try:
        return mounts.ask(_matching, pattern) if is_local(pattern) else []
    except (mounts.Hung, ValueError):
        return []


def _worktrees_of(checkout: str) -> list[Place]:
    git_dir = _git_dir(checkout) or checkout  # A bare repository is its own git directory.
    places = []
    for entry in glob.glob(f"{glob.escape(git_dir)}/worktrees/*"):
        top = os.path.dirname(_resolve(entry, _first_line(f"{entry}/gitdir")))
        places.append(Place(top, checkout=top, root=checkout))
    return places


def _matching(pattern: str) -> list[Place]:
    found = [*glob.glob(f"{pattern}/.git"), *glob.glob(f"{pattern}/*/.git")]
    return [_find(os.path.dirname(each)).place for each in found]


def _find(folder: str) -> Found:
    try:
        real = os.path.realpath(folder)
    except ValueError:  # The path has a character that no file name can have.
        return Found(Place(folder), exists=False)
    exists = os.path.isdir(real)
    checkout, root = _repository_of(real)
    shown = from_path(real)
    # What lies above a worktree that has gone says nothing about it.
    is_worktree_gone = shown.root and (not root or is_within(shown.root, checkout))
    if is_worktree_gone and (name_in_worktrees(shown.root) or not _is_home(shown.root)):
        root = root if root and checkout == shown.root else _root_shown(shown.root)
        checkout = shown.checkout
    git_dir = _separate_git_dir(root) if root and root == checkout else ""
    place = Place(folder, "" if real == folder else real, checkout, root, git_dir=git_dir)
    return Found(place, exists)


def _separate_git_dir(checkout: str) -> str:
    """Return what a main checkout's linked worktrees take for their root, if not the checkout.

    After `git init --separate-git-dir`, nothing in the git directory leads back to the checkout.
    """
    if not os.path.isfile(f"{checkout}/.git"):
        return ""
    root = _main_checkout(_git_dir(checkout))
    return "" if root == checkout else root


def _root_shown(root: str) -> str:
    """Return the root of a worktree that has gone, given the root that its path shows."""
    if not name_in_worktrees(root):
        return root
    siblings = []
    for checkout in glob.glob(f"{glob.escape(root)}/*"):
        siblings.append(Place(checkout, root=_root_of(checkout)))
    return owner_of_worktrees(root, siblings)


def _repository_of(folder: str) -> tuple[str, str]:
    """Return the top of the nearest working tree, and its root. Either is "" if there is none."""
    above = [folder, *map(str, PurePath(folder).parents)]
    for depth, checkout in enumerate(above):
        if os.path.isfile(f"{checkout}/.git") or os.path.lexists(f"{checkout}/.git/HEAD"):
            root = _root_of(checkout)
            if any(map(_is_home, above[: depth + 1])) or (root and _is_users_home(root)):
                break
            return checkout, root
    return "", ""


def _root_of(checkout: str) -> str:
    """Return the main checkout for the top of a working tree, or "" if its `.git` is garbled."""
    git_dir = _git_dir(checkout)
    if not git_dir:
        return ""
    common = _common_dir(git_dir)
    if common:
        return _main_checkout(common)
    # A submodule in a linked worktree is the same project as it is in the main checkout.
    if "/worktrees/" in git_dir and "/modules/" in git_dir:
        outer, root = _repository_of(os.path.dirname(checkout))
        if root and is_within(git_dir, f"{_git_dir(outer)}/modules"):
            return root + checkout.removeprefix(outer)
    return checkout


def _git_dir(checkout: str) -> str:
    """Return the git directory of the working tree with this top, or "" if it names none."""
    if os.path.isdir(f"{checkout}/.git"):
        return os.path.realpath(f"{checkout}/.git")
    line = _first_line(f"{checkout}/.git")
    if not line.startswith("gitdir:"):
        return ""
    return _resolve(checkout, line.removeprefix("gitdir:"))


def _common_dir(git_dir: str) -> str:
    """Return the git directory that a linked worktree shares, or "" for any other working tree."""
    named = _resolve(git_dir, _first_line(f"{git_dir}/commondir"))
    if named and os.path.lexists(f"{named}/HEAD"):
        return named
    # The repository may have been moved or pruned, but git keeps this directory in a fixed place.
    parent = os.path.dirname(git_dir)
    if os.path.basename(parent) == "worktrees" and not os.path.isdir(f"{git_dir}/objects"):
        return os.path.dirname(parent)
    return ""


def _main_checkout(common: str) -> str:
    """Return the working tree of a shared git directory. A bare repository stands for itself."""
    parent, name = os.path.split(common)
    if name == ".git" or _git_dir(parent) == common:
        return parent
    setting = _WORKTREE_SETTING.search(_text(f"{common}/config"))  # A submodule has this.
    checkout = _resolve(common, setting[1]) if setting else ""
    return checkout or common


def _is_home(folder: str) -> bool:
    """Return True for a user's home directory, and for a folder that a client has used as one."""
    if _is_users_home(folder):
        return True
    own = os.path.realpath(os.path.expanduser("~"))
    gemini = f"{folder}/.gemini"
    # Our own .gemini may be a link into a repository of dotfiles, which is a project like any.
    if not os.path.isdir(gemini) or os.path.realpath(f"{own}/.gemini") == gemini:
        return False
    return any(any(glob.iglob(sign, root_dir=gemini)) for sign in _SIGNS_OF_A_HOME)


def _is_users_home(folder: str) -> bool:
    """Return True for a home directory in a usual place, and for our own or a folder above it."""
    return is_usual_home(folder) or is_within(os.path.realpath(os.path.expanduser("~")), folder)


def is_usual_home(folder: str) -> bool:
    return bool(_USUAL_HOME.fullmatch(folder)) or is_within(os.path.expanduser("~"), folder)


def _resolve(folder: str, path: str) -> str:
    """Return the real path that one of git's files names relative to a folder, or ""."""
    path = path.strip()
    if not path or "\0" in path:
        return ""
    return os.path.realpath(os.path.join(folder, path))


def _first_line(path: str) -> str:
    return _text(path).partition("\n")[0]


def _text(path: str) -> str:
    """Return the start of a regular file, or "" if it cannot be read."""
    with suppress(OSError):
        if os.path.isfile(path):
            with files.opened(path, os.O_RDONLY | os.O_NONBLOCK) as file:
                return os.read(file, _MOST_BYTES).decode("utf-8-sig", "surrogateescape")
    return ""
