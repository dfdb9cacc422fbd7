"""Find a client's files by an allow-list, because logins and settings lie beside them."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from chronicler.clients.base import OnError


def matching(folder: str, patterns: Sequence[str], on_error: OnError) -> Iterator[str]:
    """Yield the paths below a folder that fit a pattern, such as `*/plans` or `logs.json*`.

    A pattern that fits a folder takes all that is in it. A link is yielded, and never followed.
    """
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        on_error(folder, error)
        return
    steps = [pattern.partition("/") for pattern in patterns]
    for entry in entries:
        rests = [rest for first, _, rest in steps if fnmatchcase(entry.name, first)]
        is_taken = "" in rests
        if rests and entry.is_dir(follow_symlinks=False):
            yield from matching(entry.path, ["*"] if is_taken else rests, on_error)
        elif is_taken:
            yield entry.path
