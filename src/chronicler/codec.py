"""The one place where bytes become text or JSON.

msgspec is 2.5 times as quick as `json`, which the figures for a first import and for a scan need.
But it refuses a byte-order mark, and lone surrogates: Node writes those for a cut emoji, and they
stand for the bytes of a file name that is not UTF-8. Such input takes the slower way.
"""

import json
from typing import Any

import msgspec

_ANY_JSON = msgspec.json.Decoder()


def text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a Windows editor makes of it."""
    return data.decode(json.detect_encoding(data[:4]), errors)


def loads(data: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[Any]" = _ANY_JSON) -> Any:
    """Raises ValueError or RecursionError for anything but JSON of the decoder's type."""
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        value = json.loads(text(bytes(data), "replace"), parse_int=_parse_integer)
        return msgspec.convert(value, decoder.type)


def _parse_integer(digits: str) -> int | str:
    """One that Python would refuse stays text, so that all valid JSON can be read."""
    try:
        return int(digits)
    except ValueError:
        return digits


def dumps(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value)).encode()
