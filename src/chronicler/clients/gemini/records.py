"""Bytes to JSON values."""

import json
import re
from typing import Any

from chronicler import codec
from chronicler.clients.base import Unparsable
from chronicler.clients.lines import Lines


def parse_document(data: bytes) -> Any:
    try:
        return codec.loads_in_pieces(data)
    except json.JSONDecodeError as error:
        reason = re.sub("( starting)? at$", "", error.msg)
        place = f"line {error.lineno}, column {error.colno}"
        raise Unparsable(f"not valid JSON at {place}: {reason}") from None
    except RecursionError:
        raise Unparsable("the JSON is nested too deeply") from None
    except ValueError:
        raise Unparsable("the JSON holds a number too long to read") from None


class LineReader(Lines):
    record_start = re.compile(
        r'\{\s*"(?:id|type|timestamp|sessionId|\$set|\$patch|\$rewindTo)"\s*:'
    )

    def is_fragment(self, value: dict[str, Any]) -> bool:
        if "id" in value or "type" in value or "timestamp" in value:
            return not ("type" in value and "content" in value)
        return False
