"""Read the stored vectors, and define their format. `writer/` is what stores them.

Each conversation has one file, so that deleting it leaves no trace. The file's name is a hash of
the conversation's name, a hash of what the conversation was when it was embedded, and the key of
the redaction settings, with dots between. One listing of the folder shows what is up to date.
"""

import os
import sqlite3
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from chronicler import files
from chronicler.archive import folder
from chronicler.meaning.choice import Choice
from chronicler.meaning.pieces import DIGEST_BYTES, Piece
from chronicler.settings import Settings
from chronicler.transcript.render import redaction_key

LENGTH = 127
"""A stored vector has this length, so that each of its numbers fits in a signed byte."""
_UNFINISHED = "part"
_CHECKSUM_BYTES = 4


class Vectors(msgspec.Struct, array_like=True):
    """The vectors of one conversation. The last three fields have one item for each piece."""

    model: str
    """The `Choice.key` of the model that made the vectors."""
    positions: bytes
    """The position of each piece's passage, as an unsigned little-endian number of four bytes."""
    digests: bytes
    values: memoryview
    """Each vector has one signed byte for each of the model's dimensions."""

    @classmethod
    def of(cls, model: str, pieces: Sequence[Piece], known: Mapping[bytes, bytes]) -> "Vectors":
        """Collect the vectors of those pieces whose digests are in `known`."""
        found = [piece for piece in pieces if piece.digest in known]
        positions = struct.pack(f"<{len(found)}I", *(piece.position for piece in found))
        digests = b"".join(piece.digest for piece in found)
        values = b"".join(known[piece.digest] for piece in found)
        return cls(model, positions, digests, memoryview(values))

    def __len__(self) -> int:
        return len(self.digests) // DIGEST_BYTES

    def digest(self, number: int) -> bytes:
        return self.digests[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES]

    def by_digest(self) -> dict[bytes, bytes]:
        width = len(self.values) // max(len(self), 1)
        return {
            self.digest(number): bytes(self.values[number * width : (number + 1) * width])
            for number in range(len(self))
        }

    def encode(self) -> bytes:
        data = msgspec.msgpack.encode(self)
        return _checksum(data) + data


class Embeddable(NamedTuple):
    """An indexed conversation that should have vectors."""

    number: int
    name: str
    fingerprint: str
    passages: int

    @property
    def stem(self) -> str:
        return stem(self.name)

    def file_name(self, chosen: Choice, redaction: int, *, is_complete: bool = True) -> str:
        """Return the name of the file that has all, or only some, of the current pieces."""
        state = files.short_hash(f"{chosen.key} {self.fingerprint}", 16)
        return f"{self.stem}.{state if is_complete else _UNFINISHED}.{redaction}"


_decoder = msgspec.msgpack.Decoder(Vectors)


def location(root: str) -> str:
    return f"{root}/{folder.PRIVATE}/vectors"


def stem(name: str) -> str:
    """Return the part before the first dot in the name of a conversation's file."""
    return files.short_hash(name, 24)


def stem_of_file(file_name: str) -> str:
    return file_name.partition(".")[0]


def has_redaction(file_name: str, redaction: int) -> bool:
    return file_name.endswith(f".{redaction}")


def file_names(root: str) -> list[str]:
    try:
        with os.scandir(location(root)) as entries:
            return [entry.name for entry in entries if not entry.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def by_stem(root: str) -> dict[str, str]:
    """Return the name of each file by its stem."""
    return {stem_of_file(file_name): file_name for file_name in file_names(root)}


def read(root: str, file_name: str, chosen: Choice) -> Vectors | None:
    """Return a file's vectors, or None if it is gone. Raise ValueError if it cannot be used."""
    try:
        with open(f"{location(root)}/{file_name}", "rb", buffering=0) as file:
            contents = memoryview(file.read())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ValueError("the file cannot be read") from error
    data = contents[_CHECKSUM_BYTES:]
    if contents[:_CHECKSUM_BYTES] != _checksum(data):
        raise ValueError("the file's checksum is wrong")
    vectors = _decoder.decode(data)
    if vectors.model != chosen.key:
        raise ValueError("the file is from another model")
    return vectors


def reusable(root: str, file_name: str | None, chosen: Choice) -> dict[bytes, bytes]:
    """Return a file's vectors by the digests of their pieces. A damaged file has none."""
    try:
        vectors = read(root, file_name, chosen) if file_name else None
    except ValueError:
        return {}
    return vectors.by_digest() if vectors else {}


def _is_damaged(root: str, file_name: str, chosen: Choice) -> bool:
    try:
        read(root, file_name, chosen)
    except ValueError:
        return True
    return False


def embeddable(db: sqlite3.Connection, name: str | None = None) -> Iterator[Embeddable]:
    """Yield the conversations that have a transcript, or only the one with this name."""
    query = "SELECT id, name, fingerprint, size FROM conversations WHERE skipped = ''"
    if name is None:
        rows = db.execute(f"{query} ORDER BY updated DESC")
    else:
        rows = db.execute(f"{query} AND name = ?", [os.fsencode(name)])
    for number, stored_name, fingerprint, passages in rows:
        yield Embeddable(number, os.fsdecode(stored_name), fingerprint, passages)


def due(
    conversations: Iterable[Embeddable], settings: Settings, chosen: Choice, *, mend: bool
) -> list[Embeddable]:
    """Return the conversations whose vectors are missing or outdated, or with `mend` damaged.

    A backup may bring back an old file beside the current one, and a search may read either.
    """
    root = settings.archive
    redaction = redaction_key(settings)
    present = defaultdict(list)
    for each in file_names(root):
        present[stem_of_file(each)].append(each)

    def is_due(conversation: Embeddable) -> bool:
        file_name = conversation.file_name(chosen, redaction)
        if present[conversation.stem] != [file_name]:
            return True
        return mend and _is_damaged(root, file_name, chosen)

    return list(filter(is_due, conversations))


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
