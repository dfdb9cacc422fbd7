"""Cut a conversation's title, prompts and replies into the pieces that are embedded."""

import hashlib
import re
import sqlite3
from typing import NamedTuple

from chronicler.conversation import TITLE, Role
from chronicler.search import index

DIGEST_BYTES = 8
_ROLES = (TITLE, Role.USER, Role.MODEL)
_PIECE = re.compile(r"\S.{0,599}(?= |$)|\S{600}")
"""A piece has up to 600 characters, and ends with a whole word unless that word is longer."""


class Piece(NamedTuple):
    """A piece is the part of a passage that has one vector."""

    position: int
    """The position of the passage in its conversation."""
    digest: bytes
    text: str


def split(text: str) -> list[str]:
    """Return the pieces of a text. If the text grows at its end, only its last piece changes."""
    return _PIECE.findall(" ".join(text.split()))


def digest(piece: str) -> bytes:
    """Return the hash that ties a vector to the text that it was made from."""
    return hashlib.sha256(piece.encode(errors="replace")).digest()[:DIGEST_BYTES]


def find_piece(text: str, wanted: bytes) -> str | None:
    """Return the piece of a text that has this digest. An ellipsis marks where it was cut."""
    pieces = split(text)
    for number, piece in enumerate(pieces):
        if digest(piece) == wanted:
            return f"…{piece}" if number else piece
    return None


def of_conversation(db: sqlite3.Connection, number: int) -> list[Piece]:
    """Return the pieces of an indexed conversation, redacted as a search would show them."""
    first_rowid, _ = index.rowids(number)
    pieces = []
    for rowid, _, role in index.passage_roles(db, number):
        if role in _ROLES:
            *_, text = index.passage(db, rowid)
            pieces += [Piece(rowid - first_rowid, digest(each), each) for each in split(text)]
    return pieces
