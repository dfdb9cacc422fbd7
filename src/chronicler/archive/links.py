"""Find the symbolic links that a user has put in the place of an archive's files or folders.

chronicler makes no such link. What a link leads to is not part of the archive, so `forget` and
`verify --repair` name it, and neither delete nor replace it.
"""

import os
from itertools import accumulate


def first_link(root: str, path: str) -> str:
    """Return the first link on the way to a path within the archive, or "" if there is none.

    The result is either the path itself or one of the folders above it.
    """
    steps = accumulate(path.split("/"), os.path.join)
    return next((step for step in steps if os.path.islink(f"{root}/{step}")), "")


def is_behind_link(root: str, path: str) -> bool:
    """Return True if one of the folders above a path within the archive is a link."""
    folder = os.path.dirname(path)
    return bool(folder and first_link(root, folder))
