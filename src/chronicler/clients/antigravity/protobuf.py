"""Read strings from the blobs in Antigravity's database: protobuf with no published schema."""

from collections.abc import Iterator
from contextlib import suppress

_FIXED_SIZES = {1: 8, 5: 4}
"""Maps each fixed-width protobuf wire type to its size in bytes."""


def string_at(message: object, *path: int) -> str:
    """Return the string at a path of field numbers in nested protobuf messages.

    `string_at(blob, 1, 21)` reads field 21 of field 1. Returns "" if the field is missing or the
    blob is malformed.
    """
    if not isinstance(message, bytes):
        return ""
    with suppress(LookupError, UnicodeError):
        for number in path:
            message = next(
                (value for key, value in _length_delimited_fields(message) if key == number), b""
            )
        return message.decode()
    return ""


def strings_at(message: object, number: int) -> list[str]:
    """Return each string in a repeated field of a message, up to the first that is malformed."""
    found = []
    with suppress(LookupError, UnicodeError):
        for key, value in _length_delimited_fields(message) if isinstance(message, bytes) else ():
            if key == number:
                found.append(value.decode())
    return found


def _length_delimited_fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number and the bytes of each string, bytes or nested-message field."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        if key & 7 not in (0, 2):
            position += _FIXED_SIZES[key & 7]
            continue
        value, position = _varint(message, position)
        if key & 7 == 2:
            yield key >> 3, message[position : position + value]
            position += value


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """Decode the variable-length integer at `start`, and return it with the offset after it."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise IndexError(start)
