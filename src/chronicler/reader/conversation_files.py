"""List all the files that an archive holds for a conversation."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from chronicler.archive.ledger import Ledger
from chronicler.archive.records import SideRecord, TranscriptRecord
from chronicler.files import short_hash
from chronicler.reader import transcript_files


def files_of(root: str, ledger: Ledger, names: Collection[str]) -> dict[str, list[str]]:
    """Return the paths within the archive of each named conversation's files. Some may be gone."""
    found = {}
    set_aside = defaultdict(list)
    # The first transcript that is set aside has its conversation's name, and later ones its hash.
    for path in transcript_files.set_aside_paths(root, names):
        set_aside[os.path.basename(path)].append(path)
        set_aside[os.path.basename(path).partition(".")[0]].append(path)
    for name in names:
        paths = [raw.path for raw in ledger.conversations[name]]
        paths.append(TranscriptRecord.path_of(name))
        paths += set_aside[f"{name}.md"] + set_aside[short_hash(name)]
        paths += _files_and_links(root, f"{SideRecord.FOLDER}/{name}")
        paths += [side.path for side in ledger.sides_by_conversation[name]]
        found[name] = list(dict.fromkeys(paths))
    return found


def _files_and_links(root: str, path: str) -> Iterator[str]:
    """Yield all but the folders in a tree of the archive, recorded or not. Follow no link in it."""
    location = f"{root}/{path}"
    if not os.path.lexists(location):
        return
    if os.path.islink(location) or not os.path.isdir(location):
        yield path
        return
    with suppress(OSError):
        for name in os.listdir(location):
            yield from _files_and_links(root, f"{path}/{name}")
