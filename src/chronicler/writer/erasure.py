"""An erasure, which is written down before it is begun, so that any process can finish it.

It has two parts. The files go at once, under the archive's lock. The traces in the index, in the
ledger's old lines and in temporary files take long to remove, and so go outside it.
"""

import fcntl
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from chronicler import codec, files
from chronicler.archive import folder
from chronicler.archive.records import Reason, SideRecord, SourceRecord

if TYPE_CHECKING:
    from chronicler.writer.store import Archive

_FILES, _TRACES = "erasing.json", "scrubbing"


class Intent(msgspec.Struct):
    names: list[str]
    """Of the conversations, whose rows in the index are to go."""
    paths: list[str]
    """Of their files, within the archive."""
    sources: list[str]
    """That they were copied from."""
    hashes: list[str]
    """By which they are turned away from now on."""


_decoder = msgspec.json.Decoder(Intent)


def begin(archive: "Archive", intent: Intent) -> None:
    """Under the archive's lock; `finish` does the rest."""
    intent.paths += earlier.paths if (earlier := _read(archive)) else []
    files.replace(archive.private / _FILES, codec.dumps(intent))
    resume(archive)


def resume(archive: "Archive") -> None:
    """Remove the files. Whoever takes the lock does this first, so no name can be reused before.

    One that cannot be removed stays in the intent, and holds up nothing else.
    """
    if not (intent := _read(archive)):
        return
    path, left = archive.private / _FILES, []
    if intent.hashes:
        archive.tombstones.add(intent.hashes)
    for each in intent.paths:
        try:
            archive.remove(each)
        except OSError:
            left.append(each)
    if left == intent.paths and not intent.names:
        return
    for source in intent.sources:
        archive.ledger.put(SourceRecord(path=source, reason=Reason.FORGOTTEN))
    for name in intent.names:
        archive.prune(SideRecord.path_of(name, ""))
    archive.commit()
    with files.opened(archive.private / _TRACES, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
        files.write(file, b"".join(b"\0" + os.fsencode(name) for name in intent.names))
        files.sync(file)
    files.fsync(archive.private)
    if left:
        files.replace(path, codec.dumps(Intent([], left, [], [])))
    else:
        path.unlink()
        files.fsync(archive.private)


def stuck(archive: "Archive") -> list[str]:
    """The files that are to be erased, and could not be."""
    return intent.paths if (intent := _read(archive)) else []


def _read(archive: "Archive") -> Intent | None:
    try:
        intent: Intent = codec.loads((archive.private / _FILES).read_bytes(), _decoder)
    except FileNotFoundError:
        return None
    except ValueError:
        files.discard(archive.private / _FILES)
        return None
    return intent


def finish(archive: "Archive", *, wait: bool) -> None:
    """Remove the traces. If another process is at that, either wait for it or leave it to it.

    Hold no lock and stage nothing meanwhile.
    """
    path, how = archive.private / _TRACES, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)
    while path.exists():
        try:
            with files.locked(path, how):
                listed = path.read_bytes()
                _scrub(archive, os.fsdecode(listed).split("\0"))
                with archive.lock():
                    if path.read_bytes() == listed:  # or another erasure has been added
                        path.unlink()
        except BlockingIOError:
            return
        except FileNotFoundError:
            if path.exists():
                raise


def is_abandoned(root: str) -> bool:
    """Whether an erasure is unfinished, and no process is at it."""
    private = f"{root}/{folder.PRIVATE}"
    with suppress(OSError), files.locked(f"{private}/{_TRACES}", fcntl.LOCK_SH | fcntl.LOCK_NB):
        return True
    return os.path.exists(f"{private}/{_FILES}")


def _scrub(archive: "Archive", names: list[str]) -> None:
    index, tmp = archive.index, archive.private / "tmp"
    archive.compact()
    with index.lock():
        try:
            index.write([], names, len(archive.ledger.conversations))
            if any(name in archive.ledger.conversations for name in names):  # a tag saved anew
                index.mark_incomplete()
            index.scrub()
        except OSError:
            index.discard()
    staged = list(tmp.iterdir()) if tmp.is_dir() else []
    while not archive.sweep() and any(path.exists() for path in staged):
        time.sleep(0.02)
