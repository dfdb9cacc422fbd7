"""Create an archive's folder, and recognise one."""

import os
from pathlib import Path

from chronicler import codec, files
from chronicler.errors import UsageError

FORMAT = 2
PRIVATE = ".chronicler"


def exists(root: str) -> bool:
    return os.path.isdir(f"{root}/{PRIVATE}")


def transcript(root: str, name: str) -> str:
    return f"{root}/md/{name}.md"


def create(root: str, mask: int) -> None:
    """Make the archive, or whatever an existing one lacks."""
    path = Path(root)
    if path.exists() and not path.is_dir():
        raise UsageError(f"the archive {root} is not a folder", "Name a folder with --archive.")
    if ".gemini" in path.parts:
        raise UsageError(
            f"the archive {root} is inside .gemini, where its copies would count as sources",
            "Name a folder outside it.",
        )
    is_new = not _format(root) and not os.path.exists(f"{root}/{PRIVATE}/ledger.jsonl")
    stored_format(root)
    path.mkdir(parents=True, exist_ok=True)
    if not os.listdir(path) and path.stat().st_uid == os.getuid():
        path.chmod(0o777 & ~mask)
    for name in (PRIVATE, "md"):
        (path / name).mkdir(exist_ok=True)
    if is_new:
        with files.locked(path / PRIVATE):
            mark_current(root)
    if not os.path.lexists(path / ".gitignore"):
        with files.opened(path / ".gitignore", os.O_WRONLY | os.O_CREAT) as file:
            files.write(file, b"*\n")
            files.sync(file)
        files.fsync(path)


def mark_current(root: str) -> None:
    files.replace(Path(root, PRIVATE, "format"), b"%d\n" % FORMAT)


def stored_format(root: str) -> int:
    """Refuses an archive that a later release has written."""
    found = _format(root) or "1"
    if found not in map(str, range(1, FORMAT + 1)):
        raise UsageError(
            f"the archive {root} has format {found[:20]}, newer than this release reads ({FORMAT})",
            "Upgrade chronicler. Nothing was changed.",
        )
    return int(found)


def _format(root: str) -> str:
    try:
        with files.opened(f"{root}/{PRIVATE}/format") as file:
            return codec.text(os.read(file, 100), "replace").strip(" \r\n\0")
    except FileNotFoundError:
        return ""
