"""Parse Gemini CLI's files into JSON values: whole `.json` documents and `.jsonl` logs."""

import json
import re
from contextlib import suppress
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder

from chronicler import codec
from chronicler.clients.base import Unparsable
from chronicler.clients.lines import JsonLinesReader

_SHALLOW_DECODER = Decoder(dict[str, list[Raw] | dict[str, Raw] | str | float | bool | None])


def parse_document(data: bytes) -> Any:
    """Parse a whole JSON document. Raises Unparsable, with the reason, if it is invalid."""
    try:
        return codec.loads(data)
    except json.JSONDecodeError as error:
        reason = re.sub("( starting)? at$", "", error.msg)
        place = f"line {error.lineno}, column {error.colno}"
        raise Unparsable(f"not valid JSON at {place}: {reason}") from None
    except RecursionError:
        raise Unparsable("the JSON is nested too deeply") from None


def skim_document(data: bytes) -> Any:
    """Parse a JSON document, but leave a session's messages undecoded, as `msgspec.Raw`.

    This rejects the same input as `parse_document`, at a third of the cost. Use `parsed` to decode
    a message. A document that has no `messages` list is parsed in full.
    """
    with suppress(ValueError, RecursionError):
        fields = _SHALLOW_DECODER.decode(data)
        if isinstance(fields.get("messages"), list):
            return fields
    return parse_document(data)


def parsed(message: Any) -> Any:
    """Return the JSON value of a message that `skim_document` may have left undecoded."""
    return parse_document(bytes(message)) if isinstance(message, Raw) else message


class LineReader(JsonLinesReader):
    """Reads the records of a Gemini CLI `.jsonl` log."""

    record_start = re.compile(
        r'\{\s*"(?:id|type|timestamp|sessionId|\$set|\$patch|\$rewindTo)"\s*:'
    )

    def is_fragment(self, value: dict[str, Any]) -> bool:
        if "id" in value or "type" in value or "timestamp" in value:
            return not ("type" in value and "content" in value)
        return False
