"""Find the symbolic links that a user has put in the place of an archive's files or folders.

chronicler makes no such link. What a link leads to is not part of the archive, so `forget` and
`verify --repair` name it, and neither delete nor replace it. The exception is a link in the place
of a standing folder such as `md`: chronicler writes through that link, so it erases through it too.
"""

import os
from itertools import accumulate

from chronicler.archive.records import SideRecord

_STANDING_FOLDERS = ("md", "versions", "versions/md", SideRecord.FOLDER)


def followed(root: str) -> list[str]:
    """Return the standing folders that the user keeps elsewhere, and has linked to."""
    return [
        name
        for name in _STANDING_FOLDERS
        if os.path.islink(f"{root}/{name}") and os.path.isdir(f"{root}/{name}")
    ]


def first_link(root: str, path: str) -> str:
    """Return the first link on the way to a path within the archive, or "" if there is none.

    The result is either the path itself or one of the folders above it. A link that is
    `followed` does not count.
    """
    for step in accumulate(path.split("/"), os.path.join):
        if os.path.islink(f"{root}/{step}") and step not in followed(root):
            return step
    return ""


def is_behind_link(root: str, path: str) -> bool:
    """Return True if one of the folders above a path within the archive is a link."""
    folder = os.path.dirname(path)
    return bool(folder and first_link(root, folder))
