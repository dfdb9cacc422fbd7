"""Structs to JSON and back, file names that are not UTF-8 included."""

import json
from typing import Any

import msgspec


def encode(record: msgspec.Struct) -> bytes:
    try:
        return msgspec.json.encode(record)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(record)).encode()


def decode(decoder: "msgspec.json.Decoder[Any]", data: bytes) -> Any:
    """Raises ValueError for anything but a record of the decoder's type."""
    try:
        return decoder.decode(data)
    except ValueError:
        return msgspec.convert(json.loads(data), decoder.type)
