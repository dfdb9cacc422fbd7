"""Explain to the user why a folder cannot be watched or read."""

import errno
import sys
from typing import NamedTuple

from chronicler.errors import explain

_INOTIFY_LIMITS = {errno.ENOSPC: "max_user_watches", errno.EMFILE: "max_user_instances"}


class Problem(NamedTuple):
    """A problem says why a folder cannot be watched or read, and what the user can do about it."""

    error: str
    remedy: str

    @classmethod
    def of(cls, error: OSError) -> "Problem":
        return cls(explain(error), _remedy(error))


def _remedy(error: OSError) -> str:
    is_macos = sys.platform == "darwin"
    limit = _INOTIFY_LIMITS.get(error.errno or 0)
    if is_macos and error.errno == errno.EPERM:
        return (
            "Allow chronicler's Python to read the folder, in System Settings > Privacy & Security."
        )
    if is_macos and limit:
        return "Name fewer roots. Until then changes are found by scanning."
    if limit:
        return f"Raise the sysctl fs.inotify.{limit}. Until then changes are found by scanning."
    if error.errno == errno.ENOENT:
        return "Create or mount the folder, or take it out of `roots`."
    return "Make the folder readable."
