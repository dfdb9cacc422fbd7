"""Recognise calls to our own MCP tools, so that what was recalled is not archived as new."""

import re

from chronicler.conversation import RECALLED, ToolCall

_RECALL_TOOL = re.compile(r"chronicler[\W_]+(?:search|read|list)$", re.IGNORECASE)
_RECALL_MARKER = re.compile(rf"^(?:1: )?{re.escape(RECALLED)}$", re.MULTILINE)
_MAX_PREAMBLE = 200  # characters that a client may put before a result


def is_recall_result(result: str) -> bool:
    """Under whatever name the server was registered, and also if it was read back from a file."""
    return RECALLED in (start := result[: _MAX_PREAMBLE + len(RECALLED)]) and bool(
        _RECALL_MARKER.search(start)
    )


def is_recall_call(call: ToolCall) -> bool:
    """Until there is an answer, only the name can tell."""
    return call.result == RECALLED or bool(_RECALL_TOOL.search(call.name))
