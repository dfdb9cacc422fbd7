"""Create an archive's folder, and recognise one."""

import os
from pathlib import Path

from chronicler import files
from chronicler.errors import UsageError

FORMAT = 1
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
    check_format(root)
    path.mkdir(parents=True, exist_ok=True)
    if not os.listdir(path) and path.stat().st_uid == os.getuid():
        path.chmod(0o777 & ~mask)
    for name in (PRIVATE, "md"):
        (path / name).mkdir(exist_ok=True)
    for name, text in ((f"{PRIVATE}/format", f"{FORMAT}\n"), (".gitignore", "*\n")):
        if not os.path.lexists(path / name) or (name != ".gitignore" and not _format(root)):
            with files.opened(path / name, os.O_WRONLY | os.O_CREAT) as file:
                files.write(file, text.encode())
                os.fsync(file)
            files.fsync(path)


def check_format(root: str) -> None:
    """Refuse an archive that a later release has written."""
    found = _format(root)
    if found not in ("", str(FORMAT)):
        raise UsageError(
            f"the archive {root} has format {found[:20]}, newer than this release reads ({FORMAT})",
            "Upgrade chronicler. Nothing was changed.",
        )


def _format(root: str) -> str:
    try:
        with files.opened(f"{root}/{PRIVATE}/format") as file:
            return os.read(file, 100).decode(errors="replace").strip(" \r\n\0")
    except FileNotFoundError:
        return ""
