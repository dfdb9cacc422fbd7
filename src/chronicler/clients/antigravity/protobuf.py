"""Read values from the blobs in Antigravity's database: protobuf with no published schema."""

from collections.abc import Iterator
from contextlib import suppress

_FIXED_SIZES = {1: 8, 5: 4}
"""Maps each fixed-width protobuf wire type to its size in bytes."""


def string_at(message: object, *path: int) -> str:
    """Return the string at a path of field numbers in nested protobuf messages.

    `string_at(blob, 1, 21)` reads field 21 of field 1. Returns "" if the field is missing or the
    blob is malformed.
    """
    value = _value_at(message, path)
    with suppress(UnicodeError):
        return value.decode() if isinstance(value, bytes) else ""
    return ""


def integer_at(message: object, *path: int) -> int:
    """Return the integer at a path of field numbers, or 0 if there is none."""
    value = _value_at(message, path)
    return value if isinstance(value, int) else 0


def bytes_at(message: object, *path: int) -> bytes:
    """Return the nested message at a path of field numbers. It is empty if there is none."""
    value = _value_at(message, path)
    return value if isinstance(value, bytes) else b""


def entry_at(message: object, number: int, name: str) -> str:
    """Return the value for a name in a field that maps strings to strings, or ""."""
    for key, entry in _fields(message):
        if key == number and string_at(entry, 1) == name:
            return string_at(entry, 2)
    return ""


def strings_at(message: object, number: int) -> list[str]:
    """Return each string in a repeated field of a message, up to the first that is malformed."""
    found = []
    with suppress(UnicodeError):
        for key, value in _fields(message):
            if key == number and isinstance(value, bytes):
                found.append(value.decode())
    return found


def _value_at(message: object, path: tuple[int, ...]) -> object:
    for number in path:
        message = next((value for key, value in _fields(message) if key == number), None)
    return message


def _fields(message: object) -> Iterator[tuple[int, bytes | int]]:
    """Yield the number and the value of each field of variable size, up to a malformed one."""
    position = 0
    with suppress(LookupError):
        while isinstance(message, bytes) and position < len(message):
            key, position = _varint(message, position)
            if key & 7 not in (0, 2):
                position += _FIXED_SIZES[key & 7]
                continue
            value, position = _varint(message, position)
            if key & 7 == 0:
                yield key >> 3, value
            else:
                yield key >> 3, message[position : position + value]
                position += value


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """Decode the variable-length integer at `start`, and return it with the offset after it."""
    if message[start] < 128:  # Most are one byte long.
        return message[start], start + 1
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise IndexError(start)
