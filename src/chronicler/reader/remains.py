"""Find the contents that will outlive the removal of an archive's files, because of links."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from chronicler.archive import links


class HardLink(NamedTuple):
    """A file of the archive that has another name as well."""

    path: str
    inode: int


class Linked(NamedTuple):
    """What links keep of some files of the archive."""

    targets: tuple[str, ...] = ()
    """The paths that symbolic links lead to."""
    hard_links: tuple[HardLink, ...] = ()


def linked(root: str, paths: Iterable[str]) -> Linked:
    """Return what would remain if these paths within the archive were removed."""
    targets = set()
    names: dict[tuple[int, int], list[str]] = defaultdict(list)
    counts = {}
    for path in sorted(set(paths)):
        location = f"{root}/{path}"
        link = links.first_link(root, path)
        if link and not os.path.exists(f"{root}/{link}"):  # Its disk may only be unmounted.
            targets.add(os.path.realpath(f"{root}/{link}"))
        elif link and os.path.lexists(location):
            targets.add(os.path.realpath(location))
        elif not link:
            with suppress(OSError):
                status = os.lstat(location)
                if stat.S_ISREG(status.st_mode):
                    names[status.st_dev, status.st_ino].append(location)
                    counts[status.st_dev, status.st_ino] = status.st_nlink
    hard_links = [
        HardLink(names[device, inode][0], inode)
        for (device, inode), count in counts.items()
        if count > len(names[device, inode])
    ]
    return Linked(tuple(sorted(targets)), tuple(hard_links))
