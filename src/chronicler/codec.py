"""Decode bytes into text or JSON values, and encode values as JSON.

msgspec is tried first, because it is 2.5 times as quick as `json`. But msgspec refuses a byte-order
mark and lone surrogates, so such input falls back to `json`. Lone surrogates do occur: Node writes
one for an emoji that was cut in half, and Python uses them for the bytes of a file name that is not
UTF-8.
"""

import json
from typing import Any

import msgspec

_ANY_JSON = msgspec.json.Decoder()


def text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or the UTF-16 or UTF-32 of a Windows editor, dropping any byte-order mark."""
    return data.decode(json.detect_encoding(data[:4]), errors)


def loads(data: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[Any]" = _ANY_JSON) -> Any:
    """Parse JSON into the decoder's type. The default decoder accepts any JSON value.

    Raises ValueError if the data is not JSON of that type, and RecursionError if it is nested too
    deeply.
    """
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        value = json.loads(text(bytes(data), "replace"), parse_int=_parse_integer)
        return msgspec.convert(value, decoder.type)


def _parse_integer(digits: str) -> int | str:
    """Convert digits to an int, or keep them as text if there are more than Python allows.

    One huge number thus cannot make valid JSON unreadable.
    """
    try:
        return int(digits)
    except ValueError:
        return digits


def dumps(value: object) -> bytes:
    """Encode a value as one line of JSON. Strings may contain lone surrogates."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value)).encode()
