"""Write and move the Markdown files in `md/` and `versions/md/`.

Other programs read `md/`, and users may edit a transcript or add files of their own. `parts` is
always a new transcript, as the list of byte strings that the renderer returns.
"""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from chronicler import files
from chronicler.archive import folder
from chronicler.archive.records import Removal, TranscriptRecord
from chronicler.reader.transcript_files import set_aside_paths
from chronicler.writer.store import Store


def write(path: str, parts: Sequence[bytes], mask: int) -> None:
    """Write a new transcript to a temporary file at `path`, without flushing it to the disk."""
    try:
        with (
            files.created(path, os.O_WRONLY | os.O_EXCL, mask) as descriptor,
            open(descriptor, "wb", files.CHUNK, closefd=False) as file,
        ):
            file.writelines(parts)
    except OSError:
        files.discard(path)
        raise


def set_aside(store: Store, name: str, owner: str) -> str:
    """Move the transcript `name` to `versions/md/`, as one of `owner`'s. Return its new path."""
    store.make_folder(folder.SET_ASIDE)
    path = folder.transcript(store.root, name)
    kept = _free_path(store.root, owner)
    files.fsync(path)  # Someone else may have written the file and not flushed it.
    os.rename(path, kept)
    files.fsync(f"{store.root}/{folder.SET_ASIDE}")
    return kept


def move_set_aside(store: Store, name: str, new_name: str) -> None:
    """Rename the transcripts that were set aside for one conversation, to be another's."""
    paths = list(set_aside_paths(store.root, [name]))
    for path in paths:
        os.rename(f"{store.root}/{path}", _free_path(store.root, new_name))
    if paths:
        files.fsync(f"{store.root}/{folder.SET_ASIDE}")


def rename(store: Store, name: str, new_name: str) -> None:
    """Give a conversation's transcript, its record and its set-aside transcripts a new name."""
    record = store.ledger.transcript(name)
    path = folder.transcript(store.root, name)
    target = folder.transcript(store.root, new_name)
    # If the new name has a transcript, the files were renamed before, and the ledger has lost that.
    if not os.path.lexists(target):
        move_set_aside(store, name, new_name)
        if os.path.lexists(path):
            is_unedited = files.stamp_of(path) == record.stamp
            os.rename(path, target)
            files.fsync(f"{store.root}/md")
            record = replace(record, stamp=files.stamp_of(target) if is_unedited else "")
    ids = tuple(identifier for identifier in record.ids if identifier != name)
    store.ledger.put(Removal(record.path))
    store.ledger.put(replace(record, path=TranscriptRecord.path_of(new_name), ids=ids))


def _free_path(root: str, owner: str) -> str:
    """Return a path in `versions/md/`: the conversation's name, or if taken, a hash of it."""
    path = f"{root}/{folder.SET_ASIDE}/{owner}.md"
    while os.path.lexists(path):
        path = f"{root}/{folder.SET_ASIDE}/{files.short_hash(owner)}.{os.urandom(4).hex()}.md"
    return path
