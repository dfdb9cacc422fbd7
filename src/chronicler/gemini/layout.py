"""Where the client keeps conversations."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

GEMINI = ".gemini"

_SOURCE = re.compile(r"session.*\.jsonl?|checkpoint.*\.json|.*\.jsonl\.unreadable-.*", re.DOTALL)
_EXTENSION = re.compile(r"(.*)(\.jsonl?|\.jsonl\.unreadable-.*)", re.DOTALL)


def client_home() -> Path:
    """The .gemini directory that `gemini` uses when it is run from this environment."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / GEMINI


def split_name(name: str) -> tuple[str, str]:
    """A file's stem and extension. The extension is "" unless the client would write it."""
    match = _EXTENSION.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def is_log(name: str) -> bool:
    """Whether the file holds a record a line, as opposed to one document."""
    return split_name(name)[1].startswith(".jsonl")


def is_set_aside(name: str) -> bool:
    return split_name(name)[1].startswith(".jsonl.")


def is_look_alike(parts: Sequence[str]) -> bool:
    """Whether the folder at this position under .gemini only seems to hold conversations."""
    if parts[0] in ("extensions", "history") or parts[0].startswith("antigravity"):
        return True
    return (
        len(parts) > 2 and parts[0] == "tmp" and parts[2] in ("logs", "tool-outputs", "checkpoints")
    )


def is_source(parts: Sequence[str]) -> bool:
    """Whether a file at this position under .gemini is archived."""
    if len(parts) > 1 and is_look_alike(parts[:-1]):
        return False
    if _SOURCE.fullmatch(parts[-1]):
        return True
    return bool(_parent(parts)) and parts[-1].endswith((".json", ".jsonl"))


def locate(source: str) -> tuple[str, list[str]]:
    """The .gemini directory of a file, and its position there. Outside one: "" and its name."""
    above, found, below = source.rpartition(f"/{GEMINI}/")
    return (f"{above}/{GEMINI}", below.split("/")) if found else ("", [os.path.basename(source)])


def project_folder(source: str) -> str:
    """The folder that the client keeps for the project of this file; "" if it is in none."""
    gemini, parts = locate(source)
    return f"{gemini}/tmp/{parts[1]}" if len(parts) > 2 and parts[0] == "tmp" else ""


def parent_session(source: str) -> str:
    """The id of the session that ran this subagent; "" for other files."""
    return _parent(locate(source)[1])


def _parent(parts: Sequence[str]) -> str:
    # tmp/chats/chats/session.json is a session of a project called "chats".
    nested = len(parts) > 2 and parts[-3] == "chats" and (len(parts), parts[0]) != (4, "tmp")
    return parts[-2] if nested else ""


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
        gemini, parts = locate(root + "/")
        if gemini and parts[0] in ("", "tmp"):  # the root is itself .gemini, or in its tmp
            yield gemini
            continue
        usual = (os.path.join(root, GEMINI), os.path.join(root, ".cache", GEMINI))
        yield from filter(os.path.isdir, usual)
        if deep:
            real = os.path.realpath(root)
            skipped = {os.path.join(root, os.path.relpath(path, real)) for path in avoided}
            found = []
            for folder, geminis in _search(root, pruned, skipped):
                found += geminis
                if visit:
                    visit(os.path.normpath(os.path.join(real, folder[len(root) :].lstrip("/"))))
            yield from sorted(found)


def _search(
    root: str, pruned: frozenset[str], skipped: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each folder, with the .gemini directories that it has."""
    folders = [root]
    while folders:
        folder, below, geminis = folders.pop(), [], []
        is_environment = False
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name == GEMINI:
                        if os.path.isdir(entry.path):
                            geminis.append(entry.path)
                    elif entry.name == "pyvenv.cfg":
                        is_environment = folder != root
                    elif not entry.is_dir(follow_symlinks=False) or entry.path in skipped:
                        continue
                    elif entry.name not in pruned:
                        below.append(entry.path)
                    elif entry.name == ".cache" and os.path.isdir(f"{entry.path}/{GEMINI}"):
                        geminis.append(f"{entry.path}/{GEMINI}")
        except OSError:
            continue  # a home directory is full of folders that are none of our business
        yield folder, geminis
        if not is_environment:
            folders += below


def distinct(directories: Iterable[str]) -> list[str]:
    """The directories, each once however many links lead to it."""
    by_target: dict[str, str] = {}
    for directory in directories:
        by_target.setdefault(os.path.realpath(directory), directory)
    return list(by_target.values())
